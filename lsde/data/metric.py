"""Rows under a metric that is not Euclidean distance in disguise."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from lsde.data.exact_index import BLOCK_ENTRIES
from lsde.data.points import Metric, Points, nearest_in_table
from lsde.runtime.arrays import Array, Rows, slices


@dataclass(frozen=True)
class MetricPoints(Points):
    """Under any metric that scikit-learn knows, or a callable."""

    metric: Metric

    @property
    def grows_with_columns(self) -> bool:
        return self.metric in ("cityblock", "l1", "manhattan", "chebyshev")

    def _table(self, left: Rows, right: Rows) -> Array:
        table = _distances(left, right, self.metric)
        if not np.isfinite(table).all():
            raise ValueError(
                f"metric={self.metric!r} is undefined between some rows, such as constant or "
                "all-zero ones. Remove them or choose another metric."
            )
        return table

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        blocks = slices(queries.shape[0], BLOCK_ENTRIES // len(self))
        found = [nearest_in_table(self._table(queries[block], self.rows), k) for block in blocks]
        indices, distances = map(np.concatenate, zip(*found))
        return indices, distances

    def table(self) -> Array:
        return self._table(self.rows, self.rows)

    def between(self, i: Array, j: Array) -> Array:
        keys, repeats = np.unique(i.astype(np.int64) * len(self) + j, return_inverse=True)
        distances = np.empty(len(keys))
        # A table has many entries that are not wanted, which only compiled metrics can afford.
        for block in slices(len(keys), 16 if callable(self.metric) else 256):
            ends = np.divmod(keys[block], len(self))
            (left, a), (right, b) = (np.unique(end, return_inverse=True) for end in ends)
            distances[block] = self._table(self.rows[left], self.rows[right])[a, b]
        return distances[repeats].reshape(i.shape)


def _distances(left: Rows, right: Rows, metric: Metric) -> Array:
    """As lengths: zero between copies, and growing in proportion to a small step."""
    if sparse.issparse(left):  # this narrows the indices, as scikit-learn needs
        left, right = (
            sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape) for X in (left, right)
        )
    if metric in PAIRWISE_BOOLEAN_FUNCTIONS:
        left, right = left != 0, right != 0
    if metric == "russellrao":  # less what it gives between each row and itself
        return pairwise_distances(left, right, metric="hamming") / 2
    table = pairwise_distances(left, right, metric=metric, ensure_all_finite=False)
    return np.sqrt(table) if metric == "yule" else table
