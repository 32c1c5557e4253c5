"""The stress of classical MDS on a graph's shortest paths: how badly they fit a few dimensions.

The paths of a clean sheet fit the plane. Shortcuts between its layers, curvature, noise and further
dimensions all raise the stress. All pairs of points are measured, so the graph must be small.
"""

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from lsde.data.points import Points
from lsde.data.precomputed import DistanceTable
from lsde.data.projection import project
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.graph.farthest import farthest_points
from lsde.graph.tangents import SOLID_DIMENSION
from lsde.runtime.arrays import length_error

# The evenly spread cells to which a graph is contracted first. Noise averages out at their spacing.
_CELLS = 200
# The greatest stress of a sheet in two dimensions. Noisy sheets measure up to 0.06, and real clouds
# from 0.11.
_SHEET_STRESS = 0.08
# The dimensions that count as many, and whose stress is compared with that in three.
_MANY_DIMENSIONS = 10
# The fall in stress that shows data to need them. It is up to 0.05 for real sheets and closed
# surfaces, and 0.08 or more for images, genomes and cells.
_STRESS_GAIN = 0.065


def classical_mds_stress(graph: Graph, dimension: int) -> float:
    """Return the relative RMS error with which classical MDS reproduces the path lengths."""
    return _stresses(graph, [dimension])[0]


def has_many_dimensions(graph: Graph) -> bool:
    """Return whether the paths fit clearly better in many dimensions than in three.

    Noise and curvature leave a stress too, but more dimensions do not remove it.
    """
    in_a_solid, in_many = _stresses(graph, [SOLID_DIMENSION, _MANY_DIMENSIONS])
    return in_a_solid - in_many > _STRESS_GAIN


def is_a_noisy_sheet(points: Points, graph: Graph) -> bool:
    """Return whether a graph of any size fits the plane, once it is contracted to a few cells."""
    coarse = cell_graph(points, graph, farthest_points(graph, _CELLS))
    return classical_mds_stress(coarse, 2) <= _SHEET_STRESS


def _stresses(graph: Graph, dimensions: list[int]) -> list[float]:
    """Return the stress in each number of dimensions, from one search and one decomposition."""
    paths = csgraph.dijkstra(graph.length_matrix())
    everyone = np.arange(graph.n)
    scaled = project(DistanceTable(paths, everyone), everyone, max(dimensions), 0.0)
    return [length_error(paths, cdist(scaled[:, :d], scaled[:, :d])) for d in dimensions]
