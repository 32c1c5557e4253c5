"""One pass over all rows, which tells what each anchor's cell holds and which cells touch.

Each row joins its two nearest anchors. No row lies between the layers of a fold, so once the
anchors are close enough no edge crosses it, and wherever there are rows no crack opens.
"""

from typing import NamedTuple

import numpy as np

from lsde.arrays import Array, Rows
from lsde.graph.points import Points
from lsde.parallel.blocks import summarise_rows
from lsde.parallel.workers import Workers

SPACING_RANK = 4  # the spacing of the rows at an anchor is the distance to this nearest one
_COPY = 0.2  # a row this near one anchor, relative to the next, shows nothing new
_COVERED_SLOTS, _UNCOVERED_SLOTS = 24, 8
_EMPTY = np.iinfo(np.int64).max
_ROW_BITS = 40


class Census(NamedTuple):
    """Its size depends on the number of anchors, not of rows."""

    population: Array  # per anchor: the rows of its cell, apart from its own near-copies
    closest: Array  # per anchor: the least distances above 0 in its cell
    drawn: Array  # per anchor: slots for rows drawn from its cell, as lottery tickets
    pairs: Array  # of anchors, as i * count + j, that are first and second nearest to some row
    witnesses: Array  # per pair: how many rows
    approach: Array  # per pair: the least sum of a row's two squared distances
    offered: Array  # pairs that include some row's third nearest

    @property
    def uncovered(self) -> Array:
        """For each cell, how many of its rows lie far from every anchor, counted up to a few."""
        return (self.drawn[:, _COVERED_SLOTS:] < _EMPTY).sum(axis=1)

    def rows_drawn(self, cells: Array) -> Array:
        tickets = self.drawn[cells]
        return tickets[tickets < _EMPTY] & (1 << _ROW_BITS) - 1


def take_census(
    X: Rows, counted: Array | None, anchors: Points, cover: float, workers: Workers
) -> Census:
    """Rows farther than ``cover`` from every anchor are uncovered."""
    return summarise_rows(_count, _merge, (anchors, cover), X, counted, workers, "Witnessing")


def _count(shared: tuple[Points, float], block: Rows, numbers: Array) -> Census:
    anchors, cover = shared
    count, near, r = len(anchors), np.zeros((0, 3), np.intp), np.zeros((0, 3))
    if len(numbers):
        found = anchors.nearest(anchors.adapt(block), min(3, count))
        near, r = (np.pad(a, ((0, 0), (0, 3 - a.shape[1])), "edge") for a in found)
    cell, depth = near[:, 0], r[:, 0]
    # A hash of the row's number decides its slot and its luck, so chunks cannot change the draw.
    luck = (numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(_ROW_BITS + 1)
    luck = luck.astype(np.int64)
    slot = np.where(depth > cover, _COVERED_SLOTS + luck % _UNCOVERED_SLOTS, luck % _COVERED_SLOTS)
    drawn = np.full((count, _COVERED_SLOTS + _UNCOVERED_SLOTS), _EMPTY)
    np.minimum.at(drawn.ravel(), cell * drawn.shape[1] + slot, luck << _ROW_BITS | numbers)
    closest = _least_by_cell(count, cell[depth > 0], depth[depth > 0])
    near, r = near[depth > _COPY * r[:, 1]], r[depth > _COPY * r[:, 1]]

    def keys(a: int, b: int) -> Array:
        return np.minimum(near[:, a], near[:, b]) * count + np.maximum(near[:, a], near[:, b])

    tally = _tally(keys(0, 1), np.ones(len(r), np.int64), r[:, 0] ** 2 + r[:, 1] ** 2)
    offered = _distinct(np.concatenate([keys(0, 2), keys(1, 2)]))
    return Census(np.bincount(near[:, 0], minlength=count), closest, drawn, *tally, offered)


def _merge(a: Census, b: Census) -> Census:
    closest = np.sort(np.hstack([a.closest, b.closest]), axis=1)[:, :SPACING_RANK]
    tally = _tally(*(np.concatenate(both) for both in zip(a[3:6], b[3:6])))
    offered = _distinct(np.concatenate([a.offered, b.offered]))
    return Census(
        a.population + b.population, closest, np.minimum(a.drawn, b.drawn), *tally, offered
    )


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def _tally(keys: Array, counts: Array, values: Array) -> tuple[Array, Array, Array]:
    """Each distinct key, with the sum of its counts and the least of its values."""
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    sums, least = np.add.reduceat(counts[order], starts), np.minimum.reduceat(values[order], starts)
    return keys[order[starts]], sums, least


def _least_by_cell(count: int, cells: Array, values: Array) -> Array:
    """The few least values of each cell, padded with infinity."""
    order = np.argsort(values)
    order = order[np.argsort(cells[order], kind="stable")]
    cells, values = cells[order], values[order]
    rank = np.arange(len(cells)) - np.searchsorted(cells, cells)
    least, kept = np.full((count, SPACING_RANK), np.inf), rank < SPACING_RANK
    least[cells[kept], rank[kept]] = values[kept]
    return least
