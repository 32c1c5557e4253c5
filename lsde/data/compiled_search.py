"""The compiled loops of the Euclidean search: measuring candidates, and selecting the nearest.

Selection ranks the points x for a query q by |x|^2 / 2 - q.x. That is half their squared distance,
less a constant for the query. The terms |x|^2 / 2 are called ``half_norms``.

Importing this module loads numba, so callers import it only when they need it.
"""

import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, inlined, step
from lsde.runtime.simd import lanes, lanes_below, load, lowest_bit, prefetch, splat

# How many entries ahead in a query's list a row is prefetched. It should arrive from memory while
# the rows before it are measured.
_PREFETCH_AHEAD = 2
_CACHE_LINE_BYTES = 64


def measure_listed_rows(queries: Array, rows: Array, listed: Array) -> Array:
    """Return the Euclidean distances from each dense query to the rows that are listed for it.

    ``listed`` holds positions in ``rows``, with one list for each query. The result has its shape,
    in double precision. A position of -1 gets an infinite distance.
    """
    distances = np.empty(listed.shape)
    listed = np.require(listed, np.int32, ["C", "W"])
    are_bytes = queries.dtype == rows.dtype == np.uint8
    if are_bytes and rows.shape[1] * 255**2 < 2**31:  # no sum of squares can overflow an int32
        _measure_bytes(np.require(queries, requirements=["C", "W"]), rows, listed, distances)
    else:
        _measure_floats(np.require(queries, np.float64, ["C", "W"]), rows, listed, distances)
    return distances


@inlined
def _prefetch_row(rows: Array, listed: Array, rank: int) -> None:
    """Ask the cache for a row that comes a little after ``rank`` in one query's list.

    The rows lie all over memory, so waiting for each would take longer than measuring it.
    """
    if rank + _PREFETCH_AHEAD < len(listed):
        first = listed[rank + _PREFETCH_AHEAD] * rows.shape[1]
        for at in range(first, first + rows.shape[1], _CACHE_LINE_BYTES // rows.itemsize):
            prefetch(rows, at)


@compiled
def _measure_bytes(queries: Array, rows: Array, listed: Array, distances: Array) -> None:
    """Fill ``distances`` for rows of bytes.

    The squares are summed exactly in int32, of which a vector register holds more than of doubles.
    Each cast keeps numba from widening to int64.
    """
    for q in range(len(listed)):
        for rank in range(listed.shape[1]):
            _prefetch_row(rows, listed[q], rank)
            row = listed[q, rank]
            total = np.int32(0)
            for column in range(rows.shape[1]):
                offset = np.int32(np.int32(queries[q, column]) - np.int32(rows[row, column]))
                total = np.int32(total + np.int32(offset * offset))
            distances[q, rank] = np.sqrt(np.float64(total)) if row >= 0 else np.inf


@compiled
def _measure_floats(queries: Array, rows: Array, listed: Array, distances: Array) -> None:
    """Fill ``distances`` for queries in double precision and rows of any type."""
    for q in range(len(listed)):
        for rank in range(listed.shape[1]):
            _prefetch_row(rows, listed[q], rank)
            row = listed[q, rank]
            total = 0.0
            for column in range(rows.shape[1]):
                total += (queries[q, column] - rows[row, column]) ** 2
            distances[q, rank] = np.sqrt(total) if row >= 0 else np.inf


def select_least_differences(half_norms: Array, products: Array, k: int) -> tuple[Array, Array]:
    """Return the columns and the values of the k least entries of ``half_norms - products``.

    ``products`` has a row for each query, and the difference is never stored. Both results have
    the shape (queries, k) and ascend by value. A tie goes to the lower column.
    """
    indices, values = _empty_lists(len(products), k, products.dtype)
    _select_for_all(half_norms, np.ascontiguousarray(products), indices, values)
    return indices, values


def nearest_sparse(
    queries: sparse.csr_array, by_column: sparse.csr_array, half_norms: Array, k: int
) -> Array:
    """Return the indices of the k nearest points to each sparse query, nearest first.

    ``by_column`` is the transpose of the points' matrix, and serves as an inverted index. A query
    is multiplied only with the points that share a column with it.
    """
    indices, values = _empty_lists(queries.shape[0], k, np.float64)
    products = np.zeros_like(half_norms)
    _search_sparse(
        *_csr_arrays(queries), *_csr_arrays(by_column), half_norms, products, indices, values
    )
    return indices


def _empty_lists(n: int, k: int, dtype: np.typing.DTypeLike) -> tuple[Array, Array]:
    """Return the indices and the values of n lists of k entries, which any finite value beats."""
    return np.zeros((n, k), np.int64), np.full((n, k), np.inf, dtype)


def _csr_arrays(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Return ``indptr``, ``indices`` and ``data`` in fixed types, so one compilation serves."""
    return (
        np.require(matrix.indptr, np.int64, ["C", "W"]),
        np.require(matrix.indices, np.int32, ["C", "W"]),
        np.require(matrix.data, np.float64, ["C", "W"]),
    )


@inlined
def _insert_if_less(value: float, index: int, indices: Array, values: Array) -> None:
    """Insert an entry into an ascending list if it is less than the last, which then drops out."""
    if value < values[-1]:
        at = len(values) - 1
        while at > 0 and value < values[at - 1]:
            values[at] = values[at - 1]
            indices[at] = indices[at - 1]
            at -= 1
        values[at] = value
        indices[at] = index


@step
def _select_for_one(half_norms: Array, products: Array, indices: Array, values: Array) -> None:
    """Gather the least entries of ``half_norms - products`` in one query's ascending list.

    A whole SIMD vector is compared with the list's last value at once, as few entries beat it.
    """
    width = lanes(products)
    end_of_vectors = len(products) // width * width
    for first in range(0, end_of_vectors, width):
        differences = load(half_norms, first) - load(products, first)
        below = lanes_below(differences, splat(values, values[-1]))  # one bit for each lane
        while below:
            index = first + lowest_bit(below)
            below &= below - 1  # clears that bit
            _insert_if_less(half_norms[index] - products[index], index, indices, values)
    for index in range(end_of_vectors, len(products)):
        _insert_if_less(half_norms[index] - products[index], index, indices, values)


@compiled
def _select_for_all(half_norms: Array, products: Array, indices: Array, values: Array) -> None:
    """Fill the list of each query from its row of ``products``."""
    for q in range(len(products)):
        _select_for_one(half_norms, products[q], indices[q], values[q])


@compiled
def _search_sparse(
    query_starts: Array,
    query_columns: Array,
    query_entries: Array,
    column_starts: Array,
    column_points: Array,
    column_entries: Array,
    half_norms: Array,
    products: Array,
    indices: Array,
    values: Array,
) -> None:
    """Fill the list of each sparse query. ``products`` is work space, with a zero for each point.

    The indices of the inner loop are cast to unsigned types, which numba need not test for a sign.
    """
    for q in range(len(indices)):
        for at in range(query_starts[q], query_starts[q + 1]):
            column = query_columns[at]
            entry = query_entries[at]
            start = np.uint64(column_starts[column])
            end = np.uint64(column_starts[column + 1])
            for other in range(start, end):
                products[np.uint32(column_points[other])] += entry * column_entries[other]
        _select_for_one(half_norms, products, indices[q], values[q])
        for point in range(len(products)):
            products[point] = 0.0
