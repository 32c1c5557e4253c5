"""Points under the metrics that cannot be turned into the Euclidean one, searched by brute force.

``MetricPoints`` serves scikit-learn's metrics and callables. ``IncompletePoints`` serves
``"nan_euclidean"``, where missing values are to stay missing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from lsde.data.exact_index import BLOCK_ENTRIES, least_columns, query_blocks
from lsde.data.imputation import measured_means
from lsde.data.points import Metric, Points, nearest_in_table, sort_by_distance
from lsde.runtime.arrays import Array, Rows, slices, squared_norms

# The metrics that are a norm of the difference between two rows, with the order of that norm.
_NORM_ORDERS: dict[Metric, float] = {"cityblock": 1, "l1": 1, "manhattan": 1, "chebyshev": np.inf}

# scikit-learn measures whole tables, so a block of b pairs costs one call and up to b^2 distances,
# most of them unwanted. This is b for a named metric, whose compiled distances are cheap ...
_BLOCK_PAIRS_NAMED = 256
# ... and for a callable, where each distance is a call of Python.
_BLOCK_PAIRS_CALLABLE = 16

# The values in a block of offsets between rows. This trades the size of the temporary arrays
# against the number of calls.
_OFFSET_ENTRIES = 100_000


@dataclass(frozen=True)
class MetricPoints(Points):
    """Rows under any metric that scikit-learn knows, or under a callable."""

    metric: Metric

    @property
    def grows_with_columns(self) -> bool:
        return self.metric in _NORM_ORDERS

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        blocks = slices(queries.shape[0], BLOCK_ENTRIES // len(self))
        found = [nearest_in_table(self._table(queries[block], self.rows), k) for block in blocks]
        indices, distances = map(np.concatenate, zip(*found))
        return indices, distances

    def table(self) -> Array:
        return self._table(self.rows, self.rows)

    def between(self, i: Array, j: Array) -> Array:
        if self.metric in _NORM_ORDERS and not sparse.issparse(self.rows):
            return _paired_norms(self.rows, i, j, _NORM_ORDERS[self.metric])
        n = len(self)
        keys, key_of_pair = np.unique(i.astype(np.int64) * n + j, return_inverse=True)
        distances = np.empty(len(keys))
        block_pairs = _BLOCK_PAIRS_CALLABLE if callable(self.metric) else _BLOCK_PAIRS_NAMED
        for block in slices(len(keys), block_pairs):
            left, table_rows = np.unique(keys[block] // n, return_inverse=True)
            right, table_columns = np.unique(keys[block] % n, return_inverse=True)
            table = self._table(self.rows[left], self.rows[right])
            distances[block] = table[table_rows, table_columns]
        return distances[key_of_pair].reshape(i.shape)

    def _table(self, left: Rows, right: Rows) -> Array:
        """Return the distances from each row of ``left`` to each of ``right``, if all exist."""
        table = _pairwise_lengths(left, right, self.metric)
        if not np.isfinite(table).all():
            raise ValueError(
                f"metric={self.metric!r} is undefined between some rows, such as constant or "
                "all-zero ones. Remove them or choose another metric."
            )
        return table


def _paired_norms(rows: Array, i: Array, j: Array, order: float) -> Array:
    """Return the norm of this ``order`` of each ``rows[i] - rows[j]``, in the shape of i and j."""
    flat_i = i.ravel()
    flat_j = j.ravel()
    norms = np.empty(i.size)
    for block in slices(i.size, _OFFSET_ENTRIES // rows.shape[1]):
        offsets = rows.take(flat_i[block], axis=0)
        offsets -= rows.take(flat_j[block], axis=0)
        norms[block] = np.linalg.norm(offsets, order, axis=1)
    return norms.reshape(i.shape)


def _pairwise_lengths(left: Rows, right: Rows, metric: Metric) -> Array:
    """Return scikit-learn's table of distances, adjusted where those do not behave as lengths.

    A length is zero between copies, and grows in proportion to a small step.
    """
    if sparse.issparse(left):
        left = _with_narrow_indices(left)
        right = _with_narrow_indices(right)
    if metric in PAIRWISE_BOOLEAN_FUNCTIONS:
        left = left != 0
        right = right != 0
    if metric == "russellrao":
        # It is not zero between copies. Taking away the mean of the two rows' distances to
        # themselves leaves half the Hamming distance.
        return pairwise_distances(left, right, metric="hamming") / 2
    table = pairwise_distances(left, right, metric=metric, ensure_all_finite=False)
    return np.sqrt(table) if metric == "yule" else table


def _with_narrow_indices(rows: sparse.csr_array) -> sparse.csr_matrix:
    """Return sparse rows with 32-bit indices where those suffice, as scikit-learn needs."""
    return sparse.csr_matrix((rows.data, rows.indices, rows.indptr), rows.shape)


@dataclass(frozen=True)
class IncompletePoints(Points):
    """Rows with missing values, measured on the columns that both rows of a pair have.

    The distances are those of scikit-learn's ``nan_euclidean_distances``. ``lsde.metrics`` uses
    them. A fit fills the gaps instead, with ``FilledPoints``.
    """

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        blocks = query_blocks(len(queries), len(self))
        found = [least_columns(self._mean_squares(queries[block]), k) for block in blocks]
        indices = np.vstack([np.empty((0, k), np.intp), *found])
        owners = np.arange(len(indices))[:, None]
        distances = _paired_nan_distances(queries, owners, self.rows, indices)
        return sort_by_distance(indices, distances)

    def between(self, i: Array, j: Array) -> Array:
        return _paired_nan_distances(self.rows, i, self.rows, j)

    @cached_property
    def _centre(self) -> Array:
        return measured_means(self.rows)

    @cached_property
    def _terms(self) -> Array:
        """The factors 1, -2 x and x^2 of (q - x)^2 for each point x, with zeros in its gaps."""
        values = np.nan_to_num(self.rows - self._centre)
        return np.hstack([~np.isnan(self.rows), -2 * values, values**2])

    def _mean_squares(self, queries: Array) -> Array:
        """Return the mean of (q - x)^2 over the shared columns, for each query q and point x.

        It is infinite for a pair that shares no column.
        """
        present = (~np.isnan(queries)).astype(np.float64)
        values = np.nan_to_num(queries - self._centre)
        sums = np.hstack([values**2, values, present]) @ self._terms.T
        n_shared = present @ self._terms[:, : present.shape[1]].T
        return np.divide(sums, n_shared, out=np.full_like(sums, np.inf), where=n_shared > 0)


def _paired_nan_distances(left: Array, i: Array, right: Array, j: Array) -> Array:
    """Return |left[i] - right[j]| over the shared columns, scaled up as if all were shared.

    The indices i and j are broadcast together.
    """
    i, j = np.broadcast_arrays(i, j)
    flat_i, flat_j = i.ravel(), j.ravel()
    squared = np.empty(i.size)
    width = right.shape[1]
    for block in slices(i.size, _OFFSET_ENTRIES // width):
        offsets = left[flat_i[block]] - right[flat_j[block]]
        missing = np.isnan(offsets)
        offsets[missing] = 0
        n_shared = width - missing.sum(axis=1)
        if not n_shared.all():
            raise ValueError(
                "Some rows have no measured column in common, so they have no distance. Drop the "
                "rows with the most missing values, or impute them."
            )
        squared[block] = squared_norms(offsets) * width / n_shared
    return np.sqrt(squared).reshape(i.shape)
