"""Coarsen a graph by contracting its Voronoi cells.

Some of the points are chosen as *landmarks*. A landmark's *cell* holds the points that are nearer
to it than to any other, along the graph. Two cells *touch* if an edge runs between them.
"""

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array


def cells_of(graph: Graph, landmarks: Array) -> tuple[Array, Array]:
    """Return each point's cell, as a position in ``landmarks``, and its path's length to that."""
    from lsde.graph.paths import nearest_sources  # numba loads when first needed

    return nearest_sources(graph, landmarks)


def cell_graph(points: Points, graph: Graph, landmarks: Array) -> Graph:
    """Join the landmarks whose cells touch, at their direct distances.

    The result numbers them by their positions in ``landmarks``. Where ``points`` does not know a
    distance, as in a given graph, the length of the path stands in.
    """
    touching = cell_graph_by_paths(graph, landmarks)
    direct = points.between(*landmarks[touching.edges].T)
    return touching._replace(distances=np.where(np.isfinite(direct), direct, touching.distances))


def cell_graph_by_paths(graph: Graph, landmarks: Array) -> Graph:
    """Join the landmarks whose cells touch, at the length of the shortest path through the two."""
    count = len(landmarks)
    cells, depth = cells_of(graph, landmarks)
    crossing = np.flatnonzero(cells[graph.edges[:, 0]] != cells[graph.edges[:, 1]])
    start, end = graph.edges[crossing].T
    path_lengths = depth[start] + depth[end] + graph.distances[crossing]

    # Group the crossing edges by their pair of cells, and keep the shortest path of each group.
    start_cell = cells[start]
    end_cell = cells[end]
    keys = np.minimum(start_cell, end_cell) * count + np.maximum(start_cell, end_cell)
    order = np.argsort(keys)
    group_starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    edges = np.column_stack(np.divmod(keys[order[group_starts]], count))
    distances = np.minimum.reduceat(path_lengths[order], group_starts)
    return Graph(count, edges, distances, graph.parts[landmarks], graph.hinged)
