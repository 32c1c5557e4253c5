"""The one place that chooses a search: exact, by cells, or by pynndescent."""

from dataclasses import dataclass, field, replace
from typing import TypeGuard

import numpy as np
from scipy import sparse

from lsde import limits
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.exceptions import ProblemTooLargeError
from lsde.neighbors.indexed import (
    CHECKED,
    RECALL,
    IndexedPoints,
    indexed,
    is_worth_indexing,
    warn_of_recall,
)
from lsde.neighbors.lists import NEIGHBORS, TIE, Neighbors
from lsde.runtime.arrays import Array, row_width, slices
from lsde.runtime.workers import Workers

APPROXIMATE_ABOVE = 1.5e12  # rows^2 x (columns + 50) at which pynndescent repays its compilation
_MOST_EXACT = 2e13  # the same, up to which exact search takes over when pynndescent fails
_BLOCK_ROWS = 1024
_PROXY_ABOVE, _PROXY_ROUNDS = 10_000, 4  # rows under a metric that is not Euclidean
_NEARLY_ALL = 0.98
_BYTES_A_PAIR = 150  # that a fit holds at its peak, for each neighbour of each point


@dataclass(frozen=True)
class Search:
    """How to find neighbours. Every stage that needs some asks this."""

    method: str = "auto"
    seed: int = 0
    workers: Workers = field(default_factory=Workers)

    @property
    def exact(self) -> bool:
        return self.method == "exact"

    def exactly(self) -> "Search":
        return replace(self, method="exact")

    def on_all_cores(self) -> "Search":
        return replace(self, workers=self.workers.on_all_cores())

    def sample(self, n: int, size: int) -> Array:
        """Row numbers, drawn from n alone so that chunking cannot change them."""
        if n <= size:
            return np.arange(n)
        return np.sort(np.random.default_rng(self.seed).choice(n, size, replace=False))

    def would_index(self, like: Points, count: int) -> TypeGuard[EuclideanPoints]:
        """Whether so many points of this kind are best searched by cells."""
        return (
            self.method == "auto"
            and type(like) is EuclideanPoints
            and not sparse.issparse(like.rows)
            and is_worth_indexing(count, like.rows.shape[1])
        )

    def indexed(self, points: Points) -> Points:
        """The same points, ready for many searches."""
        if not self.would_index(points, len(points)):
            return points
        workers = self.workers.on_all_cores()
        return indexed(points.rows, points.spherical, points.centred, self.seed, workers)

    def merged(self, points: Points, firsts: Array, groups: Array) -> Points:
        """Without their copies. Cells that were made and checked among many will not do."""
        merged = points.merge(firsts, groups)
        if not isinstance(merged, IndexedPoints) or len(merged) > _NEARLY_ALL * len(points):
            return merged
        if not is_worth_indexing(*merged.rows.shape):
            return points.take(firsts)
        workers = self.workers.on_all_cores()
        return indexed(merged.rows, merged.spherical, merged.centred, self.seed, workers)

    def neighbors(self, points: Points, k: int) -> Neighbors:
        n = len(points)
        k = min(k, n - 1)
        if k == 0:
            return Neighbors(np.zeros((n, 0), np.intp), np.zeros((n, 0)))
        if isinstance(points, IndexedPoints):
            return self._by_cells(points, k)
        if isinstance(points, EuclideanPoints) and self._approximates(points, k):
            return self._by_descent(points, k)
        if isinstance(points, MetricPoints) and not self.exact and n > _PROXY_ABOVE:
            return self._by_proxy(points, k)
        return self.neighbors_of(points, np.arange(n), k)

    def remeasured(self, points: Points, listed: Array, least: int) -> Neighbors:
        """Measure and sort the lists of the first points, in which -1 marks a gap.

        A list that is left with fewer than ``least`` entries is searched for again.
        """
        listed = listed[:, : len(points) - 1]
        near = Neighbors(listed.clip(0, len(points) - 1).astype(np.intp), np.zeros(listed.shape))
        near.distances[:] = points.to_listed(near.indices)
        near.distances[listed != near.indices] = np.inf
        return self.refilled(points, near.in_order(), least)

    def among(self, points: Points, near: Neighbors, kept: Array) -> Neighbors:
        """The lists of those ``kept``, ascending, once the others have gone and left ``points``."""
        near = near.among(kept).first(k := min(near.indices.shape[1], len(kept) - 1))
        return self.refilled(points, near, k)

    def refilled(self, points: Points, near: Neighbors, least: int) -> Neighbors:
        """Lists with fewer than so many entries are searched again, in place."""
        if len(short := np.flatnonzero(np.isinf(near.distances[:, :least]).any(axis=1))):
            found = self.neighbors_of(points, short, near.indices.shape[1])
            near.indices[short], near.distances[short] = found
        return near

    def neighbors_of(self, points: Points, which: Array, k: int) -> Neighbors:
        """Find the k nearest of only some of the points."""
        blocks = [(which[block], k) for block in slices(len(which), _BLOCK_ROWS)]
        # A callable metric may not be safe in threads, so it gets them only if asked.
        workers = self.workers if isinstance(points, MetricPoints) else self.workers.on_all_cores()
        found = workers.map(_search_block, points, blocks, "Neighbours")
        return Neighbors(*map(np.concatenate, zip(*found)))

    def _by_cells(self, points: IndexedPoints, k: int) -> Neighbors:
        """A task takes the rows of a few cells, which mostly probe and measure the same others."""
        workers = self.workers.on_all_cores()
        order = points.index(workers).order
        # Threads finish together only if each has several tasks.
        size = min(2 * _BLOCK_ROWS, -(-len(points) // (4 * workers.threads)))
        blocks = [(order[block], k) for block in slices(len(points), size)]
        found = Neighbors(np.empty((len(points), k), np.intp), np.empty((len(points), k)))
        for (which, _), part in zip(
            blocks, workers.map(_search_cells, points, blocks, "Neighbours")
        ):
            found.indices[which], found.distances[which] = part
        return found

    def _by_descent(self, points: EuclideanPoints, k: int) -> Neighbors:
        """Lists that fail a check against exact search are made longer, and at last exactly."""
        from lsde.neighbors.approximate import propose_neighbors

        cost = points.search_cost()
        for wanted in (k, 3 * max(k, 10)) if cost > APPROXIMATE_ABOVE else (k,):
            found = _repair(points, *propose_neighbors(points.rows, wanted, self.seed), k)
            if (recall := self.recall(points, found)) >= RECALL:
                return found
        if cost <= _MOST_EXACT:
            return self.neighbors_of(points, np.arange(len(points)), k)
        warn_of_recall(recall)
        return found

    def _by_proxy(self, points: MetricPoints, k: int) -> Neighbors:
        """Rows that are near by one metric are fairly near by Euclid's, which offers candidates.

        Theirs are then offered too. If a check finds that too little, the search is exact.
        """
        rows = points.rows if sparse.issparse(points.rows) else np.nan_to_num(points.rows)
        offered = self.neighbors(self.indexed(EuclideanPoints(rows)), 3 * k).indices
        for _ in range(_PROXY_ROUNDS):
            found = _repair(points, offered, np.zeros(offered.shape), k)
            if (recall := self.recall(points, found)) >= RECALL:
                return found
            closest = found.first(k // 2 + 1).indices
            offered = np.hstack([found.indices, found.indices[closest].reshape(len(points), -1)])
        if len(points) ** 2 * (row_width(rows) + 50) <= APPROXIMATE_ABOVE / 10:
            return self.neighbors_of(points, np.arange(len(points)), k)
        warn_of_recall(recall)
        return found

    def recall(self, points: Points, found: Neighbors) -> float:
        """Estimate the share of all points' true neighbours that are among those ``found``."""
        some = found.spread_sample(CHECKED)
        reach = self.neighbors_of(points, some, found.indices.shape[1]).distances[:, -1:]
        return float(np.mean(found.distances[some] <= reach * (1 + TIE)))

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
    return Neighbors(*points.nearest_to_own(which, k + 1)).of_others(which)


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
