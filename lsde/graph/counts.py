"""One pass over all rows, which tells what each anchor's cell holds and which cells touch.

The *anchors* are evenly spread rows, and an anchor's *cell* holds the rows that are nearest to it.
Each row is a *witness* for the pair of its two nearest anchors, as in competitive Hebbian learning.
No row lies between the layers of a fold, so once the anchors are close enough no such pair crosses
it, and wherever there are rows no crack opens.

A pair of anchors is stored as one integer, its *key*, from which ``pairs_of`` recovers it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsde.data.blocks import summarise_rows
from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, Rows
from lsde.runtime.workers import Workers

# The spacing of the rows at an anchor is the distance to this nearest row of its cell. A higher
# rank is steadier, but fewer cells have so many rows.
SPACING_RANK = 4
# A row whose nearest anchor is within this share of the distance to the next is a near-copy of that
# anchor. It lies between no two anchors, and so is no witness.
_NEAR_COPY = 0.2
# The most rows that are drawn from each cell, as candidates for further anchors: of those near the
# anchor, and of those far from every anchor. The latter have their own slots, so that a few of them
# are never crowded out.
_COVERED_SLOTS = 24
_UNCOVERED_SLOTS = 8

_EMPTY_SLOT = np.iinfo(np.int64).max
_ROW_BITS = 40  # the low bits of a slot, which hold an input row number
_ANCHOR_BITS = 32  # the low bits of a key, which hold the greater index of its pair
_FIBONACCI_HASH = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


@dataclass(frozen=True)
class CellCounts:
    """A summary of some rows, by cell and by pair of cells. Its size does not grow with the rows.

    Attributes
    ----------
    population : ndarray of shape (n_anchors,)
        The rows in each cell, apart from the anchor's near-copies.
    least_distances : ndarray of shape (n_anchors, SPACING_RANK)
        The least distances above 0 from each anchor to the rows of its cell, padded with infinity.
    pair_keys : ndarray of shape (n_pairs,)
        The ascending keys of the pairs that have a witness.
    witnesses : ndarray of shape (n_pairs,)
        The number of witnesses of each pair.
    least_squared_sums : ndarray of shape (n_pairs,)
        The least sum of a witness's squared distances to the two anchors. That witness is the one
        nearest to their midpoint.
    third_keys : ndarray
        The keys of the pairs of some witness's third nearest anchor with its first or second.
    """

    population: Array
    least_distances: Array
    pair_keys: Array
    witnesses: Array
    least_squared_sums: Array
    third_keys: Array

    @classmethod
    def of_rows(cls, n_anchors: int, found: Neighbors) -> "CellCounts":
        """Summarise some rows, given the three nearest anchors of each."""
        cells = found.indices[:, 0]
        depths = found.distances[:, 0]
        least_distances = _least_by_cell(n_anchors, cells[depths > 0], depths[depths > 0])

        nearest, distances = found.take(depths > _NEAR_COPY * found.distances[:, 1])
        population = np.bincount(nearest[:, 0], minlength=n_anchors)
        squared_sums = distances[:, 0] ** 2 + distances[:, 1] ** 2
        by_pair = _tally(_keys(nearest[:, :2]), np.ones(len(nearest), np.int64), squared_sums)
        first_with_third = _keys(nearest[:, ::2])
        second_with_third = _keys(nearest[:, 1:])
        third_keys = _distinct(np.append(first_with_third, second_with_third))
        return cls(population, least_distances, *by_pair, third_keys)

    def merge(self, other: "CellCounts") -> "CellCounts":
        """Return the summary of the rows of both, which must have the same anchors."""
        distances = np.hstack([self.least_distances, other.least_distances])
        by_pair = _tally(
            np.append(self.pair_keys, other.pair_keys),
            np.append(self.witnesses, other.witnesses),
            np.append(self.least_squared_sums, other.least_squared_sums),
        )
        return CellCounts(
            self.population + other.population,
            np.sort(distances, axis=1)[:, :SPACING_RANK],
            *by_pair,
            _distinct(np.append(self.third_keys, other.third_keys)),
        )

    def take(self, kept: Array) -> "CellCounts":
        """Return the counts of the anchors at these ascending indices, renumbered from 0."""
        new_index = np.full(len(self.population), -1)
        new_index[kept] = np.arange(len(kept))
        pair_keys = _keys(new_index[pairs_of(self.pair_keys)])
        third_keys = _keys(new_index[pairs_of(self.third_keys)])
        has_both_ends = pair_keys >= 0
        return CellCounts(
            self.population[kept],
            self.least_distances[kept],
            pair_keys[has_both_ends],
            self.witnesses[has_both_ends],
            self.least_squared_sums[has_both_ends],
            third_keys[third_keys >= 0],
        )


class CellSamples(NamedTuple):
    """A few rows that are drawn from each cell.

    A hash of a row's number gives it a slot and a priority, and each slot keeps the row with the
    lowest. So the way in which the input is cut into blocks cannot change the draw.
    """

    slots: Array  # for each anchor and slot: the priority in the high bits, and the row number

    @classmethod
    def of_rows(
        cls, n_anchors: int, cells: Array, is_uncovered: Array, numbers: Array
    ) -> "CellSamples":
        """Draw from some rows, given their cells and their input row numbers."""
        # One more bit is dropped than the row number needs, to leave the sign clear.
        hashes = (numbers.astype(np.uint64) * _FIBONACCI_HASH) >> np.uint64(_ROW_BITS + 1)
        priority = hashes.astype(np.int64)
        slot = np.where(
            is_uncovered, _COVERED_SLOTS + priority % _UNCOVERED_SLOTS, priority % _COVERED_SLOTS
        )
        width = _COVERED_SLOTS + _UNCOVERED_SLOTS
        slots = np.full((n_anchors, width), _EMPTY_SLOT)
        np.minimum.at(slots.ravel(), cells * width + slot, (priority << _ROW_BITS) | numbers)
        return cls(slots)

    def merge(self, other: "CellSamples") -> "CellSamples":
        """Return the draw from the rows of both."""
        return CellSamples(np.minimum(self.slots, other.slots))

    @property
    def uncovered(self) -> Array:
        """The number of rows drawn from each cell that lie far from every anchor."""
        return (self.slots[:, _COVERED_SLOTS:] < _EMPTY_SLOT).sum(axis=1)

    def rows(self, cells: Array) -> Array:
        """Return the input row numbers of all the rows drawn from these cells."""
        slots = self.slots[cells]
        return slots[slots < _EMPTY_SLOT] & ((1 << _ROW_BITS) - 1)


def count_rows(
    X: Rows, counted: Array | None, anchors: Points, cover: float, workers: Workers
) -> tuple[CellCounts, CellSamples]:
    """Count and sample the rows of X by cell: those in the mask ``counted``, or all if it is None.

    A row that is farther than ``cover`` from every anchor is *uncovered*.
    """
    return summarise_rows(_count, _merge, (anchors, cover), X, counted, workers, "Witnessing")


def pairs_of(keys: Array) -> Array:
    """Return the pairs of anchors (i, j), with i <= j, that have these keys."""
    return np.column_stack([keys >> _ANCHOR_BITS, keys & ((1 << _ANCHOR_BITS) - 1)])


def _keys(pairs: Array) -> Array:
    """Return the key of each unordered pair. It is negative if either index is."""
    return (np.minimum(*pairs.T).astype(np.int64) << _ANCHOR_BITS) | np.maximum(*pairs.T)


def _count(
    shared: tuple[Points, float], block: Rows, numbers: Array
) -> tuple[CellCounts, CellSamples]:
    """Summarise one block of rows, whose input row numbers are ``numbers``."""
    anchors, cover = shared
    found = _three_nearest(anchors, block)
    is_uncovered = found.distances[:, 0] > cover
    samples = CellSamples.of_rows(len(anchors), found.indices[:, 0], is_uncovered, numbers)
    return CellCounts.of_rows(len(anchors), found), samples


def _merge(
    one: tuple[CellCounts, CellSamples], other: tuple[CellCounts, CellSamples]
) -> tuple[CellCounts, CellSamples]:
    return one[0].merge(other[0]), one[1].merge(other[1])


def _three_nearest(anchors: Points, block: Rows) -> Neighbors:
    """Return each input row's three nearest anchors. If there are fewer, the last is repeated."""
    if not block.shape[0]:
        return Neighbors(np.zeros((0, 3), np.intp), np.zeros((0, 3)))
    nearest, distances = anchors.nearest(anchors.adapt(block), min(3, len(anchors)))
    columns = np.arange(3).clip(max=len(anchors) - 1)
    return Neighbors(nearest[:, columns], distances[:, columns])


def _distinct(keys: Array) -> Array:
    """Return the distinct keys in ascending order. None may be negative."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def _tally(keys: Array, counts: Array, values: Array) -> tuple[Array, Array, Array]:
    """Return the distinct keys, the sum of each one's counts, and the least of its values."""
    order = np.argsort(keys, kind="stable")  # quick on runs that are already sorted
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    sums = np.add.reduceat(counts[order], starts)
    least = np.minimum.reduceat(values[order], starts)
    return keys[order[starts]], sums, least


def _least_by_cell(n_cells: int, cells: Array, values: Array) -> Array:
    """Return the ``SPACING_RANK`` least values of each cell, ascending and padded with infinity."""
    order = np.argsort(values)
    order = order[np.argsort(cells[order], kind="stable")]
    cells = cells[order]
    values = values[order]
    rank = np.arange(len(cells)) - np.searchsorted(cells, cells)
    kept = rank < SPACING_RANK
    least = np.full((n_cells, SPACING_RANK), np.inf)
    least[cells[kept], rank[kept]] = values[kept]
    return least
