"""What a layout minimises. docs/mathematics.md states it, and credits its parts."""

from typing import NamedTuple

import numpy as np

from lsde.arrays import Array
from lsde.layout.repulsion import Repulsion
from lsde.layout.springs import Springs, pull
from lsde.parallel.crew import Crew


class Weights(NamedTuple):
    attraction: float
    lengths: float
    outline: float
    size: float

    @classmethod
    def at(cls, separation: float) -> "Weights":
        return cls(*(float(np.interp(separation, [0, 0.5, 1], path)) for path in zip(*_PATH)))


_PATH = Weights(1.0, 2.5, 1.0, 0.5), Weights(1.25, 1.0, 0.6, 0.5), Weights(2.0, 0.0, 0.3, 0.0)


class Objective:
    """neighbours + distortion^2 + misfit^2 + oversize^2, each with its weight.

    Maps are centred, and in units of the median spacing.
    """

    def __init__(self, springs: Springs, outline: Array, crew: Crew) -> None:
        (n, width), self.springs, self._crew = outline.shape, springs, crew
        outline = (outline - outline.mean(axis=0)) / springs.scale
        self._variance = float((outline**2).sum() / n) or 1.0
        self._outline = (outline / np.sqrt(self._variance)).astype(np.float32)
        parts = springs.parts()
        sums = np.array([np.bincount(parts, column) for column in self._outline.T])
        self._between_parts = float((sums**2 / np.bincount(parts)).sum() / n)
        self.repulsion = Repulsion(springs.units, width, crew)
        self._sums = np.empty((n, 3 * width + 2), np.float32)
        self._dd = float((springs.weight * springs.length**2).sum(dtype=float))
        self._drawn = (springs.per_row(springs.affinity) / springs.units**2)[:, None]
        self._held = springs.per_row(springs.weight)[:, None]

    def slope(self, Y: Array, weights: Weights) -> tuple[Array, Array]:
        """The gradient, and about each row's curvature, both times n / 4."""
        n, width = Y.shape
        self._crew.share(pull, n, Y, self.springs, self._sums)
        drawn, offsets, held, totals = np.hsplit(self._sums, [width, 2 * width, 3 * width])
        pushed, nearness = self.repulsion(Y)
        gradient = weights.attraction * drawn - n / nearness * pushed

        ff, fd = totals.sum(axis=0, dtype=float).tolist()
        stiffness = weights.lengths * n / ff
        gradient += stiffness * fd / self._dd * (fd / ff * offsets - held)

        spread, match = (float((Y * other).sum(dtype=float)) / n for other in (Y, self._outline))
        tie = weights.outline / (2 * spread)
        gradient += tie * match * (match / spread * Y - self._outline)

        oversize = float(np.log(np.sqrt(spread / self._variance) * fd / ff))
        pressure = weights.size * self._between_parts**2 * oversize / 2
        gradient += pressure * (Y / spread + 2 * n * (held / fd - 2 * offsets / ff))
        return gradient, weights.attraction * self._drawn + stiffness * self._held + tie
