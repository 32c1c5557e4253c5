"""The leading eigenpairs of an operator."""

import numpy as np
from scipy.sparse.linalg import LinearOperator
from sklearn.exceptions import ConvergenceWarning

from lsde.exceptions import warn
from lsde.runtime.arrays import Array

_BLOCKS, _RESTARTS = 40, 20
NEGLIGIBLE = 1e-12  # eigenvalues below this share of the largest are rounding


def leading_eigenpairs(root: LinearOperator, count: int, accuracy: float) -> tuple[Array, Array]:
    """Of root root'. Block Lanczos finds repeated eigenvalues, unlike the single-vector form."""
    n, width = root.shape[0], count + 4
    if n <= 10 * width:
        values, vectors = np.linalg.eigh(root @ (root.T @ np.eye(n)))
        return values[::-1][:count], vectors[:, ::-1][:, :count]
    block = root @ np.random.default_rng(0).normal(size=(root.shape[1], width))
    for _ in range(_RESTARTS):
        basis = images = np.zeros((n, 0))
        for _ in range(min(_BLOCKS, n // width)):
            for _ in range(2):
                block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
            basis, block = np.hstack([basis, block]), root @ (root.T @ block)
            images = np.hstack([images, block])
            values, rotation = np.linalg.eigh(basis.T @ images)
            values, rotation = values[::-1][:count], rotation[:, ::-1][:, :width]
            vectors = basis @ rotation[:, :count]
            error = np.linalg.norm(images @ rotation[:, :count] - vectors * values) / values[0]
            if error <= accuracy:
                return values, vectors
        block = basis @ rotation
    warn(
        "eigenvectors",
        f"The kernel's eigenvectors converged only to {error:.0e}, as many of its eigenvalues are "
        "almost equal. No few coordinates describe it well; see explained_variance_ratio_.",
        ConvergenceWarning,
    )
    return values, vectors
