"""Linear, polynomial and Gaussian kernels, scaled so that they can be mixed."""

import numpy as np
from scipy import sparse
from sklearn.impute import KNNImputer
from sklearn.utils.extmath import row_norms

from lsde.numerics.arrays import Array, Rows, dense


def base_kernel(rows: Rows, training: Rows, kind: str, gamma: float | None, degree: int) -> Array:
    """The kernel between rows and training rows, with a mean diagonal of 1 on the latter."""
    if not sparse.issparse(training) and np.isnan(training.sum() + rows.sum()):
        # Kernels of distances over the shared columns would not be positive semidefinite.
        imputer = KNNImputer(keep_empty_features=True).fit(training)
        rows, training = imputer.transform(dense(rows)), imputer.transform(training)
    products, norms, training_norms = _centred_products(rows, training)
    variance = training_norms.mean() or 1.0
    gamma = gamma or 1 / (2 * variance)
    if kind == "linear":
        return products / variance
    if kind == "poly":
        return (1 + gamma * products) ** degree / ((1 + gamma * training_norms) ** degree).mean()
    return np.exp(-gamma * (norms[:, None] + training_norms - 2 * products).clip(0))


def _centred_products(rows: Rows, training: Rows) -> tuple[Array, Array, Array]:
    """Inner products and squared norms about the training rows' mean."""
    mean = training.mean(axis=0)
    if not sparse.issparse(training):
        left, right = dense(rows) - mean, training - mean
        return left @ right.T, row_norms(left, squared=True), row_norms(right, squared=True)
    rows = sparse.csr_array(rows, dtype=np.float64)
    left, right = (side @ mean - mean @ mean / 2 for side in (rows, training))
    norms = row_norms(rows, squared=True) - 2 * left, row_norms(training, squared=True) - 2 * right
    return dense(rows @ training.T) - left[:, None] - right, *norms
