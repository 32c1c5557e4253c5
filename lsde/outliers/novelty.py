"""How unusual a row is, as the share of ordinary rows that would look at least as unusual.

A row's *strangeness* is its distance to the nearest reference points, over the square root of the
spacing around them. Plain distance calls every sparse region new, and the plain ratio overlooks a
new class that lies beside a sparse one.
"""

from dataclasses import dataclass

import numpy as np

from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.numerics.arrays import Array, Rows

_CLOSEST = 2


@dataclass(frozen=True)
class Novelty:
    points: Points
    spacing: Array  # of each point
    ordinary: Array  # the strangeness of rows that were not among the points when measured

    @classmethod
    def leaving_each_out(
        cls, points: Points, near: Neighbors, counts: Array | None = None
    ) -> "Novelty":
        """``counts`` are the rows that each point stands for. One that has a copy would find it."""
        spacing = near.spacing(_CLOSEST)
        if counts is None:
            return cls(points, spacing, _strangeness(near, spacing))
        with_copy = Neighbors(
            *(np.column_stack(pair) for pair in zip((np.arange(len(points)), 0 * spacing), near))
        )
        alone, copied = _strangeness(near, spacing), _strangeness(with_copy, spacing)
        return cls(points, spacing, np.where(counts > 1, copied, alone).repeat(counts))

    def strangeness(self, queries: Rows) -> Array:
        found = self.points.nearest(queries, min(NEIGHBORS, len(self.points)))
        return _strangeness(Neighbors(*found), self.spacing)

    def pvalue(self, rows: Rows) -> Array:
        found, ordinary = self.points.in_blocks(self.strangeness, rows), np.sort(self.ordinary)
        return 1 - np.searchsorted(ordinary, found) / (1 + len(ordinary))


def _strangeness(near: Neighbors, spacing: Array) -> Array:
    near = near.first(NEIGHBORS)
    around = _mean(np.where(np.isfinite(near.distances), spacing[near.indices], np.inf))
    strangeness = near.spacing(_CLOSEST) / np.sqrt(around).clip(1e-150)
    return np.where(np.isinf(near.distances[:, :1]).any(axis=1), np.inf, strangeness)


def _mean(distances: Array) -> Array:
    known = np.isfinite(distances)
    return distances.sum(axis=1, where=known) / known.sum(axis=1).clip(1)
