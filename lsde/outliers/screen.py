"""The one outlier score: how far a row lies from its nearest reference rows, or off their plane.

It is the greater of those two lengths, each scaled so that 1 is the most that ordinary rows reach.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import fit_planes
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.outliers.amounts import Amounts
from lsde.outliers.figures import WIDE, Figures, log_sparseness, with_copies
from lsde.outliers.residuals import THIN, Residuals, measure_against, measure_rows, nearest_others
from lsde.runtime.arrays import Array, Rows
from lsde.runtime.workers import Workers

FEW = 2 * NEIGHBORS  # so few points show no surface
NO_LIMITS = np.array([[1e300], [1.0]])  # a median and a margin that no row reaches
CONFIDENT = 0.7  # a score low enough for a row to carry the map
_QUARTILES = 5  # a limit, in times the way from the median to the upper quartile of a logarithm
_LEAST_IN_A_CLOUD, _LEAST_ON_A_SHEET = 1.5, 2.5  # times the median; a sheet's corners reach twice
_HARMLESS = 0.28  # a height, over the usual distance; data that fills its space has lower ones
# On a sheet: the deviations by which a height may exceed the usual one there, the share of all
# heights that is allowed anywhere, and how much more is allowed over a neighbour's plane.
_DEVIATIONS, _COMMON, _STEEPER = 5, 0.9, 1.5


@dataclass(frozen=True)
class Screen:
    """Reference points, and the limits that other rows are held to.

    On a sheet each point has limits of its own, as density and curvature vary along it.
    """

    points: Points
    dimension: int = 0  # of the surface that they form, or 0 for none
    heights: Array | None = None  # on a sheet: the most over the plane at each point
    gaps: Array | None = None  # and the most from there to a row's third nearest
    # For each of the ``Figures``, or on a sheet for the first alone: its median, and its margin.
    limits: Array = field(default_factory=NO_LIMITS.copy)
    unit: float = 1.0  # divides every score
    counts: Array | None = None  # the rows that each point stands for, if any has copies
    amounts: Amounts | None = None

    @classmethod
    def of_a_sheet(cls, points: Points, own: Residuals, dimension: int) -> "Screen":
        """Set each point's limits from the residuals that the points have among themselves."""
        reach = own.typical(own.neighbors.reach()).clip(1e-150)
        usual = np.maximum(own.typical(own.height), 1e-3 * reach)
        # Heights scatter widely where curvature makes them, narrowly where many noisy columns do.
        middle, upper = np.quantile(own.height / usual, [0.5, 0.84])
        harmless = max(THIN, np.quantile(own.height / reach, _COMMON)) * reach
        heights = np.maximum(usual * (middle + _DEVIATIONS * (upper - middle)), harmless)
        return cls(points, dimension, heights, 2 * reach)

    def held_to(self, measures: Array) -> "Screen":
        """Return a copy with the limits that these ``measures`` of ordinary rows set."""
        medians, upper = np.quantile(measures[:, 1:], [0.5, 0.75], axis=0)
        least = _LEAST_ON_A_SHEET if self.dimension else _LEAST_IN_A_CLOUD
        margins = np.maximum(_QUARTILES * (upper - medians), np.log(least))
        if self.gaps is None:
            usual_distance, usual_height = medians[:2]
            margins[1] = max(margins[1], np.log(_HARMLESS) + usual_distance - usual_height)
        return replace(self, limits=np.array([medians, margins]))

    def scaled(self, factor: float) -> "Screen":
        """Divide every score by this factor."""
        return replace(self, unit=self.unit * factor)

    def score(self, rows: Rows) -> Array:
        """Score input rows. Above 1 is an outlier."""
        return self.points.in_blocks(self._score_adapted, rows)

    def _score_adapted(self, queries: Rows) -> Array:
        return self.excusing_amounts(queries, self.score_of(self.measures(queries)))

    def excusing_amounts(self, queries: Rows, scores: Array) -> Array:
        """Lower the scores of the outliers that would be none without their usual ``amounts``."""
        if self.amounts is None or not len(flagged := np.flatnonzero(scores * self.unit > 1)):
            return scores
        has_amounts, without = self.amounts.removed_from(queries[flagged])
        if not has_amounts.any():
            return scores
        excused, scores = flagged[has_amounts], scores.copy()
        ranked = _short_of_flagging(1 + np.log2(scores[excused] * self.unit))
        scores[excused] = np.maximum(
            np.exp2(ranked - 1) / self.unit, self.score_of(self.measures(without))
        )
        return scores

    def score_of(self, measures: Array) -> Array:
        """Score each figure by a half at its median and 1 at its limit, and take the greatest."""
        excess = (measures[:, 1:] - self.limits[0]) / self.limits[1]
        # The whole distance ranks a dense group that lies far off, but stops short of flagging it.
        excess[:, 2:] = _short_of_flagging(excess[:, 2:])
        scores = np.exp2(excess.max(axis=1).clip(max=1000) - 1)
        return np.maximum(measures[:, 0], scores) / self.unit

    def measures(self, queries: Rows) -> Array:
        """For each adapted row: its score against a sheet's own limits or 0, and its figures."""
        return self.measures_of(queries, *nearest_others(self.points, queries, WIDE))

    def measures_of(self, queries: Rows, found: Neighbors, own: Array) -> Array:
        """The ``measures`` of rows, given what ``nearest_others`` returns for them."""
        if self.gaps is not None:
            off_the_sheet = self._off_the_sheet(queries, found.first(NEIGHBORS))
            return np.column_stack([off_the_sheet, log_sparseness(found)])
        if self.counts is not None:
            found = with_copies(found, self.counts, own)
        return np.column_stack([np.zeros(len(own)), *Figures.of(self.points, queries, found)])

    def off_the_plane(self, queries: Rows, near: Neighbors) -> Array:
        """Score rows by their height over the plane of their nearest, or their gap to those."""
        assert self.heights is not None
        assert self.gaps is not None
        residuals = measure_against(self.points, queries, near, self.dimension)
        past_the_rim = near.first(3).reach() / residuals.typical(self.gaps)
        return np.maximum(residuals.height / residuals.typical(self.heights), past_the_rim)

    def _off_the_sheet(self, queries: Rows, near: Neighbors) -> Array:
        """A row between two layers lies on a plane through both, but off its nearest point's."""
        assert self.heights is not None
        allowed = _STEEPER * self.heights[near.indices[:, 0]]
        off_the_nearest = self._height_over_nearest(queries, near) / allowed
        return np.maximum(self.off_the_plane(queries, near), off_the_nearest)

    def _height_over_nearest(self, queries: Rows, near: Neighbors) -> Array:
        theirs = self._own.take(nearest := near.indices[:, 0])
        members = np.column_stack([nearest, theirs.indices])
        distances = self.points.distances_to(queries, members)
        weights = np.column_stack([np.ones(len(nearest)), theirs.weights])
        weights *= distances >= near.distances[:, :1] / 2  # the row itself has no say
        gram = self.points.gram(queries, members, distances)
        return fit_planes(gram, weights, self.dimension).height

    @cached_property
    def _own(self) -> Residuals:
        return measure_rows(self.points, self.points.rows, self.dimension, Workers(1))


def _short_of_flagging(excess: Array) -> Array:
    """Bend an excess smoothly from a half upwards, so that it keeps its order but stays under 1."""
    return np.minimum(excess, 1 - 0.25 / excess.clip(0.5))
