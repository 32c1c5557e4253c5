"""The terms of a layout that act between neighbours: their attraction, and their rods.

A *spring* joins a row to each row that it lists as a neighbour or is listed by, and carries both
terms. The attraction is that of t-SNE. The *rod* tries to keep the pair's distance in the data,
under a pseudo-Huber loss. ``objective`` states both, with the symbols used here. A row's *spacing*
is its mean distance to its ten nearest, and its *unit* is a smoothed spacing.

The springs are stored for vector instructions. Rows of about equal degree form *bundles* of 16, one
to each *lane* of a vector. A bundle holds the first spring of each of its rows, then the second of
each, and so on, padded with idle ones, so that no sum runs across lanes.
"""

from typing import NamedTuple

import numpy as np

from lsde.embed.layout.weights import Weights
from lsde.neighbors.lists import LAYOUT_NEIGHBORS, Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, offsets
from lsde.runtime.compiler import compiled, inlined
from lsde.runtime.simd import gather_column, load, splat, store, sum_lanes, vector_sqrt

# The rows in a bundle: as many as a vector holds in single precision.
LANES = 16
# Rows are sorted by degree only within runs of this many. Longer runs would need less padding, but
# would lose the order that keeps neighbours near each other in the cache.
_SORTED_RUN = 1024
# The share of a pair's squared unit that is added to its rod's squared length on the map, so that
# the force does not flip as two rows pass each other. More would blur the lengths of short rods.
_SOFTNESS = 0.05
# The range of a row's unit, in median spacings. The map shows density only within it. Outside, a
# dense clump's springs would stiffen without bound, and an isolated row would clear a wide hole.
_SMALLEST_UNIT = 0.05
_LARGEST_UNIT = 8
# The spacing, in median spacings, past which all a row's distances are scaled down. The rods of one
# very far row would otherwise outweigh all the others.
_LARGEST_SPACING = 20
# The share of a row's neighbourhood that its neighbours' have too, at which its rods have half
# their stiffness. It is about this on a sheet, more on a curve, and under 0.5 in many dimensions.
_SHARED_ON_A_SHEET = 0.65
# The power of a neighbour's rank that weighs its attraction. At 0 all the listed rows would draw
# alike, and a steeper fall favours the very nearest at the cost of the others.
_RANK_POWER = -0.47
# The power of a row's total attraction by which each of its springs is multiplied. At 0, a row that
# many others list would draw a clump, and one that none lists would be shed as dust.
_DEGREE_POWER = -0.2

# The columns of the table of factors that each row contributes to its springs.
_LIST_FACTOR = 0  # on the attractions in its own list, which makes them add up to a half
_DEGREE_FACTOR = 1  # on the attraction of all its springs
_ROD_FACTOR = 2  # on the weight of all its rods


class Springs(NamedTuple):
    """Each row's springs, by bundle and lane. A spring is stored once for each of its two rows.

    Lengths and units are in median spacings.
    """

    rows: Array  # the row in each lane of each bundle; the last row is repeated to fill the last
    starts: Array  # where each bundle begins in the next five arrays, and where the last one ends
    ends: Array  # the row at a spring's other end
    affinity: Array  # P, the weight of its attraction; a row's add up to about 1
    squared_unit: Array  # w, the mean of its two rows' squared units
    stiffness: Array  # v / w, for the weight v of its rod
    length: Array  # of its rod, in the data
    units: Array  # u, of each row

    @classmethod
    def between(cls, near: Neighbors, weights: Weights) -> "Springs":
        """Build the springs of these neighbour lists. Each row must have a neighbour."""
        n, k = near.indices.shape
        spacing = near.spacing(NEAREST)
        median_spacing = float(np.median(spacing))
        listed = np.where(np.isfinite(near.distances), near.indices, -1).astype(np.int32, order="C")
        lengths = np.ascontiguousarray(cap_far_rows(near).distances / median_spacing, np.float32)
        rank_weights = (np.arange(1, k + 1) ** _RANK_POWER).astype(np.float32)

        reverse_ranks = np.empty((n, k), np.int32)
        degrees = np.zeros(n, np.int64)
        shared = np.zeros(n)
        _compare_lists(listed, np.full(n, -1, np.int32), reverse_ranks, degrees, shared)
        spacing_around, given, received = np.zeros((3, n))
        _sum_lists(listed, rank_weights, spacing, spacing_around, given, received)

        # Single rows vary too much in their spacing: a large unit would push one into a gap.
        units = np.maximum(spacing_around, weights.own_spacing * spacing) / median_spacing
        units = units.clip(_SMALLEST_UNIT, _LARGEST_UNIT).astype(np.float32)
        factors = _row_factors(given, received, shared, weights)

        springs, next_slots = _idle_springs(degrees, units)
        _fill(listed, reverse_ranks, rank_weights, lengths, factors, next_slots, springs)
        return springs


def cap_far_rows(near: Neighbors) -> Neighbors:
    """Return the lists with the distances of very isolated rows scaled down."""
    spacing = near.spacing(NEAREST)
    excess = np.maximum(1, spacing / (_LARGEST_SPACING * np.median(spacing)))
    return Neighbors(near.indices, near.distances / excess[:, None])


