"""Attribute a row's oddness to its columns, by its residuals from what its neighbours predict.

The prediction is the neighbours' mean, moved within the span of their own deviations to match the
row. That is a ridge regression whose errors follow Student's t distribution, fitted by iteratively
reweighted least squares. The heavy tails keep a few wrong values from dragging the prediction of
the others.
"""

import numpy as np
from scipy import sparse

from lsde.data.points import EuclideanPoints, Points
from lsde.outliers.features import SCORE_NEIGHBORS
from lsde.outliers.residuals import nearest_others
from lsde.runtime.arrays import Array, Rows, dense, slices

# The variance of a column's error, as a share of the neighbours' variance in that column plus their
# mean variance in all. With less, the prediction would follow the row even into its wrong values.
# With more, it would stay at the neighbours' mean.
_NOISE_SHARE = 0.3
# The degrees of freedom of the t distribution. Fewer discount a large residual more.
_DEGREES_OF_FREEDOM = 4
# The rounds of reweighting, each of which solves one small system for every row.
_ROUNDS = 4
# The most entries in an array of one block's neighbours, which bounds the memory.
_BLOCK_ENTRIES = 1_000_000


def shares_by_column(task: tuple[Points, Array], rows: Rows) -> Array:
    """Return each input column's share of each row's squared residuals. A row's shares add up to 1.

    ``task`` holds the reference points, and for each of their columns the input column that it came
    from. A categorical column becomes several when it is scaled.
    """
    points, input_columns = task
    by_input_column = sparse.eye_array(input_columns.max() + 1, format="csr")[input_columns]
    shares = _squared_residuals(points, rows) @ by_input_column
    shares += 1e-300  # a row that is just as predicted has equal shares
    return shares / shares.sum(axis=1, keepdims=True)


def _squared_residuals(points: Points, rows: Rows) -> Array:
    """Return the square of each value's residual, or 0 where the value is missing."""
    blocks = slices(rows.shape[0], _BLOCK_ENTRIES // (SCORE_NEIGHBORS * rows.shape[1]))
    squares = np.vstack([_residuals(points, points.adapt(rows[block])) ** 2 for block in blocks])
    return np.where(np.isnan(dense(rows)), 0, squares)


def _residuals(points: Points, queries: Rows) -> Array:
    """Return the adapted rows less their predictions from their nearest points."""
    near = nearest_others(points, queries, SCORE_NEIGHBORS)[0]
    is_listed = np.isfinite(near.distances)
    is_listed[:, 0] = True  # if it is alone, a point stands for itself

    # Arrays with three axes are indexed by the query, the neighbour and the column.
    weights = (is_listed / is_listed.sum(axis=1, keepdims=True))[:, :, None]
    neighbor_rows = dense(points.rows[near.indices.ravel()]).reshape(*near.indices.shape, -1)
    offsets = np.nan_to_num(dense(queries)[:, None] - neighbor_rows)
    offset_from_mean = (weights * offsets).sum(axis=1)
    directions = np.sqrt(weights) * (offsets - offset_from_mean[:, None])
    variances = np.square(directions).sum(axis=1)
    noise = _NOISE_SHARE * (variances + variances.mean(axis=1, keepdims=True)) + 1e-300
    if isinstance(points, EuclideanPoints) and points.spherical:
        # One wrong value changes a row's length, and so all its normalised values, by one factor.
        # A move along the mean row accounts for that.
        mean_row = (weights * neighbor_rows).sum(axis=1, keepdims=True)
        directions = np.concatenate([directions, mean_row], axis=1)

    residuals = offset_from_mean
    for _ in range(_ROUNDS):
        weighted = directions / (noise + residuals**2 / _DEGREES_OF_FREEDOM)[:, None]
        system = weighted @ directions.mT + np.eye(directions.shape[1])
        coefficients = np.linalg.solve(system, weighted @ offset_from_mean[:, :, None])
        residuals = offset_from_mean - (coefficients.mT @ directions)[:, 0]
    return residuals
