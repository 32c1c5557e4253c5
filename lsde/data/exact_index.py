"""Exact Euclidean search: a k-d tree for data near a flat subspace, else matrix products."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from lsde.runtime.arrays import Array, Rows, in_columns, slices, squared_norms

BLOCK_ENTRIES = 2_000_000  # of a query-by-point table
_SELECTION_COST = 50  # picking the least entries costs this many multiply-adds an entry
_ROUNDING = 8e-6  # of the squared norms, with a wide margin
_MEETING_COST = 10  # the same for two sparse rows that share a column
_COMPILED_ABOVE = 250_000  # entries
_FOLD = 12
_CACHED = 50_000  # entries
_FEW_ROWS, _FEW_ENTRIES = 32, 4000  # for which no index repays its making
_TREE_COLUMNS = 64
_TREE_DIMENSION = 6  # principal axes that must hold ...
_TREE_SHARE = 0.9  # ... this share of the variance


def least(table: Array, k: int) -> Array:
    """The columns of each row's k least entries, in any order."""
    n, width = table.shape
    groups = width // _FOLD
    if groups < 2 * k:
        return np.argpartition(table, k - 1, axis=1)[:, :k].copy()
    # The least entries lie in the k groups with the least minima, and minima are far cheaper.
    minima = table[:, : _FOLD * groups].reshape(n, _FOLD, groups).min(axis=1)
    members = least(minima, k)[:, :, None] + groups * np.arange(_FOLD)
    leftover = np.tile(np.arange(_FOLD * groups, width), (n, 1))
    columns = np.hstack([members.reshape(n, k * _FOLD), leftover])
    best = np.argpartition(np.take_along_axis(table, columns, 1), k - 1, axis=1)[:, :k]
    return np.take_along_axis(columns, best, 1)


def _least_excess(half_norms: Array, products: Array, k: int) -> tuple[Array, Array]:
    """In ascending order. A small table does not repay the loading of compiled code."""
    if products.size > _COMPILED_ABOVE:
        from lsde.data.selection import least_excess

        return least_excess(half_norms, products, k)
    values = np.take_along_axis(table := half_norms - products, found := least(table, k), 1)
    order = np.argsort(values, axis=1)
    return np.take_along_axis(found, order, 1), np.take_along_axis(values, order, 1)


class EuclideanIndex:
    """Finds which points are nearest. Callers measure the distances again, by subtraction."""

    def __init__(self, rows: Rows) -> None:
        self._centre, self._tree, self._few = None, None, None
        self.query_cost = rows.size + _SELECTION_COST * rows.shape[0]
        if sparse.issparse(rows):
            self._used = np.union1d(0, rows.indices)
            self._by_column = sparse.csr_array(in_columns(rows, self._used).T)
            self._half_norms = (rows * rows).sum(axis=1) / 2
            meetings = np.square(np.diff(self._by_column.indptr), dtype=float).sum()
            self.query_cost = _MEETING_COST * meetings / rows.shape[0] + 2 * rows.shape[0]
            return
        if len(rows) <= _FEW_ROWS and rows.size <= _FEW_ENTRIES:
            self._few = rows
            return
        # Unlike the mean, a median is not dragged away by one far row.
        sample = rows[:: len(rows) // 500 + 1]
        self._centre = np.median(few := sample[:: len(sample) // 30 + 1], axis=0)
        if rows.shape[1] <= min(_TREE_COLUMNS, max(len(rows), _TREE_DIMENSION)):
            sample = sample - sample.mean(axis=0)
            variances, self._axes = np.linalg.eigh(np.einsum("ni,nj", sample, sample))
            if variances[-_TREE_DIMENSION:].sum() >= _TREE_SHARE * variances.sum():
                self._tree = cKDTree(self._rotate(rows), balanced_tree=False)
                self.query_cost = 0
                return
        self._rows, self._unit = rows, np.median(np.linalg.norm(few - self._centre, axis=1)) or 1.0
        self._single = self._in_single_precision(rows)
        self._half_norms = squared_norms(self._single) / 2

    @cached_property
    def _in_double_precision(self) -> tuple[Array, Array]:
        return (centred := self._rows - self._centre), squared_norms(centred) / 2

    def _rotate(self, rows: Array) -> Array:
        # The widest axes go first, so that a distance to a far point is abandoned early.
        return (rows - self._centre) @ self._axes[:, ::-1]

    def candidates(self, queries: Rows, k: int) -> Array:
        if self._few is not None:
            return least(cdist(queries, self._few, "sqeuclidean"), k)
        if self._tree is not None:
            return self._tree.query(self._rotate(queries), k)[1].reshape(-1, k)
        if self._centre is None:
            from lsde.data.selection import nearest_sparse

            return nearest_sparse(
                in_columns(queries, self._used), self._by_column, self._half_norms, k
            )
        blocks = slices(queries.shape[0], max(64, BLOCK_ENTRIES // len(self._half_norms)))
        search = self._quickly if k < len(self._half_norms) else self._surely
        return np.vstack([np.empty((0, k), np.intp), *(search(queries[b], k) for b in blocks)])

    def _surely(self, queries: Rows, k: int) -> Array:
        rows, half_norms = self._in_double_precision
        table = (queries - self._centre) @ rows.T
        return least(np.subtract(half_norms, table, out=table), k)

    def _in_single_precision(self, rows: Array) -> Array:
        """Centred too, a few at a time, so that they pass through memory only once."""
        single = np.empty(rows.shape, np.float32)
        with np.errstate(over="ignore"):
            for block in slices(len(rows), _CACHED // rows.shape[1]):
                np.multiply(rows[block] - self._centre, 1 / self._unit, out=single[block])
                single[block].clip(-1e15, 1e15, out=single[block])
        return single

    def _quickly(self, queries: Array, k: int) -> Array:
        """In single precision, and again in double where the last point is too close to call."""
        single = self._in_single_precision(queries)
        found, values = _least_excess(self._half_norms, single @ self._single.T, k + 1)
        found, (last, beyond) = found[:, :k], values[:, -2:].T
        unsure = beyond - last <= _ROUNDING * (3 * squared_norms(single) + 2 * beyond)
        if unsure.any():
            found[unsure] = self._surely(queries[unsure], k)
        return found
