"""Recognise points that span few dimensions and have nothing to unfold, from their distances."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from lsde.data.points import EuclideanPoints, Points
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.tangents import SOLID
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, adjacency, squared_edge_lengths

_ROUNDING = 1e-10  # of the largest squared distance
_FILLING = 200  # points; fewer cannot tell a solid from a sheet that is thinly sampled
_AROUND = 8  # neighbours
_THIN = 0.25  # a neighbourhood's least extent, over its greatest
_WOUND = 1.5  # a path's length over its chord, as half way round a circle
_OFF_THE_PATH = 1.1  # a detour through any point of a string, from end to end


class Flat(NamedTuple):
    coordinates: Array
    corners: list[int]  # points that span them


def already_flat(points: Points, near: Neighbors, which: Array) -> Flat | None:
    """The points' own coordinates, unless unfolding could improve on them.

    In the plane only a string can be unfolded. In space, anything can that is thin or wound up.
    ``near`` holds the neighbours among the points ``which``, which include no near-copies.
    """
    if (flat := flat_coordinates(points, SOLID)) is None:
        return None
    coordinates, near = flat.coordinates[which], near.first(_AROUND)
    (n, rank), (pairs, lengths) = coordinates.shape, near.pairs()
    if n == 1 or (rank == SOLID and n < _FILLING):
        return None
    # Beside one very far row, all the others' shape would pass for rounding.
    errors = np.abs(np.sqrt(squared_edge_lengths(coordinates, pairs)) - lengths)
    if np.mean(errors > 1e-4 * lengths) > 0.5:
        return None
    edges, own = unique_edges(n, pairs), EuclideanPoints(coordinates)
    graph = Graph(n, edges, own.between(*edges.T), np.zeros(n, int))
    if rank == 1 or (rank == 2 and not _is_string(graph)):
        return flat
    return None if _is_thin(coordinates, near) or is_wound(own, near, graph) else flat


def _is_thin(coordinates: Array, near: Neighbors) -> bool:
    own = np.arange(len(coordinates))[:, None]
    members = coordinates[np.hstack([own, np.where(np.isinf(near.distances), own, near.indices)])]
    extents = np.linalg.svdvals(members - members.mean(axis=1, keepdims=True))
    return bool(np.mean(extents[:, -1] < _THIN * extents[:, 0]) > 0.5)


def is_wound(points: Points, near: Neighbors, graph: Graph) -> bool:
    """Whether many paths along the graph, which need not be connected, are far from straight."""
    some = near.spread_sample(16)
    along = csgraph.dijkstra(adjacency(graph.n, graph.edges, graph.distances), indices=some)
    straight = points.between(*np.meshgrid(np.arange(graph.n), some))
    linked = np.isfinite(along) & (straight > 0)
    return bool((along[linked] > _WOUND * straight[linked]).sum() > linked.sum() / 10)


def _is_string(graph: Graph) -> bool:
    """Whether every point lies on the way from one end to the other."""
    paths = adjacency(graph.n, graph.edges, graph.distances)
    one = csgraph.dijkstra(paths, indices=csgraph.dijkstra(paths, indices=0).argmax())
    other = csgraph.dijkstra(paths, indices=one.argmax())
    return bool(np.isfinite(one).all() and (one + other).max() <= _OFF_THE_PATH * one.max())


def flat_coordinates(points: Points, most: int) -> Flat | None:
    """Coordinates in as few columns as hold every point, or None if ``most`` are too few.

    This is a pivoted Cholesky factorisation: each new axis goes through the point that stands
    farthest off those before, so no point is overlooked.
    """
    everyone = np.arange(len(points))

    def squared_distances(point: int) -> Array:
        return points.between(np.full_like(everyone, point), everyone) ** 2

    norms, coordinates = squared_distances(0), np.zeros((len(points), 0))
    if np.isinf(norms).any():  # not all distances are known
        return None
    left, corners = norms.copy(), [0]
    while np.abs(left).max() > _ROUNDING * norms.max():
        pivot = int(left.argmax())
        if coordinates.shape[1] == most or left[pivot] < -left.min():
            return None
        products = (norms + norms[pivot] - squared_distances(pivot)) / 2
        axis = (products - coordinates @ coordinates[pivot]) / np.sqrt(left[pivot])
        coordinates, left = np.column_stack([coordinates, axis]), left - axis**2
        corners.append(pivot)
    return Flat(coordinates, corners)
