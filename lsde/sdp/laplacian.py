"""Weighted graph Laplacians and their second eigenvalue."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, SuperLU, eigsh, splu

from lsde.arrays import Array

_DENSE_BELOW = 120


def laplacian(n: int, edges: Array, weights: Array, shift: float = 0.0) -> sparse.csc_array:
    """L(w) - shift I."""
    (i, j), nodes = edges.T, np.arange(n)
    degrees = np.bincount(i, weights, n) + np.bincount(j, weights, n)
    values = np.concatenate([-weights, -weights, degrees - shift])
    places = np.concatenate([i, j, nodes]), np.concatenate([j, i, nodes])
    return sparse.csc_array((values, places), shape=(n, n))


def symmetric_factor(matrix: sparse.csc_array) -> SuperLU:
    """LDL' in all but name: SuperLU with its pivots kept on the diagonal."""
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})


def connectivity(n: int, edges: Array, weights: Array) -> float:
    """The second eigenvalue of L(w) for positive weights on a connected graph."""
    matrix = laplacian(n, edges, weights)
    if n < _DENSE_BELOW:
        grounded_inverse = np.linalg.inv(matrix.toarray()[:-1, :-1])
        return 1 / np.linalg.eigvalsh(_pseudoinverse(grounded_inverse.dot)(np.eye(n)))[-1]
    inverse = _pseudoinverse(symmetric_factor(matrix[:-1, :-1]).solve)
    operator = LinearOperator((n, n), inverse, dtype=float)
    start = np.random.default_rng(0).normal(size=n)
    # The operator is definite and its top eigenvalue well posed, so only patience is needed.
    options = {"v0": start, "ncv": 8, "tol": 1e-7, "maxiter": 10**6}
    return 1 / eigsh(operator, 1, return_eigenvectors=False, **options)[0]


def _pseudoinverse(solve_grounded: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def apply(loads: Array) -> Array:
        potentials = np.zeros_like(loads)
        potentials[:-1] = solve_grounded((loads - loads.mean(axis=0))[:-1])
        return potentials - potentials.mean(axis=0)

    return apply


def proven_connectivity(n: int, edges: Array, weights: Array, width: float) -> float:
    """A lower bound on lambda_2(L(w)), within ``width`` times itself, or 0 if it is not positive.

    The weights may be signed, so an eigenvalue iteration alone could miss a negative eigenvalue.
    The proof is by inertia; inverse iteration only proposes the next shift to try.
    """
    if not np.isfinite(weights).all():
        return 0.0
    high = np.inf
    for low in (1 - width / 2, 1 - 1e-4, 0.99, 0.5, 1e-2, 1e-4, 1e-6):
        if (factor := _factor_below(n, edges, weights, low)) is not None:
            break
        high = low
    else:
        return 0.0
    probes = np.random.default_rng(0).normal(size=(n, min(3, n - 1)))
    for attempt in range(100):
        for _ in range(3):
            probes = factor.solve(probes)
            probes = np.linalg.qr(probes - probes.mean(axis=0))[0]
        quotients = weights @ (probes[edges[:, 0]] - probes[edges[:, 1]]) ** 2
        high = min(high, quotients.min())
        if high - low <= width * low:
            break
        shift = (low + high) / 2 if attempt % 2 else high * (1 - width / 2)
        if (closer := _factor_below(n, edges, weights, shift)) is None:
            high = shift
        else:
            low, factor = shift, closer
    return float(low)


def _factor_below(n: int, edges: Array, weights: Array, shift: float) -> SuperLU | None:
    """Factor L(w) - shift I if the constant vector's is its only negative eigenvalue."""
    try:
        factor = symmetric_factor(laplacian(n, edges, weights, shift))
    except RuntimeError:  # a zero pivot proves nothing
        return None
    symmetric = np.array_equal(factor.perm_r, factor.perm_c)
    return factor if symmetric and np.count_nonzero(factor.U.diagonal() <= 0) == 1 else None
