"""The whole input of a fit, in memory or on Dask, and the loading of some rows as ``Points``."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.blocks import take_rows
from lsde.data.conversion import LARGEST_VALUE
from lsde.data.far_groups import refuse_far_groups
from lsde.data.imputation import FilledPoints, fill_gaps, refuse_disjoint_columns
from lsde.data.point_factory import copy_as_float64, points_from_rows
from lsde.data.points import EuclideanPoints, Metric, Points
from lsde.data.precomputed import points_from_distances
from lsde.neighbors.search import Search
from lsde.outliers.screen import Screen
from lsde.runtime.arrays import Array, Rows, dense

if TYPE_CHECKING:  # that module imports this one
    from lsde.sample.layout_rows import LayoutLimit


class Status(IntEnum):
    """The part that a row plays in a fit. All rows are mapped, but only inliers shape the map."""

    INLIER = 0
    OUTLIER = 1
    HUB = 2  # it is near to all rows, and would tie them together
    VAGUE = 3  # too few of its values were measured to tell where it belongs


class RowsOfGraph(NamedTuple):
    """The rows that a given graph belongs to. They do not shape the map, but place new rows."""

    X: Rows
    metric: Metric
    points: Points  # all the rows of X, in memory
    own_distances: bool  # whether the graph has distances that are not those between these rows


@dataclass(frozen=True)
class Source:
    """All the rows of the input, and what the first stage has learned about them."""

    X: Rows
    metric: Metric
    status: Array  # the ``Status`` of each row
    # Only a robust fit has these three: its outlier screen, the score of each row, and the scores
    # of the sample that the screen was made from.
    screen: Screen | None = None
    scores: Array | None = None
    sample_scores: Array | None = None
    # The pairs of row numbers whose entry in a table of distances was impossible, the worst first.
    # X holds their replacements.
    overruled: Array = field(default_factory=lambda: np.zeros((0, 2), np.intp))
    limit: "LayoutLimit | None" = None  # without one, a layout takes the rows of the sample
    rows_of_graph: RowsOfGraph | None = None  # set if X is a graph that came with its rows
    # Whether the map's quality is measured against a given graph, whose distances are not X's.
    judged_by_graph: bool = False
    names: tuple[object, ...] = ()  # the column names, for stages that run without an estimator

    @property
    def tiled(self) -> bool:
        """Whether the rows that a layout's sample leaves out are laid out in tiles."""
        return self.limit is not None and self.limit.uses_tiles(len(self.status))

    @property
    def inliers(self) -> Array | None:
        """The mask of the inliers, or None if all rows are, so that no task need be sent one."""
        is_inlier = self.status == Status.INLIER
        return None if is_inlier.all() else is_inlier

    def points_of(self, numbers: Array, search: Search) -> tuple[Points, Array]:
        """Load the rows with these ascending numbers, and return what ``gather_points`` does."""
        return gather_points(self.X, numbers, self.metric, search, robust=self.screen is not None)


def gather_points(
    X: Rows, numbers: Array, metric: Metric, search: Search, robust: bool
) -> tuple[Points, Array]:
    """Load the rows of X with these ascending numbers. Return them as points, and their numbers.

    Missing values are filled in, and rows that have too few measured values are left out. Groups of
    rows that lie extremely far apart are refused, unless the fit is ``robust`` and may yet find one
    of them to be outliers.
    """
    n = X.shape[0]
    rows = take_rows(X, np.arange(n) if metric == "precomputed" else numbers, search.workers)
    _refuse_tiny_values(rows, metric)
    if metric == "nan_euclidean":
        rows = copy_as_float64(rows, metric)

    points: Points
    if metric == "nan_euclidean" and not sparse.issparse(rows):
        refuse_disjoint_columns(rows)
        points = FilledPoints(rows)
    elif metric == "precomputed":
        points = points_from_distances(rows)
        if len(numbers) != n:
            points = points.take(numbers)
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
    rows, is_vague = fill_gaps(rows)
    return FilledPoints(rows[~is_vague]), numbers[~is_vague]


def gather_for_search(
    X: Rows, numbers: Array, like: Points, metric: Metric, search: Search, robust: bool
) -> tuple[Points, Array]:
    """Load rows as ``gather_points`` does, but indexed if they are enough to be searched by cells.

    ``like`` holds a few points of the same input. Indexed rows are not widened to double precision.
    """
    if not search.would_index(like, len(numbers)):
        return gather_points(X, numbers, metric, search, robust)
    rows = dense(take_rows(X, numbers, search.workers))
    if like.spherical:  # adapting the rows scales them to unit length
        rows = like.in_blocks(lambda adapted: adapted, rows)
    points = search.index_if_worthwhile(EuclideanPoints(rows, like.spherical, like.centred))
    if not robust:
        refuse_far_groups(points, points.rows)
    return points, numbers


def _refuse_tiny_values(rows: Rows, metric: Metric) -> None:
    """Refuse rows whose squares would underflow, unless the metric ignores their size."""
    largest = max(float(rows.max()), -float(rows.min()))
    if 0 < largest < 1 / LARGEST_VALUE and metric not in ("cosine", "correlation"):
        raise ValueError(
            f"Every value in X is below {1 / LARGEST_VALUE:g}, too small to square. Rescale it."
        )
