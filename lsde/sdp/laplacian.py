"""Weighted graph Laplacians and their second eigenvalue."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, SuperLU, eigsh, splu

from lsde.runtime.arrays import Array
from lsde.sdp.cholesky import Triangle

_DENSE_BELOW, _CROWDED = 120, 5000  # points

Solve = Callable[[Array], Array]


def laplacian(n: int, edges: Array, weights: Array, shift: float = 0.0) -> sparse.csc_array:
    """L(w) - shift I."""
    (i, j), nodes = edges.T, np.arange(n)
    degrees = np.bincount(i, weights, n) + np.bincount(j, weights, n)
    values = np.concatenate([-weights, -weights, degrees - shift])
    places = np.concatenate([i, j, nodes]), np.concatenate([j, i, nodes])
    return sparse.csc_array((values, places), shape=(n, n))


def symmetric_factor(matrix: sparse.csc_array) -> SuperLU:
    """LDL' in all but name: SuperLU with its pivots kept on the diagonal."""
    # Minimum degree takes quadratic time on a point that is tied to most others.
    ordering = "COLAMD" if np.diff(matrix.indptr).max() > _CROWDED else "MMD_AT_PLUS_A"
    return splu(matrix, ordering, diag_pivot_thresh=0.0, options={"SymmetricMode": True})


def factor_above(n: int, edges: Array, weights: Array, shift: float, wide: bool) -> Solve | None:
    """Solve with L(w) - shift I away from the constant vector, or None if that is not definite."""
    return (_dense_factor if wide else _sparse_factor)(n, edges, weights, shift)


def _dense_factor(n: int, edges: Array, weights: Array, shift: float) -> Solve | None:
    matrix = Triangle.of_sparse(laplacian(n, edges, weights, shift), (1 + shift) / n)
    return matrix.solve if matrix.factor() else None


def _sparse_factor(n: int, edges: Array, weights: Array, shift: float) -> Solve | None:
    """For a positive shift, by inertia: only the constant vector may be negative."""
    try:
        factor = symmetric_factor(laplacian(n, edges, weights, shift))
    except RuntimeError:  # a zero pivot proves nothing
        return None
    symmetric = np.array_equal(factor.perm_r, factor.perm_c)
    return factor.solve if symmetric and np.count_nonzero(factor.U.diagonal() <= 0) == 1 else None


def connectivity(n: int, edges: Array, weights: Array, wide: bool = False) -> float:
    """The second eigenvalue of L(w) for positive weights on a connected graph.

    The sparse factor of a ``wide`` graph might fill in, so it gets a dense one.
    """
    # Ground the most firmly held point. On a loose one, the rest would be singular to rounding.
    places, firmest = np.arange(n), np.bincount(edges.ravel(), weights.repeat(2), n).argmax()
    places[firmest], places[-1] = n - 1, firmest
    grounded = laplacian(n, places[edges], weights)[:-1, :-1]
    if n < _DENSE_BELOW:
        grounded_inverse = np.linalg.inv(grounded.toarray())
        return 1 / np.linalg.eigvalsh(_pseudoinverse(grounded_inverse.dot)(np.eye(n)))[-1]
    # Very unequal weights can defeat Cholesky's method by rounding, where elimination goes on.
    definite = wide and (root := Triangle.of_sparse(grounded)).factor()
    solve = root.solve if definite else symmetric_factor(grounded).solve
    operator = LinearOperator((n, n), _pseudoinverse(solve), dtype=float)
    start = np.random.default_rng(0).normal(size=n)
    # The operator is definite and its top eigenvalue well posed, so only patience is needed. Many
    # points on a few hubs have thousands of nearly equal ones, which need not be told apart.
    options = {"v0": start, "ncv": 8, "tol": 1e-7 if n < _CROWDED else 1e-3, "maxiter": 10**6}
    return 1 / eigsh(operator, 1, return_eigenvectors=False, **options)[0]


def _pseudoinverse(solve_grounded: Solve) -> Solve:
    def apply(loads: Array) -> Array:
        potentials = np.zeros_like(loads)
        potentials[:-1] = solve_grounded((loads - loads.mean(axis=0))[:-1])
        return potentials - potentials.mean(axis=0)

    return apply


def proven_connectivity(
    n: int, edges: Array, weights: Array, width: float, wide: bool = False
) -> float:
    """A lower bound on lambda_2(L(w)), within ``width`` times itself, or 0 if it is not positive.

    The weights may be signed, so an eigenvalue iteration alone could miss a negative eigenvalue.
    The proof is a factorisation; inverse iteration only proposes the next shift to try.
    """
    if not np.isfinite(weights).all():
        return 0.0
    high = np.inf
    factor_below = partial(factor_above, n, edges, weights, wide=wide)
    for low in (1 - width / 2, 1 - 1e-4, 0.99, 0.5, 1e-2, 1e-4, 1e-6):
        if (solve := factor_below(low)) is not None:
            break
        high = low
    else:
        return 0.0
    probes = np.random.default_rng(0).normal(size=(n, min(3, n - 1)))
    for attempt in range(100):
        for _ in range(3):
            probes = solve(probes)
            probes = np.linalg.qr(probes - probes.mean(axis=0))[0]
        quotients = weights @ (probes[edges[:, 0]] - probes[edges[:, 1]]) ** 2
        high = min(high, quotients.min())
        if high - low <= width * low:
            break
        shift = (low + high) / 2 if attempt % 2 else high * (1 - width / 2)
        if (closer := factor_below(shift)) is None:
            high = shift
        else:
            low, solve = shift, closer
    return float(low)
