"""Find the edges that leave the surface: those that rise steeply from the plane at either end."""

from typing import NamedTuple

import numpy as np

from lsde.graph.neighbors import NEIGHBORS, Neighbors, Search
from lsde.graph.points import Points
from lsde.graph.tangents import STEEP, step_from_plane
from lsde.numerics.arrays import Array
from lsde.outliers.residuals import Residuals, closeness, measure_rows
from lsde.outliers.screen import FEW, Screen
from lsde.parallel.workers import Workers


class Edges(NamedTuple):
    neighbors: Neighbors
    leaves: Array  # whether each edge rises steeply from the plane at its own end
    disowned: Array  # and at its far end
    screen: Screen

    @property
    def disowned_share(self) -> Array:
        """Of each point's neighbours, the near ones counting most."""
        votes = closeness(self.neighbors)
        return (votes * self.disowned).sum(axis=1) / votes.sum(axis=1)

    @property
    def true(self) -> Neighbors:
        return self.neighbors.without(self.leaves | self.disowned)


def _steep(screen: Screen, start: Array, heights: Array, slopes: Array) -> Array:
    return (heights > 1.5 * screen.heights[start]) & (slopes > STEEP)


def inspect_edges(points: Points, dimension: int, workers: Workers) -> Edges:
    return edges_from(points, measure_rows(points, points.rows, dimension, workers), dimension)


def edges_from(points: Points, residuals: Residuals, dimension: int) -> Edges:
    screen = Screen.from_residuals(points, residuals, dimension)
    own = np.arange(len(points))[:, None]
    leaves = _steep(screen, own, residuals.heights, residuals.slopes)
    reverse = residuals.indices[residuals.indices] == own[:, :, None]
    disowned = (reverse & leaves[residuals.indices]).any(axis=2)
    i, column = np.nonzero(~reverse.any(axis=2) & np.isfinite(residuals.distances))
    far = residuals.indices[i, column]
    # An edge that is shorter than the height it would need cannot be steep.
    long = residuals.distances[i, column] > 1.5 * screen.heights[far]
    if long.any():
        pairs = np.column_stack([far, i])[long]
        step = step_from_plane(points, residuals.neighbors, residuals.weights, dimension, pairs)
        disowned[i[long], column[long]] = _steep(screen, pairs[:, 0], *step)
    return Edges(residuals.neighbors, leaves, disowned, screen)


def true_neighbors(edges: Edges, k: int, workers: Workers) -> Neighbors:
    """The k nearest without false edges, even beyond those that the planes were fitted to."""
    near, screen = edges.true, edges.screen
    if k <= NEIGHBORS:
        return near
    wide = Search("exact", workers=workers).neighbors(screen.points, k)
    far = Neighbors(wide.indices[:, NEIGHBORS:], wide.distances[:, NEIGHBORS:])
    pairs, weights = far.pairs()[0], closeness(edges.neighbors)
    if not len(pairs):
        return near
    step = step_from_plane(screen.points, edges.neighbors, weights, screen.dimension, pairs)
    leaves = _steep(screen, pairs[:, 0], *step).reshape(far.indices.shape)
    both = Neighbors(*map(np.hstack, zip(near, far.without(leaves))))
    return both.without(np.isinf(both.distances))


def without_false_edges(
    points: Points, near: Neighbors, screen: Screen | None, workers: Workers
) -> Neighbors:
    """``near`` itself, unless a ``screen`` of the same data tells the surface's dimension."""
    if screen is None or len(points) <= FEW:
        return near
    edges = inspect_edges(points, screen.dimension, workers)
    return true_neighbors(edges, near.indices.shape[1], workers)
