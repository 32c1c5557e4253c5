"""Array types and the few index manipulations that several stages share."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = Any  # a float64 array or a CSR array, one point to a row


def spans(starts: Array, counts: Array) -> Array:
    """Concatenate ``range(start, start + count)`` for each pair."""
    return np.arange(counts.sum()) + np.repeat(starts - offsets(counts)[:-1], counts)


def offsets(counts: Array) -> Array:
    """Where consecutive runs of these lengths start, and last where they end."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def slices(n: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(n, start + size)) for start in range(0, n, size)]


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Allocate an array whose vectors do not straddle cache lines."""
    count = int(np.prod(shape))
    buffer = np.empty(count + 64, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + count].reshape(shape)


def dense(rows: Rows) -> Array:
    return rows.toarray() if sparse.issparse(rows) else rows


def stack(blocks: list[Rows]) -> Rows:
    if sparse.issparse(blocks[0]):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate([dense(block) for block in blocks])


def squared_norms(vectors: Array) -> Array:
    return np.einsum("...i,...i->...", vectors, vectors)


def row_medians(values: Array) -> Array:
    """Return the median of each short row. Sorting those is several times quicker than numpy's."""
    ordered, width = np.sort(values, axis=1), values.shape[1]
    return (ordered[:, (width - 1) // 2] + ordered[:, width // 2]) / 2


def squared_edge_lengths(coordinates: Array, edges: Array) -> Array:
    return squared_norms(
        coordinates.take(edges[:, 0], axis=0) - coordinates.take(edges[:, 1], axis=0)
    )


def adjacency(n: int, edges: Array, values: Array) -> sparse.csr_array:
    """The symmetric matrix with these values on the edges. Stored zeros are kept."""
    i, j = edges.T.astype(np.int32)
    ends = np.concatenate([i, j]), np.concatenate([j, i])
    return sparse.csr_array((np.concatenate([values, values]), ends), shape=(n, n))


def label_components(n: int, edges: Array) -> Array:
    one_way = sparse.csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), shape=(n, n))
    return csgraph.connected_components(one_way, directed=False)[1]


def length_error(true: Array, found: Array) -> float:
    """The RMS error in some lengths, relative to their RMS."""
    return float(np.linalg.norm(found - true) / (np.linalg.norm(true) or 1))


def split_indices(indices: Array, sizes: Sequence[int]) -> list[Array]:
    """Ascending row numbers, as places within consecutive blocks of these sizes."""
    starts = offsets(np.array(sizes))
    parts = np.split(indices, np.searchsorted(indices, starts[1:-1]))
    return [part - start for part, start in zip(parts, starts)]


def row_width(rows: Rows) -> int:
    """Stored entries in a typical row."""
    return rows.nnz // rows.shape[0] + 1 if sparse.issparse(rows) else rows.shape[1]


def in_columns(rows: Rows, used: Array) -> sparse.csr_array:
    """Sparse ``rows[:, used]`` for ascending columns, at no cost for a million empty ones."""
    places = np.searchsorted(used, rows.indices).clip(max=len(used) - 1)
    kept = used[places] == rows.indices
    entries = rows.data[kept], places[kept], offsets(kept)[rows.indptr]
    return sparse.csr_array(entries, (rows.shape[0], len(used)))


def narrowest(rows: Array, threads: int = 1) -> Array:
    """A copy. Pixels and counts often fit in a byte, which the model and the cache then gain by."""
    shares = slices(len(rows), -(-len(rows) // threads))
    with ThreadPoolExecutor(threads) as pool:
        for kind in np.uint8, np.float32:
            narrow = np.empty(rows.shape, kind)
            parts = [rows[share] for share in shares], [narrow[share] for share in shares]
            if all([*(pool.map if threads > 1 else map)(_copied_exactly, *parts)]):
                return narrow
    return np.array(rows, np.float64, order="C")


def narrowed(rows: Rows) -> Rows:
    """The same for rows that may be sparse."""
    if not sparse.issparse(rows):
        return narrowest(rows)
    return sparse.csr_array((narrowest(rows.data), rows.indices, rows.indptr), rows.shape)


def _copied_exactly(rows: Array, narrow: Array) -> bool:
    with np.errstate(all="ignore"):
        for block in slices(len(rows), 200_000 // max(1, rows[:1].size)):
            narrow[block] = rows[block]
            if rows.dtype != narrow.dtype and not np.array_equal(
                narrow[block], rows[block], equal_nan=narrow.dtype != np.uint8
            ):
                return False
    return True


def row_keys(rows: Rows) -> Array:
    """One number for each row, the same for its copies. BLAS would round them differently."""
    factors = np.random.default_rng(0).normal(size=rows.shape[1])
    return rows @ factors if sparse.issparse(rows) else np.nansum(rows * factors, axis=1)


def places_in(values: Array, sought: Array) -> Array:
    """Where each sought value stands among the ``values``. One that is absent gets any place."""
    order = np.argsort(values)
    return order[np.searchsorted(values, sought, sorter=order).clip(max=len(order) - 1)]


def read_only(values: Array) -> Array:
    """A view through which a caller cannot change them."""
    view = values.view()
    view.flags.writeable = False
    return view


def rounded(values: Array, steps: int) -> Array:
    """Round to the nearest of so many steps to each doubling. Signs, zeros and infinities stay."""
    with np.errstate(divide="ignore"):
        return np.sign(values) * np.exp2(np.round(steps * np.log2(np.abs(values))) / steps)
