"""How the separate parts of a graph are held together in a solve.

On single rods they swing as far apart as they can. That is the price of unfolding them, so it is
paid for parts that are wound up or hold much of the variance. Compact clusters are tied at their
straight-line distances.
"""

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import Graph, with_pairs
from lsde.graph.farthest import farthest_points
from lsde.graph.flat import is_wound
from lsde.graph.tangents import SOLID, typical_dimension
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array

_TIED, _HUBS = 200, 8  # points that are tied, and parts that each is tied to
_CLUSTERED = 0.25  # share of the variance that lies within the parts


def with_parts_tied(graph: Graph, points: Points, hinged: bool = False) -> Graph:
    """Points all over the data get a rod to the first such point of each other part."""
    if not graph.parts.any():
        return graph
    if hinged or _within_parts(graph.parts, points) > _CLUSTERED:
        return graph._replace(hinged=True)
    inner = graph.inner()
    along = inner.two_steps(points).nearest(NEIGHBORS)
    if typical_dimension(points, along) <= SOLID and is_wound(points, along, inner):
        return graph._replace(hinged=True)
    if len(np.unique(graph.parts)) == 2:  # there is no chain of parts to be pulled straight
        return graph
    order = farthest_points(graph, graph.n)
    firsts = order[np.sort(np.unique(graph.parts[order], return_index=True)[1])]
    pairs = np.stack(np.meshgrid(np.union1d(order[:_TIED], firsts), firsts[:_HUBS]), axis=-1)
    return with_pairs(graph, points, pairs[np.ptp(graph.parts[pairs], axis=-1) > 0])


def _within_parts(parts: Array, points: Points) -> float:
    """Their share of the variance, by pairs drawn within them and overall."""
    anyhow = np.random.default_rng(0).permutation(len(parts))
    by_part = anyhow[np.argsort(parts[anyhow], kind="stable")]
    inside, overall = (points.between(o[1:], o[:-1]) ** 2 for o in (by_part, anyhow))
    return float(inside[np.diff(parts[by_part]) == 0].sum() / overall.sum())
