"""The objective that a layout minimises, and its gradient.

Lengths are in multiples of the median *spacing*, a row's mean distance to its ten nearest. Each row
has a *unit* u_i, which is about the spacing around it. For the centred map y, let
s_ij = |y_i - y_j|^2 and w_ij = (u_i^2 + u_j^2) / 2. The objective is the sum of four terms:

    attraction, over neighbours    P_ij log(c w_ij + s_ij) / 2
    repulsion, over all pairs      w_ij / (w_ij + s_ij) / (2 kappa)
    rods, over neighbours          b v_ij L^2 sqrt(1 + e_ij^2 / (L^2 w_ij))
    tie to the outline o           m min(n, _TIED_ROWS) (1 - (y.o)^2 / (y.y o.o)) / 4

A rod's error e_ij is its length on the map over sigma, less its length in the data. The *rod scale*
sigma is that at which the rods, taken together, neither pull nor push. ``springs`` defines u, P
and v, and ``weights`` gives c, kappa, b, L and m.

The first two terms are the loss of t-SNE (van der Maaten and Hinton, 2008), with a fixed weight in
place of its normalisation. Each row's own unit is what keeps density. Tying t-SNE to a reference
map is the idea of DREAMS (Kury, Kobak and Damrich, 2025).

The *virial* of a term is its sum of force times length, for each row on average. It says how
strongly the term would shrink or swell the whole map.
"""

from typing import NamedTuple

import numpy as np

from lsde.embed.layout.repulsion import Repulsion
from lsde.embed.layout.springs import LANES, Springs, spring_constants, sum_spring_forces
from lsde.embed.layout.weights import Weights
from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled
from lsde.runtime.loop_threads import LoopThreads

# The number of rows past which the tie's total strength stops growing. The outline must hold the
# coarse levels, but among more rows it would only keep single ones from their neighbours.
_TIED_ROWS = 1400
# A virial that is added to both sides of the pressure, where a finished map has about 0.3. Small
# parts collapse while a map is crowded, and the ratio of the forces left says nothing of its size.
_FAINT_VIRIAL = 0.01
# The floor on the rod scale. The rods' stiffness would grow without bound as a map collapsed. But
# a high floor makes them push while the map is small, which crumples long curves and tears them.
_LEAST_ROD_SCALE = 0.1


class Forces(NamedTuple):
    """The gradient of the objective at a map, and the scales that the forces ask for."""

    gradient: Array  # (n, width)
    curvature: Array  # (n,): of a quadratic that majorises each row's attraction, rods and tie
    pressure_ratio: float  # the pressure over that in the weights; above 1, the map is too small
    rod_scale: float  # the new estimate of the map's lengths over the data's, along the rods


class Objective:
    """The objective for centred, single-precision maps of the rows that ``springs`` joins."""

    def __init__(
        self, springs: Springs, outline: Array, weights: Weights, threads: LoopThreads
    ) -> None:
        n, width = outline.shape
        self.springs = springs
        self.weights = weights
        self.repulsion = Repulsion(springs.units, width, threads)
        self._threads = threads
        self._tie = weights.tie * min(1, _TIED_ROWS / n)

        outline = outline - outline.mean(axis=0)
        radius = np.linalg.norm(outline) / np.sqrt(n) or 1
        self._outline = np.ascontiguousarray(outline / radius, np.float32)

        bundles = len(springs.starts) - 1
        self._sums = np.empty((bundles, 2 * width + 1, LANES), np.float32)
        self._virials = np.empty((3, bundles))
        self._gradient = np.empty((n, width), np.float32)
        self._curvature = np.empty(n, np.float32)

    def evaluate(
        self, Y: Array, pushes: Array, crowding: float, rod_scale: float, held: Array | None
    ) -> Forces:
        """Return the forces on the map Y. The next call overwrites their arrays.

        ``pushes`` is the result of ``self.repulsion``, which may be a step old. ``held`` is any
        component of Y that scaling the map would leave as it is. It adds nothing to the pressure.
        """
        constants = spring_constants(self.weights, rod_scale)
        self._threads.share(
            sum_spring_forces,
            len(self._sums),
            Y,
            self.springs,
            constants,
            self._sums,
            self._virials,
        )
        variance, overlap, repelling = _mean_products(
            Y.ravel(), self._outline.ravel(), pushes.ravel(), len(Y)
        )
        self._finish_gradient(pushes, crowding, variance or 1, overlap)

        if held is not None:
            repelling -= np.einsum("ij,ij", held, pushes, dtype=float) / len(Y)
        # Each spring is summed from both its ends.
        attracting, rods_inward, rods_outward = self._virials.sum(axis=1) / (2 * len(Y))
        outward = repelling / crowding + _FAINT_VIRIAL
        inward = attracting * self.weights.pressure + _FAINT_VIRIAL
        if rods_outward:
            rod_scale = max(_LEAST_ROD_SCALE, rod_scale * rods_inward / rods_outward)
        return Forces(self._gradient, self._curvature, float(outward / inward), float(rod_scale))

    def _finish_gradient(
        self, pushes: Array, crowding: float, variance: float, overlap: float
    ) -> None:
        """Add the tie and the repulsion to the springs' forces.

        ``variance`` is the mean of y_i . y_i, and ``overlap`` that of y_i . o_i.
        """
        tie_curvature = self._tie / (2 * variance)
        map_factor = tie_curvature * overlap**2 / variance
        outline_factor = -tie_curvature * overlap
        push_factor = -1 / crowding
        self._threads.share(
            _add_up,
            len(self._sums),
            np.array([map_factor, outline_factor, push_factor, tie_curvature], np.float32),
            self.springs.rows,
            self._sums,
            self._outline,
            pushes,
            self._gradient,
            self._curvature,
        )


@compiled
def _mean_products(Y: Array, outline: Array, pushes: Array, n: int) -> tuple[float, float, float]:
    """Return the mean inner product of a row's coordinates with themselves, its outline and push.

    The three arrays are flattened, and had n rows.
    """
    variance = overlap = repelling = 0.0
    for at in range(len(Y)):
        variance += Y[at] * Y[at]
        overlap += Y[at] * outline[at]
        repelling += Y[at] * pushes[at]
    return variance / n, overlap / n, repelling / n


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
    """Write the ``gradient`` and ``curvature`` of the rows in the bundles ``first`` to ``last``.

    ``sums`` is as ``sum_spring_forces`` leaves it, by bundle and lane. The results are by row.
    """
    map_factor = factors[0]
    outline_factor = factors[1]
    push_factor = factors[2]
    tie_curvature = factors[3]
    width = outline.shape[1]
    for bundle in range(first, last):
        for lane in range(min(LANES, len(outline) - bundle * LANES)):
            i = rows[bundle * LANES + lane]
            curvature[i] = sums[bundle, width, lane] + tie_curvature
            for c in range(width):
                coordinate = sums[bundle, width + 1 + c, lane]
                tie = map_factor * coordinate + outline_factor * outline[i, c]
                gradient[i, c] = sums[bundle, c, lane] + tie + push_factor * pushes[i, c]
