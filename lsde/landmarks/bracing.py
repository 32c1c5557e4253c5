"""The rods among the landmarks of data that has many dimensions."""

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from lsde.arrays import adjacency, length_error
from lsde.graph.edges import Graph, connected_graph
from lsde.graph.neighbors import NEIGHBORS, exact_neighbors
from lsde.graph.points import Points
from lsde.graph.precomputed import DistanceTable
from lsde.graph.tangents import SOLID
from lsde.projection import project

_TANGLED = 0.13  # noisy sheets and solids measure up to 0.1, and images from 0.15


def braced(cells: Graph, points: Points) -> Graph:
    """Most cells touch, and rods between them all would be slow to solve, so each keeps a few.

    Clusters may touch through a single row, and swing on it. So a cloud also gets rods to the
    nearest landmarks, which on a noisy sheet would tie its layers.
    """
    pairs = cells.nearest(NEIGHBORS).pairs()[0]
    if _is_a_cloud(cells):
        near = exact_neighbors(points, np.arange(cells.n), min(NEIGHBORS, cells.n - 1))
        pairs = np.vstack([pairs, near.pairs()[0]])
    return connected_graph(points, pairs)._replace(parts=cells.parts)


def _is_a_cloud(graph: Graph) -> bool:
    """Whether the paths along it are far from fitting a few dimensions."""
    paths, everyone = csgraph.dijkstra(adjacency(*graph[:3])), np.arange(graph.n)
    scaled = project(DistanceTable(paths, everyone), everyone, SOLID, 0.0)
    return length_error(paths, cdist(scaled, scaled)) > _TANGLED
