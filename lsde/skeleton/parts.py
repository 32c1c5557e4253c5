"""Decide how the separate parts of a graph are held together in a solve.

Parts that are joined by single rods are *hinged*: they swing as far apart as they can. That is the
price of unfolding them, so it is paid for parts that are wound up or hold much of the variance.
Compact clusters are instead *tied* by further rods, at their straight-line distances.
"""

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import Graph, first_of_each_group, with_pairs
from lsde.graph.farthest import farthest_points
from lsde.graph.flat import is_wound
from lsde.graph.tangents import SOLID_DIMENSION, typical_dimension
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array

# The greatest share of the variance that lies within the parts, if they are compact clusters.
_CLUSTER_VARIANCE = 0.25
# The evenly spread points that are tied, and the most parts that each is tied to. More of either
# hold the clusters more firmly, and add rods to the solve.
_TIED_POINTS = 200
_TIED_PARTS = 8


def with_parts_tied(graph: Graph, points: Points, hinged: bool = False) -> Graph:
    """Return the graph with its parts tied if they are compact clusters, or else marked as hinged.

    Pass ``hinged`` to leave them hinged whatever they are.
    """
    if not graph.parts.any():
        return graph
    if hinged or _need_unfolding(graph, points):
        return graph._replace(hinged=True)
    if len(np.unique(graph.parts)) == 2:  # there is no chain of parts to be pulled straight
        return graph
    return with_pairs(graph, points, _ties(graph))


def _need_unfolding(graph: Graph, points: Points) -> bool:
    """Return whether the parts hold much of the variance, or are surfaces that are wound up."""
    if _variance_share_within(graph.parts, points) > _CLUSTER_VARIANCE:
        return True
    inner = graph.inner()
    along = inner.two_steps(points).nearest(NEIGHBORS)
    return typical_dimension(points, along) <= SOLID_DIMENSION and is_wound(points, along, inner)


def _variance_share_within(parts: Array, points: Points) -> float:
    """Estimate the share of the variance that lies within the parts, from random pairs."""
    shuffled = np.random.default_rng(0).permutation(len(parts))
    by_part = shuffled[np.argsort(parts[shuffled], kind="stable")]
    # Each point is paired with the one before it, in either order.
    within = points.between(by_part[1:], by_part[:-1]) ** 2
    overall = points.between(shuffled[1:], shuffled[:-1]) ** 2
    in_one_part = np.diff(parts[by_part]) == 0
    return float(within[in_one_part].sum() / overall.sum())


def _ties(graph: Graph) -> Array:
    """Pair points from all over the graph with one point in each of the first few other parts."""
    order = farthest_points(graph, graph.n)
    one_of_each = first_of_each_group(order, graph.parts)
    tied = np.union1d(order[:_TIED_POINTS], one_of_each)
    start, end = np.meshgrid(tied, one_of_each[:_TIED_PARTS])
    is_across = graph.parts[start] != graph.parts[end]
    return np.column_stack([start[is_across], end[is_across]])
