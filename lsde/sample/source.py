"""All the rows of a fit, in memory or on Dask, and what part each of them plays."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.blocks import take_rows
from lsde.data.conversion import LARGEST
from lsde.data.far_groups import refuse_far_groups
from lsde.data.filled import FilledPoints
from lsde.data.imputation import check_columns_meet, fill_gaps
from lsde.data.points import EuclideanPoints, Metric, Points
from lsde.data.precomputed import points_from_distances
from lsde.data.sources import own_copy, points_from_rows
from lsde.neighbors.search import Search
from lsde.outliers.screen import Screen
from lsde.runtime.arrays import Array, Rows, dense
from lsde.sample.layout_limit import LayoutLimit


class Status(IntEnum):
    """Every row gets a place on the map. Only inliers shape it."""

    INLIER = 0
    OUTLIER = 1
    HUB = 2  # near to all rows
    VAGUE = 3  # too few of its values were measured


class Beside(NamedTuple):
    """The rows that a given graph belongs to. They do not shape the map, but place new rows."""

    X: Rows
    metric: Metric
    points: Points  # all of them
    own_distances: bool  # whether the graph has distances that are not those between these rows


@dataclass(frozen=True)
class Source:
    X: Rows
    metric: Metric
    status: Array  # of each row
    screen: Screen | None = None  # if the fit is robust
    scores: Array | None = None
    sample_scores: Array | None = None  # of the rows that the screen was made from
    # Pairs of rows whose entry in a table was impossible, the worst first. X has others instead.
    overruled: Array = field(default_factory=lambda: np.zeros((0, 2), np.intp))
    limit: LayoutLimit | None = None  # on a layout's rows; with none, it takes the sample
    beside: Beside | None = None  # if X is a graph
    judged_by_graph: bool = False  # whether a given graph has distances that X does not
    names: tuple[object, ...] = ()  # of the columns, where no estimator keeps them

    @property
    def tiled(self) -> bool:
        """Whether the rows that a layout's sample leaves out are laid out in tiles."""
        return self.limit is not None and self.limit.tiles(len(self.status))

    @property
    def inliers(self) -> Array | None:
        """Their mask, or None for all rows, which spares sending it to every task."""
        return None if (mask := self.status == Status.INLIER).all() else mask

    def gather(self, numbers: Array, search: Search) -> tuple[Points, Array]:
        return gather(self.X, numbers, self.metric, search, self.screen is not None)


def gather(
    X: Rows, numbers: Array, metric: Metric, search: Search, robust: bool
) -> tuple[Points, Array]:
    """These rows of X as a point set in memory, and their numbers. Vague rows are left out.

    Far groups are refused, unless the fit is ``robust`` and may yet find them to be outliers.
    """
    n = X.shape[0]
    rows = take_rows(X, np.arange(n) if metric == "precomputed" else numbers, search.workers)
    size = max(float(rows.max()), -float(rows.min()))
    if 0 < size < 1 / LARGEST and metric not in ("cosine", "correlation"):
        raise ValueError(
            f"Every value in X is below {1 / LARGEST:g}, too small to square. Rescale it."
        )
    points: Points
    if metric == "nan_euclidean" and not sparse.issparse(rows := own_copy(rows, metric)):
        check_columns_meet(rows)
        points = FilledPoints(rows)
    elif metric == "precomputed":
        points = points_from_distances(rows)
        points = points if len(numbers) == n else points.take(numbers)
    else:
        points = points_from_rows(rows, metric)
    if not robust:
        refuse_far_groups(points, points.rows)
    elif not points.complete:
        raise ValueError(
            "robust=True and OutlierDetector need the distances between a point's neighbours, "
            "which a sparse graph lacks. Pass the rows or a dense matrix."
        )
    if not points.fills_gaps:
        return points, numbers
    rows, vague = fill_gaps(rows)
    return FilledPoints(rows[~vague]), numbers[~vague]


def gather_many(
    X: Rows, numbers: Array, like: Points, metric: Metric, search: Search, robust: bool
) -> tuple[Points, Array]:
    """The same, ready for a search of them all. Rows that are searched by cells stay narrow."""
    if not search.would_index(like, len(numbers)):
        return gather(X, numbers, metric, search, robust)
    rows = dense(take_rows(X, numbers, search.workers))
    rows = like.in_blocks(lambda adapted: adapted, rows) if like.spherical else rows
    points = search.indexed(EuclideanPoints(rows, like.spherical, like.centred))
    refuse_far_groups(points, points.rows)
    return points, numbers
