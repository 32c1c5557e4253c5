"""The one outlier score: how far a row lies from some reference points, or off their surface.

It is the greater of two terms, each scaled so that 1 is the most that an inlier reaches.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import fit_planes
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.outliers.residuals import THIN, Residuals, measure_against, measure_rows, nearest_others
from lsde.runtime.arrays import Array, Rows
from lsde.runtime.workers import Workers

WIDE = 100  # neighbours; real outliers come in groups, which must not vouch for each other
FEW = 2 * NEIGHBORS  # so few points show no surface
NO_LIMITS = np.array([[1e300], [1.0]])  # a median and a margin that no row reaches
CONFIDENT = 0.7  # a score low enough for a row to carry the map
_DEVIATIONS = 5  # how far above the usual height a point may lie
_COMMON = 0.9  # a height that this share of all points stay below is allowed anywhere
_QUARTILES = 5  # times the way from the median to the upper quartile, in a figure's logarithm
_LEAST_MARGINS = 1.5, 2.5  # times the median, in a cloud and on a sheet, whose corners reach twice
STEEPER = 1.5  # times the height allowed over a row's own plane, when it is another's
_HARMLESS = 0.28, 0.65  # heights, over the usual distance and over the neighbours' spread
_RIDGE = 0.02


@dataclass(frozen=True)
class Screen:
    """On a surface, each point says how far from its plane and its neighbours a row may lie.

    Other data has no ``heights``, and a row's height is held to that of all the others.
    """

    points: Points
    dimension: int
    heights: Array | None
    gaps: Array | None
    # Of the logarithms of ``figures``: their medians, and their margins. At first none is reached.
    limits: Array = field(default_factory=NO_LIMITS.copy)
    unit: float = 1.0  # divides every score

    @classmethod
    def from_residuals(cls, points: Points, own: Residuals, dimension: int) -> "Screen":
        reach = own.typical(own.neighbors.reach()).clip(1e-150)
        usual = np.maximum(own.typical(own.height), 1e-3 * reach)
        # Heights scatter widely where curvature makes them, narrowly where many noisy columns do.
        middle, upper = np.quantile(own.height / usual, [0.5, 0.84])
        harmless = max(THIN, np.quantile(own.height / reach, _COMMON)) * reach
        heights = np.maximum(usual * (middle + _DEVIATIONS * (upper - middle)), harmless)
        return cls(points, dimension, heights, 2 * reach)

    def held_to(self, figures: Array) -> "Screen":
        """With the limits that these figures of ordinary rows set."""
        middle, high = np.quantile(figures[:, 2:], [0.5, 0.75], axis=0)
        margins = np.maximum(
            _QUARTILES * (high - middle), np.log(_LEAST_MARGINS[self.dimension > 0])
        )
        if len(middle) > 1:  # data that fills its space has no heights, but for those at its rim
            harmless = np.log(_HARMLESS) + np.array([middle[0], 0])
            margins[1:3] = np.maximum(margins[1:3], harmless - middle[1:3])
        return replace(self, limits=np.array([middle, margins]))

    def scaled(self, factor: float) -> "Screen":
        """Divide every score by this factor."""
        return replace(self, unit=self.unit * factor)

    def score(self, rows: Rows) -> Array:
        """Of input rows. Above 1 for an outlier."""
        return self.score_of(self.points.in_blocks(self.figures, rows))

    def score_of(self, figures: Array) -> Array:
        excess = (figures[:, 2:] - self.limits[0]) / self.limits[1]
        # A relative height is erratic among ordinary rows, so it counts only near its limit.
        excess[:, 2:3] = np.minimum(excess[:, 2:3], 3 * excess[:, 2:3] - 2)
        # The whole distance ranks a dense group that lies far off, but stops short of flagging it.
        excess[:, 3:] = np.minimum(excess[:, 3:], 1 - 0.25 / excess[:, 3:].clip(0.5))
        excess = excess.max(axis=1)
        return (
            np.maximum(figures[:, :2].max(axis=1), np.exp2(excess.clip(max=1000) - 1)) / self.unit
        )

    def figures(self, queries: Rows) -> Array:
        """Two scores against a surface, or zeros; then the logarithms of the other figures."""
        found = nearest_others(self.points, queries, WIDE)
        near, columns = (
            found.first(NEIGHBORS),
            [*np.zeros((2, len(found.indices))), log_distance(found)],
        )
        if self.gaps is not None:
            residuals = measure_against(self.points, queries, near, self.dimension)
            columns[:2] = self.judge(residuals), self._off_the_nearest(queries, near)
        elif self.points.complete:
            columns.extend(_log_heights(self.points.gram(queries, *near), near.distances))
            columns.append(np.log(found.spacing(WIDE).clip(1e-150)))
        return np.column_stack(columns)

    def _off_the_nearest(self, queries: Rows, near: Neighbors) -> Array:
        """A row between two layers lies on a plane through both, but off its nearest point's."""
        assert self.heights is not None
        theirs = self._own.take(nearest := near.indices[:, 0])
        members = np.column_stack([nearest, theirs.indices])
        distances = self.points.distances_to(queries, members)
        weights = np.column_stack([np.ones(len(nearest)), theirs.weights])
        weights *= distances >= near.distances[:, :1] / 2  # the row itself has no say
        plane = fit_planes(self.points.gram(queries, members, distances), weights, self.dimension)
        return plane.height / (STEEPER * self.heights[nearest])

    @cached_property
    def _own(self) -> Residuals:
        return measure_rows(self.points, self.points.rows, self.dimension, Workers(1))

    def judge(self, residuals: Residuals) -> Array:
        assert self.heights is not None
        assert self.gaps is not None
        off_plane = residuals.height / residuals.typical(self.heights)
        return np.maximum(
            off_plane, residuals.neighbors.first(3).reach() / residuals.typical(self.gaps)
        )


