"""Shortest paths around a point, compiled. Unlike scipy's, a search costs only what it visits."""

from typing import NamedTuple

import numpy as np

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array, offsets
from lsde.runtime.compiler import compiled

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
    origins: Array  # per point: the source that its shortest path leads to


def walk_along(graph: Graph) -> Walk:
    """Prepare for searches of a graph."""
    n, edges = graph.n, np.require(graph.edges, np.int64, ["C", "W"])
    starts = offsets(np.bincount(edges.ravel(), minlength=n))
    ends, lengths = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    distances = np.require(graph.distances, np.float64, ["C", "W"])
    _list_edges(edges, distances, starts[:-1].copy(), ends, lengths)
    queue, visited, origins = np.zeros((3, n + 1), np.int64)
    waiting, is_visited = np.zeros((2, n), bool)
    return Walk(starts, ends, lengths, queue, waiting, visited, is_visited, origins)


@compiled
def _list_edges(edges: Array, distances: Array, slots: Array, ends: Array, lengths: Array) -> None:
    for edge in range(len(edges)):
        for side in range(2):
            point = edges[edge, side]
            ends[slots[point]], lengths[slots[point]] = edges[edge, 1 - side], distances[edge]
            slots[point] += 1


@compiled
def shorten_from(sources: Array, reach: float, distance: Array, walk: Walk) -> int:
    """Lower ``distance`` to that from the sources, within reach, by Bellman and Ford's method.

    Returns how many points are in ``walk.visited``.
    """
    starts, ends, lengths, queue, waiting, visited, is_visited, origins = walk
    head, tail, count = 0, len(sources), 0
    for at in range(len(sources)):
        v = queue[at] = sources[at]
        distance[v], origins[v], waiting[v] = 0.0, at, True
    while head != tail:
        v = queue[head]
        head = head + 1 if head + 1 < len(queue) else 0
        waiting[v] = False
        if not is_visited[v]:
            is_visited[v], visited[count], count = True, v, count + 1
        for entry in range(starts[v], starts[v + 1]):
            u, length = ends[entry], distance[v] + lengths[entry]
            if length < distance[u] and length <= reach:
                distance[u], origins[u] = length, origins[v]
                if not waiting[u]:
                    waiting[u], queue[tail] = True, u
                    tail = tail + 1 if tail + 1 < len(queue) else 0
    for at in range(count):
        is_visited[visited[at]] = False
    return count


def nearest_sources(graph: Graph, sources: Array) -> tuple[Array, Array]:
    """Return for each point the place among the sources of its nearest, and the path's length."""
    walk, distance = walk_along(graph), np.full(graph.n, np.inf)
    shorten_from(np.array(sources, np.int64), np.inf, distance, walk)
    return walk.origins[: graph.n], distance


def path_lengths(graph: Graph, starts: Array, ends: Array, reach: Array) -> Array:
    """Pairs with one start must come together, and have a ``reach`` that takes in their ends."""
    pairs, found = np.column_stack([starts, ends]).astype(np.int64), np.empty(len(starts))
    _search(walk_along(graph), pairs, reach, found, np.full(graph.n, np.inf))
    return found


@compiled
def _search(walk: Walk, pairs: Array, reach: Array, found: Array, distance: Array) -> None:
    count = 0
    for pair in range(len(pairs)):
        if pair == 0 or pairs[pair, 0] != pairs[pair - 1, 0]:
            for at in range(count):
                distance[walk.visited[at]] = np.inf
            count = shorten_from(pairs[pair][:1], reach[pair], distance, walk)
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
        for at in range(shorten_from(chosen[turn : turn + 1], np.inf, distance, walk)):
            greatest[walk.visited[at] // GROUP] = np.nan
