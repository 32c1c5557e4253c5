"""The scale of a layout, from the lengths between neighbours."""

from typing import NamedTuple

import numpy as np

from lsde.embed.layout.springs import bounded
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, squared_edge_lengths
from lsde.runtime.compiler import compiled

_MEASURED = 20_000  # rows


class Ruler(NamedTuple):
    """Some rows paired with their nearest, and their distances in the data."""

    pairs: Array
    lengths: Array

    @classmethod
    def of(cls, near: Neighbors, rows: int = _MEASURED) -> "Ruler":
        """Take about so many rows, evenly."""
        n = len(near.indices)
        stride = n // rows + 1
        pairs, lengths = bounded(near.first(NEAREST).take(np.arange(0, n, stride))).pairs()
        pairs[:, 0] *= stride
        return cls(pairs, lengths)

    def data_scale(self, Y: Array) -> float:
        """The factor that takes the map Y to the data's units, by least squares."""
        found = np.sqrt(squared := squared_edge_lengths(Y, self.pairs), dtype=float)
        total = squared.sum(dtype=float)
        return float((found * self.lengths).sum() / total) if total else 1.0

    def usual_length(self, Y: Array) -> float:
        """The median length on the map Y, among the pairs that do not share a place."""
        squared = squared_edge_lengths(Y, self.pairs)
        return float(np.sqrt(np.median(squared[squared > 0]))) if squared.any() else 0.0


def in_data_units(Y: Array, near: Neighbors) -> Array:
    """Centre the map Y, and scale it so that it best keeps the distances to each row's nearest."""
    return (Y - Y.mean(axis=0)) * Ruler.of(near).data_scale(Y)


def centre_and_scale(Y: Array, zoom: float) -> Array:
    """Centre the map Y and scale it, in place. Returns the centre that it had."""
    centre = np.zeros(Y.shape[1])
    _centre_and_scale(Y, float(zoom), centre)
    return centre


@compiled
def _centre_and_scale(Y: Array, zoom: float, centre: Array) -> None:
    """Centre and scale each column of Y in place, and write its mean to centre."""
    for c in range(Y.shape[1]):
        total = 0.0
        for i in range(len(Y)):
            total += Y[i, c]
        centre[c] = total / len(Y)
        shift = np.float32(centre[c])
        for i in range(len(Y)):
            Y[i, c] = (Y[i, c] - shift) * np.float32(zoom)
