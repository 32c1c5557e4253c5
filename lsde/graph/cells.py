"""Coarsen a graph by contracting the cells around some of its points."""

import numpy as np
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array, adjacency


def cells_of(graph: Graph, landmarks: Array) -> tuple[Array, Array]:
    """Each point's nearest landmark along the graph, and the length of the path to it."""
    paths = adjacency(graph.n, graph.edges, graph.distances)
    depth, _, source = csgraph.dijkstra(
        paths, indices=landmarks, min_only=True, return_predecessors=True
    )
    number = np.zeros(graph.n, np.int64)
    number[landmarks] = np.arange(len(landmarks))
    return number[source], depth


def cell_graph(points: Points, graph: Graph, landmarks: Array) -> Graph:
    """Join the landmarks whose cells touch, and no others."""
    count, (cells, depth) = len(landmarks), cells_of(graph, landmarks)
    low, high = np.sort(cells[graph.edges], axis=1).T
    routes = depth[graph.edges].sum(axis=1) + graph.distances
    order = np.argsort(routes)
    order = order[low[order] != high[order]]
    keys, shortest = np.unique(low[order] * count + high[order], return_index=True)
    edges = np.column_stack(np.divmod(keys, count))
    # A precomputed graph knows no straight distance between landmarks; the path stands in.
    straight = points.between(*landmarks[edges].T)
    distances = np.where(np.isfinite(straight), straight, routes[order[shortest]])
    return Graph(count, edges, distances, graph.parts[landmarks], graph.hinged)
