"""Score rows by how far they stand off some trusted points, relative to what is usual there."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Points
from lsde.numerics.arrays import Array, Rows
from lsde.outliers.residuals import THIN, Residuals, measure_block, measure_rows
from lsde.parallel.workers import Workers

FEW = 2 * NEIGHBORS  # so few points show no surface
CONFIDENT = 0.7  # a score low enough for a row to carry the map
_DEVIATIONS = 5  # how far above the usual height a point may lie
_COMMON = 0.9  # a height that this share of all points stay below is allowed anywhere


@dataclass(frozen=True)
class Screen:
    """For each point, how far from its plane and from its neighbours a row nearby may lie."""

    points: Points
    dimension: int
    heights: Array
    gaps: Array

    @classmethod
    def calibrate(cls, points: Points, dimension: int, workers: Workers) -> "Screen":
        own = measure_rows(points, points.rows, dimension, workers)
        return cls.from_residuals(points, own, dimension)

    @classmethod
    def from_residuals(cls, points: Points, own: Residuals, dimension: int) -> "Screen":
        reach = own.typical(own.neighbors.reach()).clip(1e-150)
        usual = np.maximum(own.typical(own.height), 1e-3 * reach)
        # Heights scatter widely where curvature makes them, narrowly where many noisy columns do.
        middle, upper = np.quantile(own.height / usual, [0.5, 0.84])
        harmless = max(THIN, np.quantile(own.height / reach, _COMMON)) * reach
        heights = np.maximum(usual * (middle + _DEVIATIONS * (upper - middle)), harmless)
        return cls(points, dimension, heights, 2 * reach)

    def scaled(self, factor: float) -> "Screen":
        """Divide every score by this factor."""
        return replace(self, heights=self.heights * factor, gaps=self.gaps * factor)

    def score(self, rows: Rows) -> Array:
        """Above 1 for an outlier."""
        task = self.points, self.dimension
        return self.points.in_blocks(lambda block: self.judge(measure_block(task, block)), rows)

    def judge(self, residuals: Residuals) -> Array:
        off_plane = residuals.height / residuals.typical(self.heights)
        return np.maximum(
            off_plane, residuals.neighbors.first(3).reach() / residuals.typical(self.gaps)
        )
