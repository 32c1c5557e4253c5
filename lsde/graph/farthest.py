"""Farthest-point sampling along a graph."""

import numpy as np
from scipy.sparse import csgraph

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array, adjacency


def farthest_points(graph: Graph, count: int) -> Array:
    """Each point is as far by path as can be from those before, so every prefix is well spread."""
    from lsde.graph.paths import GROUP, take_farthest, walk_along  # numba loads when first needed

    paths = adjacency(graph.n, graph.edges, graph.distances)
    chosen = np.empty(min(count, graph.n), np.int64)
    if graph.n == 1:
        return np.zeros(1, np.int64)
    seed = graph.edges[graph.distances.argmin()]
    chosen[0] = csgraph.dijkstra(paths, indices=seed, min_only=True).argmax()
    distance, groups = csgraph.dijkstra(paths, indices=chosen[0]), -(-graph.n // GROUP)
    take_farthest(walk_along(paths), chosen, distance, np.full(groups, np.nan))
    return chosen
