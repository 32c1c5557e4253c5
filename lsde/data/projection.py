"""Principal components of any points whose distances are all known."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from lsde.data.imputation import measured_means
from lsde.data.points import Points
from lsde.data.precomputed import DistanceGraph, DistanceTable
from lsde.runtime.arrays import Array, Rows, dense, in_columns, slices
from lsde.runtime.eigen import NEGLIGIBLE, leading_eigenpairs


class Projection(NamedTuple):
    """Takes adapted rows to principal axes. A missing value counts as its column's mean."""

    axes: Array
    mean: Array
    columns: Array | None = None  # for rows of distances: those whose squares are projected
    used: Array | None = None  # for sparse rows: the columns that the axes have

    def __call__(self, rows: Rows) -> Array:
        if self.columns is not None:
            rows = dense(rows[:, self.columns]) ** 2
        if sparse.issparse(rows):
            return (
                rows if self.used is None else in_columns(rows, self.used)
            ) @ self.axes - self.mean @ self.axes
        projected = np.empty((len(rows), self.axes.shape[1]))
        for block in slices(len(rows), 100_000 // max(1, rows.shape[1])):
            projected[block] = (offsets := rows[block] - self.mean) @ self.axes
            if np.isnan(projected[block]).any():
                projected[block] = np.nan_to_num(offsets) @ self.axes
        return projected


def principal_projection(points: Points, width: int, accuracy: float) -> Projection:
    """Distances alone give classical scaling. A graph of them has no axes."""
    if isinstance(points, DistanceGraph):
        return Projection(np.zeros((0, 1)), np.zeros(0), np.zeros(0, np.intp))
    if isinstance(points, DistanceTable):
        squared = points.rows[:, points.columns] ** 2
        products = (squared.mean(axis=0) - squared) / 2
        values, vectors = np.linalg.eigh(products - products.mean(axis=1, keepdims=True))
        values, vectors = values[::-1][:width], vectors[:, ::-1][:, :width]
        scale = np.sqrt(np.where(values > NEGLIGIBLE * values[0], values, np.inf))
        axes = (vectors.mean(axis=0) - vectors) / (2 * scale)
        return Projection(axes, squared.mean(axis=0), points.columns)
    rows, used = points.rows, None
    centred: LinearOperator
    if sparse.issparse(rows):
        rows = in_columns(rows, used := np.union1d(0, rows.indices))
        mean, ones = rows.mean(axis=0), aslinearoperator(np.ones((len(points), 1)))
        centred = aslinearoperator(rows) - ones @ aslinearoperator(mean[None])
    else:
        centred = aslinearoperator(np.nan_to_num(rows - (mean := measured_means(rows))))
    if not (centred.T @ np.arange(len(points))).any():
        return Projection(np.zeros((rows.shape[1], 1)), mean, used=used)
    return Projection(leading_eigenpairs(centred.T, width, accuracy)[1], mean, used=used)


def project(points: Points, some: Array, width: int, accuracy: float) -> Array:
    """All the points on the principal axes of some."""
    return principal_projection(points.take(some), width, accuracy)(points.rows)
