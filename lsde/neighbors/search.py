"""The one place that chooses how nearest neighbours are found. There are four methods:

- by *cells*, an inverted-file index, for points that have been indexed;
- by *descent*, with pynndescent, for other Euclidean points that are too many for exact search;
- by *proxy*, from Euclidean candidates, for many points under another metric;
- exactly, for everything else, by whatever means the point set has.

Each inexact method is checked against exact search on a sample. Its *recall* is the share of the
true neighbours that it finds. If that stays too low, there is an exact search or a warning.
"""

from dataclasses import dataclass, field, replace
from typing import TypeGuard

import numpy as np
from scipy import sparse

from lsde import limits
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.exceptions import ProblemTooLargeError
from lsde.neighbors.indexed_points import (
    CHECKED_ROWS,
    TARGET_RECALL,
    IndexedPoints,
    build_index,
    exact_search_cost,
    is_worth_indexing,
    warn_of_recall,
)
from lsde.neighbors.lists import NEIGHBORS, TIE_TOLERANCE, Neighbors
from lsde.runtime.arrays import Array, row_width, slices
from lsde.runtime.workers import Workers

# The multiply-adds of an exact search past which "auto" turns to pynndescent. There it repays a
# first compilation of up to two minutes, as benchmarks/neighbors.py measures.
APPROXIMATE_ABOVE = 1.5e12
# If its recall is too low on data past that size, it runs again for so many times the neighbours,
# counting k as at least _RETRY_LEAST_K. Longer lists miss less, and take longer.
_RETRY_FACTOR = 3
_RETRY_LEAST_K = 10
# The multiply-adds up to which exact search takes over when pynndescent's recall stays too low.
# Past them a warning is preferred to the wait.
_MOST_EXACT = 2e13

# The cost of an exact search, counted as if the metric were Euclidean, past which another metric is
# searched by proxy. That is a few seconds' work: 10,000 rows of a few columns, or 2,500 of 800.
_PROXY_ABOVE = 5e9
# The Euclidean candidates for each neighbour wanted, and the fewest for a point. More cost time,
# but may spare later rounds, which cost more.
_PROXY_SURPLUS = 3
_FEWEST_PROXY_CANDIDATES = 90
# The rounds in which candidates are measured and checked, before the proxy is given up.
_PROXY_ROUNDS = 4
# The cost, counted as if the metric were Euclidean, up to which exact search then takes over. It is
# lower than that for Euclidean rows, as each distance is dearer under another metric.
_MOST_EXACT_AFTER_PROXY = APPROXIMATE_ABOVE / 10

# The queries in one task of an exact search. Fewer spread better over workers, but make more tasks.
_TASK_ROWS = 1024
# The most queries in one task of a search by cells, whose queries are cheaper.
_CELL_TASK_ROWS = 2048
# The tasks that each thread should have in such a search, so that they all finish together.
_TASKS_PER_THREAD = 4

# The extra neighbours that an exact search fetches, to see whether the k-th is tied with others.
_FIRST_SPARE = 2
# If all of them are tied, it fetches so many times more, until the spare ones reach _MOST_SPARE.
# That bound keeps the lists short where nearly all distances are equal.
_SPARE_GROWTH = 8
_MOST_SPARE = 128

# The share of indexed points that must outlast the merging of duplicates, for their cells to be
# kept. Cells that were made and checked among many copies search the other rows badly.
_KEEP_CELLS_ABOVE = 0.98
# The bytes that a fit holds at its peak, for each neighbour of each point.
_BYTES_PER_PAIR = 150


