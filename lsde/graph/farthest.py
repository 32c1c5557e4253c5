"""Farthest-point sampling along a graph."""

import numpy as np

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array


def farthest_points(graph: Graph, count: int) -> Array:
    """Each point is as far by path as can be from those before, so every prefix is well spread."""
    from lsde.graph import paths  # numba loads when first needed

    chosen = np.zeros(min(count, graph.n), np.int64)
    if graph.n == 1:
        return chosen
    shortest_edge = graph.edges[graph.distances.argmin()]
    chosen[0] = paths.nearest_sources(graph, shortest_edge)[1].argmax()
    distance, groups = paths.nearest_sources(graph, chosen[:1])[1], -(-graph.n // paths.GROUP)
    paths.take_farthest(paths.walk_along(graph), chosen, distance, np.full(groups, np.nan))
    return chosen
