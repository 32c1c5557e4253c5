"""Tell new ground from noise in a stream."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.arrays import Array, Rows, stack
from lsde.graph.neighbors import exact_neighbors
from lsde.modes.atlas import Atlas
from lsde.modes.ground import clear_ground
from lsde.modes.settings import Settings

_WINDOW_ROWS = 2000
_SUPPORT = 6  # neighbours that make company


@dataclass(frozen=True)
class Window:
    """The latest rows, outliers included. Unlike the anchors, they show the true density."""

    rows: Rows
    numbers: Array

    def push(self, rows: Rows, numbers: Array) -> "Window":
        keep = slice(-max(_WINDOW_ROWS, len(numbers)), None)
        return Window(stack([self.rows, rows])[keep], np.append(self.numbers, numbers)[keep])


def admit(atlas: Atlas, window: Window, novel: Array, radius: float, settings: Settings) -> Array:
    """Which of the window's rows may become anchors, given the places of the latest novel ones.

    A row needs company as close as the window's rows usually have, or clutter could extend the map
    step by step. If it lies on the map's own surface, that is enough. The others wait until enough
    of them gather, and are then screened among the window's rows.
    """
    recent, search = replace(atlas.chart.points, rows=window.rows), settings.search
    if len(recent) <= 4 * _SUPPORT:  # too few to judge; the next whole solve screens them
        return novel
    some = np.arange(len(recent))[:: len(recent) // 100 + 1]
    usual = np.median(exact_neighbors(recent, some, _SUPPORT).reach())
    novel = novel[exact_neighbors(recent, novel, _SUPPORT).reach() <= 2 * usual]
    fits = atlas.score(window.rows[novel]) <= 1 if len(novel) else np.ones(0, bool)
    if fits.all():
        return novel
    uncovered = np.flatnonzero(atlas.distance(window.rows) > radius)
    suspects = uncovered[atlas.score(window.rows[uncovered]) > 1]
    company = search.neighbors(recent.take(suspects), _SUPPORT).reach()
    if len(suspects) <= _SUPPORT or (company <= 1.5 * usual).sum() < _SUPPORT:
        return novel[fits]
    inlier = clear_ground(recent, settings).groups >= 0
    return np.union1d(novel[fits], uncovered[inlier[uncovered]])
