"""What a layout minimises. docs/mathematics.md states it, and credits its parts."""

import numpy as np

from lsde.embed.layout.repulsion import Repulsion
from lsde.embed.layout.springs import Springs, pull
from lsde.embed.layout.weights import Weights
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled
from lsde.runtime.loop_threads import LoopThreads


class Objective:
    """neighbours + distortion^2 + misfit^2 + oversize^2, each with its weight.

    Maps are centred, and in units of the median spacing.
    """

    def __init__(self, near: Neighbors, outline: Array, threads: LoopThreads) -> None:
        (n, width), self.springs, self._threads = outline.shape, Springs.between(near), threads
        outline = (outline - outline.mean(axis=0)) / self.springs.scale
        self._variance = float((outline**2).sum() / n) or 1.0
        self._outline = np.ascontiguousarray(outline / np.sqrt(self._variance), np.float32)
        parts = near.parts()
        sums = np.array([np.bincount(parts, column) for column in self._outline.T])
        self._between_parts = float((sums**2 / np.bincount(parts)).sum() / n)
        self.repulsion = Repulsion(self.springs.units, width, threads)
        bundles = len(self.springs.starts) - 1
        self._sums = np.empty((bundles, 4, width, len(self.springs.rows) // bundles), np.float32)
        self._fit, self._dd = np.empty((2, bundles)), self.springs.totals[:, 2].sum(dtype=float)
        self._slope = np.empty((2, n, width), np.float32)

    def slope(self, Y: Array, weights: Weights) -> Array:
        """The gradient, and about the curvature, times n / 4. The next call overwrites them."""
        n, bundles = len(Y), len(self._sums)
        self._threads.share(pull, bundles, Y, self.springs, self._sums, self._fit)
        (ff, fd), (pushed, nearness) = self._fit.sum(axis=1), self.repulsion(Y)
        self.nearness = nearness  # the sum of q over all pairs
        spread, match = _moments(Y.ravel(), self._outline.ravel())
        spread, match = spread / n or 1.0, match / n
        stiffness, tie = weights.lengths * n / ff, weights.outline / (2 * spread)
        oversize = np.log(np.sqrt(spread / self._variance) * fd / ff)
        pressure = weights.size * self._between_parts**2 * oversize / 2
        factors = (
            weights.attraction,  # of the three sums over the springs
            stiffness * fd**2 / (ff * self._dd) - 4 * n * pressure / ff,
            2 * n * pressure / fd - stiffness * fd / self._dd,
            (tie * match**2 + pressure) / spread,  # of the map
            -tie * match,  # of the outline
            -n / nearness,  # of the repulsion
        )
        terms = np.array([*factors, stiffness, tie], np.float32), self.springs, self._sums
        self._threads.share(_add_up, bundles, *terms, self._outline, pushed, self._slope)
        return self._slope


@compiled
def _moments(Y: Array, outline: Array) -> tuple[float, float]:
    spread = match = 0.0
    for at in range(len(Y)):
        spread, match = spread + Y[at] * Y[at], match + Y[at] * outline[at]
    return spread, match


@compiled
def _add_up(
    first: int,
    last: int,
    k: Array,
    springs: Springs,
    sums: Array,
    outline: Array,
    pushed: Array,
    slope: Array,
) -> None:
    lanes = sums.shape[3]
    for bundle in range(first, last):
        for lane in range(min(lanes, len(outline) - bundle * lanes)):
            i = springs.rows[bundle * lanes + lane]
            curvature = (
                k[0] * springs.totals[i, 0] / springs.units[i] ** 2
                + k[6] * springs.totals[i, 1]
                + k[7]
            )
            for c in range(outline.shape[1]):
                gradient = k[4] * outline[i, c] + k[5] * pushed[i, c]
                for term in range(4):
                    gradient += k[term] * sums[bundle, term, c, lane]
                slope[0, i, c], slope[1, i, c] = gradient, curvature
