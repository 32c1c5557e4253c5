"""The terms of the layout that act between neighbours: their attraction, and their lengths.

Rows of about equal degree form *bundles* of 16, one to each lane of a vector. A bundle's springs
are stored rank by rank, padded with idle ones, so that no sum runs across lanes.
"""

from typing import NamedTuple

import numpy as np

from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, offsets
from lsde.runtime.compiler import compiled, inlined
from lsde.runtime.simd import gathered, load, root, splat, store, total

_LANES = 16
_WINDOW = 1024  # rows are sorted by degree only this far, which keeps their order for the cache
_SOFTNESS = 0.15  # of w, added to each squared length so that no force flips as two rows pass
_UNITS = 0.05, 20  # the range of a row's unit, relative to the median


class Springs(NamedTuple):
    """Each row's springs, to its neighbours and from those that have it for one."""

    rows: Array  # in each lane of each bundle; the last row fills the last bundle
    starts: Array  # of each bundle's springs
    ends: Array
    affinity: Array  # P, which sums to the number of rows
    squared_unit: Array  # w
    weight: Array  # v, in the distortion: 0 past the ten nearest
    length: Array  # d
    totals: Array  # for each row, the sums of P, of v and of v d^2
    units: Array  # of each row: its mean distance to its ten nearest. Their median is 1
    scale: float  # that median, in the data

    @classmethod
    def between(cls, near: Neighbors) -> "Springs":
        indices, distances = near
        (n, k), present = indices.shape, np.isfinite(distances)
        by_rank = present * np.arange(1, k + 1, dtype=np.float32) ** -0.5
        by_rank /= 2 * by_rank.sum(axis=1, keepdims=True).clip(1)
        scale = float(np.median(units := near.spacing(NEAREST)))
        lengths, measured = np.zeros((n, k), np.float32), present & (np.arange(k) < NEAREST)
        np.divide(distances, scale * _excess(units)[:, None], out=lengths, where=measured)
        units = (units / scale).clip(*_UNITS).astype(np.float32)

        listed, back = indices.astype(np.int32, "C"), np.empty((n, k), np.int32)
        listed[~present] = -1
        _rank_in_reverse(listed, back, degrees := np.zeros(n, np.int64))
        rows = np.argsort(np.arange(n) // _WINDOW * n - degrees, kind="stable").astype(np.int32)
        lanes, rows = np.argsort(rows), np.pad(rows, (0, -n % _LANES), "edge")
        starts = offsets(_LANES * degrees[rows].reshape(-1, _LANES).max(axis=1))
        ends, (P, v, d) = np.zeros(starts[-1], np.int32), np.zeros((3, starts[-1]), np.float32)
        w, totals = np.ones(starts[-1], np.float32), np.zeros((n, 3), np.float32)
        springs = cls(rows, starts, ends, P, w, v, d, totals, units, scale)
        slots = starts[lanes // _LANES] + lanes % _LANES
        _fill(
            listed,
            back,
            np.ascontiguousarray(by_rank),
            lengths,
            slots,
            springs,
        )
        return springs


def bounded(near: Neighbors, units: Array) -> Neighbors:
    """With a very far row's distances shortened, or they would be all that a distortion sees."""
    return Neighbors(near.indices, near.distances / _excess(units)[:, None])


def _excess(units: Array) -> Array:
    return np.maximum(1, units / (_UNITS[1] * np.median(units)))


@compiled
def _rank_in_reverse(listed: Array, back: Array, degrees: Array) -> None:
    """Where each row stands in its neighbour's list, or -1; and how many springs each gets."""
    for i in range(len(listed)):
        for rank in range(listed.shape[1]):
            j, found = listed[i, rank], -1
            if j >= 0:
                for other in range(listed.shape[1]):
                    found = other if listed[j, other] == i else found
                degrees[i] += 1
                degrees[j] += found < 0
            back[i, rank] = found


@inlined
def _add(springs: Springs, slots: Array, i: int, j: int, P: float, d: float) -> None:
    at, units = slots[i], springs.units
    v = (d > 0) / np.sqrt(units[i] * units[j])
    springs.ends[at], springs.affinity[at], springs.weight[at], springs.length[at] = j, P, v, d
    springs.squared_unit[at], slots[i] = (units[i] ** 2 + units[j] ** 2) / 2, at + _LANES
    springs.totals[i, 0] += P
    springs.totals[i, 1] += v
    springs.totals[i, 2] += v * d * d


@compiled
def _fill(listed: Array, back: Array, P: Array, d: Array, slots: Array, springs: Springs) -> None:
    for i in range(len(listed)):
        for rank in range(listed.shape[1]):
            j, other = listed[i, rank], back[i, rank]
            if other >= 0:
                _add(springs, slots, i, j, P[i, rank] + P[j, other], max(d[i, rank], d[j, other]))
            elif j >= 0:
                _add(springs, slots, i, j, P[i, rank], d[i, rank])
                _add(springs, slots, j, i, P[i, rank], d[i, rank])


@inlined
def _pull_on(bundle: int, width: int, Y: Array, springs: Springs, sums: Array, fit: Array) -> None:
    zero, first = splat(Y, 0), bundle * (4 * width) * _LANES
    own, ff, fd = first + 3 * width * _LANES, zero, zero
    for c in range(width):
        store(sums, own + c * _LANES, gathered(Y, springs.rows, bundle * _LANES, width, c))
        for term in range(3):
            store(sums, first + (term * width + c) * _LANES, zero)
    for at in range(springs.starts[bundle], springs.starts[bundle + 1], _LANES):
        x = load(sums, own) - gathered(Y, springs.ends, at, width, 0)
        y = (
            load(sums, own + _LANES) - gathered(Y, springs.ends, at, width, 1)
            if width > 1
            else zero
        )
        squared, w, v = x * x + y * y, load(springs.squared_unit, at), load(springs.weight, at)
        for c in range(2, width):
            z = load(sums, own + c * _LANES) - gathered(Y, springs.ends, at, width, c)
            squared = squared + z * z
        f, vd = root(squared + splat(Y, _SOFTNESS) * w), v * load(springs.length, at)
        draw, hold = load(springs.affinity, at) / (w + squared), vd / f
        ff, fd = ff + v * f * f, fd + vd * f
        for c in range(width):
            z = x if c == 0 else y
            if c > 1:
                z = load(sums, own + c * _LANES) - gathered(Y, springs.ends, at, width, c)
            to, stride = first + c * _LANES, width * _LANES
            store(sums, to, load(sums, to) + draw * z)
            store(sums, to + stride, load(sums, to + stride) + v * z)
            store(sums, to + 2 * stride, load(sums, to + 2 * stride) + hold * z)
    fit[0, bundle], fit[1, bundle] = total(ff), total(fd)


@compiled
def pull(first: int, last: int, Y: Array, springs: Springs, sums: Array, fit: Array) -> None:
    """Sum over the springs of each bundle, with f their softened length on the map.

    ``sums`` gets each row's offsets times P / (w + offset^2), times v and times v d / f, and then
    its coordinates. ``fit`` gets each bundle's v f^2 and v f d.
    """
    for bundle in range(first, last):
        if Y.shape[1] == 2:  # loops of a known length are unrolled
            _pull_on(bundle, 2, Y, springs, sums, fit)
        else:
            _pull_on(bundle, Y.shape[1], Y, springs, sums, fit)
