"""The gaps between the separate parts of a layout, across which no spring acts."""

import numpy as np

from lsde.embed.layout.scale import Ruler, centre_and_scale
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, squared_norms
from lsde.runtime.compiler import compiled

_MEASURED = 200  # rows that give the map's scale
_NEGLIGIBLE = 1e-3  # a firmness that would hardly move the parts in all the steps
_ROOM = 1.6  # at 1.41, two equal discs would touch


class Gaps:
    """Keeps separate parts as far apart as they are in the outline, or as their sizes demand."""

    def __init__(self, outline: Array, near: Neighbors, parts: Array) -> None:
        """The ``outline`` is in the units of the data, and ``parts`` labels the rows from 0."""
        self.held: Array | None = None  # the part of the last map that its zoom cannot change
        self._parts, self._sizes = parts.astype(np.int32), np.bincount(parts)
        self._ruler = Ruler.of(near, _MEASURED)
        self._unit = float(np.median(near.spacing(NEAREST)))
        centred = outline - outline.mean(axis=0)
        radius = np.sqrt(squared_norms(centred).mean()) or 1
        between = self._measured(np.ascontiguousarray(centred / radius, np.float32))[1]
        self._spread = between * radius
        # A few small parts beside a large one are left where the repulsion puts them.
        self._firmness = between**8
        # Parts of one size need the most room around them.
        self._room = _ROOM * np.sqrt(1 - ((self._sizes / len(parts)) ** 2).sum())

    def enforce(self, Y: Array, zoom: float) -> None:
        """Centre the map Y and scale it by ``zoom``, then move each part in or out as a whole."""
        centre_and_scale(Y, zoom)
        if self._firmness < _NEGLIGIBLE:
            return
        centres, spread, packed = self._measured(Y)
        # Parts shrink while a map is crowded, which must not draw them on to each other.
        scale = min(self._ruler.data_scale(Y), self._unit)
        wanted = max(self._room * packed, self._spread / scale)
        factor = float(wanted / (spread or wanted)) ** self._firmness
        own_centres = centres.astype(np.float32).take(self._parts, axis=0)
        Y += (factor - 1) * own_centres
        self.held = self._firmness * factor * own_centres

    def _measured(self, Y: Array) -> tuple[Array, float, float]:
        """The parts' centres, their RMS distance from 0, and the radius of them packed together."""
        centres, variances = np.zeros((len(self._sizes), Y.shape[1])), np.zeros(len(self._sizes))
        _moments(Y, self._parts, self._sizes, centres, variances)
        spread = np.sqrt((self._sizes * squared_norms(centres)).sum() / len(Y))
        return centres, float(spread), float(np.sqrt(variances.sum()))


@compiled
def _moments(Y: Array, parts: Array, sizes: Array, centres: Array, variances: Array) -> None:
    for i in range(len(Y)):
        for c in range(Y.shape[1]):
            centres[parts[i], c] += Y[i, c] / sizes[parts[i]]
    for i in range(len(Y)):
        for c in range(Y.shape[1]):
            variances[parts[i]] += (Y[i, c] - centres[parts[i], c]) ** 2 / sizes[parts[i]]
