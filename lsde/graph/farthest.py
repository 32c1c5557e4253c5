"""Farthest-point sampling along a graph, compiled."""

import numpy as np
from scipy.sparse import csgraph

from lsde.graph.edges import Graph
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
    lists = paths.indptr.astype(np.int64), paths.indices.astype(np.int64), paths.data
    queue, waiting = np.empty(graph.n + 1, np.int64), np.zeros(graph.n, bool)
    _sample(*lists, chosen, distance, np.full(groups, np.nan), queue, waiting)
    return chosen


@compiled
def _sample(
    starts: Array,
    ends: Array,
    lengths: Array,
    chosen: Array,
    distance: Array,
    greatest: Array,
    queue: Array,
    waiting: Array,
) -> None:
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
        chosen[turn], distance[v], queue[0], head, tail = v, 0.0, v, 0, 1
        while head != tail:  # shorten the paths around it; the queue is a ring
            v, head = queue[head], (head + 1) % len(queue)
            waiting[v], greatest[v // _GROUP] = False, np.nan
            for entry in range(starts[v], starts[v + 1]):
                u = ends[entry]
                if distance[v] + lengths[entry] < distance[u]:
                    distance[u] = distance[v] + lengths[entry]
                    if not waiting[u]:
                        waiting[u], queue[tail], tail = True, u, (tail + 1) % len(queue)
