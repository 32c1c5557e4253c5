"""Choose and build the subclass of ``Points`` that suits an input and a metric."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

from lsde.data.conversion import check_block
from lsde.data.metric import IncompletePoints, MetricPoints
from lsde.data.points import EuclideanPoints, Metric, Points, scale_to_unit_length
from lsde.data.precomputed import looks_like_distances, points_from_distances
from lsde.exceptions import warn
from lsde.runtime.arrays import Rows, dense

# "sqeuclidean" is among these because the solve needs lengths, and so takes its square root.
_EUCLIDEAN_METRICS = "euclidean", "l2", "minkowski", "sqeuclidean"
# These are half the squared Euclidean distance between rows of unit length. Here too the solve
# takes the lengths.
_SPHERICAL_METRICS = "cosine", "correlation"
# These can measure sparse rows. "correlation" cannot, as centring a row fills it.
_SPARSE_METRICS = *_EUCLIDEAN_METRICS, "cosine", "nan_euclidean", "cityblock", "l1", "manhattan"

# Sparse input is made dense, which opens the quicker searches to it at a cost in memory, unless it
# has more columns than this ...
_MOST_DENSE_COLUMNS = 2000
# ... or more entries than this, zeros included, which are 320 MB in double precision.
_MOST_DENSE_ENTRIES = 4e7


def points_from_input(X: ArrayLike, metric: Metric | None) -> Points:
    """Check a user's input, and return its points.

    A ``metric`` of None means the Euclidean one, but refuses input that looks like distances.
    """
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
    """Return a point set that holds a copy of these checked rows of coordinates."""
    rows = copy_as_float64(rows, metric)
    if metric in _SPHERICAL_METRICS:
        centred = metric == "correlation"
        return EuclideanPoints(scale_to_unit_length(rows, centred), spherical=True, centred=centred)
    if metric in _EUCLIDEAN_METRICS:
        return EuclideanPoints(rows)
    if metric == "nan_euclidean":
        # Checked rows are sparse only if they have no missing values.
        return EuclideanPoints(rows) if sparse.issparse(rows) else IncompletePoints(rows)
    if metric in PAIRWISE_BOOLEAN_FUNCTIONS and not np.isin(rows, (0, 1)).all():
        warn(
            "boolean_metric",
            f"metric={metric!r} reads every value but 0 as true. Pass booleans to choose yourself.",
        )
    return MetricPoints(rows, metric)


def copy_as_float64(rows: Rows, metric: Metric) -> Rows:
    """Return a copy of the rows in double precision. Only wide or large sparse rows stay sparse."""
    n, columns = rows.shape
    if sparse.issparse(rows):
        is_large = n * columns > _MOST_DENSE_ENTRIES
        is_wide = columns > _MOST_DENSE_COLUMNS
        if metric in _SPARSE_METRICS and (is_large or is_wide):
            return sparse.csr_array(rows, dtype=np.float64, copy=True)
        if is_large:
            raise ValueError(
                f"metric={metric!r} needs dense rows, and this sparse input is too large to "
                "convert unasked. Pass X.toarray(), or use the Euclidean, cosine or Manhattan "
                "metric."
            )
    return np.array(dense(rows), dtype=np.float64, order="C")
