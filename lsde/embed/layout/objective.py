"""What a layout minimises: attraction, rods, repulsion and a tie to its outline.

docs/mathematics.md states the terms, and credits them.
"""

from typing import NamedTuple

import numpy as np

from lsde.embed.layout.repulsion import Repulsion
from lsde.embed.layout.springs import LANES, Springs, pull
from lsde.embed.layout.weights import Weights
from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled
from lsde.runtime.loop_threads import LoopThreads

# The outline holds the coarse levels. Among more rows it would only keep single ones from their
# neighbours, so past this many they share one tie.
_TIED_ROWS = 1400
# A virial, of about 0.3 in a finished map. Small parts collapse while a map is crowded, and the
# ratio of what forces are left says nothing of its size.
_FAINT = 0.01
_LEAST_ROD_SCALE = 0.1  # the rods' stiffness would grow without bound as a map collapsed


class Slope(NamedTuple):
    """The forces on a map, and the two scales that they ask for."""

    gradient: Array
    curvature: Array  # for each row, of the attracting terms
    pressure: float  # over the one in the weights; above 1, the map is too small
    rod_scale: float  # the map's lengths over the data's, as the rods measure them


class Objective:
    """The objective for centred maps of these rows, in units of their median spacing."""

    def __init__(
        self, springs: Springs, outline: Array, weights: Weights, threads: LoopThreads
    ) -> None:
        n, width = outline.shape
        self.springs = springs
        self.repulsion = Repulsion(self.springs.units, width, threads)
        self._threads, self.weights = threads, weights
        self._tie = weights.tie * min(1, _TIED_ROWS / n)
        outline = outline - outline.mean(axis=0)
        radius = np.linalg.norm(outline) / np.sqrt(n) or 1
        self._outline = np.ascontiguousarray(outline / radius, np.float32)
        bundles = len(self.springs.starts) - 1
        self._sums = np.empty((bundles, 2 * width + 1, LANES), np.float32)
        self._virials = np.empty((3, bundles))
        self._gradient = np.empty((n, width), np.float32)
        self._curvature = np.empty(n, np.float32)

    def slope(
        self, Y: Array, pushes: Array, crowding: float, rod_scale: float, held: Array | None
    ) -> Slope:
        """Evaluate the forces on the map Y, given the ``pushes`` of its repulsion.

        The next call overwrites the arrays. ``held`` is any part of Y that a zoom would not
        scale, which adds nothing to the pressure.
        """
        weights, bundles = self.weights, len(self._sums)
        rods = weights.stiffness / rod_scale**2, rod_scale, weights.rod_limit * rod_scale
        constants = np.array([weights.core, *rods], np.float32)
        self._threads.share(pull, bundles, Y, self.springs, constants, self._sums, self._virials)

        variance, match, pushing = _means(Y.ravel(), self._outline.ravel(), pushes.ravel(), len(Y))
        variance = variance or 1
        tie = self._tie / (2 * variance)
        factors = np.array(
            [tie * match**2 / variance, -tie * match, -1 / crowding, tie], np.float32
        )
        terms = self.springs.rows, self._sums, self._outline, pushes
        self._threads.share(_add_up, bundles, factors, *terms, self._gradient, self._curvature)

        if held is not None:
            pushing -= np.einsum("ij,ij", held, pushes, dtype=float) / len(Y)
        # Each spring is summed from both its ends.
        attracting, stretched, at_rest = self._virials.sum(axis=1) / (2 * len(Y))
        pressure = (pushing / crowding + _FAINT) / (attracting * weights.pressure + _FAINT)
        rod_scale = max(_LEAST_ROD_SCALE, rod_scale * stretched / at_rest) if at_rest else rod_scale
        return Slope(self._gradient, self._curvature, float(pressure), float(rod_scale))


@compiled
def _means(Y: Array, outline: Array, pushes: Array, n: int) -> tuple[float, float, float]:
    """The mean inner product of a row's place with itself, its outline and its repulsion."""
    variance = match = pushing = 0.0
    for at in range(len(Y)):
        variance += Y[at] * Y[at]
        match += Y[at] * outline[at]
        pushing += Y[at] * pushes[at]
    return variance / n, match / n, pushing / n


@compiled
def _add_up(
    first: int,
    last: int,
    factors: Array,
    rows: Array,
    sums: Array,
    outline: Array,
    pushes: Array,
    gradient: Array,
    curvature: Array,
) -> None:
    """Add the tie and the repulsion to the springs' sums, and put them in the order of the rows."""
    of_place, of_outline, of_push, tie = factors[0], factors[1], factors[2], factors[3]
    width = outline.shape[1]
    for bundle in range(first, last):
        for lane in range(min(LANES, len(outline) - bundle * LANES)):
            i = rows[bundle * LANES + lane]
            curvature[i] = sums[bundle, width, lane] + tie
            for c in range(width):
                tied = of_place * sums[bundle, width + 1 + c, lane] + of_outline * outline[i, c]
                gradient[i, c] = sums[bundle, c, lane] + tied + of_push * pushes[i, c]
