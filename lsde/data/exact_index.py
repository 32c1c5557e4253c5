"""Exact Euclidean nearest-neighbour search, by the method that suits the points.

``build_index`` chooses between a table of distances for a handful of points, a k-d tree for points
near a flat subspace, an inverted index for sparse points, and matrix products for all others.

The last two rank the points x for a query q by |x|^2 / 2 - q.x. That is half their squared
distance, less a constant for the query. The terms |x|^2 / 2 are called ``half_norms``.
"""

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from lsde.runtime.arrays import Array, Rows, select_sparse_columns, slices, squared_norms

# The entries of a query-by-point table that are held at once, which bounds a search's memory.
BLOCK_ENTRIES = 2_000_000
# The fewest queries in a block, however many the points. Each block reads all of the points, so
# smaller blocks save memory at the cost of time.
_FEWEST_BLOCK_QUERIES = 64

# The cost of picking a row's least entries, in multiply-adds for each entry of the row.
SELECTION_COST = 50
# The cost, in multiply-adds, of one column that a sparse query and a sparse point share.
_SHARED_COLUMN_COST = 10
# The cost, in multiply-adds, of scanning one point's product with a sparse query.
_SPARSE_SCAN_COST = 2

# Up to this many points ...
_FEW_ROWS = 32
# ... with up to this many values in all, no index repays the time that it takes to build.
_FEW_ENTRIES = 4000

# A k-d tree prunes well only in few dimensions. It is used for rows of at most this many columns,
_TREE_MOST_COLUMNS = 64
# ... if this many of their principal axes ...
_TREE_DIMENSION = 6
# ... hold at least this share of their variance.
_TREE_VARIANCE_SHARE = 0.9
# The principal axes come from at most this many rows. They affect only the speed of the search.
_AXES_SAMPLE_ROWS = 500
# The centre and the typical radius come from at most this many of those rows. Rough values will do,
# as they serve only to keep digits.
_CENTRE_SAMPLE_ROWS = 30

# A bound, with a wide margin, on the error of a ranking in single precision, relative to the
# squared norms. Too small a bound gives wrong neighbours, and a larger one repeats more searches.
_SINGLE_ROUNDING = 8e-6
# Values in single precision are clipped to this size, so that sums of their squares stay finite.
_SINGLE_LARGEST = 1e15
# The entries that are converted to single precision at a time: few enough to stay in the cache.
_CONVERSION_ENTRIES = 50_000
# A table of more entries than this repays the loading of compiled code to select from it.
_COMPILED_ABOVE_ENTRIES = 250_000
# The columns in each group of ``least_columns``. Larger groups leave fewer minima to select from,
# and more members to look through afterwards.
_GROUP_COLUMNS = 12


class EuclideanIndex(Protocol):
    """A structure that tells which points are nearest to a query.

    It gives no distances, as those from inner products keep only about half their digits. Callers
    measure them by subtraction.
    """

    query_cost: float  # an estimate of the multiply-adds for one query

    def nearest(self, queries: Rows, k: int) -> Array:
        """Return the indices of each query's k nearest points, in any order."""


