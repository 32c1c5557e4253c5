"""Farthest-point sampling: along a graph, or by the direct distances between points.

A chosen point's *cell* holds the points that are nearest to it, and a point's *depth* is its
distance from the nearest chosen point.
"""

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import Graph, first_of_each_group
from lsde.runtime.arrays import Array

# The least depth of a point that is taken in a round, as a share of the greatest. At 1 the sampling
# would be exact and take one point a round. Lower values take fewer rounds, and are less even.
_ROUND_DEPTH = 0.6
# Two points of one round clash if they are nearer than this share of the shallower one's depth. A
# higher share keeps the spacing more even, and takes fewer points in a round.
_CLASH_DISTANCE = 0.8
# The nearest points of the same round, the point itself included, that are checked for a clash.
_CLASH_NEIGHBORS = 8
# The depth under which a point is a near-copy of a chosen one, as a share of the usual spacing of
# the latest chosen points. Sampling ends when only near-copies are left.
_COPY_DEPTH = 0.15
# The chosen points that give that usual spacing. Fewer tight groups than this are clusters, to be
# sampled further, and not groups of copies.
_SPACING_HISTORY = 100


def farthest_points(graph: Graph, count: int) -> Array:
    """Return up to ``count`` points, each the farthest along the graph from those before it.

    Every prefix is therefore evenly spread. The first is the farthest from the shortest edge, which
    does not depend on the order of the points.
    """
    from lsde.graph import paths  # numba loads when first needed

    count = min(count, graph.n)
    if graph.n == 1:
        return np.zeros(count, np.int64)
    shortest_edge = graph.edges[graph.distances.argmin()]
    first = int(paths.nearest_sources(graph, shortest_edge)[1].argmax())
    return paths.sample_farthest(graph, first, count)


def nearest_chosen(
    points: Points, chosen: Array, which: Array | slice = slice(None)
) -> tuple[Array, Array]:
    """Find the nearest chosen point to each of the points ``which``.

    Return its position in ``chosen``, and the distance to it.
    """
    cell, depth = points.take(chosen).nearest(points.rows[which], 1)
    return cell[:, 0], depth[:, 0]


def even_subset(points: Points, count: int) -> Array:
    """Return the ascending indices of up to ``count`` evenly spread points."""
    everyone = np.arange(len(points))
    farthest_from_first = nearest_chosen(points, everyone[:1])[1].argmax()
    chosen = add_farthest(
        points, np.array([farthest_from_first]), everyone, min(count, len(points))
    )
    return np.sort(chosen)


def add_farthest(points: Points, chosen: Array, candidates: Array, count: int) -> Array:
    """Append the farthest ``candidates`` to ``chosen``, and return the longer array.

    Stop at ``count`` points in all, or when only near-copies of chosen points are left. To save
    searches, the points are taken in rounds of up to one from each cell.
    """
    cell, depth = nearest_chosen(points, chosen, candidates)
    spacings = list[float]()
    while len(chosen) < count and depth.max(initial=0) > _copy_radius(spacings):
        positions = _one_round(points, candidates, cell, depth)[: count - len(chosen)]
        taken = candidates[positions]
        spacings += depth[positions].tolist()

        left = np.delete(np.arange(len(candidates)), positions)
        left = left[depth[left] > 0]
        candidates = candidates[left]
        cell = cell[left]
        depth = depth[left]
        if len(candidates):
            nearest, distance = nearest_chosen(points, taken, candidates)
            cell = np.where(distance < depth, len(chosen) + nearest, cell)
            depth = np.minimum(distance, depth)
        chosen = np.append(chosen, taken)
    return chosen


def _one_round(points: Points, candidates: Array, cell: Array, depth: Array) -> Array:
    """Return the positions in ``candidates`` of the points to take at once, deepest first.

    Each cell that is deep enough offers its deepest point. Neighbouring cells offer points at their
    common corner, and of those only the deepest is taken.
    """
    deep = np.flatnonzero(depth > _ROUND_DEPTH * depth.max())
    deepest_first = deep[np.argsort(-depth[deep], kind="stable")]
    offers = first_of_each_group(deepest_first, cell)

    offered = points.take(candidates[offers])
    near, distances = offered.nearest(offered.rows, min(_CLASH_NEIGHBORS, len(offers)))
    is_deeper = near < np.arange(len(offers))[:, None]
    is_close = distances < _CLASH_DISTANCE * depth[offers, None]
    return offers[~(is_deeper & is_close).any(axis=1)]


def _copy_radius(spacings: list[float]) -> float:
    """Return the depth under which a point is a near-copy, from the depths of those taken."""
    if len(spacings) < _SPACING_HISTORY:
        return 0.0
    return _COPY_DEPTH * float(np.median(spacings[-_SPACING_HISTORY:]))
