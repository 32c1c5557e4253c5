"""Principal components of any points whose distances are all known."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from lsde.arrays import Array
from lsde.graph.imputation import measured_means
from lsde.graph.points import Points
from lsde.spectrum import NEGLIGIBLE, leading_eigenpairs


def project(points: Points, some: Array, width: int, accuracy: float) -> Array:
    """All the points on the principal axes of some. Distances alone give classical scaling."""
    rows = points.vectors()
    if rows is None:
        squared = points.between(*np.meshgrid(some, np.arange(len(points)))) ** 2
        products = (squared[some].mean(axis=0) - squared) / 2
        products -= products.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(products[some])
        spread = values[-width:] > NEGLIGIBLE * values[-1]
        return products @ vectors[:, -width:] / np.sqrt(np.where(spread, values[-width:], np.inf))
    if not sparse.issparse(rows) and (missing := np.isnan(rows)).any():
        rows = np.where(missing, measured_means(rows), rows)
    chosen, mean = rows[some], rows[some].mean(axis=0)
    centred: LinearOperator = aslinearoperator(chosen if sparse.issparse(rows) else chosen - mean)
    if sparse.issparse(rows):
        centred -= aslinearoperator(np.ones((len(some), 1))) @ aslinearoperator(mean[None])
    if not (centred.T @ np.arange(len(some))).any():
        return np.zeros((len(points), 1))
    return rows @ leading_eigenpairs(centred.T, width, accuracy)[1]
