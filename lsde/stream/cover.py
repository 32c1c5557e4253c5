"""A stream's anchors: a capped set of rows that covers all the ground it has seen."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.data.points import Points
from lsde.graph.counts import three_nearest
from lsde.graph.spreading import thin
from lsde.neighbors.duplicates import merge_duplicates
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, Rows
from lsde.sample.neighborhoods import Neighborhoods
from lsde.stream.cell_history import CellHistory
from lsde.stream.linking import link_anchors
from lsde.stream.settings import Settings

_KNOWN = 1.25  # known ground reaches this far past the anchors' spacing, or its gaps fill for ever
_LEAST_RADIUS = 0.02  # of the usual spacing
_ROOMY = 0.7  # share of the cap below which new anchors are spaced more finely again
OVERFLOW = 1.2  # anchors are merged back to their cap once they pass it by this factor
_MOST_NEW = 3  # times the cap, from one batch


@dataclass(frozen=True)
class Cover:
    points: Points
    rows: Array  # their arrival numbers
    cells: CellHistory
    radius: float  # a row this close to an anchor is on known ground

    @classmethod
    def of(cls, points: Points, numbers: Array, settings: Settings) -> "Cover":
        chosen = _spaced(points, 0.0, settings)
        cover = cls(points.take(chosen), numbers[chosen], CellHistory.of(numbers[chosen]), 0.0)
        cells = cover.cells.with_rows(three_nearest(cover.points, points.rows), numbers)
        return replace(cover, cells=cells).merged_past(1.0, settings)

    @classmethod
    def sampling(cls, kept: Neighborhoods, seen: int, settings: Settings) -> "Cover":
        """Some of the rows of a layout, which stand for the others."""
        some = settings.search.sample(len(kept.rows), settings.anchor_cap)
        cells, radius = CellHistory.of(np.full(len(some), seen - 1)), np.median(kept.near.reach())
        return cls(kept.points.take(some), kept.rows[some], cells, float(radius))

    def take(self, kept: Array, cells: CellHistory | None = None) -> "Cover":
        """With these anchors alone, in ascending order."""
        cells = cells or self.cells.take(kept)
        return Cover(self.points.take(kept), self.rows[kept], cells, self.radius)

    def spaced_for(self, arriving: int, usual: float, settings: Settings) -> "Cover":
        """With room to spare, the radius falls as far as would fill the cap on a sheet."""
        count, radius = len(self.rows), self.radius
        if count < _ROOMY * settings.anchor_cap:
            radius *= (count / settings.anchor_cap) ** (min(1, arriving / count) / 2)
        return replace(self, radius=max(radius, _LEAST_RADIUS * usual))

    def with_rows(self, rows: Rows, numbers: Array, settings: Settings) -> "Cover":
        """Count them in the cells, after giving anchors to those on new ground."""
        if not len(self.rows):  # a window has left none
            cover = Cover.of(replace(self.points, rows=rows), numbers, settings)
            return replace(cover, radius=max(cover.radius, self.radius))
        cover = self.with_anchors(rows, numbers, three_nearest(self.points, rows), None, settings)
        return cover.merged_past(OVERFLOW, settings)

    def with_anchors(
        self, rows: Rows, numbers: Array, found: Neighbors, chosen: Array | None, settings: Settings
    ) -> "Cover":
        """Rows past the radius become anchors, or else those ``chosen``, but no near-copies."""
        cover, radius = self, self.radius * (1 if chosen is None else _LEAST_RADIUS)
        eligible = found.distances[:, 0] > radius
        if len(novel := np.flatnonzero(eligible if chosen is None else eligible & chosen)):
            candidates = replace(self.points, rows=rows[novel])
            novel = novel[_spaced(candidates, radius / _KNOWN, settings)]
            points, cells = (
                self.points.extend(rows[novel]),
                self.cells.with_anchors(numbers[novel]),
            )
            cover = Cover(points, np.append(self.rows, numbers[novel]), cells, self.radius)
            found = _with_new_anchors(found, points, len(self.rows), rows)
        return replace(cover, cells=cover.cells.with_rows(found, numbers))

    def with_heirs(self, rows: Rows, numbers: Array, settings: Settings) -> "Cover":
        """These replace anchors, so all but near-copies become one, or the cover would thin out."""
        cover = replace(self, radius=_LEAST_RADIUS * self.radius).with_rows(rows, numbers, settings)
        return replace(cover, radius=max(cover.radius, self.radius))

    def merged_past(self, overflow: float, settings: Settings) -> "Cover":
        """Merge the anchors back to their cap, if they pass it by this factor."""
        if len(self.rows) <= overflow * settings.anchor_cap:
            return self
        graph = link_anchors(self.points, self.rows, self.cells, settings, merging=True)
        cover = self.take(np.flatnonzero(np.isin(self.rows, graph.rows)))
        kept, cells, spacing = cover.cells.merged(cover.points, graph.links, settings.anchor_cap)
        cover = cover.take(kept, cells)
        return replace(cover, radius=max(self.radius, _KNOWN * spacing))


def _spaced(points: Points, radius: float, settings: Settings) -> Array:
    """Which of these points become anchors."""
    distinct = np.arange(len(points))
    if radius == 0:
        points, _, distinct, _ = merge_duplicates(points, NEIGHBORS, settings.search)
    return distinct[thin(points, _MOST_NEW * settings.anchor_cap, radius)]


def _with_new_anchors(found: Neighbors, points: Points, first: int, rows: Rows) -> Neighbors:
    if first < 3:
        return three_nearest(points, rows)
    near, r = points.take(np.arange(first, len(points))).nearest(rows, min(3, len(points) - first))
    both = Neighbors(np.hstack([found.indices, near + first]), np.hstack([found.distances, r]))
    return both.without(np.isinf(both.distances)).first(3)
