"""Find the cracks that chance leaves in a neighbour graph, where the sheet would tear open."""

import numpy as np

from lsde.arrays import Array, adjacency
from lsde.graph.edges import pairs_within, unique_edges
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.graph.tangents import local_dimension, step_from_plane

_FEW_PATHS = 4  # of three steps; a near pair with fewer, and none shorter, lies across a crack
_STEEP = 0.5
_NEAREST = 6  # the plane at a point is fitted to this many neighbours


def stitches(points: Points, neighbors: Neighbors, pairs: Array) -> Array:
    """Small cliques across near pairs that the graph barely links, if they lie along the surface.

    The slope test tells a crack from the gap between two layers.
    """
    n = len(points)
    edges, near = unique_edges(n, pairs), unique_edges(n, neighbors.pairs()[0])
    linked = adjacency(n, edges, np.ones(len(edges)))
    near = near[(linked[near[:, 0]] * linked[near[:, 1]]).sum(axis=1) == 0]
    near = near[((linked[near[:, 0]] @ linked) * linked[near[:, 1]]).sum(axis=1) < _FEW_PATHS]
    if not len(near):
        return near
    some, closest = np.arange(n)[:: n // 300 + 1], neighbors.first(_NEAREST)
    gram = points.gram(points.rows[some], neighbors.indices[some], neighbors.distances[some])
    dimension = local_dimension(gram, np.ones(gram.shape[:2]))
    slopes = [
        step_from_plane(points, closest, np.ones(closest.indices.shape), dimension, way)[1]
        for way in (near, near[:, ::-1])
    ]
    cracks = near[np.maximum(*slopes) < _STEEP]
    return pairs_within(np.hstack([cracks, *neighbors.indices[cracks.T, :2]]))