def _row_factors(given: Array, received: Array, shared: Array, weights: Weights) -> Array:
    """Return the (n, 3) factors, from the sums of ``_sum_lists`` and ``_compare_lists``."""
    total_attraction = 0.5 + received
    # On a curve or a sheet, common neighbours bear a rod out, and its length can be kept. In more
    # dimensions they are few, and a stiff rod would only keep a row from its neighbours.
    witnessed = 1 / (1 + (_SHARED_ON_A_SHEET / shared) ** weights.witness_power)
    return np.column_stack([0.5 / given, total_attraction**_DEGREE_POWER, np.sqrt(witnessed)])


def _idle_springs(degrees: Array, units: Array) -> tuple[Springs, Array]:
    """Bundle the rows, and make room for ``degrees`` springs on each.

    Return springs that exert no force, and the position in their arrays of each row's first.
    """
    n = len(degrees)
    runs = np.arange(n) // _SORTED_RUN
    rows = np.argsort(runs * n - degrees, kind="stable").astype(np.int32)
    bundles, lanes = np.divmod(np.argsort(rows), LANES)
    rows = np.pad(rows, (0, -n % LANES), "edge")
    starts = offsets(LANES * degrees[rows].reshape(-1, LANES).max(axis=1))
    ends = np.zeros(starts[-1], np.int32)
    affinity, stiffness, length = np.zeros((3, starts[-1]), np.float32)
    squared_unit = np.ones(starts[-1], np.float32)
    springs = Springs(rows, starts, ends, affinity, squared_unit, stiffness, length, units)
    return springs, starts[bundles] + lanes


@compiled
def _compare_lists(
    listed: Array, marks: Array, reverse_ranks: Array, degrees: Array, shared: Array
) -> None:
    """Compare each row's list with those of its neighbours, and fill the last three arrays.

    ``listed`` holds the (n, k) neighbours, with -1 for none. ``marks`` is scratch, filled with -1.
    ``reverse_ranks`` gets the row's rank in each neighbour's list, or -1, and ``degrees`` its
    number of springs. ``shared`` gets the mean share of its neighbourhood that a neighbour's has
    too, where a neighbourhood is a row and its first ``LAYOUT_NEIGHBORS`` neighbours.
    """
    k = listed.shape[1]
    compared = min(k, LAYOUT_NEIGHBORS)
    for i in range(len(listed)):
        marks[i] = i
        size = 1
        for j in listed[i, :compared]:
            if j >= 0:
                marks[j] = i
                size += 1
        common = 0
        for rank in range(k):
            j = listed[i, rank]
            reverse_rank = -1
            if j >= 0:
                for other in range(k):
                    if listed[j, other] == i:
                        reverse_rank = other
                degrees[i] += 1
                is_one_way = reverse_rank < 0
                degrees[j] += is_one_way  # without a branch, which could not be predicted
            if j >= 0 and rank < compared:
                common += 1  # j is in both neighbourhoods
                for other in range(compared):
                    is_common = listed[j, other] >= 0 and marks[listed[j, other]] == i
                    common += is_common
            reverse_ranks[i, rank] = reverse_rank
        shared[i] = min(1.0, common / (size * (size - 1)))


@compiled
def _sum_lists(
    listed: Array,
    rank_weights: Array,
    spacing: Array,
    spacing_around: Array,
    given: Array,
    received: Array,
) -> None:
    """Sum over the neighbour lists into the last three arrays, which start at zero.

    ``spacing_around`` gets the mean spacing of a row's nearest, and ``given`` the total rank weight
    of its list. ``received`` gets its weight in others' lists, once each adds up to a half.
    """
    for i in range(len(listed)):
        count = 0
        for rank in range(listed.shape[1]):
            if listed[i, rank] >= 0:
                given[i] += rank_weights[rank]
                if rank < NEAREST:
                    spacing_around[i] += spacing[listed[i, rank]]
                    count += 1
        spacing_around[i] /= count
        for rank in range(listed.shape[1]):
            if listed[i, rank] >= 0:
                received[listed[i, rank]] += 0.5 * rank_weights[rank] / given[i]


@inlined
def _add_spring(
    springs: Springs,
    next_slots: Array,
    i: int,
    j: int,
    affinity: float,
    rod_weight: float,
    length: float,
) -> None:
    """Store a spring to row j in the next free slot of row i."""
    at = next_slots[i]
    squared_unit = (springs.units[i] ** 2 + springs.units[j] ** 2) / 2
    springs.ends[at] = j
    springs.affinity[at] = affinity
    springs.squared_unit[at] = squared_unit
    springs.stiffness[at] = rod_weight / squared_unit
    springs.length[at] = length
    next_slots[i] = at + LANES


