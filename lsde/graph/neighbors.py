"""Each point's nearest neighbours among the others, by exact or approximate search."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde import limits
from lsde.exceptions import ProblemTooLargeError
from lsde.graph.indexed import CHECKED, RECALL, IndexedPoints, warn_of_recall
from lsde.graph.points import EuclideanPoints, Points
from lsde.numerics.arrays import Array, offsets, slices
from lsde.parallel.workers import Workers

APPROXIMATE_ABOVE = 1.5e12  # rows^2 x (columns + 50) at which pynndescent repays its compilation
_MOST_EXACT = 2e13  # the same, up to which exact search takes over when pynndescent fails
NEIGHBORS = 12  # enough to fit a plane or an affine combination
_BLOCK_ROWS = 1024
_BYTES_A_PAIR = 150  # that a fit holds at its peak, for each neighbour of each point
TIE = 1e-9  # relative difference below which two distances count as equal


class Neighbors(NamedTuple):
    """(n, k) arrays, nearest first. A missing neighbour has an infinite distance."""

    indices: Array
    distances: Array

    def first(self, k: int) -> "Neighbors":
        return Neighbors(self.indices[:, :k], self.distances[:, :k])

    def take(self, rows: Array) -> "Neighbors":
        return Neighbors(self.indices[rows], self.distances[rows])

    def pairs(self) -> tuple[Array, Array]:
        """Every (point, neighbour) pair, with its distance."""
        i, column = np.nonzero(np.isfinite(self.distances))
        return np.column_stack([i, self.indices[i, column]]), self.distances[i, column]

    def listed(self) -> sparse.csr_array:
        n, known = len(self.indices), np.isfinite(self.distances)
        pattern = (a.astype(np.int32) for a in (self.indices[known], offsets(known.sum(axis=1))))
        return sparse.csr_array((self.distances[known], *pattern), (n, n))

    def edges(self) -> tuple[Array, Array]:
        """The same with each pair once, the lower point first. No distance may be zero."""
        listed = self.listed()
        upper = sparse.triu(listed.maximum(listed.T), 1)
        return np.column_stack(upper.coords).astype(np.intp), upper.data

    def parts(self) -> Array:
        """Labels of the groups of points that have no neighbour in another."""
        return csgraph.connected_components(self.listed(), directed=False)[1]

    def reach(self) -> Array:
        """The distance to each point's last neighbour."""
        return self.distances.max(axis=1, initial=0, where=np.isfinite(self.distances))

    def spacing(self, k: int) -> Array:
        """Each point's mean distance to its k nearest, or 0 if it has none."""
        known = np.isfinite(distances := self.distances[:, :k])
        return distances.sum(axis=1, where=known) / known.sum(axis=1).clip(1)

    def spread_sample(self, count: int) -> Array:
        """About ``count`` points, from crowded to isolated, whatever the order of the rows."""
        return np.argsort(self.distances.sum(axis=1))[:: len(self.indices) // count + 1]

    def without(self, dropped: Array) -> "Neighbors":
        """Close the gaps that dropping these entries leaves."""
        distances = np.where(dropped, np.inf, self.distances)
        order = np.argsort(distances, axis=1, kind="stable")
        return Neighbors(*(np.take_along_axis(a, order, 1) for a in (self.indices, distances)))


@dataclass(frozen=True)
class Search:
    method: str = "auto"
    seed: int = 0
    workers: Workers = field(default_factory=Workers)

    @property
    def exact(self) -> bool:
        return self.method == "exact"

    def neighbors(self, points: Points, k: int) -> Neighbors:
        n = len(points)
        k = min(k, n - 1)
        if k == 0:
            return Neighbors(np.zeros((n, 0), np.intp), np.zeros((n, 0)))
        if isinstance(points, IndexedPoints):
            return self._by_cells(points, k)
        if isinstance(points, EuclideanPoints) and self._approximates(points, k):
            return self._by_descent(points, k)
        return self._of(points, np.arange(n), k)

    def extended(self, points: Points, before: Neighbors) -> Neighbors:
        """The same when the first points' are known. Those take in the new ones that list them."""
        known, k = before.indices.shape
        found = self._of(points, np.arange(known, len(points)), k)
        pairs, distances = found.pairs()
        offered = np.flatnonzero(
            distances < np.pad(before.distances[:, -1], (0, len(points) - known))[pairs[:, 1]]
        )
        offered = offered[np.lexsort((distances[offered], pairs[offered, 1]))]
        takers, first, taker = np.unique(pairs[offered, 1], return_index=True, return_inverse=True)
        both = Neighbors(*(np.pad(a[takers], ((0, 0), (0, k)), "edge") for a in before))
        both.distances[:, k:] = np.inf
        slots = taker, k + (np.arange(len(offered)) - first[taker])
        slots, offered = tuple(s[slots[1] < 2 * k] for s in slots), offered[slots[1] < 2 * k]
        both.indices[slots], both.distances[slots] = known + pairs[offered, 0], distances[offered]
        near = Neighbors(*map(np.vstack, zip(before, found)))
        near.indices[takers], near.distances[takers] = both.without(np.isinf(both.distances)).first(
            k
        )
        return near

    def among(self, points: Points, near: Neighbors, kept: Array) -> Neighbors:
        """The lists of the points ``kept``, ascending, once the others have gone."""
        place = np.full(len(points), -1)
        place[kept] = np.arange(len(kept))
        indices, distances = near.take(kept).first(k := min(near.indices.shape[1], len(kept) - 1))
        near = Neighbors(place[indices], distances.copy())
        if len(short := np.flatnonzero((near.indices < 0).any(axis=1))):
            near.indices[short], near.distances[short] = self._of(points.take(kept), short, k)
        return near

    def _of(self, points: Points, which: Array, k: int) -> Neighbors:
        blocks = [(which[block], k) for block in slices(len(which), _BLOCK_ROWS)]
        found = self.workers.map(_search_block, points, blocks, "Neighbours")
        return Neighbors(*map(np.concatenate, zip(*found)))

    def _by_cells(self, points: IndexedPoints, k: int) -> Neighbors:
        """A task takes the rows of a few cells, which mostly probe and measure the same others."""
        workers = self.workers.on_all_cores()
        order = points.index(workers).order
        blocks = [(order[block], k) for block in slices(len(points), 2 * _BLOCK_ROWS)]
        found = Neighbors(np.empty((len(points), k), np.intp), np.empty((len(points), k)))
        for (which, _), part in zip(
            blocks, workers.map(_search_cells, points, blocks, "Neighbours")
        ):
            found.indices[which], found.distances[which] = part
        return found

    def _by_descent(self, points: EuclideanPoints, k: int) -> Neighbors:
        """Lists that fail a check against exact search are made longer, and at last exactly."""
        from lsde.graph.approximate import propose_neighbors

        cost = points.search_cost()
        for wanted in (k, 3 * max(k, 10)) if cost > APPROXIMATE_ABOVE else (k,):
            found = _repair(points, *propose_neighbors(points.rows, wanted, self.seed), k)
            some = found.spread_sample(CHECKED)
            reach = self._of(points, some, k).distances[:, -1:]
            if (recall := float(np.mean(found.distances[some] <= reach * (1 + TIE)))) >= RECALL:
                return found
        if cost <= _MOST_EXACT:
            return self._of(points, np.arange(len(points)), k)
        warn_of_recall(recall)
        return found

    def _approximates(self, points: EuclideanPoints, k: int) -> bool:
        if len(points) <= 2 * k + 2:
            return False
        if self.method == "auto":
            return points.search_cost() > APPROXIMATE_ABOVE
        return self.method == "approximate"


def refuse_long_lists(n: int, n_neighbors: int | None) -> None:
    k = min(n_neighbors or 0, n - 1)
    if k > NEIGHBORS and (memory := _BYTES_A_PAIR * n * k) > limits.MEMORY_BYTES:
        raise ProblemTooLargeError(
            f"n_neighbors={k} on {n:,} points is predicted to need {memory / 1e9:,.1f} GB, which "
            "is past lsde.limits.MEMORY_BYTES. Lower n_neighbors, or leave it 'auto'."
        )


def _search_block(points: Points, task: tuple[Array, int]) -> Neighbors:
    return exact_neighbors(points, *task)


def _search_cells(points: IndexedPoints, task: tuple[Array, int]) -> Neighbors:
    which, k = task
    found = Neighbors(*points.nearest_to_own(which, k + 1))
    return found.without(found.indices == which[:, None]).first(k)


def exact_neighbors(points: Points, which: Array, k: int, spare: int = 2) -> Neighbors:
    """Ties go to the lower index, so the answer does not depend on how the search was done."""
    width = min(len(points), k + 1 + spare)
    found = Neighbors(*points.nearest(points.rows[which], width))
    indices, distances = found.without(found.indices == which[:, None])
    rises = distances[:, 1:] > distances[:, :-1] * (1 + TIE)
    level = np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0)))
    order = np.argsort(level * len(points) + indices, axis=1, kind="stable")[:, :k]
    best = Neighbors(*(np.take_along_axis(a, order, 1) for a in (indices, distances)))
    if width < len(points) and spare < 128:
        unsure = (level[:, k - 1] == level[:, -2]) & np.isfinite(distances[:, k - 1])
        if unsure.any():
            wider = exact_neighbors(points, which[unsure], k, 8 * spare)
            best.indices[unsure], best.distances[unsure] = wider
    return best


def _repair(points: Points, indices: Array, distances: Array, k: int) -> Neighbors:
    """Drop missing, repeated and self entries, and search exactly where too few are left."""
    own = np.arange(len(points))[:, None]
    indices = np.sort(np.where((indices >= 0) & np.isfinite(distances), indices, own), axis=1)
    useless = (indices == own) | (np.diff(indices, axis=1, prepend=-1) == 0)
    measured = points.between(*np.broadcast_arrays(own, indices))
    found = Neighbors(indices.astype(np.intp), measured).without(useless).first(k)
    short = np.flatnonzero(np.isinf(found.distances[:, -1]))
    if len(short):
        found.indices[short], found.distances[short] = exact_neighbors(points, short, k)
    return found
