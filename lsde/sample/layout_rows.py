"""Decide how many rows a layout can afford, and draw them.

A *layout* is the map that is made when the solve's kernel does not fit the columns shown. One
process lays out all the inliers if memory and the search allow. Otherwise it lays out a sample, and
the other rows are either laid out in *tiles*, parts of the map that one worker each handles, or
only placed on the sample's map.
"""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from lsde import limits
from lsde.data.exact_index import SELECTION_COST
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, row_width
from lsde.sample.neighborhoods import Neighborhoods, neighborhoods_of
from lsde.sample.source import Status, gather_for_search

# The most rows that can be searched exactly whatever their form, at a cost that may be quadratic.
# It is the usual size of a fit's sample, and bounds a layout of rows that have no quicker search.
SAMPLE_ROWS = 20_000

# The memory that each row takes at the peak of a fit, beyond the input, is the sum of three parts.
_BYTES_PER_ROW = 1800
_BYTES_PER_COLUMN = 16  # two doubles, as the rows are gathered and then copied
_BYTES_PER_COORDINATE = 100
# The rows that a layout may take however little memory is allowed.
_FEWEST_ROWS = 1000

# The results of ``choose_layout_rows`` for each sample that is still in use. The inner key is the
# bytes of the row numbers that had to be included.
_CHOSEN = WeakKeyDictionary[Neighborhoods, dict[bytes, Neighborhoods]]()


@dataclass(frozen=True)
class LayoutLimit:
    """The settings that bound the number of rows in a layout."""

    coordinates: int  # how many are held for each row during the fit, which is more than are shown
    most: int | None = None  # the user's cap on the rows
    lays_out: bool = True  # if not, the rows only serve as anchors, and ``most`` alone counts
    has_tiles: bool = False  # whether tiles are available, which in a stream they are not
    on_dask: bool = False

    def allowed(self, n: int, like: Points, search: Search) -> int:
        """Return how many of n rows one process lays out. ``like`` holds points of their form."""
        wanted = min(n, self.most or n)
        if not self.lays_out:
            return wanted
        room = min(self._rows_in_memory(like), limits.LAYOUT_ROWS, _searchable_rows(like, search))
        if self.uses_tiles(n) and (self.on_dask or n > room):
            room = min(room, limits.TILE_ROWS)
        return min(wanted, room)

    def uses_tiles(self, n: int) -> bool:
        """Tell whether those of n rows that a sample leaves out go in tiles, or are only placed."""
        return self.lays_out and self.has_tiles and n <= (self.most or n)

    def _rows_in_memory(self, like: Points) -> int:
        """Return the most rows of this form that ``limits.MEMORY_BYTES`` has room for."""
        bytes_per_row = (
            _BYTES_PER_ROW
            + _BYTES_PER_COLUMN * row_width(like.rows)
            + _BYTES_PER_COORDINATE * self.coordinates
        )
        return max(_FEWEST_ROWS, int(limits.MEMORY_BYTES / bytes_per_row))


def _searchable_rows(like: Points, search: Search) -> int:
    """Return the most rows of this form whose neighbours the search can afford to find."""
    is_euclidean = isinstance(like, EuclideanPoints) and not like.fills_gaps
    if search.exact and is_euclidean:  # the cost is quadratic
        return int(np.sqrt(limits.OPERATIONS / (row_width(like.rows) + SELECTION_COST)))
    if not search.exact and (is_euclidean or isinstance(like, MetricPoints)):
        return limits.LAYOUT_ROWS
    return SAMPLE_ROWS


def choose_layout_rows(sample: Neighborhoods, including: Array | None = None) -> Neighborhoods:
    """Return the neighbourhoods of as many inliers as the source's limit allows.

    ``including`` holds row numbers that must be among them. The result may be the sample itself.
    Any other is searched once and remembered, however many layouts are made.
    """
    source = sample.source
    if source is None or source.limit is None:
        return sample
    if including is None:
        including = sample.rows[:0]
    inliers = np.flatnonzero(source.status == Status.INLIER)
    count = source.limit.allowed(len(inliers), sample.points, sample.search)
    has_enough = not sample.sampled or len(sample.origins.rows) >= count
    if has_enough and len(sample.points) <= count and np.isin(including, sample.rows).all():
        return sample
    remembered = _CHOSEN.setdefault(sample, {})
    key = including.tobytes()
    if key not in remembered:
        remembered[key] = _draw_and_search(sample, inliers, including, count)
    return remembered[key]


def _draw_and_search(
    sample: Neighborhoods, inliers: Array, including: Array, count: int
) -> Neighborhoods:
    """Add random ``inliers`` to the rows ``including`` up to ``count``, and search them all."""
    source = sample.source
    assert source is not None
    search = sample.search
    others = np.setdiff1d(inliers, including)
    room = max(0, count - len(including))
    chosen = np.union1d(including, others[search.sample(len(others), room)])
    points, numbers = gather_for_search(
        source.X, chosen, sample.points, source.metric, search, robust=source.screen is not None
    )
    k = sample.indices.shape[1]
    found = neighborhoods_of(points, numbers, search, k, sample.geometry)
    return replace(found, source=source, sampled=count < len(inliers))
