"""The gaps between the separate parts of a layout, across which no spring acts."""

import numpy as np

from lsde.embed.layout.scale import centre_and_scale, data_scale
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, squared_norms

_MEASURED = 200  # rows that give the map's scale
_NEGLIGIBLE = 1e-3  # a firmness that would hardly move the parts in all the steps
_ROOM = 1.5  # at 1.41, two equal discs would touch


class Gaps:
    """Keeps separate parts as far apart as they are in the outline, or as their sizes demand."""

    def __init__(self, outline: Array, near: Neighbors, parts: Array) -> None:
        """The ``outline`` is in the units of the data, and ``parts`` labels the rows from 0."""
        self.held: Array | None = None  # the part of the last map that its zoom cannot change
        self._near, self._parts = near, parts
        self._unit = float(np.median(near.spacing(NEAREST)))
        self._sizes = np.bincount(parts)
        self._shares = self._sizes / len(parts)
        self._spread = self._spread_of(self._centres(outline - outline.mean(axis=0)))
        # A few small parts beside a large one are left where the repulsion puts them.
        self._firmness = (self._spread**2 / (outline.var(axis=0).sum() or 1)) ** 4

    def enforce(self, Y: Array, zoom: float) -> None:
        """Centre the map Y and scale it by ``zoom``, then move each part in or out as a whole."""
        centre_and_scale(Y, zoom)
        if self._firmness < _NEGLIGIBLE:
            return
        centres = self._centres(Y)
        variances = np.bincount(self._parts, squared_norms(Y - centres[self._parts])) / self._sizes
        needed = _ROOM * np.sqrt(variances.sum() * (1 - self._shares @ self._shares))
        # Parts shrink while a map is crowded, which must not draw them on to each other.
        scale = min(data_scale(Y, self._near, _MEASURED), self._unit)
        wanted = max(needed, self._spread / scale)
        factor = (wanted / (self._spread_of(centres) or wanted)) ** self._firmness
        Y += ((factor - 1) * centres).astype(Y.dtype)[self._parts]
        self.held = (self._firmness * factor * centres)[self._parts]

    def _centres(self, Y: Array) -> Array:
        sums = np.column_stack([np.bincount(self._parts, column) for column in Y.T])
        return sums / self._sizes[:, None]

    def _spread_of(self, centres: Array) -> float:
        """The RMS distance of the rows' parts from the centre of the map."""
        return float(np.sqrt(self._shares @ squared_norms(centres)))
