"""How well a map keeps each point's neighbours, and their distances."""

import numpy as np

from lsde.arrays import Array, length_error, squared_norms
from lsde.graph.neighbors import Neighbors, exact_neighbors
from lsde.graph.points import EuclideanPoints

NEAREST = 10  # neighbours that the measures look at


def recall(near: Neighbors, coordinates: Array, which: Array) -> float:
    """The share of these points' neighbours that are also their nearest on the map."""
    near = near.first(len(coordinates) - 1)
    present = np.isfinite(near.distances)
    if not present.any():
        return 1.0
    mapped = exact_neighbors(EuclideanPoints(coordinates), which, present.shape[1]).indices
    mapped = np.where(present, mapped, -1)  # as many as the point has in the data
    kept = (near.indices[:, :, None] == mapped[:, None, :]).any(axis=2)
    return float(kept[present].mean())


def scaled_lengths(near: Neighbors, coordinates: Array, which: Array) -> tuple[Array, Array]:
    """The distances to the neighbours: in the data, and on the map at its best scale."""
    present = np.isfinite(near.distances)
    true = np.where(present, near.distances, 0)
    found = present * np.sqrt(squared_norms(coordinates[near.indices] - coordinates[which, None]))
    return true, found * (found * true).sum() / ((found**2).sum() or 1)


def imperfection(near: Neighbors, coordinates: Array) -> float:
    """One figure to choose between maps by: the neighbours lost, plus the distortion."""
    near, which = near.first(NEAREST), np.arange(len(coordinates))
    lengths = scaled_lengths(near, coordinates, which)
    return 1 - recall(near, coordinates, which) + length_error(*lengths)
