"""Columns in which most rows share one value, as an amount does that is mostly 0.

The rows that share it are crowded into fewer dimensions, and set limits that hardly any row with an
amount can meet. Yet to have an amount is not odd, if enough rows do and its size is usual.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.points import EuclideanPoints, Points
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array, Rows, dense

_RAREST, _COMMONEST = 0.02, 0.25  # shares of the rows that have an amount; more set the limits too
_QUARTILES = 3  # the greatest usual size, in times the way from the median to the upper quartile
_MOST_COLUMNS = 200  # wider rows are images or text, which leave most columns empty
_MOST_IN_A_ROW = 2  # a row that has more rare amounts is odd for that


class Amounts(NamedTuple):
    columns: Array
    shared: Array  # the value that most rows have in each
    greatest: Array  # how far from that a usual amount lies

    @classmethod
    def of(cls, points: Points) -> "Amounts | None":
        """Find such columns in the points' rows, or return None if there are none."""
        is_a_table = isinstance(points, EuclideanPoints) and not points.spherical
        if not is_a_table or points.rows.shape[1] > _MOST_COLUMNS:
            return None
        rows = dense(points.rows)
        shared = np.median(rows, axis=0)
        counts = (rows != shared).sum(axis=0)
        is_rare = (counts >= max(NEIGHBORS, _RAREST * len(rows))) & (
            counts <= _COMMONEST * len(rows)
        )
        if not len(columns := np.flatnonzero(is_rare)):
            return None
        sizes = np.abs(rows[:, columns] - shared[columns])
        median, upper = np.nanquantile(np.where(sizes > 0, sizes, np.nan), [0.5, 0.75], axis=0)
        return cls(columns, shared[columns], upper * (upper / median) ** (_QUARTILES - 1))

    def removed_from(self, queries: Rows) -> tuple[Array, Rows]:
        """Return the mask of the rows that have a few usual amounts, and those without them."""
        sizes = np.abs(dense(queries[:, self.columns]) - self.shared)
        counts = (sizes > 0).sum(axis=1)
        is_usual = (counts > 0) & (counts <= _MOST_IN_A_ROW) & (sizes <= self.greatest).all(axis=1)
        rows = np.array(dense(queries[np.flatnonzero(is_usual)]), np.float64)
        rows[:, self.columns] = self.shared
        return is_usual, sparse.csr_array(rows) if sparse.issparse(queries) else rows
