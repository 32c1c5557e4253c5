"""The leading eigenpairs of a positive semidefinite operator, by restarted block Lanczos.

Unlike the single-vector form of Lanczos iteration, the block form finds repeated eigenvalues.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator
from sklearn.exceptions import ConvergenceWarning

from lsde.exceptions import warn
from lsde.runtime.arrays import Array

# An eigenvalue below this share of the largest is taken for rounding error.
NEGLIGIBLE_EIGENVALUE = 1e-12

# The vectors in a block beyond those that are wanted. More speed up the convergence of the last
# wanted ones, and make each step dearer.
_EXTRA_VECTORS = 4
# An operator whose order is at most so many times the width of a block is formed and decomposed
# whole, as a few blocks would span it anyway.
_DENSE_UP_TO_BLOCKS = 10
# The blocks in the Krylov basis before a restart. A longer basis converges in fewer products, but
# takes more memory and more work to keep orthogonal.
_BASIS_BLOCKS = 40
# The bases that are built before the iteration gives up with a warning.
_RESTARTS = 20


def leading_eigenpairs(root: LinearOperator, count: int, accuracy: float) -> tuple[Array, Array]:
    """Return the ``count`` largest eigenvalues of ``root @ root.T``, and their eigenvectors.

    The values descend, and the vectors are the columns of an (n, count) array. The iteration stops
    once the norm of their residuals is at most ``accuracy`` times the largest eigenvalue.
    """
    n = root.shape[0]
    width = count + _EXTRA_VECTORS
    if n <= _DENSE_UP_TO_BLOCKS * width:
        values, vectors = np.linalg.eigh(root @ (root.T @ np.eye(n)))
        return values[::-1][:count], vectors[:, ::-1][:, :count]

    block = root @ np.random.default_rng(0).normal(size=(root.shape[1], width))
    for _ in range(_RESTARTS):
        basis = np.zeros((n, 0))
        images = np.zeros((n, 0))  # the operator times the basis
        for _ in range(min(_BASIS_BLOCKS, n // width)):
            block = _orthonormalise(block, basis)
            basis = np.hstack([basis, block])
            block = root @ (root.T @ block)
            images = np.hstack([images, block])

            # Rayleigh-Ritz: the best approximations that the basis holds.
            values, rotation = np.linalg.eigh(basis.T @ images)
            values = values[::-1][:count]
            rotation = rotation[:, ::-1][:, :width]
            vectors = basis @ rotation[:, :count]
            error = np.linalg.norm(images @ rotation[:, :count] - vectors * values) / values[0]
            if error <= accuracy:
                return values, vectors
        block = basis @ rotation  # restart from the leading Ritz vectors
    warn(
        "eigenvectors",
        f"The kernel's eigenvectors converged only to {error:.0e}, as many of its eigenvalues are "
        "almost equal. No few coordinates describe it well; see explained_variance_ratio_.",
        ConvergenceWarning,
    )
    return values, vectors


def _orthonormalise(block: Array, basis: Array) -> Array:
    """Return orthonormal columns that span the part of ``block`` outside an orthonormal basis."""
    for _ in range(2):  # the second round removes what rounding leaves of the basis
        block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return block
