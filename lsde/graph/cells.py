"""Coarsen a graph by contracting the cells around some of its points."""

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array


def cells_of(graph: Graph, landmarks: Array) -> tuple[Array, Array]:
    """Return each point's nearest landmark along the graph, and the length of the path to it."""
    from lsde.graph.paths import nearest_sources  # numba loads when first needed

    return nearest_sources(graph, landmarks)


def cell_graph(points: Points, graph: Graph, landmarks: Array) -> Graph:
    """Join the landmarks whose cells touch, and no others."""
    touching = path_graph(graph, landmarks)
    # A precomputed graph knows no straight distance between landmarks; the path stands in.
    straight = points.between(*landmarks[touching.edges].T)
    return touching._replace(
        distances=np.where(np.isfinite(straight), straight, touching.distances)
    )


def path_graph(graph: Graph, landmarks: Array) -> Graph:
    """Join the landmarks whose cells touch, at the length of the shortest path through the two."""
    count, (cells, depth) = len(landmarks), cells_of(graph, landmarks)
    one, other = graph.edges.T
    crossing = np.flatnonzero(cells[one] != cells[other])
    one, other = one[crossing], other[crossing]
    routes = depth[one] + depth[other] + graph.distances[crossing]
    one, other = cells[one], cells[other]
    keys = np.minimum(one, other) * count + np.maximum(one, other)
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    edges = np.column_stack(np.divmod(keys[order[firsts]], count))
    distances = np.minimum.reduceat(routes[order], firsts)
    return Graph(count, edges, distances, graph.parts[landmarks], graph.hinged)
