"""Linear, polynomial and Gaussian kernels, scaled so that they can be mixed."""

import numpy as np
from scipy import sparse
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.utils.extmath import row_norms

from lsde.runtime.arrays import Array, Rows, dense


def base_kernel(rows: Rows, training: Rows, kind: str, gamma: float | None, degree: int) -> Array:
    """The kernel between rows and training rows, with a mean diagonal of 1 on the latter."""
    if not sparse.issparse(training) and np.isnan(training.sum() + rows.sum()):
        # Kernels of distances over the shared columns would not be positive semidefinite.
        imputer = KNNImputer(keep_empty_features=True).fit(training)
        rows, training = imputer.transform(dense(rows)), imputer.transform(training)
    mean = training.mean(axis=0)
    if sparse.issparse(training):  # which must stay sparse, so the products are centred instead
        rows = sparse.csr_array(rows, dtype=np.float64)
    else:
        rows, training, mean = dense(rows) - mean, training - mean, 0 * mean
    left, right = (side @ mean - mean @ mean / 2 for side in (rows, training))
    norms = row_norms(training, squared=True) - 2 * right
    variance = norms.mean() or 1.0
    gamma = gamma or 1 / (2 * variance)
    if kind == "rbf":
        return rbf_kernel(rows, training, gamma)
    products = linear_kernel(rows, training) - left[:, None] - right
    if kind == "linear":
        return products / variance
    return (1 + gamma * products) ** degree / ((1 + gamma * norms) ** degree).mean()
