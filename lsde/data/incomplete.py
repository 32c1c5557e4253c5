"""Rows with missing values, measured on the columns that both rows of a pair have."""

from dataclasses import dataclass

import numpy as np

from lsde.data.exact_index import BLOCK_ENTRIES, least
from lsde.data.imputation import measured_means
from lsde.data.points import Points, in_order
from lsde.runtime.arrays import Array, Rows, slices, squared_norms


@dataclass(frozen=True)
class IncompletePoints(Points):
    """The distances are those of scikit-learn's ``nan_euclidean_distances``.

    ``lsde.metrics`` uses them. A fit fills the gaps instead.
    """

    def __post_init__(self) -> None:
        present, centre = ~np.isnan(self.rows), measured_means(self.rows)
        values = np.nan_to_num(self.rows - centre)
        vars(self).update(_centre=centre, _terms=np.hstack([present, -2 * values, values**2]))

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        blocks = slices(len(queries), max(64, BLOCK_ENTRIES // len(self)))
        found = [least(self._squared_table(queries[block]), k) for block in blocks]
        indices = np.vstack([np.empty((0, k), np.intp), *found])
        each = np.arange(len(indices))[:, None]
        return in_order(indices, _lengths(queries, each, self.rows, indices))

    def _squared_table(self, queries: Array) -> Array:
        terms, present = vars(self)["_terms"], 1.0 * ~np.isnan(queries)
        values = np.nan_to_num(queries - vars(self)["_centre"])
        sums = np.hstack([values**2, values, present]) @ terms.T
        shared = present @ terms[:, : present.shape[1]].T
        return np.divide(sums, shared, out=np.full_like(sums, np.inf), where=shared > 0)

    def between(self, i: Array, j: Array) -> Array:
        return _lengths(self.rows, i, self.rows, j)


def _lengths(left: Array, i: Array, right: Array, j: Array) -> Array:
    i, j = np.broadcast_arrays(i, j)
    a, b, squared, width = i.ravel(), j.ravel(), np.empty(i.size), right.shape[1]
    for block in slices(i.size, 100_000 // width):
        offsets = left[a[block]] - right[b[block]]
        offsets[missing := np.isnan(offsets)] = 0
        if not (shared := width - missing.sum(axis=1)).all():
            raise ValueError(
                "Some rows have no measured column in common, so they have no distance. Drop the "
                "rows with the most missing values, or impute them."
            )
        squared[block] = squared_norms(offsets) * width / shared
    return np.sqrt(squared).reshape(i.shape)
