"""Principal axes for any ``Points``: by PCA of rows, or by classical MDS of a distance table."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from lsde.data.imputation import measured_means
from lsde.data.points import Points
from lsde.data.precomputed import DistanceGraph, DistanceTable
from lsde.runtime.arrays import Array, Rows, dense, select_sparse_columns, slices
from lsde.runtime.eigen import NEGLIGIBLE_EIGENVALUE, leading_eigenpairs

# The values of dense rows that are centred and projected at a time. This trades the size of the
# temporary arrays against the number of calls.
_BLOCK_ENTRIES = 100_000


class Projection(NamedTuple):
    """The function (x - mean) @ axes, which takes adapted rows x to their principal coordinates.

    A missing value counts as its column's mean.
    """

    axes: Array  # one column for each principal axis
    mean: Array
    # For rows of distances: x is the squares of these columns.
    distance_columns: Array | None = None
    # For sparse rows: x is these columns, as the others were empty when the axes were found.
    sparse_columns: Array | None = None

    def __call__(self, rows: Rows) -> Array:
        if self.distance_columns is not None:
            rows = dense(rows[:, self.distance_columns]) ** 2
        if sparse.issparse(rows):
            if self.sparse_columns is not None:
                rows = select_sparse_columns(rows, self.sparse_columns)
            return rows @ self.axes - self.mean @ self.axes
        projected = np.empty((len(rows), self.axes.shape[1]))
        for block in slices(len(rows), _BLOCK_ENTRIES // max(1, rows.shape[1])):
            offsets = rows[block] - self.mean
            projected[block] = offsets @ self.axes
            if np.isnan(projected[block]).any():
                projected[block] = np.nan_to_num(offsets) @ self.axes
        return projected


def project(points: Points, some: Array, width: int, accuracy: float) -> Array:
    """Return all the points' coordinates on the principal axes of those at the indices ``some``."""
    projection = principal_projection(points.take(some), width, accuracy)
    return projection(points.rows)


def principal_projection(points: Points, width: int, accuracy: float) -> Projection:
    """Return the projection on at most ``width`` principal axes of the points.

    ``accuracy`` is the tolerance of the iterative eigensolver, which a table of distances does not
    use. A sparse graph has no axes, so its projection gives one column of zeros.
    """
    if isinstance(points, DistanceGraph):
        return Projection(np.zeros((0, 1)), np.zeros(0), distance_columns=np.zeros(0, np.intp))
    if isinstance(points, DistanceTable):
        return _classical_mds(points, width)
    return _pca(points.rows, width, accuracy)


def _classical_mds(points: DistanceTable, width: int) -> Projection:
    """Return the projection of classical MDS, which is linear in a row's squared distances."""
    squared = points.rows[:, points.columns] ** 2
    mean = squared.mean(axis=0)
    half_centred = (mean - squared) / 2
    values, vectors = np.linalg.eigh(half_centred - half_centred.mean(axis=1, keepdims=True))
    values = values[::-1][:width]
    vectors = vectors[:, ::-1][:, :width]
    # An infinite scale turns an axis with no real variance into zeros.
    scale = np.sqrt(np.where(values > NEGLIGIBLE_EIGENVALUE * values[0], values, np.inf))
    axes = (vectors.mean(axis=0) - vectors) / (2 * scale)
    return Projection(axes, mean, distance_columns=points.columns)


def _pca(rows: Rows, width: int, accuracy: float) -> Projection:
    """Return the projection of PCA. Sparse rows are centred implicitly, and so stay sparse."""
    n = rows.shape[0]
    sparse_columns = None
    centred: LinearOperator
    if sparse.issparse(rows):
        sparse_columns = np.union1d(0, rows.indices)  # column 0 keeps it from being empty
        rows = select_sparse_columns(rows, sparse_columns)
        mean = rows.mean(axis=0)
        mean_in_every_row = aslinearoperator(np.ones((n, 1))) @ aslinearoperator(mean[None])
        centred = aslinearoperator(rows) - mean_in_every_row
    else:
        mean = measured_means(rows)
        centred = aslinearoperator(np.nan_to_num(rows - mean))
    # One product with an uneven vector tests cheaply whether the rows differ at all.
    if (centred.T @ np.arange(n)).any():
        _, axes = leading_eigenpairs(centred.T, width, accuracy)
    else:
        axes = np.zeros((rows.shape[1], 1))
    return Projection(axes, mean, sparse_columns=sparse_columns)
