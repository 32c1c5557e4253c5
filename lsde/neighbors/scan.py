"""The compiled loops of the search by cells: scanning each cell for the queries that probe it."""

from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array, aligned, offsets, spans
from lsde.runtime.compiler import compiled, step
from lsde.runtime.simd import TOGETHER, lanes_below, load, lowest_bit, panel_products, spread

_LANES = 16


class Panels(NamedTuple):
    """Rows grouped by cell, 16 to a panel, and transposed so that an axis fills a vector.

    They are held about their cell's mean, or inner products would lose their digits. After its
    axes, each row has half its squared norm, which is infinite for padding.
    """

    values: Array  # (panels, axes + 1, 16)
    members: Array  # the row in each lane
    starts: Array  # each cell's first panel
    means: Array

    @classmethod
    def of(cls, rows: Array, cells: Array, means: Array) -> "Panels":
        """File each row under its cell."""
        sizes = np.bincount(cells, minlength=len(means))
        order = np.argsort(cells.astype(np.min_scalar_type(len(means))), kind="stable")
        starts = offsets(-(-sizes // _LANES))
        members = np.full(starts[-1] * _LANES, -1, np.int32)
        members[spans(starts[:-1] * _LANES, sizes)] = order
        values = aligned((starts[-1], rows.shape[1] + 1, _LANES), np.float32)
        panels = cls(values, members, starts, np.array(means, np.float32))
        _fill(np.require(rows, np.float32, ["C", "W"]), panels)
        return panels

    def nearest(self, queries: Array, probed: Array, k: int) -> Array:
        """Find the k nearest in the cells that each query probes, the very nearest first.

        If those cells have too few rows, the rest is -1.
        """
        (n, probes), count = probed.shape, len(self.starts) - 1
        # Each query's own cell comes first, after which few rows of the others get into its list.
        visits = (probed + count * (np.arange(probes) > 0)).ravel()
        order = np.argsort(visits.astype(np.min_scalar_type(2 * count)), kind="stable")
        askers, bounds = order // probes, offsets(np.bincount(visits, minlength=2 * count))
        keys, counts = np.empty((n, 2 * k + _LANES), np.int64), np.zeros(n, np.int64)
        shortlist = _Shortlist(keys, counts, np.full(n, np.inf, np.float32), k)
        weights = np.ones((queries.shape[1] + 1, TOGETHER), np.float32)
        sums = aligned((TOGETHER, _LANES), np.float32)
        half_norms, limits = np.empty((2, TOGETHER), np.float32)
        group = _Group(weights, half_norms, limits, sums)
        _scan(np.require(queries, requirements=["C", "W"]), self, askers, bounds, shortlist, group)
        return keys[:, :k].astype(np.int32)


class _Shortlist(NamedTuple):
    """For each query, the rows below its limit. Keeping them in order would cost far more."""

    keys: Array  # the bits of half a squared distance, above those of the row
    counts: Array
    limits: Array
    k: int


class _Group(NamedTuple):
    """A few queries, which share each load of a panel."""

    weights: Array  # a column for each: the cell's mean less the query, and then 1
    half_norms: Array  # of those offsets
    limits: Array  # less the half norms
    sums: Array


@compiled
def _fill(rows: Array, panels: Panels) -> None:
    values, members, starts, means = panels
    axes = rows.shape[1]
    for cell in range(len(means)):
        for at in range(starts[cell] * _LANES, starts[cell + 1] * _LANES):
            row, norm = members[at], np.float32(0)
            for axis in range(axes):
                offset = rows[row, axis] - means[cell, axis]
                values[at // _LANES, axis, at % _LANES] = offset
                norm += offset * offset
            values[at // _LANES, axes, at % _LANES] = norm / 2 if row >= 0 else np.inf


@step
def _least_first(keys: Array, count: int, k: int) -> None:
    """Move the k least keys to the front, the greatest of them last, with no branch on a key."""
    low, high = 0, count - 1
    while low < high:
        pivot, at = keys[k - 1], np.uint64(low)
        keys[k - 1] = keys[high]
        for i in range(np.uint64(low), np.uint64(high)):
            key = keys[i]
            keys[i] = keys[at]
            keys[at] = key
            at += np.uint64(key < pivot)
        keys[high] = keys[at]
        keys[at] = pivot
        place = int(np.int64(at))
        low, high = (place + 1 if place < k else low), (place - 1 if place >= k - 1 else high)


@compiled
def _scan(
    queries: Array,
    panels: Panels,
    askers: Array,
    bounds: Array,
    shortlist: _Shortlist,
    group: _Group,
) -> None:
    """``askers`` lists the queries of each visit to a cell, between the ``bounds``."""
    values, members, starts, means = panels
    keys, counts, limits, k = shortlist
    for visit in range(len(bounds) - 1):
        cell, end = visit % len(means), bounds[visit + 1]
        for at in range(bounds[visit], end, TOGETHER):
            for slot in range(TOGETHER):
                q, norm = askers[min(at + slot, end - 1)], np.float32(0)
                for axis in range(queries.shape[1]):
                    offset = means[cell, axis] - queries[q, axis]
                    group.weights[axis, slot] = offset
                    norm += offset * offset
                group.half_norms[slot] = norm / 2
                group.limits[slot] = limits[q] - norm / 2 if at + slot < end else -np.inf
            for panel in range(starts[cell], starts[cell + 1]):
                takers = panel_products(values[panel], group.weights, group.limits, group.sums)
                while takers:
                    slot, takers = lowest_bit(takers), takers & (takers - 1)
                    q = askers[at + slot]
                    count = counts[q]
                    below = lanes_below(load(group.sums, slot * _LANES), spread(group.limits, slot))
                    while below:
                        lane, below = lowest_bit(below), below & (below - 1)
                        # The bits of positive floats sort as they do.
                        half = np.float32(abs(group.sums[slot, lane] + group.half_norms[slot]))
                        row = members[panel * _LANES + lane]
                        keys[q, count] = np.int64(half.view(np.int32)) << 32 | row
                        count += 1
                    if count >= 2 * k:
                        _least_first(keys[q], count, k)
                        count = k
                        limits[q] = np.int32(keys[q, k - 1] >> 32).view(np.float32)
                        group.limits[slot] = limits[q] - group.half_norms[slot]
                    counts[q] = count
    for q in range(len(queries)):
        _least_first(keys[q], counts[q], min(k, counts[q]))
        _least_first(keys[q], min(k, counts[q]), 1)
        for rest in range(counts[q], k):
            keys[q, rest] = -1
