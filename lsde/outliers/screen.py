"""The outlier score: how far a row lies from its nearest reference points, or off their plane.

Each length is scaled so that 1 is the most that ordinary rows reach, and the score is the greatest.

- In general, the lengths are the ``Features``. Each has one limit, which is set by the quartiles of
  its logarithm among ordinary rows.
- On a *sheet*, a thin surface of two dimensions, only the sparseness has such a limit. The height
  over the tangent plane, and the gap to the nearest points, have limits at each reference point, as
  density and curvature vary along the sheet.

A row's *measures* are all that its score is computed from: first its score against a sheet's local
limits, or 0, and then its features. Queries are rows that the points have adapted to their own
form.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import fit_planes
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.outliers.amounts import Amounts
from lsde.outliers.features import SCORE_NEIGHBORS, Features, log_sparseness, with_copies
from lsde.outliers.residuals import Residuals, measure_residuals, nearest_others, plane_residuals
from lsde.runtime.arrays import Array, Rows
from lsde.runtime.workers import Workers

# A value for ``Screen.limits`` that no row reaches.
NO_LIMITS = np.array([[1e300], [1.0]])

# The positions of the ``Features``.
_SPARSENESS, _HEIGHT, _DISTANCE = range(3)
# On a log scale, a feature's limit lies this many times as far above its median as the upper
# quartile does. That is cautious: it flags few inliers, and misses mild outliers.
_LIMIT_QUARTILES = 5
# The least limit, as a multiple of the median, for data whose features hardly vary.
_LEAST_LIMIT = 1.5
# The least limit on a sheet, whose corners are twice as sparse as its middle.
_LEAST_LIMIT_ON_A_SHEET = 2.5
# The least limit on the height over the affine hull, as a share of the median sparseness. Data that
# fills its space has lower heights.
_HARMLESS_HULL_HEIGHT = 0.28
# The cap on a score's logarithm to base 2, which keeps the score finite.
_GREATEST_EXCESS = 1000

# On a sheet, the height that does no harm, and is always allowed, over a neighbourhood's radius.
HARMLESS_HEIGHT = 0.15
# If this quantile of the reference points' own relative heights is more, that is allowed instead.
_COMMON_QUANTILE = 0.9
# The standard deviations by which a height may exceed the usual one nearby.
_HEIGHT_DEVIATIONS = 5
# The quantile of a normal distribution that lies one standard deviation above its median.
_ONE_DEVIATION_QUANTILE = 0.84
# The least usual height, over a neighbourhood's radius. On an exact plane it would be zero.
_LEAST_USUAL_HEIGHT = 1e-3
# The factor by which a row may stand higher over the plane of its nearest point, which was not
# fitted around the row, than over its own.
_NEAREST_PLANE_FACTOR = 1.5
# A row's gap is the distance to its nearest with this rank. It shows a row that lies in the plane
# but past the rim.
_GAP_RANK = 3
# The greatest gap, in radii of the neighbourhoods nearby.
_GAP_RADII = 2


@dataclass(frozen=True)
class Screen:
    """Reference points, and the limits that other rows are held to."""

    points: Points
    dimension: int = 0  # of the sheet that the points form, or 0 for none
    heights: Array | None = None  # on a sheet, the greatest height allowed at each point
    gaps: Array | None = None  # on a sheet, the greatest gap allowed at each point
    # A column for each feature that is used: its median, and below that its limit less its median.
    limits: Array = field(default_factory=NO_LIMITS.copy)
    unit: float = 1.0  # divides every score
    counts: Array | None = None  # the number of rows that each point stands for, if any has copies
    amounts: Amounts | None = None

    @classmethod
    def of_a_sheet(cls, points: Points, own: Residuals, dimension: int) -> "Screen":
        """Set each point's limits from the residuals that the points have among themselves."""
        radii = own.median_nearby(own.neighbors.reach()).clip(1e-150)
        usual_heights = np.maximum(own.median_nearby(own.height), _LEAST_USUAL_HEIGHT * radii)
        # Heights scatter widely where curvature makes them, narrowly where many noisy columns do.
        median, upper = np.quantile(own.height / usual_heights, [0.5, _ONE_DEVIATION_QUANTILE])
        greatest_ratio = median + _HEIGHT_DEVIATIONS * (upper - median)
        always_allowed = max(HARMLESS_HEIGHT, np.quantile(own.height / radii, _COMMON_QUANTILE))
        heights = np.maximum(usual_heights * greatest_ratio, always_allowed * radii)
        return cls(points, dimension, heights, gaps=_GAP_RADII * radii)

    def with_limits_from(self, measures: Array) -> "Screen":
        """Return a copy with the limits that these measures of ordinary rows set."""
        medians, upper_quartiles = np.quantile(measures[:, 1:], [0.5, 0.75], axis=0)
        least_limit = _LEAST_LIMIT_ON_A_SHEET if self.dimension else _LEAST_LIMIT
        margins = np.maximum(_LIMIT_QUARTILES * (upper_quartiles - medians), np.log(least_limit))
        if self.gaps is None:
            harmless = np.log(_HARMLESS_HULL_HEIGHT) + medians[_SPARSENESS]
            margins[_HEIGHT] = max(margins[_HEIGHT], harmless - medians[_HEIGHT])
        return replace(self, limits=np.array([medians, margins]))

    def rescale(self, factor: float) -> "Screen":
        """Return a copy that divides every score by this factor."""
        return replace(self, unit=self.unit * factor)

    def score(self, rows: Rows) -> Array:
        """Return the score of each input row. Above 1 is an outlier."""
        return self.points.in_blocks(self._score_queries, rows)

    def _score_queries(self, queries: Rows) -> Array:
        return self.excuse_amounts(queries, self.score_measures(self._search_and_measure(queries)))

    def excuse_amounts(self, queries: Rows, scores: Array) -> Array:
        """Return the scores, lowered for the outliers whose only oddity is a usual amount.

        Such a row is scored again without its ``amounts``. If it then passes, it keeps a high rank,
        but stays short of being flagged.
        """
        if self.amounts is None:
            return scores
        flagged = np.flatnonzero(scores * self.unit > 1)
        if not len(flagged):
            return scores
        has_usual_amounts, stripped_rows = self.amounts.remove_from(queries[flagged])
        if not has_usual_amounts.any():
            return scores
        excused = flagged[has_usual_amounts]
        excess = 1 + np.log2(scores[excused] * self.unit)
        softened_scores = np.exp2(_squash_below_one(excess) - 1) / self.unit
        stripped_scores = self.score_measures(self._search_and_measure(stripped_rows))
        scores = scores.copy()
        scores[excused] = np.maximum(softened_scores, stripped_scores)
        return scores

    def score_measures(self, measures: Array) -> Array:
        """Return the score of each row of measures.

        A feature's *excess* is 0 at its median and 1 at its limit, and it scores 2^(excess - 1).
        """
        sheet_scores = measures[:, 0]
        medians, margins = self.limits
        excess = (measures[:, 1:] - medians) / margins
        # The plain distance ranks a dense group that lies far off, but stops short of flagging it.
        # The slice is empty on a sheet, which has no such feature.
        excess[:, _DISTANCE:] = _squash_below_one(excess[:, _DISTANCE:])
        feature_scores = np.exp2(excess.max(axis=1).clip(max=_GREATEST_EXCESS) - 1)
        return np.maximum(sheet_scores, feature_scores) / self.unit

    def _search_and_measure(self, queries: Rows) -> Array:
        return self.measure(queries, *nearest_others(self.points, queries, SCORE_NEIGHBORS))

    def measure(self, queries: Rows, found: Neighbors, own: Array) -> Array:
        """Return a row of measures for each query, given the two results of ``nearest_others``."""
        if self.gaps is not None:
            sheet_scores = self._score_on_the_sheet(queries, found.first(NEIGHBORS))
            return np.column_stack([sheet_scores, log_sparseness(found)])
        if self.counts is not None:
            found = with_copies(found, self.counts, own)
        return np.column_stack([np.zeros(len(own)), *Features.of(self.points, queries, found)])

    def score_by_plane(self, queries: Rows, near: Neighbors) -> Array:
        """Score queries by their height over the plane of their nearest, or their gap to those."""
        assert self.heights is not None
        assert self.gaps is not None
        residuals = plane_residuals(self.points, queries, near, self.dimension)
        gap_scores = near.first(_GAP_RANK).reach() / residuals.median_nearby(self.gaps)
        height_scores = residuals.height / residuals.median_nearby(self.heights)
        return np.maximum(height_scores, gap_scores)

    def _score_on_the_sheet(self, queries: Rows, near: Neighbors) -> Array:
        """Score queries against the local limits of a sheet.

        A row between two layers lies on a plane through both. So it is also measured against the
        plane of its nearest point, which keeps to one layer.
        """
        assert self.heights is not None
        allowed = _NEAREST_PLANE_FACTOR * self.heights[near.indices[:, 0]]
        nearest_plane_scores = self._height_over_nearest(queries, near) / allowed
        return np.maximum(self.score_by_plane(queries, near), nearest_plane_scores)

    def _height_over_nearest(self, queries: Rows, near: Neighbors) -> Array:
        """Return each query's height over the plane of its nearest point's own neighbourhood."""
        nearest = near.indices[:, 0]
        around_nearest = self._reference_residuals.take(nearest)
        members = np.column_stack([nearest, around_nearest.indices])
        distances = self.points.distances_to(queries, members)
        weights = np.column_stack([np.ones(len(nearest)), around_nearest.weights])
        # A member that is much nearer than the nearest other point is the query itself.
        is_another_point = distances >= near.distances[:, :1] / 2
        weights[~is_another_point] = 0
        gram = self.points.gram(queries, members, distances)
        return fit_planes(gram, weights, self.dimension).height

    @cached_property
    def _reference_residuals(self) -> Residuals:
        """The plane of each reference point among the others."""
        return measure_residuals(self.points, self.points.rows, self.dimension, Workers(1))


def _squash_below_one(excess: Array) -> Array:
    """Bend an excess smoothly from a half upwards, so that it keeps its order but stays under 1."""
    return np.minimum(excess, 1 - 0.25 / excess.clip(0.5))
