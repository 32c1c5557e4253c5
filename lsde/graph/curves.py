"""The graph of a curve: a chain that passes over the gaps in its sample, and cuts no bend."""

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import Graph, with_pairs
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array

_BEHIND = 8  # neighbours along the curve that show which way it runs
_AHEAD = 0.5  # the mean cosine between a step and the ways that those lead to its start
# The widest gap among n random points on a curve is about ln n spacings, and hardly ever thrice so.
_WIDEST_GAP = 3


def chain(points: Points, graph: Graph, around: Neighbors, near: Neighbors) -> Graph:
    """Join the loose ends that face each other, and drop the edges that skip a point.

    One open gap would turn a loop into a line. A rod that skips a point would hold the angle there,
    so that a bend could not straighten.

    ``around`` lists each point's nearest along the ``graph``, and ``near`` its nearest of all.
    """
    pairs = near.first(int(_WIDEST_GAP * np.log(graph.n))).edges()[0]
    for _ in range(2):
        pairs = pairs[_lead_ahead(points, around.first(_BEHIND), pairs)][:, ::-1]
    # Several points on each side of a gap pass for its ends, and the nearest two are.
    lengths, shortest = points.between(*pairs.T), np.full(graph.n, np.inf)
    np.minimum.at(shortest, pairs, lengths[:, None])
    return with_pairs(graph, points, pairs[lengths <= shortest[pairs].min(axis=1)]).pruned()


def _lead_ahead(points: Points, around: Neighbors, pairs: Array) -> Array:
    """Whether each pair's first point is an end of the curve, with the second's stretch ahead.

    The far end of that stretch stands for it, since noise may leave two ends side by side.
    """
    start, other = pairs.T
    last = np.isfinite(around.distances[other]).sum(axis=1) - 1
    end = np.where(last < 0, other, around.indices[other, last])
    behind, back = around.take(start)
    known = np.isfinite(back)
    back = np.where(known, back, 1.0)
    step = points.between(start, end)[:, None]
    whole = points.between(*np.broadcast_arrays(behind, end[:, None]))
    cosines = (whole**2 - back**2 - step**2) / (2 * back * step).clip(1e-300)
    return cosines.sum(axis=1, where=known) > _AHEAD * known.sum(axis=1)
