"""Shortest paths around a point, compiled. Unlike scipy's, a search costs only what it visits."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array, adjacency
from lsde.runtime.compiler import compiled, step

GROUP = 128  # points whose greatest distance is kept, so that the farthest is found quickly


class Walk(NamedTuple):
    """Each point's edges, and the room that a search along them needs."""

    starts: Array
    ends: Array
    lengths: Array
    queue: Array  # a ring
    waiting: Array  # per point: whether it is in the queue
    visited: Array  # the points that the last search came to
    is_visited: Array


def walk_along(paths: sparse.csr_array) -> Walk:
    lists = paths.indptr.astype(np.int64), paths.indices.astype(np.int64), paths.data
    queue, visited = np.empty((2, paths.shape[0] + 1), np.int64)
    waiting, is_visited = np.zeros((2, paths.shape[0]), bool)
    return Walk(*lists, queue, waiting, visited, is_visited)


@step
def shorten_from(v: int, reach: float, distance: Array, walk: Walk) -> int:
    """Lower ``distance`` to that from v, within reach. Returns how many are in ``walk.visited``."""
    starts, ends, lengths, queue, waiting, visited, is_visited = walk
    distance[v], queue[0], head, tail, count = 0.0, v, 0, 1, 0
    while head != tail:
        v, head = queue[head], (head + 1) % len(queue)
        waiting[v] = False
        if not is_visited[v]:
            is_visited[v], visited[count], count = True, v, count + 1
        for entry in range(starts[v], starts[v + 1]):
            u, length = ends[entry], distance[v] + lengths[entry]
            if length < distance[u] and length <= reach:
                distance[u] = length
                if not waiting[u]:
                    waiting[u], queue[tail], tail = True, u, (tail + 1) % len(queue)
    for at in range(count):
        is_visited[visited[at]] = False
    return count


def path_lengths(graph: Graph, starts: Array, ends: Array, reach: Array) -> Array:
    """Pairs with one start must come together, and have a ``reach`` that takes in their ends."""
    pairs, found = np.column_stack([starts, ends]).astype(np.int64), np.empty(len(starts))
    _search(walk_along(adjacency(*graph[:3])), pairs, reach, found, np.full(graph.n, np.inf))
    return found


@compiled
def _search(walk: Walk, pairs: Array, reach: Array, found: Array, distance: Array) -> None:
    count = 0
    for pair in range(len(pairs)):
        if pair == 0 or pairs[pair, 0] != pairs[pair - 1, 0]:
            for at in range(count):
                distance[walk.visited[at]] = np.inf
            count = shorten_from(pairs[pair, 0], reach[pair], distance, walk)
        found[pair] = distance[pairs[pair, 1]]


@compiled
def take_farthest(walk: Walk, chosen: Array, distance: Array, greatest: Array) -> None:
    """Fill ``chosen`` after its first point, from which ``distance`` is measured at the start.

    ``greatest`` caches the greatest distance in each ``GROUP`` of points, or is NaN where stale.
    """
    n = len(distance)
    for turn in range(1, len(chosen)):
        best = 0
        for group in range(len(greatest)):
            if np.isnan(greatest[group]):
                greatest[group] = 0.0
                for v in range(group * GROUP, min(n, (group + 1) * GROUP)):
                    greatest[group] = max(greatest[group], distance[v])
            if greatest[group] > greatest[best]:
                best = group
        v = best * GROUP
        while distance[v] < greatest[best]:
            v += 1
        chosen[turn] = v
        for at in range(shorten_from(v, np.inf, distance, walk)):
            greatest[walk.visited[at] // GROUP] = np.nan
