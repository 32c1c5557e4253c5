"""Near pairs that a neighbour graph barely links: cracks to close, and shortcuts to keep out.

Chance leaves cracks, where the sheet would tear open. A shortcut joins two layers. The first kind
lies along the surface and the second rises from it.
"""

import numpy as np

from lsde.arrays import Array, adjacency
from lsde.graph.edges import pairs_within, unique_edges
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.graph.tangents import STEEP, step_from_plane, typical_dimension

_FEW_PATHS = 4  # of three steps; a pair with fewer, and none shorter, is barely linked
_NEAREST = 6  # the plane at a point is fitted to this many neighbours


def stitches(points: Points, neighbors: Neighbors, pairs: Array) -> Array:
    """Small cliques across the cracks in the graph of ``pairs``."""
    cracks = _weak_pairs(neighbors, pairs)
    if len(cracks):
        cracks = cracks[
            ~_are_steep(points, neighbors, cracks, typical_dimension(points, neighbors))
        ]
    return pairs_within(np.hstack([cracks, *neighbors.indices[cracks.T, :2]]))


def without_shortcuts(
    points: Points, neighbors: Neighbors, pairs: Array, dimension: int
) -> Neighbors:
    """Drop the neighbours that would short-circuit the graph of ``pairs``."""
    if not len(weak := _weak_pairs(neighbors, pairs)):
        return neighbors
    steep = _are_steep(points, neighbors, weak, dimension)
    n, own = len(points), np.arange(len(points))[:, None]
    keys = np.minimum(own, neighbors.indices) * n + np.maximum(own, neighbors.indices)
    return neighbors.without(np.isin(keys, weak[steep] @ [n, 1]))


def _weak_pairs(neighbors: Neighbors, pairs: Array) -> Array:
    """The neighbours that the graph of ``pairs`` barely links."""
    n = len(neighbors.indices)
    edges, near = unique_edges(n, pairs), unique_edges(n, neighbors.pairs()[0])
    linked = adjacency(n, edges, np.ones(len(edges)))
    near = near[~np.isin(near @ [n, 1], edges @ [n, 1])]
    near = near[(linked[near[:, 0]] * linked[near[:, 1]]).sum(axis=1) == 0]
    blocks = np.array_split(near, len(near) // 1000 + 1)  # a hub makes the product wide
    paths = [((linked[pairs[:, 0]] @ linked) * linked[pairs[:, 1]]).sum(axis=1) for pairs in blocks]
    return near[np.concatenate(paths) < _FEW_PATHS]


def _are_steep(points: Points, neighbors: Neighbors, near: Array, dimension: int) -> Array:
    """Whether each pair leaves the plane at either end."""
    closest = neighbors.first(_NEAREST)
    slopes = [
        step_from_plane(points, closest, np.ones(closest.indices.shape), dimension, way)[1]
        for way in (near, near[:, ::-1])
    ]
    return np.maximum(*slopes) >= STEEP
