"""Tell new ground from noise in a stream."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.arrays import Array, Rows, stack
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import Sample, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.neighbors import exact_neighbors
from lsde.graph.points import Points
from lsde.outliers.screen import CONFIDENT

_WINDOW_ROWS = 2000
_SUPPORT = 6  # neighbours that make company


@dataclass(frozen=True)
class RecentRows:
    """A window of the latest rows, outliers included. Unlike the anchors, it shows true density."""

    rows: Rows
    numbers: Array
    rejected: Array  # rows that a whole solve threw out for their edges, which scores cannot see
    clearances: Array  # how far each then lay from the nearest anchor

    @classmethod
    def open(cls, rows: Rows) -> "RecentRows":
        return cls(rows, np.arange(rows.shape[0]), np.zeros(0, np.intp), np.zeros(0))

    def push(self, rows: Rows, numbers: Array) -> "RecentRows":
        keep = slice(-max(_WINDOW_ROWS, len(numbers)), None)
        return replace(
            self,
            rows=stack([self.rows, rows])[keep],
            numbers=np.append(self.numbers, numbers)[keep],
        )

    def remember(
        self, fitted: FittedMap, points: Points, numbers: Array, sample: Sample
    ) -> "RecentRows":
        """Note which of these points the screening of ``sample`` rejected."""
        out = np.flatnonzero(sample.groups < 0)
        if not len(out):
            return self
        out = out[fitted.score(points.rows[out]) <= 1]
        clearances = fitted.distance(points.rows[out]) if len(out) else np.zeros(0)
        return replace(
            self,
            rejected=np.append(self.rejected, numbers[out])[-_WINDOW_ROWS:],
            clearances=np.append(self.clearances, clearances)[-_WINDOW_ROWS:],
        )

    def overrule(self, scores: Array, distances: Array) -> Array:
        """Of all rows so far, keep the rejected ones outliers until anchors come much closer."""
        still = self.rejected[distances[self.rejected] > self.clearances / 2]
        scores[still] = scores[still].clip(1 + 1e-6)
        return scores

    def admit(self, fitted: FittedMap, novel: Array, radius: float, settings: Settings) -> Array:
        """Which of the window's rows may become anchors, given the places of the novel ones.

        A row needs company as close as the window's rows usually have, or clutter could extend the
        map step by step. If it lies on the map's own surface, that is enough. The others wait until
        enough of them gather, and are then screened among the window's rows.
        """
        if not len(novel) or len(self.numbers) <= 4 * _SUPPORT:  # a whole solve will screen them
            return novel
        window = replace(fitted.extension.points, rows=self.rows)
        some = np.arange(len(window))[:: len(window) // 100 + 1]
        usual = np.median(exact_neighbors(window, some, _SUPPORT).reach())
        novel = novel[exact_neighbors(window, novel, _SUPPORT).reach() <= 2 * usual]
        scores = fitted.score(self.rows[novel]) if len(novel) else np.zeros(0)
        fitting = novel[scores <= CONFIDENT]
        if (scores <= 1).all():
            return fitting
        uncovered = np.flatnonzero(fitted.distance(self.rows) > radius)
        suspects = uncovered[fitted.score(self.rows[uncovered]) > 1]
        company = settings.exact_search.neighbors(window.take(suspects), _SUPPORT).reach()
        if len(suspects) <= _SUPPORT or (company <= 1.5 * usual).sum() < _SUPPORT:
            return fitting
        inlier = prepare_sample(window, settings).groups >= 0
        return np.union1d(fitting, uncovered[inlier[uncovered]])
