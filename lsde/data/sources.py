"""The point set that some input describes under a metric."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from lsde.data.conversion import check_block
from lsde.data.incomplete import IncompletePoints
from lsde.data.metric import MetricPoints
from lsde.data.points import EuclideanPoints, Metric, Points, directions
from lsde.data.precomputed import looks_like_distances, points_from_distances
from lsde.exceptions import warn
from lsde.runtime.arrays import Rows, dense

# "sqeuclidean", "cosine" and "correlation" are squared lengths, and rods take the lengths.
_EUCLIDEAN = "euclidean", "l2", "minkowski", "sqeuclidean", "cosine", "correlation"
_MAY_STAY_SPARSE = *_EUCLIDEAN[:-1], "nan_euclidean", "cityblock", "l1", "manhattan"
_SPARSE_COLUMNS, _SPARSE_ENTRIES = 2000, 4e7  # sparse input past either stays sparse


def points_from_input(X: ArrayLike, metric: Metric | None) -> Points:
    """None is the Euclidean metric, for input that cannot be mistaken for distances."""
    rows = check_block(X, metric or "euclidean")
    if metric is None and looks_like_distances(rows):
        raise ValueError(
            "X looks like a matrix of distances. Pass metric='precomputed' if it is, or "
            "metric='euclidean' if it holds rows."
        )
    if metric == "precomputed":
        return points_from_distances(rows)
    return points_from_rows(rows, metric or "euclidean")


def points_from_rows(rows: Rows, metric: Metric) -> Points:
    """Copy rows of coordinates into a point set."""
    rows = own_copy(rows, metric)
    if metric in ("cosine", "correlation"):
        centred = metric == "correlation"
        return EuclideanPoints(directions(rows, centred), spherical=True, centred=centred)
    if metric in _EUCLIDEAN or (metric == "nan_euclidean" and sparse.issparse(rows)):
        return EuclideanPoints(rows)
    if metric == "nan_euclidean":
        return IncompletePoints(rows)
    if metric in PAIRWISE_BOOLEAN_FUNCTIONS and not np.isin(rows, (0, 1)).all():
        warn(
            "boolean_metric",
            f"metric={metric!r} reads every value but 0 as true. Pass booleans to choose yourself.",
        )
    return MetricPoints(rows, metric)


def own_copy(rows: Rows, metric: Metric) -> Rows:
    """Only large sparse input stays sparse."""
    n, columns = rows.shape
    too_many = n * columns > _SPARSE_ENTRIES
    if sparse.issparse(rows) and metric in _MAY_STAY_SPARSE:
        if too_many or columns > _SPARSE_COLUMNS:
            return sparse.csr_array(rows, dtype=np.float64, copy=True)
    elif sparse.issparse(rows) and too_many:
        raise ValueError(
            f"metric={metric!r} needs dense rows, and this sparse input is too large to convert "
            "unasked. Pass X.toarray(), or use the Euclidean, cosine or Manhattan metric."
        )
    return np.array(dense(rows), dtype=np.float64, order="C")
