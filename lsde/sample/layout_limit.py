"""How many rows a layout may take, for the memory and the search that they need."""

from dataclasses import dataclass

import numpy as np

from lsde import limits
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.neighbors.search import Search
from lsde.runtime.arrays import row_width

SAMPLE_ROWS = 20_000
# At the peak of a fit, beyond the input. Rows are gathered, and then copied.
_BYTES_A_ROW, _BYTES_A_COLUMN, _BYTES_A_COORDINATE = 1800, 16, 100
_FEWEST = 1000  # rows, whatever the memory


@dataclass(frozen=True)
class LayoutLimit:
    coordinates: int  # that each row has on the way
    most: int | None = None  # rows, if the user has capped them
    lays_out: bool = True  # if not, the rows only serve as anchors, and ``most`` alone counts
    has_tiles: bool = False  # a stream has none
    on_dask: bool = False

    def allowed(self, n: int, like: Points, search: Search) -> int:
        """How many of n rows ``like`` these one process lays out, as a whole or as the sample."""
        wanted = min(n, self.most or n)
        if not self.lays_out:
            return wanted
        each = _BYTES_A_ROW + _BYTES_A_COLUMN * row_width(like.rows)
        room = limits.MEMORY_BYTES / (each + _BYTES_A_COORDINATE * self.coordinates)
        room = min(max(_FEWEST, int(room)), limits.LAYOUT_ROWS, _searchable(like, search))
        if self.tiles(n) and (self.on_dask or n > room):
            room = min(room, limits.TILE_ROWS)
        return min(wanted, room)

    def tiles(self, n: int) -> bool:
        """Whether any of n rows that the sample leaves out are laid out too, and not placed."""
        return self.lays_out and self.has_tiles and n <= (self.most or n)


def _searchable(like: Points, search: Search) -> int:
    """The most rows like these that can be searched. An exact search has a quadratic cost."""
    euclidean = isinstance(like, EuclideanPoints) and not like.fills_gaps
    if not euclidean and (search.exact or not isinstance(like, MetricPoints)):
        return SAMPLE_ROWS
    if search.exact:
        return int(np.sqrt(limits.OPERATIONS / (row_width(like.rows) + 50)))
    return limits.LAYOUT_ROWS
