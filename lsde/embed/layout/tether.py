"""Keeps the rows of a warm start near where they began."""

from typing import NamedTuple

import numpy as np

from lsde.embed.layout.scale import centre_and_scale
from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled

# A move of up to so many times the mean is shortened in proportion, and a longer one by no more
# than that. So the few rows that belong in another cluster can get there.
_SHORT = 2


class Leeway(NamedTuple):
    """How far the rows of a warm start may move, over the RMS radius of those that are held."""

    each: Array  # infinite for a row that is free
    mean: float = np.inf  # of the others' moves


class Tether:
    """Holds rows within a leeway of their start, while the map is shifted and scaled."""

    held = None  # a zoom scales all of the map

    def __init__(self, start: Array, leeway: Leeway) -> None:
        """The ``start`` is centred."""
        self._rows = np.flatnonzero(np.isfinite(leeway.each))
        self._start = start[self._rows]
        radius = float(np.linalg.norm(self._start.std(axis=0))) or 1.0
        self._each, self._mean = radius * leeway.each[self._rows], radius * leeway.mean
        self._scale, self._shift = 1.0, np.zeros(start.shape[1])
        self._moves = np.empty(len(self._rows))

    def enforce(self, Y: Array, zoom: float) -> None:
        """Draw back the rows of Y that have strayed, then centre it and scale it by ``zoom``."""
        limits = self._scale * self._each, self._scale * self._mean
        _confine(Y, self._rows, self._start, self._scale, self._shift, *limits, self._moves)
        self._shift = (self._shift - centre_and_scale(Y, zoom)) * zoom
        self._scale *= zoom

    def in_first_frame(self, Y: Array) -> Array:
        """Undo all the shifts and scalings of the map Y."""
        return (Y - self._shift) / self._scale


@compiled
def _confine(
    Y: Array,
    rows: Array,
    start: Array,
    scale: float,
    shift: Array,
    each: Array,
    mean: float,
    moves: Array,
) -> None:
    """Shorten the moves of these rows to at most ``each``, and their mean to at most ``mean``."""
    total, yielding = 0.0, 1e-300
    for at in range(len(rows)):
        squared = 0.0
        for c in range(Y.shape[1]):
            squared += (Y[rows[at], c] - scale * start[at, c] - shift[c]) ** 2
        moves[at] = np.sqrt(squared)
        total += min(moves[at], each[at])
        yielding += min(moves[at], each[at], _SHORT * mean)
    cut = max(0.0, total - mean * len(rows)) / yielding
    for at in range(len(rows)):
        allowed = min(moves[at], each[at])
        allowed = max(0.0, allowed - cut * min(allowed, _SHORT * mean))
        if allowed < moves[at]:
            excess = 1 - allowed / moves[at]
            for c in range(Y.shape[1]):
                Y[rows[at], c] -= excess * (Y[rows[at], c] - scale * start[at, c] - shift[c])
