"""Order the points of a graph by how much they stand out as peaks of density.

Unlike farthest-point sampling, where each choice rests on all before it, this judges every point by
itself. So one more row changes only a few of the first points. They are also typical rows, where in
many dimensions the farthest are the oddest.
"""

import numpy as np

from lsde.graph.cells import path_graph
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, row_medians

_ISOLATED = 3  # times the spacing of a point's neighbours


def density_peaks(graph: Graph, near: Neighbors) -> Array:
    """Put first the points that are farthest from a denser one, relative to their own spacing."""
    near = near.first(NEIGHBORS)
    spacing = near.spacing(NEIGHBORS)
    spacing[spacing == 0] = spacing.max()
    clearance = _to_denser(graph, spacing)
    # A far row is as far from a denser point as from any, but it is no peak.
    isolation = spacing / (_ISOLATED * row_medians(spacing[near.indices]))
    return np.argsort(-clearance / spacing / isolation.clip(1), kind="stable")


def _to_denser(graph: Graph, spacing: Array) -> Array:
    """The path from each point to one of a lesser spacing, or of two equal ones to the earlier.

    Local peaks look among the other peaks.
    """
    one, other = graph.edges.T
    clearance = np.full(graph.n, np.inf)
    np.minimum.at(clearance, np.where(spacing[one] > spacing[other], one, other), graph.distances)
    if len(peaks := np.flatnonzero(np.isinf(clearance))) > 1:
        clearance[peaks] = _to_denser(path_graph(graph, peaks), spacing[peaks])
    return clearance