@dataclass(frozen=True)
class Search:
    """The settings of the neighbour search. Every stage that needs neighbours asks one of these."""

    method: str = "auto"  # the estimators' neighbor_search: "auto", "exact" or "approximate"
    seed: int = 0
    workers: Workers = field(default_factory=Workers)

    @property
    def exact(self) -> bool:
        """Whether every inexact method is ruled out."""
        return self.method == "exact"

    def exactly(self) -> "Search":
        """Return a copy whose method is "exact". Points that are indexed still use their cells."""
        return replace(self, method="exact")

    def on_all_cores(self) -> "Search":
        """Return a copy whose workers take all the threads allowed, unless ``n_jobs`` is set."""
        return replace(self, workers=self.workers.on_all_cores())

    def sample(self, n: int, size: int) -> Array:
        """Return at most ``size`` random numbers from ``range(n)``, distinct and ascending.

        They depend on n and the seed alone, so the chunking of the data cannot change them.
        """
        if n <= size:
            return np.arange(n)
        return np.sort(np.random.default_rng(self.seed).choice(n, size, replace=False))

    # Preparing points

    def would_index(self, like: Points, count: int) -> TypeGuard[EuclideanPoints]:
        """Return whether ``count`` points of the kind of ``like`` are best searched by cells."""
        return (
            self.method == "auto"
            and type(like) is EuclideanPoints
            and not sparse.issparse(like.rows)
            and is_worth_indexing(count, like.rows.shape[1])
        )

    def index_if_worthwhile(self, points: Points) -> Points:
        """Return the points with an index of cells if that pays, and otherwise as they are."""
        if not self.would_index(points, len(points)):
            return points
        return self._build_index(points)

    def merge_points(self, points: Points, firsts: Array, groups: Array) -> Points:
        """Return the points without their duplicates, indexed anew if more than a few have gone.

        ``firsts`` is the first point of each group of copies, and ``groups`` each point's group.
        """
        merged = points.merge(firsts, groups)
        if not isinstance(merged, IndexedPoints) or len(merged) > _KEEP_CELLS_ABOVE * len(points):
            return merged
        if not is_worth_indexing(*merged.rows.shape):
            return points.take(firsts)  # which drops the index
        return self._build_index(merged)

    def _build_index(self, points: EuclideanPoints) -> IndexedPoints:
        workers = self.workers.on_all_cores()
        return build_index(points.rows, points.spherical, points.centred, self.seed, workers)

    # Finding neighbours

    def neighbors(self, points: Points, k: int) -> Neighbors:
        """Return each point's k nearest among the others, or all the others if they are fewer."""
        n = len(points)
        k = min(k, n - 1)
        if k == 0:
            return Neighbors(np.zeros((n, 0), np.intp), np.zeros((n, 0)))
        if isinstance(points, IndexedPoints):
            return self._by_cells(points, k)
        if isinstance(points, EuclideanPoints) and self._prefers_descent(points, k):
            return self._by_descent(points, k)
        is_slow = exact_search_cost(n, row_width(points.rows)) > _PROXY_ABOVE
        if isinstance(points, MetricPoints) and is_slow and not self.exact:
            return self._by_proxy(points, k)
        return self.neighbors_of(points, np.arange(n), k)

    def neighbors_of(self, points: Points, which: Array, k: int) -> Neighbors:
        """Return the k nearest of only the points ``which``, exactly unless they are indexed."""
        tasks = [(which[block], k) for block in slices(len(which), _TASK_ROWS)]
        # A callable metric may not be safe in threads, so it gets them only if asked.
        is_callable = isinstance(points, MetricPoints) and callable(points.metric)
        workers = self.workers if is_callable else self.workers.on_all_cores()
        return Neighbors.concatenate(workers.map(_search_block, points, tasks, "Neighbours"))

    def recall(self, points: Points, found: Neighbors) -> float:
        """Estimate the share of all points' true neighbours that are among those ``found``."""
        checked = found.sample_by_density(CHECKED_ROWS)
        true = self.neighbors_of(points, checked, found.indices.shape[1])
        true_reach = true.distances[:, -1:]
        return float(np.mean(found.distances[checked] <= true_reach * (1 + TIE_TOLERANCE)))

    def _by_cells(self, points: IndexedPoints, k: int) -> Neighbors:
        """Search indexed points by cells.

        A task takes the rows of a few cells, which mostly probe and measure the same other rows.
        """
        n = len(points)
        workers = self.workers.on_all_cores()
        order = points.index(workers).order
        fewest_tasks = _TASKS_PER_THREAD * workers.threads
        task_rows = min(_CELL_TASK_ROWS, -(-n // fewest_tasks))
        tasks = [(order[block], k) for block in slices(n, task_rows)]
        found = Neighbors(np.empty((n, k), np.intp), np.empty((n, k)))
        parts = workers.map(_search_cells, points, tasks, "Neighbours")
        for (which, _), part in zip(tasks, parts):
            found.put(which, part)
        return found

    def _prefers_descent(self, points: EuclideanPoints, k: int) -> bool:
        """Return whether pynndescent is asked for, or would be quicker than exact search."""
        if len(points) <= 2 * k + 2:  # its lists of candidates would hold nearly every point
            return False
        if self.method == "auto":
            return points.search_cost() > APPROXIMATE_ABOVE
        return self.method == "approximate"

    def _by_descent(self, points: EuclideanPoints, k: int) -> Neighbors:
        """Search with pynndescent. If the recall is low, try longer lists, then exact search."""
        from lsde.neighbors.approximate import propose_neighbors

        exact_cost = points.search_cost()
        lengths = [k]
        if exact_cost > APPROXIMATE_ABOVE:  # below that, exact search is the quicker remedy
            lengths.append(_RETRY_FACTOR * max(k, _RETRY_LEAST_K))
        for length in lengths:
            candidates, distances = propose_neighbors(points.rows, length, self.seed)
            candidates = np.where(np.isfinite(distances), candidates, -1)
            found = _best_candidates(points, candidates, k)
            recall = self.recall(points, found)
            if recall >= TARGET_RECALL:
                return found
        if exact_cost <= _MOST_EXACT:
            return self.neighbors_of(points, np.arange(len(points)), k)
        warn_of_recall(recall)
        return found

    def _by_proxy(self, points: MetricPoints, k: int) -> Neighbors:
        """Search under any metric, with candidates from a Euclidean search.

        Rows that are near by one metric are fairly near by another. While the recall is too low,
        the neighbours of each point's closer neighbours become candidates too.
        """
        n = len(points)
        rows = points.rows if sparse.issparse(points.rows) else np.nan_to_num(points.rows)
        proxy = self.index_if_worthwhile(EuclideanPoints(rows))
        n_candidates = max(_PROXY_SURPLUS * k, _FEWEST_PROXY_CANDIDATES)
        candidates = self.neighbors(proxy, n_candidates).indices
        for _ in range(_PROXY_ROUNDS):
            found = _best_candidates(points, candidates, k)
            recall = self.recall(points, found)
            if recall >= TARGET_RECALL:
                return found
            closer_half = found.first(k // 2 + 1).indices
            candidates = np.hstack([found.indices, found.indices[closer_half].reshape(n, -1)])
        if exact_search_cost(n, row_width(rows)) <= _MOST_EXACT_AFTER_PROXY:
            return self.neighbors_of(points, np.arange(n), k)
        warn_of_recall(recall)
        return found

    # Bringing earlier lists up to date

    def remeasure(self, points: Points, listed: Array, least: int) -> Neighbors:
        """Return the lists of the first points, given only their indices, in which -1 is a gap.

        They are measured and sorted. One with fewer than ``least`` entries is searched for again.
        """
        listed = listed[:, : len(points) - 1]
        near = Neighbors(listed.clip(0, len(points) - 1).astype(np.intp), np.zeros(listed.shape))
        near.distances[:] = points.distances_to_listed(near.indices)
        is_gap = listed != near.indices
        near.distances[is_gap] = np.inf
        return self.refill(points, near.in_order(), least)

    def among(self, points: Points, near: Neighbors, kept: Array, k: int) -> Neighbors:
        """Return the k nearest of the points that are left when the others have been removed.

        ``near`` holds the lists from before, ``kept`` the ascending positions there of the points
        that are left, and ``points`` only those points.
        """
        k = min(k, len(kept) - 1)
        return self.refill(points, near.among(kept).first(k), k)

    def refill(self, points: Points, near: Neighbors, least: int) -> Neighbors:
        """Search again for lists of fewer than ``least`` entries. Change and return ``near``."""
        short = np.flatnonzero(np.isinf(near.distances[:, :least]).any(axis=1))
        if len(short):
            near.put(short, self.neighbors_of(points, short, near.indices.shape[1]))
        return near


def refuse_long_lists(n: int, n_neighbors: int | None) -> None:
    """Raise if the user asks for more neighbours than usual, and they would not fit in memory."""
    k = min(n_neighbors or 0, n - 1)
    memory = _BYTES_PER_PAIR * n * k
    if k > NEIGHBORS and memory > limits.MEMORY_BYTES:
        raise ProblemTooLargeError(
            f"n_neighbors={k} on {n:,} points is predicted to need {memory / 1e9:,.1f} GB, which "
            "is past lsde.limits.MEMORY_BYTES. Lower n_neighbors, or leave it 'auto'."
        )


def exact_neighbors(points: Points, which: Array, k: int, spare: int = _FIRST_SPARE) -> Neighbors:
    """Return the k nearest other points to each of the points ``which``, in the calling thread.

    Ties go to the lower index, so the answer does not depend on how the search was done. To see the
    ties, ``spare`` more neighbours are fetched. Indexed points are only as exact as their cells.
    """
    n = len(points)
    fetched = min(n, k + 1 + spare)
    found = Neighbors(*points.nearest(points.rows[which], fetched))
    found = found.without(found.indices == which[:, None])

    # Neighbours at the same distance share a level.
    is_farther = found.distances[:, 1:] > found.distances[:, :-1] * (1 + TIE_TOLERANCE)
    levels = np.pad(is_farther.cumsum(axis=1), ((0, 0), (1, 0)))
    by_level_then_index = np.argsort(levels * n + found.indices, axis=1, kind="stable")
    best = found.reorder(by_level_then_index[:, :k])

    if fetched < n and spare < _MOST_SPARE:
        # The last column is the gap that the point itself left. If the k-th neighbour is tied with
        # the one before that, the tie may go on among points that were not fetched.
        is_unsure = (levels[:, k - 1] == levels[:, -2]) & np.isfinite(found.distances[:, k - 1])
        if is_unsure.any():
            best.put(is_unsure, exact_neighbors(points, which[is_unsure], k, _SPARE_GROWTH * spare))
    return best


def _search_block(points: Points, task: tuple[Array, int]) -> Neighbors:
    which, k = task
    return exact_neighbors(points, which, k)


def _search_cells(points: IndexedPoints, task: tuple[Array, int]) -> Neighbors:
    which, k = task
    return Neighbors(*points.nearest_to_own(which, k + 1)).without_self(which)


def _best_candidates(points: Points, candidates: Array, k: int) -> Neighbors:
    """Measure each point's row of candidates, and return the k nearest.

    Candidates that are negative, repeated or the point itself are dropped. A point that is left
    with fewer than k is searched for exactly.
    """
    own = np.arange(len(points))[:, None]
    candidates = np.sort(np.where(candidates >= 0, candidates, own), axis=1)
    is_useless = (candidates == own) | (np.diff(candidates, axis=1, prepend=-1) == 0)
    distances = points.between(*np.broadcast_arrays(own, candidates))
    found = Neighbors(candidates.astype(np.intp), distances).without(is_useless).first(k)
    short = np.flatnonzero(np.isinf(found.distances[:, -1]))
    if len(short):
        found.put(short, exact_neighbors(points, short, k))
    return found
