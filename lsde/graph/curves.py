"""The graph of a curve: a chain that passes over the gaps in its sample, and cuts no bend."""

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import Graph, with_pairs
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, shortest_edge_lengths

# The neighbours along the curve that show which way it runs. More are steadier under noise, and
# reach farther round a bend.
_DIRECTION_NEIGHBORS = 8
# The least mean cosine between a step off a point and the directions from those neighbours to that
# point. It is near 1 straight ahead of a loose end, and near 0 in the middle of a curve.
_AHEAD_COSINE = 0.5
# The neighbours among which the far side of a gap is sought, in multiples of ln n. The widest gap
# among n random points on a curve is about ln n spacings, and hardly ever three times that.
_WIDEST_GAP = 3


def chain_curve(points: Points, graph: Graph, along: Neighbors, wide: Neighbors) -> Graph:
    """Join the loose ends that face each other, and drop the edges that skip a point.

    One open gap would turn a loop into a line. A rod that skips a point would hold the angle there,
    so that a bend could not straighten.

    ``along`` lists each point's nearest along the ``graph``, and ``wide`` its nearest of all.
    """
    along = along.first(_DIRECTION_NEIGHBORS)
    pairs = wide.first(int(_WIDEST_GAP * np.log(graph.n))).edges()[0]
    pairs = pairs[_lead_ahead(points, along, pairs)]
    pairs = pairs[_lead_ahead(points, along, pairs[:, ::-1])]

    # Several points on each side of a gap pass for its ends. Only the nearest two are joined.
    lengths = points.between(*pairs.T)
    shortest = shortest_edge_lengths(graph.n, pairs, lengths)
    joins = pairs[lengths <= shortest[pairs].min(axis=1)]
    return with_pairs(graph, points, joins).without_chords()


def _lead_ahead(points: Points, along: Neighbors, pairs: Array) -> Array:
    """Return the mask of the pairs that start at a loose end of the curve, and lead on from it.

    Noise may leave two ends side by side. So the step is taken not to the pair's second point, but
    to the farthest of that point's neighbours ``along`` the curve.
    """
    start, end = pairs.T
    last = np.isfinite(along.distances[end]).sum(axis=1) - 1
    target = np.where(last < 0, end, along.indices[end, last])

    # Each neighbour behind the start makes a triangle with the start and the target.
    behind, behind_to_start = along.take(start)
    present = np.isfinite(behind_to_start)
    behind_to_start = np.where(present, behind_to_start, 1.0)
    step = points.between(start, target)[:, None]
    behind_to_target = points.between(*np.broadcast_arrays(behind, target[:, None]))
    twice_products = behind_to_target**2 - behind_to_start**2 - step**2
    cosines = twice_products / (2 * behind_to_start * step).clip(1e-300)
    return cosines.sum(axis=1, where=present) > _AHEAD_COSINE * present.sum(axis=1)
