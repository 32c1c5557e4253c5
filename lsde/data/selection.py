"""The compiled loops of the exact search: the nearest in a table, and among sparse rows."""

import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, inlined, step
from lsde.runtime.simd import lanes, lanes_below, load, lowest_bit, splat


def least_excess(half_norms: Array, products: Array, k: int) -> tuple[Array, Array]:
    """For each row of products, the k least of ``half_norms`` less them: places, and values."""
    found, values = _empty_lists(len(products), k, products.dtype)
    _select_all(half_norms, np.ascontiguousarray(products), found, values)
    return found, values


def nearest_sparse(
    queries: sparse.csr_array, by_column: sparse.csr_array, half_norms: Array, k: int
) -> Array:
    """A query meets only the rows that share a column with it, so the cost follows those."""
    found, values = _empty_lists(queries.shape[0], k, np.float64)
    _search(*_lists(queries), *_lists(by_column), half_norms, 0 * half_norms, found, values)
    return found


def _empty_lists(n: int, k: int, dtype: np.typing.DTypeLike) -> tuple[Array, Array]:
    return np.zeros((n, k), np.int64), np.full((n, k), np.inf, dtype)


def _lists(rows: sparse.csr_array) -> tuple[Array, ...]:
    parts = (rows.indptr, np.int64), (rows.indices, np.int32), (rows.data, np.float64)
    return tuple(np.require(part, dtype, ["C", "W"]) for part, dtype in parts)


@inlined
def _offer(value: float, place: int, found: Array, values: Array) -> None:
    if value < values[-1]:
        at = len(values) - 1
        while at and value < values[at - 1]:
            values[at], found[at] = values[at - 1], found[at - 1]
            at -= 1
        values[at], found[at] = value, place


@step
def _select(half_norms: Array, products: Array, found: Array, values: Array) -> None:
    width = lanes(products)
    whole = len(products) // width * width
    for first in range(0, whole, width):
        excess = load(half_norms, first) - load(products, first)
        below = lanes_below(excess, splat(values, values[-1]))
        while below:
            place, below = first + lowest_bit(below), below & (below - 1)
            _offer(half_norms[place] - products[place], place, found, values)
    for place in range(whole, len(products)):
        _offer(half_norms[place] - products[place], place, found, values)


@compiled
def _select_all(half_norms: Array, products: Array, found: Array, values: Array) -> None:
    for q in range(len(products)):
        _select(half_norms, products[q], found[q], values[q])


@compiled
def _search(
    starts: Array,
    columns: Array,
    entries: Array,
    column_starts: Array,
    rows: Array,
    column_entries: Array,
    half_norms: Array,
    products: Array,
    found: Array,
    values: Array,
) -> None:
    for q in range(len(found)):
        for at in range(starts[q], starts[q + 1]):
            column, entry = columns[at], entries[at]
            for other in range(
                np.uint64(column_starts[column]), np.uint64(column_starts[column + 1])
            ):
                products[np.uint32(rows[other])] += entry * column_entries[other]
        _select(half_norms, products, found[q], values[q])
        for row in range(len(products)):
            products[row] = 0.0
