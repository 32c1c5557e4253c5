"""The rows that a layout takes: all of them, or the sample that its tiles start from."""

from dataclasses import dataclass, replace

import numpy as np

from lsde import limits
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.graph.geometry import Geometry
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, row_width
from lsde.sample.neighborhoods import Neighborhoods, neighborhoods_of
from lsde.sample.source import Status, gather_many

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

    def rows_for(self, sample: Neighborhoods, anchors: Array) -> Neighborhoods:
        """These anchors, and as many inliers as are allowed. That may be the sample itself."""
        source, search, like = sample.source, sample.search, sample.points
        if source is None or sample.geometry is Geometry.GRAPH:
            return sample
        inliers = np.flatnonzero(source.status == Status.INLIER)
        count = self.allowed(len(inliers), like, search)
        enough = not sample.sampled or len(sample.origins[0]) >= count
        if enough and len(like) <= count and np.isin(anchors, sample.rows).all():
            return sample
        others, robust = np.setdiff1d(inliers, anchors), source.screen is not None
        room = max(0, count - len(anchors))
        chosen = np.union1d(anchors, others[search.sample(len(others), room)])
        points, numbers = gather_many(source.X, chosen, like, source.metric, search, robust)
        wide = neighborhoods_of(
            points, numbers, search, sample.near.indices.shape[1], sample.geometry
        )
        return replace(wide, source=source, sampled=count < len(inliers))


def _searchable(like: Points, search: Search) -> int:
    """Rows, if their search is quadratic."""
    euclidean = isinstance(like, EuclideanPoints) and not like.fills_gaps
    if not euclidean and (search.exact or not isinstance(like, MetricPoints)):
        return SAMPLE_ROWS
    if search.exact:
        return int(np.sqrt(limits.OPERATIONS / (row_width(like.rows) + 50)))
    return limits.LAYOUT_ROWS
