"""One pass over all rows, which tells what each anchor's cell holds and which cells touch.

Each row joins its two nearest anchors. No row lies between the layers of a fold, so once the
anchors are close enough no edge crosses it, and wherever there are rows no crack opens.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsde.data.blocks import summarise_rows
from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, Rows
from lsde.runtime.workers import Workers

SPACING_RANK = 4  # the spacing of the rows at an anchor is the distance to this nearest one
REMEMBERED = 1 << 50  # the witnesses of an edge that was believed before its cells were merged
_COPY = 0.2  # a row this near one anchor, relative to the next, shows nothing new
_COVERED_SLOTS, _UNCOVERED_SLOTS = 24, 8
_EMPTY = np.iinfo(np.int64).max
_ROW_BITS = 40


@dataclass(frozen=True)
class CellCounts:
    """Its size depends on the number of anchors, not of rows."""

    population: Array  # per anchor: the rows of its cell, apart from its own near-copies
    closest: Array  # per anchor: the least distances above 0 in its cell
    pairs: Array  # keys of two anchors that are first and second nearest to some row
    witnesses: Array  # per pair: how many rows
    approach: Array  # per pair: the least sum of a row's two squared distances
    offered: Array  # keys of pairs that include some row's third nearest

    @classmethod
    def of_rows(cls, count: int, found: Neighbors) -> "CellCounts":
        """From the three nearest of ``count`` anchors to each row."""
        near, r = found
        closest = _least_by_cell(count, near[r[:, 0] > 0, 0], r[r[:, 0] > 0, 0])
        near, r = found.take(r[:, 0] > _COPY * r[:, 1])
        tally = _tally(_keys(near[:, :2]), np.ones(len(r), np.int64), r[:, 0] ** 2 + r[:, 1] ** 2)
        offered = _distinct(np.append(_keys(near[:, ::2]), _keys(near[:, 1:])))
        return cls(np.bincount(near[:, 0], minlength=count), closest, *tally, offered)

    @classmethod
    def of_edges(cls, population: Array, edges: Array, distances: Array) -> "CellCounts":
        """Edges that are believed until later rows show that nothing lies between their ends."""
        closest, nothing = np.full((len(population), SPACING_RANK), np.inf), np.zeros(0, np.int64)
        tally = _tally(_keys(edges), np.full(len(edges), REMEMBERED), distances**2)
        return cls(population, closest, *tally, nothing)

    def __add__(self, other: "CellCounts") -> "CellCounts":
        """``other`` may know more anchors, at the end."""
        more = 0, len(other.population) - len(self.population)
        closest = np.pad(self.closest, (more, (0, 0)), constant_values=np.inf)
        return CellCounts(
            np.pad(self.population, more) + other.population,
            np.sort(np.hstack([closest, other.closest]), axis=1)[:, :SPACING_RANK],
            *_tally(
                np.append(self.pairs, other.pairs),
                np.append(self.witnesses, other.witnesses),
                np.append(self.approach, other.approach),
            ),
            _distinct(np.append(self.offered, other.offered)),
        )

    @property
    def support(self) -> Array:
        """Per anchor: its population, or the near-copies on record if those are more."""
        return np.maximum(self.population, np.isfinite(self.closest).sum(axis=1))

    def witnessed(self, edges: Array) -> Array:
        return np.isin(_keys(edges), self.pairs)

    def take(self, kept: Array) -> "CellCounts":
        """Of these anchors alone, which must be in ascending order."""
        number = np.full(len(self.population), -1)
        number[kept] = np.arange(len(kept))
        pairs, offered = _keys(number[pairs_of(self.pairs)]), _keys(number[pairs_of(self.offered)])
        both = pairs >= 0
        tally = pairs[both], self.witnesses[both], self.approach[both]
        return CellCounts(self.population[kept], self.closest[kept], *tally, offered[offered >= 0])


class CellSamples(NamedTuple):
    """For each anchor, slots for rows drawn from its cell, each as its priority and number."""

    slots: Array

    @property
    def uncovered(self) -> Array:
        """For each cell, how many of its rows lie far from every anchor, counted up to a few."""
        return (self.slots[:, _COVERED_SLOTS:] < _EMPTY).sum(axis=1)

    def rows(self, cells: Array) -> Array:
        slots = self.slots[cells]
        return slots[slots < _EMPTY] & (1 << _ROW_BITS) - 1


def count_rows(
    X: Rows, counted: Array | None, anchors: Points, cover: float, workers: Workers
) -> tuple[CellCounts, CellSamples]:
    """Rows farther than ``cover`` from every anchor are uncovered."""
    return summarise_rows(_count, _merge, (anchors, cover), X, counted, workers, "Witnessing")


def three_nearest(anchors: Points, queries: Rows) -> Neighbors:
    if not queries.shape[0]:
        return Neighbors(np.zeros((0, 3), np.intp), np.zeros((0, 3)))
    near, r = anchors.nearest(queries, min(3, len(anchors)))
    columns = np.arange(3).clip(max=len(anchors) - 1)
    return Neighbors(near[:, columns], r[:, columns])


def _count(
    shared: tuple[Points, float], block: Rows, numbers: Array
) -> tuple[CellCounts, CellSamples]:
    anchors, cover = shared
    found = three_nearest(anchors, anchors.adapt(block) if len(numbers) else block)
    cell, depth = found.indices[:, 0], found.distances[:, 0]
    # A hash of the row's number decides its slot and priority, so chunks cannot change the draw.
    rank = (numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(_ROW_BITS + 1)
    rank = rank.astype(np.int64)
    slot = np.where(depth > cover, _COVERED_SLOTS + rank % _UNCOVERED_SLOTS, rank % _COVERED_SLOTS)
    drawn = np.full((len(anchors), _COVERED_SLOTS + _UNCOVERED_SLOTS), _EMPTY)
    np.minimum.at(drawn.ravel(), cell * drawn.shape[1] + slot, rank << _ROW_BITS | numbers)
    return CellCounts.of_rows(len(anchors), found), CellSamples(drawn)


def _merge(
    a: tuple[CellCounts, CellSamples], b: tuple[CellCounts, CellSamples]
) -> tuple[CellCounts, CellSamples]:
    return a[0] + b[0], CellSamples(np.minimum(a[1].slots, b[1].slots))


def _keys(pairs: Array) -> Array:
    """One number for each unordered pair, which is negative if either end is."""
    return np.minimum(*pairs.T).astype(np.int64) << 32 | np.maximum(*pairs.T)


def pairs_of(keys: Array) -> Array:
    return np.column_stack([keys >> 32, keys & (1 << 32) - 1])


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def _tally(keys: Array, counts: Array, values: Array) -> tuple[Array, Array, Array]:
    """Each distinct key, with the sum of its counts and the least of its values."""
    order = np.argsort(keys, kind="stable")  # quick on runs that are already sorted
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
