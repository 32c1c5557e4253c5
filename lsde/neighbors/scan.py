"""The compiled loops of the search by cells, which scan each cell for the queries that probe it.

For a row x of a cell whose mean is m, and a query q,

    |x - q|^2 / 2  =  (x - m) . (m - q)  +  |x - m|^2 / 2  +  |m - q|^2 / 2.

The first two terms are one inner product, of a row of the ``Panels`` with a column of a
``_QueryGroup``. Offsets are taken from the cell's mean, or the products would lose their digits.
"""

from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array, aligned_empty, concatenated_ranges, offsets
from lsde.runtime.compiler import compiled, inlined, step
from lsde.runtime.simd import PANEL_SUMS, broadcast, lanes_below, load, lowest_bit, panel_products

_LANES = 16  # the single-precision values in a vector
# The entries that a shortlist may reach, as a multiple of k, before it is cut back to the k best.
# A longer one is cut less often, but its limit falls later and lets in more rows.
_SHORTLIST_FACTOR = 2


class Panels(NamedTuple):
    """Rows grouped by cell, and stored for scanning in single precision.

    A *panel* holds 16 rows of one cell, transposed so that each axis fills a vector. A row is
    stored as its offset from the cell's mean, followed by half the squared norm of that offset.
    The last panel of a cell is padded with lanes whose norm is infinite.
    """

    values: Array  # (panels, axes + 1, 16)
    members: Array  # (panels * 16,), the index of the row in each lane, or -1 for padding
    starts: Array  # each cell's first panel, and last the number of panels
    means: Array  # (cells, axes)

    @classmethod
    def of(cls, rows: Array, cells: Array, means: Array) -> "Panels":
        """Make the panels of some rows, given the cell of each row and the mean of each cell."""
        sizes = np.bincount(cells, minlength=len(means))
        panels_per_cell = -(-sizes // _LANES)
        starts = offsets(panels_per_cell)
        members = np.full(starts[-1] * _LANES, -1, np.int32)
        members[concatenated_ranges(starts[:-1] * _LANES, sizes)] = _stable_argsort(
            cells, len(means)
        )
        values = aligned_empty((starts[-1], rows.shape[1] + 1, _LANES), np.float32)
        panels = cls(values, members, starts, np.array(means, np.float32))
        _fill_panels(np.require(rows, np.float32, ["C", "W"]), panels)
        return panels

    def nearest(self, queries: Array, probed: Array, k: int) -> Array:
        """Return the indices of each query's k nearest rows, among the cells that it probes.

        ``probed`` has a row of cells for each query, which should begin with the nearest. The very
        nearest row comes first, and the others are in no order. If the cells have fewer than k
        rows, the rest is -1.
        """
        visitors, bounds = _plan_visits(probed, len(self.means))
        shortlists = _Shortlists.empty(len(probed), k)
        group = _QueryGroup.empty(queries.shape[1])
        queries = np.require(queries, requirements=["C", "W"])
        _scan(queries, self, visitors, bounds, shortlists, group)
        return shortlists.keys[:, :k].astype(np.int32)  # a key's lower half is its row


class _Shortlists(NamedTuple):
    """Each query's best rows so far. They are unsorted, as keeping order would cost far more.

    A *key* holds the bits of half a squared distance in its upper half, and the row's index in its
    lower half. The bits of positive floats sort as the floats do, so keys sort by distance.
    """

    keys: Array  # (queries, capacity)
    counts: Array  # of the keys that each query holds
    limits: Array  # half the squared distance that a row must beat, to enter each query's list
    k: int

    @classmethod
    def empty(cls, n: int, k: int) -> "_Shortlists":
        capacity = _SHORTLIST_FACTOR * k + _LANES  # a whole panel may enter before the list is cut
        return cls(
            keys=np.empty((n, capacity), np.int64),
            counts=np.zeros(n, np.int64),
            limits=np.full(n, np.inf, np.float32),
            k=k,
        )


class _QueryGroup(NamedTuple):
    """The workspace of a few queries that scan a cell together, sharing each load of a panel.

    Each query has a *slot*, from 0 to ``PANEL_SUMS`` - 1.
    """

    weights: Array  # (axes + 1, slots): the cell's mean less the query, and then a 1
    half_norms: Array  # half the squared norm of that offset
    limits: Array  # the limit of the query's shortlist, less its half norm
    sums: Array  # (slots, 16): the products of the weights with the latest panel

    @classmethod
    def empty(cls, axes: int) -> "_QueryGroup":
        return cls(
            weights=np.ones((axes + 1, PANEL_SUMS), np.float32),
            half_norms=np.empty(PANEL_SUMS, np.float32),
            limits=np.empty(PANEL_SUMS, np.float32),
            sums=aligned_empty((PANEL_SUMS, _LANES), np.float32),
        )


def _stable_argsort(labels: Array, count: int) -> Array:
    """Return the order of labels below ``count``. In a narrow type, numpy sorts them by radix."""
    return np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")


def _plan_visits(probed: Array, cell_count: int) -> tuple[Array, Array]:
    """Return ``visitors`` and ``bounds``, which list the queries of each visit to a cell.

    Visit v is to cell ``v % cell_count``, by the queries ``visitors[bounds[v] : bounds[v + 1]]``.
    Each cell is visited twice: in the first round by the queries to which it is the nearest, and in
    the second by the rest. After a query's own cell, few rows of the others get into its list.
    """
    probes = probed.shape[1]
    round_offsets = np.where(np.arange(probes) == 0, 0, cell_count)
    visits = (probed + round_offsets).ravel()
    visitors = _stable_argsort(visits, 2 * cell_count) // probes
    return visitors, offsets(np.bincount(visits, minlength=2 * cell_count))


@compiled
def _fill_panels(rows: Array, panels: Panels) -> None:
    """Write ``panels.values`` from the rows that its other fields assign to each lane."""
    values, members, starts, means = panels
    axes = rows.shape[1]
    for cell in range(len(means)):
        for position in range(starts[cell] * _LANES, starts[cell + 1] * _LANES):
            panel = position // _LANES
            lane = position % _LANES
            row = members[position]  # padding takes the offsets of row -1, which are never used
            squared_norm = np.float32(0)
            for axis in range(axes):
                offset = rows[row, axis] - means[cell, axis]
                values[panel, axis, lane] = offset
                squared_norm += offset * offset
            values[panel, axes, lane] = squared_norm / 2 if row >= 0 else np.inf


@step
def _select_least(keys: Array, count: int, k: int) -> None:
    """Move the k least of the first ``count`` keys to the front, with the greatest of them last.

    This is quickselect with Lomuto's partition, written so that it never branches on a key.
    Unsigned indices spare the compiled code its test for negative ones.
    """
    low = 0
    high = count - 1
    while low < high:
        pivot = keys[k - 1]
        keys[k - 1] = keys[high]
        boundary = np.uint64(low)  # the keys before it are less than the pivot
        for i in range(np.uint64(low), np.uint64(high)):
            key = keys[i]
            keys[i] = keys[boundary]
            keys[boundary] = key
            boundary += np.uint64(key < pivot)
        keys[high] = keys[boundary]
        keys[boundary] = pivot
        # If the pivot has landed at k - 1, both ends move and the loop stops.
        landed = int(np.int64(boundary))
        if landed <= k - 1:
            low = landed + 1
        if landed >= k - 1:
            high = landed - 1


@inlined
def _load_group(
    group: _QueryGroup, queries: Array, chosen: Array, mean: Array, limits: Array
) -> None:
    """Fill the group's slots with the first of the ``chosen`` queries, for a cell of this mean.

    Spare slots repeat the last query, with a limit that no row can beat.
    """
    for slot in range(PANEL_SUMS):
        query = chosen[min(slot, len(chosen) - 1)]
        squared_norm = np.float32(0)
        for axis in range(queries.shape[1]):
            offset = mean[axis] - queries[query, axis]
            group.weights[axis, slot] = offset
            squared_norm += offset * offset
        group.half_norms[slot] = squared_norm / 2
        group.limits[slot] = limits[query] - squared_norm / 2 if slot < len(chosen) else -np.inf


@inlined
def _admit_rows(
    shortlists: _Shortlists, query: int, group: _QueryGroup, slot: int, members: Array, panel: int
) -> None:
    """Add to a query's shortlist the rows of the latest panel that beat its limit.

    A list that is then full is cut back to its k best, and the worst of those sets the new limit.
    """
    keys, counts, limits, k = shortlists
    count = counts[query]
    better_lanes = lanes_below(load(group.sums, slot * _LANES), broadcast(group.limits, slot))
    while better_lanes:
        lane = lowest_bit(better_lanes)
        better_lanes &= better_lanes - 1  # clears that bit
        # Rounding can take the sum just below zero.
        half_square = np.float32(abs(group.sums[slot, lane] + group.half_norms[slot]))
        row = members[panel * _LANES + lane]
        keys[query, count] = np.int64(half_square.view(np.int32)) << 32 | row
        count += 1
    if count >= _SHORTLIST_FACTOR * k:
        _select_least(keys[query], count, k)
        count = k
        limits[query] = np.int32(keys[query, k - 1] >> 32).view(np.float32)
        group.limits[slot] = limits[query] - group.half_norms[slot]
    counts[query] = count


@inlined
def _finish_lists(shortlists: _Shortlists) -> None:
    """Move each list's k best keys to its front, the very best first, and pad it to k with -1."""
    keys, counts, _, k = shortlists
    for query in range(len(keys)):
        kept = min(k, counts[query])
        _select_least(keys[query], counts[query], kept)
        _select_least(keys[query], kept, 1)
        for rank in range(kept, k):
            keys[query, rank] = -1


@compiled
def _scan(
    queries: Array,
    panels: Panels,
    visitors: Array,
    bounds: Array,
    shortlists: _Shortlists,
    group: _QueryGroup,
) -> None:
    """Make the visits that ``_plan_visits`` lists, leaving each query's best rows in its list."""
    values, members, starts, means = panels
    for visit in range(len(bounds) - 1):
        cell = visit % len(means)
        end = bounds[visit + 1]
        for first in range(bounds[visit], end, PANEL_SUMS):
            _load_group(group, queries, visitors[first:end], means[cell], shortlists.limits)
            for panel in range(starts[cell], starts[cell + 1]):
                # A bit is set for each slot whose query finds a better row in this panel.
                slots = panel_products(values[panel], group.weights, group.limits, group.sums)
                while slots:
                    slot = lowest_bit(slots)
                    slots &= slots - 1  # clears that bit
                    _admit_rows(shortlists, visitors[first + slot], group, slot, members, panel)
    _finish_lists(shortlists)
