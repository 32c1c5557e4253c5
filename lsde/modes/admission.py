"""Tell new ground from noise in a stream."""

from dataclasses import dataclass, replace

import numpy as np

from lsde.arrays import Array, Rows, stack
from lsde.modes.atlas import Atlas
from lsde.modes.ground import clear_ground
from lsde.modes.settings import Settings

_WINDOW_ROWS = 2000
_SUPPORT = 6  # suspects that must lie together before they are looked at as new ground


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

    A row on the map's own surface is admitted at once. The others wait in the window until enough
    of them gather, and are then screened among the window's rows.
    """
    fits = atlas.score(window.rows[novel]) <= 1
    if fits.all():
        return novel
    uncovered = np.flatnonzero(atlas.distance(window.rows) > radius)
    suspects = uncovered[atlas.score(window.rows[uncovered]) > 1]
    if len(suspects) <= _SUPPORT:
        return novel[fits]
    recent, search = replace(atlas.chart.points, rows=window.rows), settings.search
    usual = np.median(search.neighbors(recent, _SUPPORT).reach())
    if (search.neighbors(recent.take(suspects), _SUPPORT).reach() <= 2 * usual).sum() < _SUPPORT:
        return novel[fits]
    inlier = clear_ground(recent, settings).groups >= 0
    return np.union1d(novel[fits], uncovered[inlier[uncovered]])
