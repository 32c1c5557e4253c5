"""Turn outlier scores into p-values: the share of ordinary rows that score at least as high."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.search import Search
from lsde.outliers.features import SCORE_NEIGHBORS
from lsde.outliers.reference import Screening, screen_points
from lsde.outliers.screen import Screen
from lsde.runtime.arrays import Array, Rows, stack

# In a robust fit, rows that score this or more do not count as ordinary. Outliers that score less
# may be the rare rows of clean data.
GROSS_SCORE = 2
# The most points that a calibration's screen is made from, as in the sample of a robust fit.
_MOST_POINTS = 10_000


class Calibration(NamedTuple):
    """A screen, with the scores that it gives to ordinary rows."""

    screen: Screen
    ordinary: Array  # those scores, ascending

    def pvalue(self, rows: Rows) -> Array:
        """Return the conformal p-value of each input row, which counts the row itself."""
        n_lower = np.searchsorted(self.ordinary, self.screen.score(rows))
        return 1 - n_lower / (1 + len(self.ordinary))


@dataclass(frozen=True)
class Novelty:
    """The ingredients of a ``Calibration``, which is made on first use, as most fits need none."""

    points: Points  # distinct training rows
    counts: Array | None = None  # the number of rows that each point stands for
    rows: tuple[Rows, ...] = ()  # blocks of ordinary rows, if the points are no fair sample
    screen: Screen | None = None  # the screen of a robust fit
    scores: Array | None = None  # those of the sample that this screen was made from
    exact: bool = False  # whether neighbours must be searched exactly

    @property
    def known_calibration(self) -> Calibration | None:
        """The calibration if it has been worked out, for a file to keep."""
        return vars(self).get("calibration")

    def with_calibration(self, calibration: Calibration | None) -> "Novelty":
        """Return a copy that has this calibration, if any, and need not work it out."""
        copy = replace(self)
        if calibration is not None:
            vars(copy)["calibration"] = calibration
        return copy

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration, with the robust fit's screen or else with a new one."""
        scores: Array | None
        if self.screen is None:
            screen, scores = self._screen_own_points()
        else:
            screen = self.screen
            scores = self.scores
        if self.rows or scores is None:
            scores = screen.score(stack(list(self.rows)))
        if self.screen is not None:
            scores = scores[scores < GROSS_SCORE]
        return Calibration(screen, np.sort(scores))

    def _screen_own_points(self) -> Screening:
        """Make a screen from a sample of the points, with a score for each row they stand for."""
        points = self.points
        counts = self.counts
        sampled = points.sample(_MOST_POINTS, 0)
        if len(sampled) < len(points):
            points = points.take(sampled)
            counts = None if counts is None else counts[sampled]
        search = Search("exact" if self.exact else "auto")
        near = search.neighbors(points, SCORE_NEIGHBORS)
        screen, scores = screen_points(points, near, search, counts)
        return Screening(screen, scores if counts is None else scores.repeat(counts))


@dataclass(frozen=True)
class DetectorState:
    """The fitted state of ``OutlierDetector``."""

    novelty: Novelty
    scores: Array  # the outlier score of each training row
