"""The terms of the layout that act between neighbours: their attraction, and their rods.

Rows of about equal degree form *bundles* of 16, one to each lane of a vector. A bundle's springs
are stored rank by rank, padded with idle ones, so that no sum runs across lanes.
"""

from typing import NamedTuple

import numpy as np

from lsde.embed.layout.weights import Weights
from lsde.neighbors.lists import ATTRACTED, Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, offsets
from lsde.runtime.compiler import compiled, inlined
from lsde.runtime.simd import gathered, load, root, splat, store, total

LANES = 16
_WINDOW = 1024  # rows are sorted by degree only this far, which keeps their order for the cache
_SOFTNESS = 0.05  # of w, added to a rod's squared length so that no force flips as two rows pass
_UNITS = 0.05, 8  # the range of a row's unit, relative to the median
_FARTHEST = 20  # spacings over the median, past which a row's lengths are shortened
_ON_A_SHEET = 0.65  # the share of their neighbours that neighbours have in common
_BY_RANK = -0.47  # the power of a neighbour's rank that weighs its attraction
_BY_DEGREE = -0.2  # and that of the total weight of the springs at either end


class Springs(NamedTuple):
    """Each row's springs, to its neighbours and from those that have it for one."""

    rows: Array  # in each lane of each bundle; the last row fills the last bundle
    starts: Array  # of each bundle's springs
    ends: Array
    affinity: Array  # P, about 1 in all for a row
    squared_unit: Array  # w
    stiffness: Array  # of the rod, before the weight of all rods
    length: Array  # of the rod in the data
    units: Array  # of each row; like the lengths, over the median spacing

    @classmethod
    def between(cls, near: Neighbors, weights: Weights) -> "Springs":
        """Make the springs of these lists. Each row must have a neighbour."""
        n, k = near.indices.shape
        spacing = near.spacing(NEAREST)
        scale = float(np.median(spacing))
        listed = np.where(np.isfinite(near.distances), near.indices, -1).astype(np.int32, order="C")
        lengths = np.ascontiguousarray(bounded(near).distances / scale, np.float32)
        by_rank = (np.arange(1, k + 1) ** _BY_RANK).astype(np.float32)

        back = np.empty((n, k), np.int32)
        degrees = np.zeros(n, np.int64)
        shared, around, given, received = np.zeros((4, n))
        _pair_up(listed, np.full(n, -1, np.int32), back, degrees, shared)
        _sum_lists(listed, by_rank, spacing, around, given, received)
        # Single rows vary too much in their spacing: a large unit would push one into a gap.
        units = np.maximum(around, weights.own_spacing * spacing) / scale
        units = units.clip(*_UNITS).astype(np.float32)
        # A row that many others list would draw a clump, and one that none lists be shed as dust.
        damping = (0.5 + received) ** _BY_DEGREE
        # On a curve or a sheet, common neighbours bear a rod out, and its length can be kept. In
        # more dimensions they are few, and a stiff rod would only keep a row from its neighbours.
        witnessed = 1 / (1 + (_ON_A_SHEET / shared) ** weights.witness_power)
        factors = np.column_stack([0.5 / given, damping, np.sqrt(witnessed)])

        rows = np.argsort(np.arange(n) // _WINDOW * n - degrees, kind="stable").astype(np.int32)
        lanes = np.argsort(rows)
        rows = np.pad(rows, (0, -n % LANES), "edge")
        starts = offsets(LANES * degrees[rows].reshape(-1, LANES).max(axis=1))
        ends = np.zeros(starts[-1], np.int32)
        affinity, stiffness, length = np.zeros((3, starts[-1]), np.float32)
        squared_unit = np.ones(starts[-1], np.float32)
        springs = cls(rows, starts, ends, affinity, squared_unit, stiffness, length, units)
        slots = starts[lanes // LANES] + lanes % LANES
        _fill(listed, back, by_rank, lengths, factors, slots, springs)
        return springs


def bounded(near: Neighbors) -> Neighbors:
    """Shorten the distances of very far rows, which would otherwise outweigh all the others."""
    spacing = near.spacing(NEAREST)
    excess = np.maximum(1, spacing / (_FARTHEST * np.median(spacing)))
    return Neighbors(near.indices, near.distances / excess[:, None])


@compiled
def _pair_up(listed: Array, marks: Array, back: Array, degrees: Array, shared: Array) -> None:
    """Compare each row's list with those of its neighbours.

    ``back`` gets the row's rank in each neighbour's list, or -1, and ``degrees`` its number of
    springs. ``shared`` gets the mean share of its neighbourhood that a neighbour's has too.
    """
    k = listed.shape[1]
    compared = min(k, ATTRACTED)
    for i in range(len(listed)):
        marks[i], size, common = i, 1, 0
        for j in listed[i, :compared]:
            if j >= 0:
                marks[j] = i
                size += 1
        for rank in range(k):
            j, found = listed[i, rank], -1
            if j >= 0:
                for other in range(k):
                    found = other if listed[j, other] == i else found
                degrees[i] += 1
                degrees[j] += found < 0
            if j >= 0 and rank < compared:
                common += 1
                for other in range(compared):
                    common += listed[j, other] >= 0 and marks[listed[j, other]] == i
            back[i, rank] = found
        shared[i] = min(1.0, common / (size * (size - 1)))


@compiled
def _sum_lists(
    listed: Array, by_rank: Array, spacing: Array, around: Array, given: Array, received: Array
) -> None:
    """Sum for each row its neighbours' mean spacing, its list's weight, and its own in others."""
    for i in range(len(listed)):
        count = 0
        for rank in range(listed.shape[1]):
            if listed[i, rank] >= 0:
                given[i] += by_rank[rank]
                if rank < NEAREST:
                    around[i] += spacing[listed[i, rank]]
                    count += 1
        around[i] /= count
        for rank in range(listed.shape[1]):
            if listed[i, rank] >= 0:
                received[listed[i, rank]] += 0.5 * by_rank[rank] / given[i]


@inlined
def _add(springs: Springs, slots: Array, i: int, j: int, P: float, v: float, d: float) -> None:
    at = slots[i]
    w = (springs.units[i] ** 2 + springs.units[j] ** 2) / 2
    springs.ends[at] = j
    springs.affinity[at] = P
    springs.squared_unit[at] = w
    springs.stiffness[at] = v / w
    springs.length[at] = d
    slots[i] = at + LANES


@compiled
def _fill(
    listed: Array,
    back: Array,
    by_rank: Array,
    lengths: Array,
    factors: Array,
    slots: Array,
    springs: Springs,
) -> None:
    """``factors`` has three for each row: of its own list, of all its springs, and of its rods."""
    for i in range(len(listed)):
        for rank in range(listed.shape[1]):
            j, other = listed[i, rank], back[i, rank]
            if j < 0:
                continue
            P, d = by_rank[rank] * factors[i, 0], lengths[i, rank]
            v = factors[i, 2] * factors[j, 2] / listed.shape[1]
            if other >= 0:  # a mutual pair counts twice
                P += by_rank[other] * factors[j, 0]
                v *= 2
                d = max(d, lengths[j, other])
            P *= factors[i, 1] * factors[j, 1]
            _add(springs, slots, i, j, P, v, d)
            if other < 0:
                _add(springs, slots, j, i, P, v, d)


@inlined
def _pull_on(
    bundle: int,
    width: int,
    Y: Array,
    springs: Springs,
    constants: Array,
    sums: Array,
    virials: Array,
) -> None:
    zero = splat(Y, 0)
    core, stiffness = splat(Y, constants[0]), splat(Y, constants[1])
    rod_scale, squared_limit = splat(Y, constants[2]), splat(Y, constants[3] ** 2)
    first = bundle * (2 * width + 1) * LANES
    own = first + (width + 1) * LANES
    curvature = attracting = stretched = at_rest = zero
    for c in range(width):
        store(sums, own + c * LANES, gathered(Y, springs.rows, bundle * LANES, width, c))
        store(sums, first + c * LANES, zero)
    for at in range(springs.starts[bundle], springs.starts[bundle + 1], LANES):
        x = load(sums, own) - gathered(Y, springs.ends, at, width, 0)
        y = zero
        if width > 1:
            y = load(sums, own + LANES) - gathered(Y, springs.ends, at, width, 1)
        squared = x * x + y * y
        for c in range(2, width):
            z = load(sums, own + c * LANES) - gathered(Y, springs.ends, at, width, c)
            squared = squared + z * z
        w = load(springs.squared_unit, at)
        length = root(squared + splat(Y, _SOFTNESS) * w)
        rest = rod_scale * load(springs.length, at)
        error, limit = length - rest, squared_limit * w
        rod = stiffness * load(springs.stiffness, at) * root(limit / (limit + error * error))
        attraction = load(springs.affinity, at) / (core * w + squared)
        draw, hold = attraction + rod, rod * rest / length
        curvature = curvature + draw
        attracting = attracting + attraction * squared
        stretched = stretched + rod * squared
        at_rest = at_rest + hold * squared
        for c in range(width):
            z = x if c == 0 else y
            if c > 1:
                z = load(sums, own + c * LANES) - gathered(Y, springs.ends, at, width, c)
            to = first + c * LANES
            store(sums, to, load(sums, to) + (draw - hold) * z)
    store(sums, first + width * LANES, curvature)
    virials[0, bundle] = total(attracting)
    virials[1, bundle] = total(stretched)
    virials[2, bundle] = total(at_rest)


@compiled
def pull(
    first: int, last: int, Y: Array, springs: Springs, constants: Array, sums: Array, virials: Array
) -> None:
    """Sum the forces of the springs, for some bundles.

    ``constants`` are the attraction's core, and the rods' stiffness, scale and limit. In ``sums``
    each bundle gets its rows' gradients, then the curvature of a quadratic that lies above their
    springs' energy, then their coordinates. In ``virials`` it gets three sums of force times
    length: of the attraction, and of the inward and the outward part of the rods' force.
    """
    for bundle in range(first, last):
        if Y.shape[1] == 2:  # loops of a known length are unrolled
            _pull_on(bundle, np.intp(2), Y, springs, constants, sums, virials)
        else:
            _pull_on(bundle, Y.shape[1], Y, springs, constants, sums, virials)
