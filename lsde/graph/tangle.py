"""How far the paths along a graph are from fitting a few dimensions."""

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from lsde.data.points import Points
from lsde.data.precomputed import DistanceTable
from lsde.data.projection import project
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.graph.farthest import farthest_points
from lsde.graph.tangents import SOLID
from lsde.runtime.arrays import adjacency, length_error

_CELLS = 200  # noise averages out at their spacing
_SHEET = 0.08  # noisy sheets measure up to 0.06, and real clouds from 0.11
# Ten dimensions take up to 0.05 off the error that three leave in real sheets and closed surfaces,
# and 0.08 or more off that of images, genomes and cells.
_MANY, _GAIN = 10, 0.065


def tangle(graph: Graph, dimension: int) -> float:
    """The relative error of classical scaling, for a small graph."""
    return _tangles(graph, dimension)[0]


def _tangles(graph: Graph, *dimensions: int) -> list[float]:
    paths, everyone = csgraph.dijkstra(adjacency(*graph[:3])), np.arange(graph.n)
    scaled = project(DistanceTable(paths, everyone), everyone, max(dimensions), 0.0)
    return [length_error(paths, cdist(scaled[:, :d], scaled[:, :d])) for d in dimensions]


def has_many_dimensions(graph: Graph) -> bool:
    """Whether the paths of a small graph fit clearly better in many dimensions than in a solid's.

    Noise and curvature leave an error too, but more dimensions do not remove it.
    """
    in_a_solid, in_many = _tangles(graph, SOLID, _MANY)
    return in_a_solid - in_many > _GAIN


def is_a_noisy_sheet(points: Points, graph: Graph) -> bool:
    return tangle(cell_graph(points, graph, farthest_points(graph, _CELLS)), 2) <= _SHEET