@compiled
def _fill(
    listed: Array,
    reverse_ranks: Array,
    rank_weights: Array,
    lengths: Array,
    factors: Array,
    next_slots: Array,
    springs: Springs,
) -> None:
    """Store a spring at both ends of each listed pair. That of a mutual pair counts twice."""
    for i in range(len(listed)):
        for rank in range(listed.shape[1]):
            j = listed[i, rank]
            reverse_rank = reverse_ranks[i, rank]
            if j < 0:
                continue
            affinity = rank_weights[rank] * factors[i, _LIST_FACTOR]
            length = lengths[i, rank]
            rod_weight = factors[i, _ROD_FACTOR] * factors[j, _ROD_FACTOR] / listed.shape[1]
            if reverse_rank >= 0:
                affinity += rank_weights[reverse_rank] * factors[j, _LIST_FACTOR]
                rod_weight *= 2
                length = max(length, lengths[j, reverse_rank])
            affinity *= factors[i, _DEGREE_FACTOR] * factors[j, _DEGREE_FACTOR]
            _add_spring(springs, next_slots, i, j, affinity, rod_weight, length)
            if reverse_rank < 0:  # otherwise row j stores its end from its own list
                _add_spring(springs, next_slots, j, i, affinity, rod_weight, length)


def spring_constants(weights: Weights, rod_scale: float) -> Array:
    """Return the attraction's core, and the rods' stiffness, scale and limit on the map."""
    stiffness = weights.stiffness / rod_scale**2
    limit = weights.rod_limit * rod_scale
    return np.array([weights.core, stiffness, rod_scale, limit], np.float32)


@inlined
def _sum_bundle(
    bundle: int,
    width: int,
    Y: Array,
    springs: Springs,
    constants: Array,
    sums: Array,
    virials: Array,
) -> None:
    """Do the work of ``sum_spring_forces`` for one bundle, with a lane for each of its rows."""
    zero = splat(Y, 0)
    core = splat(Y, constants[0])
    stiffness = splat(Y, constants[1])
    rod_scale = splat(Y, constants[2])
    squared_limit = splat(Y, constants[3] ** 2)

    # The flat positions in ``sums`` of the bundle's gradient, and of its rows' own coordinates.
    gradient_at = bundle * (2 * width + 1) * LANES
    own_at = gradient_at + (width + 1) * LANES
    curvature = attracting = rods_inward = rods_outward = zero
    for c in range(width):
        store(sums, own_at + c * LANES, gather_column(Y, springs.rows, bundle * LANES, width, c))
        store(sums, gradient_at + c * LANES, zero)

    for at in range(springs.starts[bundle], springs.starts[bundle + 1], LANES):
        # The offsets in the first two columns stay in registers. Any others are gathered twice.
        dx = load(sums, own_at) - gather_column(Y, springs.ends, at, width, 0)
        dy = zero
        if width > 1:
            dy = load(sums, own_at + LANES) - gather_column(Y, springs.ends, at, width, 1)
        squared = dx * dx + dy * dy
        for c in range(2, width):
            offset = load(sums, own_at + c * LANES) - gather_column(Y, springs.ends, at, width, c)
            squared = squared + offset * offset

        squared_unit = load(springs.squared_unit, at)
        length = vector_sqrt(squared + splat(Y, _SOFTNESS) * squared_unit)
        rest_length = rod_scale * load(springs.length, at)
        error = length - rest_length
        limit = squared_limit * squared_unit
        # Each force is a coefficient times the offset. The root bounds that of the rod.
        rod = stiffness * load(springs.stiffness, at) * vector_sqrt(limit / (limit + error * error))
        attraction = load(springs.affinity, at) / (core * squared_unit + squared)
        inward = attraction + rod
        outward = rod * rest_length / length

        curvature = curvature + inward
        attracting = attracting + attraction * squared
        rods_inward = rods_inward + rod * squared
        rods_outward = rods_outward + outward * squared
        for c in range(width):
            offset = dx if c == 0 else dy
            if c > 1:
                offset = load(sums, own_at + c * LANES) - gather_column(
                    Y, springs.ends, at, width, c
                )
            column_at = gradient_at + c * LANES
            store(sums, column_at, load(sums, column_at) + (inward - outward) * offset)

    store(sums, gradient_at + width * LANES, curvature)
    virials[0, bundle] = sum_lanes(attracting)
    virials[1, bundle] = sum_lanes(rods_inward)
    virials[2, bundle] = sum_lanes(rods_outward)


@compiled
def sum_spring_forces(
    first: int, last: int, Y: Array, springs: Springs, constants: Array, sums: Array, virials: Array
) -> None:
    """Sum the forces of the springs on the map Y, for the bundles ``first`` to ``last``.

    ``constants`` comes from ``spring_constants``. ``sums`` has the shape (bundles, 2 width + 1,
    lanes). It gets each row's gradient, then the curvature of a quadratic that majorises its
    springs' energy, then its coordinates. ``virials`` has the shape (3, bundles). It gets the sums
    of force times length for the attraction, and for the inward and outward parts of the rods.
    """
    for bundle in range(first, last):
        if Y.shape[1] == 2:  # loops of a known length are unrolled
            _sum_bundle(bundle, np.intp(2), Y, springs, constants, sums, virials)
        else:
            _sum_bundle(bundle, Y.shape[1], Y, springs, constants, sums, virials)
