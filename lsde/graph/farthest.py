"""Farthest-point sampling: along a graph, or by the distances between points."""

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array

_EVEN = 0.6  # in one round, no offer is taken that is nearer than this share of the farthest
_COPY = 0.15  # of the usual spacing of the chosen points; spreading ends when only these are left
_TO_TELL = 100


def farthest_points(graph: Graph, count: int) -> Array:
    """Each point is as far by path as can be from those before, so every prefix is well spread."""
    from lsde.graph import paths  # numba loads when first needed

    chosen = np.zeros(min(count, graph.n), np.int64)
    if graph.n == 1:
        return chosen
    shortest_edge = graph.edges[graph.distances.argmin()]
    chosen[0] = paths.nearest_sources(graph, shortest_edge)[1].argmax()
    distance, groups = paths.nearest_sources(graph, chosen[:1])[1], -(-graph.n // paths.GROUP)
    paths.take_farthest(paths.walk_along(graph), chosen, distance, np.full(groups, np.nan))
    return chosen


def nearest_of(
    points: Points, chosen: Array, which: Array | slice = slice(None)
) -> tuple[Array, Array]:
    """For each point, the place in ``chosen`` of its nearest, and the distance to it."""
    cell, depth = points.take(chosen).nearest(points.rows[which], 1)
    return cell[:, 0], depth[:, 0]


def spread(
    points: Points, chosen: Array, candidates: Array, count: int, radius: float = 0.0
) -> Array:
    """Add candidates until there are ``count``, or all are within ``radius`` of one.

    In each round, every cell offers its farthest.
    """
    cell, depth = nearest_of(points, chosen, candidates)
    spacings = list[float]()
    while len(chosen) < count and depth.max(initial=0) > max(radius, _copy_radius(spacings)):
        deep = np.flatnonzero(depth > max(radius, _EVEN * depth.max()))
        deep = deep[np.argsort(-depth[deep], kind="stable")]
        offers = deep[np.sort(np.unique(cell[deep], return_index=True)[1])]
        offers = offers[_apart(points.take(candidates[offers]), depth[offers])]
        offers = offers[: count - len(chosen)]
        spacings += depth[offers].tolist()
        taken, left = candidates[offers], np.delete(np.arange(len(candidates)), offers)
        left = left[depth[left] > radius]
        candidates, cell, depth = candidates[left], cell[left], depth[left]
        if len(candidates):
            nearest, distance = nearest_of(points, taken, candidates)
            cell = np.where(distance < depth, len(chosen) + nearest, cell)
            depth = np.minimum(distance, depth)
        chosen = np.append(chosen, taken)
    return chosen


def _copy_radius(spacings: list[float]) -> float:
    """Fewer tight groups than it takes to tell are clusters, not copies."""
    return _COPY * float(np.median(spacings[-_TO_TELL:])) if len(spacings) >= _TO_TELL else 0.0


def thin(points: Points, count: int, radius: float = 0.0) -> Array:
    """The same from scratch, starting from the point that lies farthest from the first."""
    everyone = np.arange(len(points))
    seed = np.array([nearest_of(points, everyone[:1])[1].argmax()])
    return np.sort(spread(points, seed, everyone, min(count, len(points)), radius))


def _apart(offers: Points, depths: Array) -> Array:
    """Neighbouring cells offer the same corner, so keep only the first, and deepest, of those."""
    near, distances = offers.nearest(offers.rows, min(8, len(offers)))
    earlier = near < np.arange(len(offers))[:, None]
    return (earlier & (distances < 0.8 * depths[:, None])).sum(axis=1) == 0
