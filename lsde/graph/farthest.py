"""Farthest-point sampling along a graph, compiled."""

import numpy as np
from scipy.sparse import csgraph

from lsde.graph.edges import Graph
from lsde.graph.paths import Walk, shorten_from, walk_along
from lsde.runtime.arrays import Array, adjacency
from lsde.runtime.compiler import compiled

_GROUP = 128  # points whose greatest distance is kept, so that the farthest is found quickly


def farthest_points(graph: Graph, count: int) -> Array:
    """Each point is as far by path as can be from those before, so every prefix is well spread."""
    paths = adjacency(graph.n, graph.edges, graph.distances)
    chosen = np.empty(min(count, graph.n), np.int64)
    if graph.n == 1:
        return np.zeros(1, np.int64)
    seed = graph.edges[graph.distances.argmin()]
    chosen[0] = csgraph.dijkstra(paths, indices=seed, min_only=True).argmax()
    distance, groups = csgraph.dijkstra(paths, indices=chosen[0]), -(-graph.n // _GROUP)
    _sample(walk_along(paths), chosen, distance, np.full(groups, np.nan))
    return chosen


@compiled
def _sample(walk: Walk, chosen: Array, distance: Array, greatest: Array) -> None:
    n = len(distance)
    for turn in range(1, len(chosen)):
        best = 0
        for group in range(len(greatest)):
            if np.isnan(greatest[group]):  # stale
                greatest[group] = 0.0
                for v in range(group * _GROUP, min(n, (group + 1) * _GROUP)):
                    greatest[group] = max(greatest[group], distance[v])
            if greatest[group] > greatest[best]:
                best = group
        v = best * _GROUP
        while distance[v] < greatest[best]:
            v += 1
        chosen[turn] = v
        for at in range(shorten_from(v, np.inf, distance, walk)):
            greatest[walk.visited[at] // _GROUP] = np.nan
