"""How unusual a row is, as the share of ordinary rows that would score at least as high."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.search import Search
from lsde.outliers.figures import WIDE
from lsde.outliers.reference import screen_points
from lsde.outliers.screen import Screen
from lsde.runtime.arrays import Array, Rows, stack

GROSS = 2  # outliers that score less may be the rare rows of clean data
_MOST_POINTS = 10_000


class Calibration(NamedTuple):
    screen: Screen
    ordinary: Array  # scores, ascending

    def pvalue(self, rows: Rows) -> Array:
        return 1 - np.searchsorted(self.ordinary, self.screen.score(rows)) / (
            1 + len(self.ordinary)
        )


@dataclass(frozen=True)
class Novelty:
    """What a calibration takes. Most fits are never asked for one, so it is made on first use."""

    points: Points
    counts: Array | None = None  # the rows that each point stands for
    rows: tuple[Rows, ...] = ()  # ordinary ones in blocks, if the points are no fair sample
    screen: Screen | None = None  # of a robust fit, whose gross outliers are not ordinary
    scores: Array | None = None  # of that fit's rows
    exact: bool = False  # whether neighbours must be searched exactly

    @property
    def known_calibration(self) -> Calibration | None:
        """The calibration if it has been worked out, for a file to keep."""
        return vars(self).get("calibration")

    def knowing(self, calibration: Calibration | None) -> "Novelty":
        """Return a copy that need not work out this calibration."""
        copy = replace(self)
        if calibration is not None:
            vars(copy)["calibration"] = calibration
        return copy

    @cached_property
    def calibration(self) -> Calibration:
        screen, scores, points, counts = self.screen, self.scores, self.points, self.counts
        if screen is None:
            if len(some := points.sample(_MOST_POINTS, 0)) < len(points):
                points, counts = points.take(some), None if counts is None else counts[some]
            search = Search("exact" if self.exact else "auto")
            screen, scores = screen_points(points, search.neighbors(points, WIDE), search, counts)
            scores = scores.repeat(1 if counts is None else counts)
        if self.rows or scores is None:
            scores = screen.score(stack(list(self.rows)))
        return Calibration(
            screen, np.sort(scores if self.screen is None else scores[scores < GROSS])
        )


@dataclass(frozen=True)
class Detection:
    """The state of ``OutlierDetector``."""

    novelty: Novelty
    scores: Array  # of all rows