def build_index(rows: Rows) -> EuclideanIndex:
    """Return the index that should search these dense or sparse rows most quickly."""
    if sparse.issparse(rows):
        return _InvertedIndex(rows)
    n, columns = rows.shape
    if n <= _FEW_ROWS and rows.size <= _FEW_ENTRIES:
        return _TableIndex(rows)
    sample = rows[:: n // _AXES_SAMPLE_ROWS + 1]
    few = sample[:: len(sample) // _CENTRE_SAMPLE_ROWS + 1]
    centre = np.median(few, axis=0)  # unlike the mean, it is not dragged away by one far row
    if columns <= min(_TREE_MOST_COLUMNS, max(n, _TREE_DIMENSION)):
        centred = sample - sample.mean(axis=0)
        variances, axes = np.linalg.eigh(np.einsum("ni,nj", centred, centred))
        if variances[-_TREE_DIMENSION:].sum() >= _TREE_VARIANCE_SHARE * variances.sum():
            return _TreeIndex(rows, centre, axes[:, ::-1])
    radius = np.median(np.linalg.norm(few - centre, axis=1))
    return _ProductIndex(rows, centre, unit=radius or 1.0)


def _brute_force_cost(rows: Array) -> float:
    """Return the multiply-adds to compare one query with all these rows and pick the nearest."""
    return rows.size + SELECTION_COST * rows.shape[0]


class _TableIndex:
    """A brute-force search of a handful of points, which needs no preparation."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows
        self.query_cost = _brute_force_cost(rows)

    def nearest(self, queries: Rows, k: int) -> Array:
        return least_columns(cdist(queries, self._rows, "sqeuclidean"), k)


class _TreeIndex:
    """A k-d tree of the points on their principal ``axes``.

    The widest axis comes first, so that the sum for the distance to a far point is abandoned early.
    """

    query_cost: float = 0  # negligible beside that of the other indexes

    def __init__(self, rows: Array, centre: Array, axes: Array) -> None:
        self._centre = centre
        self._axes = axes
        self._tree = cKDTree(self._rotate(rows), balanced_tree=False)

    def nearest(self, queries: Rows, k: int) -> Array:
        _, indices = self._tree.query(self._rotate(queries), k)
        return indices.reshape(-1, k)

    def _rotate(self, rows: Array) -> Array:
        return (rows - self._centre) @ self._axes


class _InvertedIndex:
    """Sparse points, listed by column, so that a query meets only those that share a column."""

    def __init__(self, rows: sparse.csr_array) -> None:
        n = rows.shape[0]
        self._used_columns = np.union1d(0, rows.indices)  # column 0 keeps it from being empty
        self._by_column = sparse.csr_array(select_sparse_columns(rows, self._used_columns).T)
        self._half_norms = (rows * rows).sum(axis=1) / 2
        points_per_column = np.diff(self._by_column.indptr)
        shared_by_all_pairs = np.square(points_per_column, dtype=float).sum()
        self.query_cost = _SHARED_COLUMN_COST * shared_by_all_pairs / n + _SPARSE_SCAN_COST * n

    def nearest(self, queries: Rows, k: int) -> Array:
        from lsde.data.compiled_search import nearest_sparse

        queries = select_sparse_columns(queries, self._used_columns)
        return nearest_sparse(queries, self._by_column, self._half_norms, k)


class _ProductIndex:
    """A brute-force search by matrix products, in single precision wherever that is conclusive.

    The points are measured from ``centre``. In single precision they are also divided by ``unit``,
    their typical distance from it, which keeps their squares in range.
    """

    def __init__(self, rows: Array, centre: Array, unit: float) -> None:
        self._rows = rows
        self._centre = centre
        self._unit = unit
        self._single_rows = self._to_single_precision(rows)
        self._single_half_norms = squared_norms(self._single_rows) / 2
        self.query_cost = _brute_force_cost(rows)

    def nearest(self, queries: Rows, k: int) -> Array:
        n = len(self._rows)
        # The search in single precision needs a further point to compare the k-th with.
        search = self._search_in_single if k < n else self._search_in_double
        found = [search(queries[block], k) for block in query_blocks(queries.shape[0], n)]
        return np.vstack([np.empty((0, k), np.intp), *found])

    def _search_in_single(self, queries: Array, k: int) -> Array:
        """Search in single precision, and again in double where the k-th point nearly ties."""
        single = self._to_single_precision(queries)
        indices, values = _least_differences(
            self._single_half_norms, single @ self._single_rows.T, k + 1
        )
        indices = indices[:, :k]
        last_inside = values[:, -2]
        first_outside = values[:, -1]
        # For a point at the distance d this is 2 |q|^2 + d^2, the order of both squared norms.
        magnitude = 3 * squared_norms(single) + 2 * first_outside
        is_unsure = first_outside - last_inside <= _SINGLE_ROUNDING * magnitude
        if is_unsure.any():
            indices[is_unsure] = self._search_in_double(queries[is_unsure], k)
        return indices

    def _search_in_double(self, queries: Array, k: int) -> Array:
        rows, half_norms = self._in_double_precision
        table = (queries - self._centre) @ rows.T
        np.subtract(half_norms, table, out=table)
        return least_columns(table, k)

    @cached_property
    def _in_double_precision(self) -> tuple[Array, Array]:
        """The centred points and their half norms, which many searches never need."""
        centred = self._rows - self._centre
        return centred, squared_norms(centred) / 2

    def _to_single_precision(self, rows: Array) -> Array:
        """Centre, scale and convert rows, a few at a time so that each passes memory only once."""
        single = np.empty(rows.shape, np.float32)
        with np.errstate(over="ignore"):
            for block in slices(len(rows), _CONVERSION_ENTRIES // rows.shape[1]):
                np.multiply(rows[block] - self._centre, 1 / self._unit, out=single[block])
                single[block].clip(-_SINGLE_LARGEST, _SINGLE_LARGEST, out=single[block])
        return single


def query_blocks(n_queries: int, n_points: int) -> list[slice]:
    """Cut the queries into blocks whose tables of distances to the points are of a bounded size."""
    return slices(n_queries, max(_FEWEST_BLOCK_QUERIES, BLOCK_ENTRIES // n_points))


def least_columns(table: Array, k: int) -> Array:
    """Return the columns of each row's k least entries, in any order.

    The columns of a wide table are dealt into groups. The k least entries lie in the k groups with
    the least minima, and minima are far cheaper to find than a partition.
    """
    n, width = table.shape
    n_groups = width // _GROUP_COLUMNS
    if n_groups < 2 * k:  # the groups would rule out less than half of the columns
        return np.argpartition(table, k - 1, axis=1)[:, :k].copy()
    # Group g holds the columns g, g + n_groups, g + 2 n_groups and so on.
    n_grouped = _GROUP_COLUMNS * n_groups
    minima = table[:, :n_grouped].reshape(n, _GROUP_COLUMNS, n_groups).min(axis=1)
    members = least_columns(minima, k)[:, :, None] + n_groups * np.arange(_GROUP_COLUMNS)
    ungrouped = np.tile(np.arange(n_grouped, width), (n, 1))
    candidates = np.hstack([members.reshape(n, k * _GROUP_COLUMNS), ungrouped])
    best = np.argpartition(np.take_along_axis(table, candidates, 1), k - 1, axis=1)[:, :k]
    return np.take_along_axis(candidates, best, 1)


def _least_differences(half_norms: Array, products: Array, k: int) -> tuple[Array, Array]:
    """Return the columns and values of each row's k least ``half_norms - products``, ascending."""
    if products.size > _COMPILED_ABOVE_ENTRIES:
        from lsde.data.compiled_search import select_least_differences

        return select_least_differences(half_norms, products, k)
    differences = half_norms - products
    columns = least_columns(differences, k)
    values = np.take_along_axis(differences, columns, 1)
    order = np.argsort(values, axis=1)
    return np.take_along_axis(columns, order, 1), np.take_along_axis(values, order, 1)
