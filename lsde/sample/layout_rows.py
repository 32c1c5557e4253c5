"""The rows that a layout takes: all of them, unless a limit is in the way."""

from dataclasses import dataclass, replace

import numpy as np

from lsde import limits
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Points
from lsde.exceptions import warn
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

    def wanted(self, n: int, like: Points, search: Search) -> int:
        """How many of n rows ``like`` these are to be laid out, if memory allows."""
        wanted = min(n, self.most or n)
        if not self.lays_out:
            return wanted
        wanted = min(wanted, limits.LAYOUT_ROWS)
        euclidean = isinstance(like, EuclideanPoints) and not like.fills_gaps
        if not euclidean and (search.exact or not isinstance(like, MetricPoints)):
            return min(wanted, SAMPLE_ROWS)  # their search is quadratic
        if search.exact:
            return min(wanted, int(np.sqrt(limits.OPERATIONS / (row_width(like.rows) + 50))))
        return wanted

    def allowed(self, n: int, like: Points, search: Search) -> int:
        each = _BYTES_A_ROW + _BYTES_A_COLUMN * row_width(like.rows)
        room = limits.MEMORY_BYTES / (each + _BYTES_A_COORDINATE * self.coordinates)
        return min(self.wanted(n, like, search), max(_FEWEST, int(room)) if self.lays_out else n)

    def rows_for(self, sample: Neighborhoods, anchors: Array) -> Neighborhoods:
        """These anchors, and as many inliers as are allowed. That may be the sample itself."""
        source, search, like = sample.source, sample.search, sample.points
        if source is None or sample.geometry is Geometry.GRAPH:
            return sample
        inliers = np.flatnonzero(source.status == Status.INLIER)
        count = self.allowed(len(inliers), like, search)
        if count < self.wanted(len(inliers), like, search):
            warn(
                f"Laying out all {len(inliers):,} rows would pass lsde.limits.MEMORY_BYTES, so "
                f"only {count:,} were, and the others were placed. Raise the limit for a finer map."
            )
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
