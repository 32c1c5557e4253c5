"""Recognise points that span few dimensions and have nothing to unfold, from their distances."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from lsde.data.points import EuclideanPoints, Points
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.tangents import SOLID_DIMENSION
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, squared_edge_lengths

# The squared distance from a span that is put down to rounding, over the greatest squared distance
# from the first point.
_ROUNDING = 1e-10
# The relative error within which coordinates must give most neighbours their distances. Beside one
# very far row, all the others' shape would otherwise pass for rounding.
_LENGTH_TOLERANCE = 1e-4
# The fewest points that can tell a solid from a sheet that is thinly sampled.
_FEWEST_IN_A_SOLID = 200
# The nearest neighbours that show a neighbourhood's shape, and along which paths run.
_NEIGHBORS = 8
# A neighbourhood's least singular value over its greatest, under which it is thin: part of a curve
# or a sheet that does not fill the span.
_THIN = 0.25
# A path's length over its chord, past which it is wound up. Half a circle has about as much.
_WOUND_RATIO = 1.5
# A graph is wound up if more than one path in so many is.
_WOUND_ONE_IN = 10
# The points from which those paths start. Each costs one search of the graph.
_PATH_SOURCES = 16
# The longest path from end to end of a single curve through any of its points, over the shortest.
_CURVE_DETOUR = 1.1


class Flat(NamedTuple):
    """Coordinates that keep all the distances between some points."""

    coordinates: Array  # shape (n, rank)
    corners: list[int]  # the indices of rank + 1 points whose affine span holds them all


def already_flat(points: Points, near: Neighbors, which: Array) -> Flat | None:
    """Return the points' own coordinates, or None if unfolding could improve on them.

    On a line nothing can be unfolded, and in the plane only a single curve. In space, anything can
    that is thin or wound up. The shape is judged on the points ``which``, which must include no
    near-copies. ``near`` holds the neighbours among those, as positions in ``which``.
    """
    if (flat := flat_coordinates(points, SOLID_DIMENSION)) is None:
        return None
    coordinates = flat.coordinates[which]
    n, rank = coordinates.shape
    if n == 1 or (rank == SOLID_DIMENSION and n < _FEWEST_IN_A_SOLID):
        return None

    near = near.first(_NEIGHBORS)
    pairs, lengths = near.pairs()
    errors = np.abs(np.sqrt(squared_edge_lengths(coordinates, pairs)) - lengths)
    if np.mean(errors > _LENGTH_TOLERANCE * lengths) > 0.5:
        return None

    flat_points = EuclideanPoints(coordinates)
    edges = unique_edges(n, pairs)
    graph = Graph(n, edges, flat_points.between(*edges.T), np.zeros(n, int))
    if rank == 1 or (rank == 2 and not _is_one_curve(graph)):
        return flat
    if _is_thin(coordinates, near) or is_wound(flat_points, near, graph):
        return None
    return flat


def flat_coordinates(points: Points, most: int) -> Flat | None:
    """Return coordinates in as few columns as hold every point, or None if ``most`` are too few.

    This is a pivoted Cholesky factorisation of the Gram matrix about the first point. Each new axis
    goes through the point that stands farthest off those before, so no point is overlooked.
    """
    everyone = np.arange(len(points))

    def squared_distances_from(point: int) -> Array:
        return points.between(np.full_like(everyone, point), everyone) ** 2

    squared_norms = squared_distances_from(0)
    if np.isinf(squared_norms).any():  # not all distances are known
        return None
    coordinates = np.zeros((len(points), 0))
    corners = [0]
    residuals = squared_norms  # each point's squared distance from the span so far
    while np.abs(residuals).max() > _ROUNDING * squared_norms.max():
        pivot = int(residuals.argmax())
        is_indefinite = residuals[pivot] < -residuals.min()
        if coordinates.shape[1] == most or is_indefinite:
            return None
        products = (squared_norms + squared_norms[pivot] - squared_distances_from(pivot)) / 2
        axis = (products - coordinates @ coordinates[pivot]) / np.sqrt(residuals[pivot])
        coordinates = np.column_stack([coordinates, axis])
        residuals = residuals - axis**2
        corners.append(pivot)
    return Flat(coordinates, corners)


def is_wound(points: Points, near: Neighbors, graph: Graph) -> bool:
    """Return whether many paths along the graph are far from straight.

    The graph need not be connected. ``near`` serves only to choose where the paths start.
    """
    sources = near.sample_by_density(_PATH_SOURCES)
    paths = csgraph.dijkstra(graph.length_matrix(), indices=sources)
    chords = points.between(*np.meshgrid(np.arange(graph.n), sources))
    linked = np.isfinite(paths) & (chords > 0)
    n_wound = (paths[linked] > _WOUND_RATIO * chords[linked]).sum()
    return bool(n_wound > linked.sum() / _WOUND_ONE_IN)


def _is_thin(coordinates: Array, near: Neighbors) -> bool:
    """Return whether most neighbourhoods have fewer dimensions than the coordinates do."""
    own = np.arange(len(coordinates))[:, None]
    members = coordinates[np.hstack([own, np.where(np.isinf(near.distances), own, near.indices)])]
    extents = np.linalg.svdvals(members - members.mean(axis=1, keepdims=True))
    return bool(np.mean(extents[:, -1] < _THIN * extents[:, 0]) > 0.5)


def _is_one_curve(graph: Graph) -> bool:
    """Return whether every point lies on the way from one end of the graph to the other."""
    lengths = graph.length_matrix()
    one_end = csgraph.dijkstra(lengths, indices=0).argmax()
    from_one_end = csgraph.dijkstra(lengths, indices=one_end)
    from_other_end = csgraph.dijkstra(lengths, indices=from_one_end.argmax())
    is_connected = np.isfinite(from_one_end).all()
    longest_detour = (from_one_end + from_other_end).max()
    return bool(is_connected and longest_detour <= _CURVE_DETOUR * from_one_end.max())
