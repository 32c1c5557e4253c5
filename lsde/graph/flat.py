"""Recognise points that span only a few dimensions, from their distances alone."""

import numpy as np

from lsde.arrays import Array
from lsde.graph.points import Points

_ROUNDING = 1e-10  # of the largest squared distance


def flat_coordinates(points: Points, most: int) -> tuple[Array, list[int]] | None:
    """Coordinates in as few columns as hold every point, and the points that span them.

    None if ``most`` columns are too few.

    This is a pivoted Cholesky factorisation: each new axis goes through the point that stands
    farthest off those before, so no point is overlooked.
    """
    everyone = np.arange(len(points))

    def squared_distances(point: int) -> Array:
        return points.between(np.full_like(everyone, point), everyone) ** 2

    if not points.complete:
        return None
    norms, coordinates = squared_distances(0), np.zeros((len(points), 0))
    left, corners = norms.copy(), [0]
    while np.abs(left).max() > _ROUNDING * norms.max():
        pivot = int(left.argmax())
        if coordinates.shape[1] == most or left[pivot] < -left.min():
            return None
        products = (norms + norms[pivot] - squared_distances(pivot)) / 2
        axis = (products - coordinates @ coordinates[pivot]) / np.sqrt(left[pivot])
        coordinates, left = np.column_stack([coordinates, axis]), left - axis**2
        corners.append(pivot)
    return coordinates, corners
