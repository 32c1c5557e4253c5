"""Find the columns in which most rows share one value, as they do in an amount that is mostly 0.

A row *has an amount* in such a column if its value is another. The rows that have none are crowded
into fewer dimensions, and set limits on the outlier score that hardly any row with an amount can
meet. Yet to have an amount is not odd, if enough rows do and its size is usual.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.points import EuclideanPoints, Points
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array, Rows, dense

# The least share of the rows that must have an amount in a column. A rarer one is odd in itself.
_LEAST_SHARE = 0.02
# The greatest such share. More rows than this take part in setting the limits, and need no excuse.
_GREATEST_SHARE = 0.25
# On a log scale, the greatest usual size lies this many times as far above the median size as the
# upper quartile does.
_USUAL_QUARTILES = 3
# Rows with more columns are images or text, which leave most columns empty.
_MOST_COLUMNS = 200
# A row that has more amounts than this is odd for having so many.
_MOST_IN_A_ROW = 2


class Amounts(NamedTuple):
    """The columns that hold amounts, with two figures for each."""

    columns: Array
    shared: Array  # the value that most rows have
    greatest: Array  # the farthest that a usual amount lies from that value

    @classmethod
    def of(cls, points: Points) -> "Amounts | None":
        """Find such columns in the points' rows, or return None if there are none."""
        is_a_table = isinstance(points, EuclideanPoints) and not points.spherical
        if not is_a_table or points.rows.shape[1] > _MOST_COLUMNS:
            return None
        rows = dense(points.rows)
        shared = np.median(rows, axis=0)
        n_with_amount = (rows != shared).sum(axis=0)
        fewest = max(NEIGHBORS, _LEAST_SHARE * len(rows))
        most = _GREATEST_SHARE * len(rows)
        columns = np.flatnonzero((n_with_amount >= fewest) & (n_with_amount <= most))
        if not len(columns):
            return None
        sizes = np.abs(rows[:, columns] - shared[columns])
        sizes = np.where(sizes > 0, sizes, np.nan)
        median, upper_quartile = np.nanquantile(sizes, [0.5, 0.75], axis=0)
        greatest = upper_quartile * (upper_quartile / median) ** (_USUAL_QUARTILES - 1)
        return cls(columns, shared[columns], greatest)

    def remove_from(self, queries: Rows) -> tuple[Array, Rows]:
        """Find the rows that have a few amounts, all of a usual size.

        Return their mask, and copies of just those rows with the shared values in place of the
        amounts.
        """
        sizes = np.abs(dense(queries[:, self.columns]) - self.shared)
        n_amounts = (sizes > 0).sum(axis=1)
        has_a_few = (n_amounts > 0) & (n_amounts <= _MOST_IN_A_ROW)
        is_usual = has_a_few & (sizes <= self.greatest).all(axis=1)
        rows = np.array(dense(queries[np.flatnonzero(is_usual)]), np.float64)
        rows[:, self.columns] = self.shared
        return is_usual, sparse.csr_array(rows) if sparse.issparse(queries) else rows
