"""Order the points of a graph by how much they stand out, as in density-peak clustering.

A point's *spacing* is its mean distance to its neighbours, so a denser point has a lesser spacing.
Its *clearance* is its distance along the graph from a denser point.

Unlike farthest-point sampling, where each choice rests on all before it, this judges every point by
itself. So one more row changes only a few of the first points. They are also typical rows, where in
many dimensions the farthest are the oddest.
"""

import numpy as np

from lsde.graph.cells import cell_graph_by_paths
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, row_medians

# A point's spacing, over the median of its neighbours', past which its score is lowered in
# proportion. A far row is as far from a denser point as from any, but it is no peak.
_ISOLATED = 3


def density_peaks(graph: Graph, near: Neighbors) -> Array:
    """Return the indices of all the points, by falling ratio of clearance to spacing."""
    near = near.first(NEIGHBORS)
    spacing = near.spacing(NEIGHBORS)
    spacing[spacing == 0] = spacing.max()  # these points have no neighbours
    isolation = spacing / (_ISOLATED * row_medians(spacing[near.indices]))
    score = _clearances(graph, spacing) / spacing / isolation.clip(1)
    return np.argsort(-score, kind="stable")


def _clearances(graph: Graph, spacing: Array) -> Array:
    """Return the length of each point's shortest edge to a denser one, or inf for the densest.

    Of two points with equal spacings, the earlier counts as denser. Local peaks have no such edge,
    so they are measured in the same way on the graph of their own cells.
    """
    start, end = graph.edges.T
    sparser_end = np.where(spacing[start] > spacing[end], start, end)
    clearance = np.full(graph.n, np.inf)
    np.minimum.at(clearance, sparser_end, graph.distances)
    peaks = np.flatnonzero(np.isinf(clearance))
    if len(peaks) > 1:
        clearance[peaks] = _clearances(cell_graph_by_paths(graph, peaks), spacing[peaks])
    return clearance
