"""Order the points of a graph by how much they stand out as peaks of density.

Unlike farthest-point sampling, where each choice rests on all before it, this judges every point by
itself. So one more row changes only a few of the first points. They are also typical rows, where in
many dimensions the farthest are the oddest.
"""

import numpy as np

from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

_ISOLATED = 3  # times the spacing of a point's neighbours


def density_peaks(graph: Graph, near: Neighbors) -> Array:
    """Put first the points that are farthest from a denser one, relative to their own spacing."""
    near = near.first(NEIGHBORS)
    spacing = near.spacing(NEIGHBORS)
    spacing[spacing == 0] = spacing.max()
    clearance = _to_denser(graph, np.argsort(np.argsort(spacing, kind="stable")))
    # A far row is as far from a denser point as from any, but it is no peak.
    isolation = spacing / (_ISOLATED * np.median(spacing[near.indices], axis=1))
    return np.argsort(-clearance / spacing / isolation.clip(1), kind="stable")


def _to_denser(graph: Graph, rank: Array) -> Array:
    """The path from each point to one of a lower rank. Local peaks look among the other peaks."""
    one, other = graph.edges.T
    clearance = np.full(graph.n, np.inf)
    np.minimum.at(clearance, np.where(rank[one] > rank[other], one, other), graph.distances)
    if len(peaks := np.flatnonzero(np.isinf(clearance))) > 1:
        clearance[peaks] = _to_denser(cell_graph(graph.as_points(), graph, peaks), rank[peaks])
    return clearance
