"""The scale of a layout, from the lengths between neighbours."""

import numpy as np

from lsde.embed.layout.springs import bounded
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, squared_edge_lengths
from lsde.runtime.compiler import compiled

_MEASURED = 20_000  # rows


def in_data_units(Y: Array, near: Neighbors) -> Array:
    """Centre the map Y, and scale it so that it best keeps the distances to each row's nearest."""
    return (Y - Y.mean(axis=0)) * data_scale(Y, near, _MEASURED)


def data_scale(Y: Array, near: Neighbors, rows: int) -> float:
    """The factor that takes the map Y to the data's units, by least squares on so many rows."""
    found, true = _lengths(Y, near, rows)
    return float(found @ true / (found @ found)) if found.any() else 1.0


def usual_length(Y: Array, near: Neighbors) -> float:
    """The median distance on the map Y between neighbours, or 0 if all share their places."""
    found = _lengths(Y, near, _MEASURED // 10)[0]
    return float(np.median(found[found > 0])) if found.any() else 0.0


def centre_and_scale(Y: Array, zoom: float) -> Array:
    """Centre the map Y and scale it, in place. Returns the centre that it had."""
    centre = np.zeros(Y.shape[1])
    _centre_and_scale(Y, float(zoom), centre)
    return centre


@compiled
def _centre_and_scale(Y: Array, zoom: float, centre: Array) -> None:
    """numpy takes ten times as long along the first axis of so narrow an array."""
    for c in range(Y.shape[1]):
        total = 0.0
        for i in range(len(Y)):
            total += Y[i, c]
        centre[c] = total / len(Y)
        shift = np.float32(centre[c])
        for i in range(len(Y)):
            Y[i, c] = (Y[i, c] - shift) * np.float32(zoom)


def _lengths(Y: Array, near: Neighbors, rows: int) -> tuple[Array, Array]:
    """The distances from about so many rows to their nearest: on the map Y, and in the data."""
    stride = len(Y) // rows + 1
    pairs, true = bounded(near.first(NEAREST).take(np.arange(0, len(Y), stride))).pairs()
    pairs[:, 0] *= stride
    return np.sqrt(squared_edge_lengths(Y, pairs), dtype=float), true