def log_distance(found: Neighbors) -> Array:
    """Of the mean distance to the nearest.

    Past the twelfth, none counts as farther than it would be on a sheet of that density. So a group
    that is as dense as the data is data, however small it is beside the rest.
    """
    ranks = np.arange(1, found.indices.shape[1] + 1) / NEIGHBORS
    most = found.first(NEIGHBORS).reach()[:, None] * np.sqrt(ranks).clip(1)
    capped = np.where(np.isfinite(found.distances), np.minimum(found.distances, most), np.inf)
    mean = Neighbors(found.indices, capped).spacing(WIDE)
    return np.log(np.where(np.isinf(found.distances[:, :1]).all(axis=1), 1e150, mean).clip(1e-150))


def _log_heights(gram: Array, distances: Array) -> tuple[Array, Array]:
    """Of the distance to the neighbours' affine hull, with a ridge on the weights that reach it.

    The second leaves out the ridge's cost, and is relative to the neighbours' own spread. That
    shows noise among uneven data.
    """
    known = np.isfinite(distances)
    unit = distances.max(axis=1, initial=1e-150, where=known)
    ridge = np.where(known, _RIDGE * (distances / unit[:, None]).clip(1e-3) ** 2, 1e12)
    system = gram / unit[:, None, None] ** 2 * known[:, None] * known[:, :, None]
    weights = np.linalg.solve(
        system + ridge[:, None] * np.eye(known.shape[1]), known[..., None] * 1.0
    )
    total, count = weights.sum(axis=1).clip(1e-300), known.sum(axis=1).clip(1)
    left = np.einsum("ni,nij,nj->n", weights[..., 0] / total, system, weights[..., 0] / total)
    spread = np.einsum("nii->n", system) / count - system.sum(axis=(1, 2)) / count**2
    return np.log(unit / np.sqrt(total[:, 0])), np.log(left.clip(1e-12) / spread.clip(1e-100)) / 2
