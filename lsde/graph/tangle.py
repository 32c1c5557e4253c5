"""How far the paths along a graph are from fitting a few dimensions."""

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from lsde.data.points import Points
from lsde.data.precomputed import DistanceTable
from lsde.data.projection import project
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.runtime.arrays import adjacency, length_error

_CELLS = 200  # noise averages out at their spacing
_SHEET = 0.08  # noisy sheets measure up to 0.06, and real clouds from 0.11


def tangle(graph: Graph, dimension: int) -> float:
    """The relative error of classical scaling, for a small graph."""
    paths, everyone = csgraph.dijkstra(adjacency(*graph[:3])), np.arange(graph.n)
    scaled = project(DistanceTable(paths, everyone), everyone, dimension, 0.0)
    return length_error(paths, cdist(scaled, scaled))


def is_a_noisy_sheet(points: Points, graph: Graph) -> bool:
    from lsde.graph.farthest import farthest_points

    return tangle(cell_graph(points, graph, farthest_points(graph, _CELLS)), 2) <= _SHEET
