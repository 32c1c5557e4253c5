"""The compiled loops of the search by cells: scanning a cell, and measuring what it offers."""

from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array, offsets, spans
from lsde.runtime.compiler import compiled, inlined, step
from lsde.runtime.simd import lanes_below, load, lowest_bit, spread, store

_LANES = 16
_TOGETHER = 4  # queries that share each load of a panel
Sums = tuple[Array, Array, Array, Array]  # a vector for each of them


class Panels(NamedTuple):
    """Rows grouped by cell, 16 to a panel, and transposed so that an axis fills a vector.

    They are held about their cell's mean, or inner products would lose their digits.
    """

    values: Array  # (panels, axes, 16)
    half_norms: Array  # of each lane; infinite for padding
    members: Array  # the row in each lane
    starts: Array  # each cell's first panel
    means: Array

    @classmethod
    def of(cls, rows: Array, cells: Array, means: Array) -> "Panels":
        sizes, order = np.bincount(cells, minlength=len(means)), np.argsort(cells, kind="stable")
        starts = offsets(-(-sizes // _LANES))
        members = np.full(starts[-1] * _LANES, -1, np.int32)
        members[spans(starts[:-1] * _LANES, sizes)] = order
        values = np.empty((starts[-1], rows.shape[1], _LANES), np.float32)
        half_norms = np.empty(len(members), np.float32)
        panels = cls(values, half_norms, members, starts, np.array(means, np.float32))
        _fill(np.require(rows, np.float32, ["C", "W"]), panels)
        return panels

    def nearest(self, queries: Array, probed: Array, k: int) -> Array:
        """The k nearest in the cells that each query probes, the very nearest first.

        If those cells have too few rows, the rest is -1.
        """
        (n, probes), count = probed.shape, len(self.starts) - 1
        # Each query's own cell comes first, after which few rows of the others get into its list.
        visits = (probed + count * (np.arange(probes) > 0)).ravel()
        order = np.argsort(visits.astype(np.min_scalar_type(2 * count)), kind="stable")
        askers, bounds = order // probes, offsets(np.bincount(visits, minlength=2 * count))
        room = n, 2 * k + _LANES
        lists = np.full(room, np.inf, np.float32), np.full(room, -1, np.int32)
        shortlist = _Shortlist(*lists, np.zeros(n, np.int64), np.full(n, np.inf, np.float32), k)
        scratch = (
            np.empty((_TOGETHER, queries.shape[1] + 1), np.float32),
            np.empty(_LANES, np.float32),
        )
        _scan(
            np.require(queries, requirements=["C", "W"]), self, askers, bounds, shortlist, *scratch
        )
        return shortlist.found[:, :k].copy()


@compiled
def _fill(rows: Array, panels: Panels) -> None:
    values, half_norms, members, starts, means = panels
    for cell in range(len(means)):
        for at in range(starts[cell] * _LANES, starts[cell + 1] * _LANES):
            row, norm = members[at], np.float32(0)
            for axis in range(rows.shape[1]):
                values[at // _LANES, axis, at % _LANES] = offset = (
                    rows[row, axis] - means[cell, axis]
                )
                norm += offset * offset
            half_norms[at] = norm / 2 if row >= 0 else np.inf


class _Shortlist(NamedTuple):
    """For each query, the rows below its limit. Keeping them in order would cost far more."""

    values: Array  # half their squared distances
    found: Array
    counts: Array
    limits: Array
    k: int


@step
def _shorten(shortlist: _Shortlist, q: int, k: int) -> None:
    """Move the k least to the front. The partition has no branch that depends on the values."""
    values, found, low, high = shortlist.values[q], shortlist.found[q], 0, shortlist.counts[q] - 1
    while low < high:
        pivot, row, at = values[k - 1], found[k - 1], low
        values[k - 1], found[k - 1] = values[high], found[high]
        for i in range(np.uint64(low), np.uint64(high)):
            value, other, to = values[i], found[i], np.uint64(at)
            values[i], found[i] = values[to], found[to]
            values[to], found[to] = value, other
            at += value < pivot
        values[high], found[high] = values[at], found[at]
        values[at], found[at] = pivot, row
        low, high = (at + 1 if at < k else low), (at - 1 if at >= k - 1 else high)


@step
def _append(halves: Array, members: Array, first: int, shortlist: _Shortlist, q: int) -> None:
    count, k = np.uint64(shortlist.counts[q]), shortlist.k
    below = lanes_below(load(halves, 0), spread(shortlist.limits, q))
    while below:
        lane = lowest_bit(below)
        shortlist.values[q, count], shortlist.found[q, count] = halves[lane], members[first + lane]
        count, below = count + np.uint64(1), below & (below - 1)
    shortlist.counts[q] = count
    if count >= 2 * k:
        _shorten(shortlist, q, k)
        shortlist.counts[q], shortlist.limits[q] = k, shortlist.values[q, k - 1]


@inlined
def _begun(own: Array, asking: Array) -> Sums:
    row = asking.shape[1]
    a, b = own + spread(asking, row - 1), own + spread(asking, 2 * row - 1)
    return a, b, own + spread(asking, 3 * row - 1), own + spread(asking, 4 * row - 1)


@inlined
def _added(sums: Sums, values: Array, asking: Array, axis: int) -> Sums:
    row = asking.shape[1]
    return (
        sums[0] + values * spread(asking, axis),
        sums[1] + values * spread(asking, row + axis),
        sums[2] + values * spread(asking, 2 * row + axis),
        sums[3] + values * spread(asking, 3 * row + axis),
    )


@inlined
def _offer(
    sums: Sums, halves: Array, members: Array, first: int, shortlist: _Shortlist, asked: Array
) -> None:
    _offer_to(sums[0], halves, members, first, shortlist, asked[0])
    if len(asked) > 1:
        _offer_to(sums[1], halves, members, first, shortlist, asked[1])
    if len(asked) > 2:
        _offer_to(sums[2], halves, members, first, shortlist, asked[2])
    if len(asked) > 3:
        _offer_to(sums[3], halves, members, first, shortlist, asked[3])


@inlined
def _offer_to(
    values: Array, halves: Array, members: Array, first: int, shortlist: _Shortlist, q: int
) -> None:
    if lanes_below(values, spread(shortlist.limits, q)):
        store(halves, 0, values)
        _append(halves, members, first, shortlist, q)


@compiled
def _scan(
    queries: Array,
    panels: Panels,
    askers: Array,
    bounds: Array,
    shortlist: _Shortlist,
    asking: Array,
    halves: Array,
) -> None:
    """``asking`` holds a few queries about the cell's mean, each followed by half its norm."""
    (values, half_norms, members, starts, means), axes = panels, queries.shape[1]
    for visit in range(len(bounds) - 1):
        cell, end = visit % len(means), bounds[visit + 1]
        for at in range(bounds[visit], end, _TOGETHER):
            for slot in range(_TOGETHER):
                q, norm = askers[min(at + slot, end - 1)], np.float32(0)
                for axis in range(axes):
                    asking[slot, axis] = offset = means[cell, axis] - queries[q, axis]
                    norm += offset * offset
                asking[slot, axes] = norm / 2
            asked, last = askers[at : min(end, at + _TOGETHER)], starts[cell + 1] - 1
            # Two panels at once give eight sums, enough to hide the wait for each.
            for panel in range(starts[cell], last + 1, 2):
                second = min(panel + 1, last)
                ours = _begun(load(half_norms, panel * _LANES), asking)
                theirs = _begun(load(half_norms, second * _LANES), asking)
                for axis in range(axes):
                    ours = _added(ours, load(values, (panel * axes + axis) * _LANES), asking, axis)
                    theirs = _added(
                        theirs, load(values, (second * axes + axis) * _LANES), asking, axis
                    )
                _offer(ours, halves, members, panel * _LANES, shortlist, asked)
                if panel < last:
                    _offer(theirs, halves, members, second * _LANES, shortlist, asked)
    for q in range(len(queries)):
        for rest in range(shortlist.counts[q], shortlist.k):
            shortlist.found[q, rest] = -1
        for k in (shortlist.k, 1):
            if shortlist.counts[q] > k:
                _shorten(shortlist, q, k)
                shortlist.counts[q] = k
