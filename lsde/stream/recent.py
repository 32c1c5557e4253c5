"""A robust stream's latest rows, outliers included. Unlike anchors, they show true density."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.arrays import Array, Rows, stack

_ROWS = 2000


@dataclass(frozen=True)
class RecentRows:
    rows: Rows
    numbers: Array
    rejected: Array  # rows that a screening threw out for their company, which scores cannot see
    clearances: Array  # how far each then lay from the nearest inlier

    @classmethod
    def open(cls, rows: Rows, numbers: Array) -> "RecentRows":
        return cls(rows, numbers, np.zeros(0, np.intp), np.zeros(0))

    def push(self, rows: Rows, numbers: Array) -> "RecentRows":
        keep = slice(-max(_ROWS, len(numbers)), None)
        return replace(
            self,
            rows=stack([self.rows, rows])[keep],
            numbers=np.append(self.numbers, numbers)[keep],
        )

    def rejecting(self, numbers: Array, clearances: Array) -> "RecentRows":
        rejected = np.append(self.rejected, numbers)
        clearances = np.append(self.clearances, clearances)
        return replace(self, rejected=rejected[-_ROWS:], clearances=clearances[-_ROWS:])

    def overrule(self, scores: Array, distances: Array, first: int) -> Array:
        """Rejected rows stay outliers until anchors come much closer. Rows start at ``first``."""
        rows = self.rejected[self.rejected >= first] - first
        clearances = self.clearances[self.rejected >= first]
        still = rows[distances[rows] > clearances / 2]
        scores[still] = scores[still].clip(1 + 1e-6)
        return scores
