"""Keeps the rows of a warm start near where they began."""

import numpy as np

from lsde.embed.layout.scale import centre_and_scale
from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled


class Tether:
    """Holds each row within a radius of its start, while the map is shifted and scaled."""

    held = None  # a zoom scales all of the map

    def __init__(self, start: Array, leeway: Array) -> None:
        """The ``start`` is centred, and the radii are ``leeway`` times its RMS radius."""
        self._start = start.copy()
        self._radii = (leeway * (np.linalg.norm(start) / np.sqrt(len(start)) or 1)).astype("f4")
        self._scale, self._shift = 1.0, np.zeros(start.shape[1])

    def enforce(self, Y: Array, zoom: float) -> None:
        """Draw back the rows of Y that have strayed, then centre it and scale it by ``zoom``."""
        _confine(Y, self._start, self._radii, self._scale, self._shift)
        self._shift = (self._shift - centre_and_scale(Y, zoom)) * zoom
        self._scale *= zoom

    def in_first_frame(self, Y: Array) -> Array:
        """Undo all the shifts and scalings of the map Y."""
        return (Y - self._shift) / self._scale


@compiled
def _confine(Y: Array, start: Array, radii: Array, scale: float, shift: Array) -> None:
    for i in range(len(Y)):
        squared = 0.0
        for c in range(Y.shape[1]):
            squared += (Y[i, c] - scale * start[i, c] - shift[c]) ** 2
        if squared > (scale * radii[i]) ** 2:
            excess = 1 - scale * radii[i] / np.sqrt(squared)
            for c in range(Y.shape[1]):
                Y[i, c] -= excess * (Y[i, c] - scale * start[i, c] - shift[c])
