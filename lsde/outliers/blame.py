"""Split a row's oddness among its columns."""

import numpy as np
from scipy import sparse

from lsde.data.points import EuclideanPoints, Points
from lsde.outliers.figures import WIDE
from lsde.outliers.residuals import nearest_others
from lsde.runtime.arrays import Array, Rows, dense, slices

_NOISE = 0.3  # of a neighbourhood's variance in a column, plus its mean variance in all
_FREEDOM, _ROUNDS = 4, 4  # of Student's distribution, and of its reweighted fit
_BLOCK_ENTRIES = 1_000_000


def shares_by_column(task: tuple[Points, Array], rows: Rows) -> Array:
    """Split each row's squared residuals. The task has the table's column for each scaled one."""
    points, origins = task
    squares = _squared_residuals(points, rows)
    shares = squares @ sparse.eye_array(origins.max() + 1, format="csr")[origins]
    shares += 1e-300  # a row that is just as predicted has equal shares
    return shares / shares.sum(axis=1, keepdims=True)


def _squared_residuals(points: Points, rows: Rows) -> Array:
    """Return the square of each value's offset from what the nearest points would predict.

    The prediction is the neighbours' mean, moved along their own spread to match the row. The
    errors are taken to have heavy tails, so a few wrong values do not drag the others' prediction.
    """
    blocks = slices(rows.shape[0], _BLOCK_ENTRIES // (WIDE * rows.shape[1]))
    squares = np.vstack([_residuals(points, points.adapt(rows[block])) ** 2 for block in blocks])
    return np.where(np.isnan(dense(rows)), 0, squares)


def _residuals(points: Points, queries: Rows) -> Array:
    found = nearest_others(points, queries, WIDE)[0]
    is_listed = np.isfinite(found.distances)
    is_listed[:, 0] = True  # if it is alone, a point stands for itself
    weights = (is_listed / is_listed.sum(axis=1, keepdims=True))[:, :, None]
    near = dense(points.rows[found.indices.ravel()]).reshape(*found.indices.shape, -1)
    offsets = np.nan_to_num(dense(queries)[:, None] - near)
    residuals = offset = (weights * offsets).sum(axis=1)
    spread = np.sqrt(weights) * (offsets - offset[:, None])
    variances = np.square(spread).sum(axis=1)
    noise = _NOISE * (variances + variances.mean(axis=1, keepdims=True)) + 1e-300
    if isinstance(points, EuclideanPoints) and points.spherical:
        # One wrong value changes a row's length, and so all its normalised values, by one factor.
        mean = (weights * near).sum(axis=1, keepdims=True)
        spread = np.concatenate([spread, mean], axis=1)
    for _ in range(_ROUNDS):
        weighted = spread / (noise + residuals**2 / _FREEDOM)[:, None]
        system = weighted @ spread.mT + np.eye(spread.shape[1])
        moves = np.linalg.solve(system, weighted @ offset[:, :, None])
        residuals = offset - (moves.mT @ spread)[:, 0]
    return residuals
