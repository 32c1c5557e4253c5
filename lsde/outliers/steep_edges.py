"""Find the edges that leave the surface: those that rise steeply from the plane at either end."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import STEEP, step_from_plane
from lsde.neighbors.lists import Neighbors
from lsde.outliers.residuals import Residuals, closeness, measure_rows
from lsde.outliers.screen import STEEPER, Screen
from lsde.runtime.arrays import Array
from lsde.runtime.workers import Workers


class Edges(NamedTuple):
    neighbors: Neighbors
    leaves: Array  # whether each edge rises steeply from the plane at its own end
    arrives: Array  # and at its far end
    screen: Screen

    @property
    def steep_share(self) -> Array:
        """Of each point's neighbours, the near ones counting most: those whose planes it leaves."""
        votes = closeness(self.neighbors)
        return (votes * self.arrives).sum(axis=1) / votes.sum(axis=1)

    @property
    def true(self) -> Neighbors:
        return self.neighbors.without(self.leaves | self.arrives)


def _steep(allowed: Array, heights: Array, slopes: Array) -> Array:
    return (heights > allowed) & (slopes > STEEP)


def inspect_edges(points: Points, dimension: int, workers: Workers) -> Edges:
    return edges_from(points, measure_rows(points, points.rows, dimension, workers), dimension)


def edges_from(points: Points, residuals: Residuals, dimension: int) -> Edges:
    screen = Screen.from_residuals(points, residuals, dimension)
    assert screen.heights is not None
    own, allowed = np.arange(len(points))[:, None], STEEPER * screen.heights
    leaves = _steep(allowed[own], residuals.heights, residuals.slopes)
    reverse = residuals.indices[residuals.indices] == own[:, :, None]
    arrives = (reverse & leaves[residuals.indices]).any(axis=2)
    i, column = np.nonzero(~reverse.any(axis=2) & np.isfinite(residuals.distances))
    far = residuals.indices[i, column]
    # An edge that is shorter than the height it would need cannot be steep.
    long = residuals.distances[i, column] > allowed[far]
    if long.any():
        pairs = np.column_stack([far, i])[long]
        step = step_from_plane(points, residuals.neighbors, residuals.weights, dimension, pairs)
        arrives[i[long], column[long]] = _steep(allowed[pairs[:, 0]], *step)
    return Edges(residuals.neighbors, leaves, arrives, screen)
