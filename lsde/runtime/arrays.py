"""Array types, and the small operations on arrays, rows and edge lists that stages share.

An edge list is an (m, 2) array of point indices.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = Any  # a dense array or a CSR array, one point to a row

_CACHE_LINE_BYTES = 64
# The entries that are converted to a narrower type and checked at a time. Small blocks give up
# early on a type that is too narrow, and large ones spend less time in Python.
_CONVERTED_ENTRIES = 200_000


# Indices and ranges


def offsets(counts: Array) -> Array:
    """Return where consecutive runs of these lengths start, followed by where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def concatenated_ranges(starts: Array, counts: Array) -> Array:
    """Concatenate ``range(start, start + count)`` for each start and count."""
    return np.arange(counts.sum()) + np.repeat(starts - offsets(counts)[:-1], counts)


def slices(n: int, size: int) -> list[slice]:
    """Cut ``range(n)`` into consecutive slices of at most ``size``. A size below 1 counts as 1."""
    size = max(1, size)
    return [slice(start, min(n, start + size)) for start in range(0, n, size)]


def split_indices(indices: Array, sizes: Sequence[int]) -> list[Array]:
    """Split ascending row numbers among consecutive blocks of these sizes.

    Returns an array for each block, of positions within that block.
    """
    starts = offsets(np.array(sizes))
    parts = np.split(indices, np.searchsorted(indices, starts[1:-1]))
    return [part - start for part, start in zip(parts, starts)]


def positions_in(values: Array, sought: Array) -> Array:
    """Return the position of each sought value in ``values``, which need not be sorted.

    A value that is absent gets an arbitrary valid position.
    """
    order = np.argsort(values)
    return order[np.searchsorted(values, sought, sorter=order).clip(max=len(order) - 1)]


# Rows, dense or sparse


def dense(rows: Rows) -> Array:
    """Return the rows as a dense array, without a copy if they are one already."""
    return rows.toarray() if sparse.issparse(rows) else rows


def stack(blocks: list[Rows]) -> Rows:
    """Concatenate blocks of rows. The result is sparse if the first block is."""
    if sparse.issparse(blocks[0]):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate([dense(block) for block in blocks])


def row_width(rows: Rows) -> int:
    """Return the number of entries that an average row stores. If sparse, it is at least 1."""
    return rows.nnz // rows.shape[0] + 1 if sparse.issparse(rows) else rows.shape[1]


def select_sparse_columns(rows: Rows, used: Array) -> sparse.csr_array:
    """Return ``rows[:, used]`` for sparse rows and ascending column numbers.

    The cost follows the stored entries alone, so a million empty columns cost nothing.
    """
    positions = np.searchsorted(used, rows.indices).clip(max=len(used) - 1)
    is_kept = used[positions] == rows.indices
    row_starts = offsets(is_kept)[rows.indptr]
    shape = rows.shape[0], len(used)
    return sparse.csr_array((rows.data[is_kept], positions[is_kept], row_starts), shape)


def row_hashes(rows: Rows) -> Array:
    """Hash each row to one float, by a fixed random projection. Missing values count as zero.

    Copies of a row get exactly the same hash. A dense matrix product would not ensure that, as
    BLAS rounds a row differently according to its position.
    """
    factors = np.random.default_rng(0).normal(size=rows.shape[1])
    return rows @ factors if sparse.issparse(rows) else np.nansum(rows * factors, axis=1)


def narrowest_rows(rows: Rows) -> Rows:
    """Copy the values of dense or sparse rows into the narrowest type that holds them exactly."""
    if not sparse.issparse(rows):
        return narrowest_array(rows)
    return sparse.csr_array((narrowest_array(rows.data), rows.indices, rows.indptr), rows.shape)


def narrowest_array(values: Array, threads: int = 1) -> Array:
    """Copy a dense array into uint8 or float32 if that loses nothing, and else into float64.

    Pixels and counts often fit in a byte, which makes a model smaller and its search quicker.
    """
    rows_per_thread = -(-len(values) // threads)
    shares = slices(len(values), rows_per_thread)
    sources = [values[share] for share in shares]
    with ThreadPoolExecutor(threads) as pool:
        map_shares = pool.map if threads > 1 else map
        for dtype in np.uint8, np.float32:
            narrow = np.empty(values.shape, dtype)
            is_exact = list(map_shares(_try_copy, sources, [narrow[share] for share in shares]))
            if all(is_exact):
                return narrow
    return np.array(values, np.float64, order="C")


def _try_copy(source: Array, target: Array) -> bool:
    """Copy ``source`` into ``target``. Stop and return False if a value does not survive."""
    needs_check = source.dtype != target.dtype
    holds_nan = target.dtype != np.uint8
    row_size = max(1, source[:1].size)
    with np.errstate(all="ignore"):
        for block in slices(len(source), _CONVERTED_ENTRIES // row_size):
            target[block] = source[block]
            if needs_check and not np.array_equal(target[block], source[block], holds_nan):
                return False
    return True


# Edge lists


def squared_edge_lengths(coordinates: Array, edges: Array) -> Array:
    """Return the squared Euclidean distance between the ends of each edge."""
    return squared_norms(
        coordinates.take(edges[:, 0], axis=0) - coordinates.take(edges[:, 1], axis=0)
    )


def shortest_edge_lengths(n: int, edges: Array, lengths: Array) -> Array:
    """Return the least length of the edges at each of ``n`` points, or infinity if it has none."""
    shortest = np.full(n, np.inf)
    np.minimum.at(shortest, edges.ravel(), np.repeat(lengths, 2))
    return shortest


def adjacency(n: int, edges: Array, values: Array) -> sparse.csr_array:
    """Return the symmetric (n, n) matrix with these values on the edges. Zeros stay stored."""
    i, j = edges.T.astype(np.int32)
    ends = np.concatenate([i, j]), np.concatenate([j, i])
    return sparse.csr_array((np.concatenate([values, values]), ends), shape=(n, n))


def label_components(n: int, edges: Array) -> Array:
    """Label each of n points with its connected component, counting from 0."""
    one_way = sparse.csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), shape=(n, n))
    return csgraph.connected_components(one_way, directed=False)[1]


def length_error(true: Array, found: Array) -> float:
    """Return the RMS error of the lengths ``found``, relative to the RMS of the ``true`` ones."""
    return float(np.linalg.norm(found - true) / (np.linalg.norm(true) or 1))


# Arithmetic


def squared_norms(vectors: Array) -> Array:
    """Return the sums of squares along the last axis."""
    return np.einsum("...i,...i->...", vectors, vectors)


def row_medians(values: Array) -> Array:
    """Return the median of each row. For short rows this is several times quicker than numpy's."""
    ordered = np.sort(values, axis=1)
    width = values.shape[1]
    return (ordered[:, (width - 1) // 2] + ordered[:, width // 2]) / 2


def round_on_log_scale(values: Array, steps: int) -> Array:
    """Round on a logarithmic scale that has so many ``steps`` to each doubling.

    Signs, zeros and infinities are kept.
    """
    with np.errstate(divide="ignore"):
        return np.sign(values) * np.exp2(np.round(steps * np.log2(np.abs(values))) / steps)


# Memory


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """Allocate an uninitialised array that starts on a cache line, as vector loads prefer."""
    count = int(np.prod(shape))
    buffer = np.empty(count + _CACHE_LINE_BYTES, dtype)
    bytes_to_next_line = -buffer.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_next_line // buffer.itemsize
    return buffer[start : start + count].reshape(shape)


def read_only(values: Array) -> Array:
    """Return a view through which a caller cannot change the values."""
    view = values.view()
    view.flags.writeable = False
    return view
