"""Measure and set the scale of a layout, by the lengths between neighbours."""

from typing import NamedTuple

import numpy as np

from lsde.embed.layout.springs import cap_far_rows
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, squared_edge_lengths
from lsde.runtime.compiler import compiled

# The most rows whose neighbours give a finished map its scale. It bounds the time for a large map,
# at the cost of a small sampling error.
_MEASURED_ROWS = 20_000


class Ruler(NamedTuple):
    """A sample of pairs of neighbours, which measures a map against the data."""

    pairs: Array  # (m, 2) rows of the map
    lengths: Array  # their distances in the data

    @classmethod
    def of(cls, near: Neighbors, rows: int = _MEASURED_ROWS) -> "Ruler":
        """Pair at most ``rows`` rows, taken at an even stride, with their ten nearest."""
        n = len(near.indices)
        stride = n // rows + 1
        sampled = near.first(NEAREST).take(np.arange(0, n, stride))
        pairs, lengths = cap_far_rows(sampled).pairs()
        pairs[:, 0] *= stride  # from positions in the sample to rows
        return cls(pairs, lengths)

    def data_scale(self, Y: Array) -> float:
        """Return the factor that takes the map Y to the data's units, by least squares."""
        squared = squared_edge_lengths(Y, self.pairs)
        total = squared.sum(dtype=float)
        if not total:
            return 1.0
        on_map = np.sqrt(squared, dtype=float)
        return float((on_map * self.lengths).sum() / total)

    def median_length(self, Y: Array) -> float:
        """Return the median length on the map Y of the pairs that do not coincide, or else 0."""
        squared = squared_edge_lengths(Y, self.pairs)
        if not squared.any():
            return 0.0
        return float(np.sqrt(np.median(squared[squared > 0])))


def in_data_units(Y: Array, near: Neighbors) -> Array:
    """Return the map Y centred, and scaled to best keep the distances to each row's nearest."""
    return (Y - Y.mean(axis=0)) * Ruler.of(near).data_scale(Y)


def centre_and_scale(Y: Array, zoom: float) -> Array:
    """Centre the map Y and multiply it by ``zoom``, in place. Return the centre that it had."""
    centre = np.zeros(Y.shape[1])
    _centre_and_scale(Y, float(zoom), centre)
    return centre


@compiled
def _centre_and_scale(Y: Array, zoom: float, centre: Array) -> None:
    """Centre and scale each column of Y in place, and write its mean to ``centre``."""
    for c in range(Y.shape[1]):
        total = 0.0
        for i in range(len(Y)):
            total += Y[i, c]
        centre[c] = total / len(Y)
        shift = np.float32(centre[c])
        for i in range(len(Y)):
            Y[i, c] = (Y[i, c] - shift) * np.float32(zoom)
