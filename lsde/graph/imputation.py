"""Fill the gaps in rows so that each lies as nearly as it can on its neighbours' plane."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from lsde.arrays import Array, slices

_ROUNDS = 3
_RIDGE = 1e-3  # of a neighbourhood's variance
_STEPS = 30  # of conjugate gradients; each carries a value one or two neighbourhoods further


def measured_means(rows: Array) -> Array:
    """The first guess at a gap: its column's mean, or zero if nothing in it was measured."""
    present = ~np.isnan(rows)
    return rows.sum(axis=0, where=present) / present.sum(axis=0).clip(1)


def fill_gaps(rows: Array, missing: Array, neighbors: Array) -> Array:
    """Improve the first guesses at the ``missing`` entries, in place."""
    if not missing.any() or not neighbors.size:
        return rows
    _settle(rows, missing, neighbors, np.full(neighbors.shape, 1 / neighbors.shape[1]))
    for _ in range(_ROUNDS):
        blocks = slices(len(rows), 1_000_000 // (rows.shape[1] * neighbors.shape[1]))
        weights = [_weights(rows[neighbors[b]] - rows[b, None], missing[b]) for b in blocks]
        _settle(rows, missing, neighbors, np.vstack(weights))
    return rows


def _weights(offsets: Array, missing: Array) -> Array:
    """The affine combination of its neighbours that best gives each row's measured values."""
    offsets *= ~missing[:, None]
    gram, k = offsets @ offsets.mT, offsets.shape[1]
    gram /= np.einsum("nii->n", gram).clip(1e-300)[:, None, None]
    weights = np.linalg.solve(gram + _RIDGE * np.eye(k), np.ones(k))
    return weights / weights.sum(axis=1, keepdims=True)


def _settle(rows: Array, missing: Array, neighbors: Array, weights: Array) -> None:
    """Least squares, over the gaps, in each row's departure from that combination."""
    n, k = neighbors.shape
    entries = weights.ravel(), neighbors.ravel(), np.arange(n + 1) * k
    departure, changes = sparse.eye_array(n) - sparse.csr_array(entries, (n, n)), 0 * rows

    def gradient(values: Array) -> Array:
        return (departure.T @ (departure @ values))[missing]

    def response(gaps: Array) -> Array:
        changes[missing] = gaps
        return gradient(changes)

    operator = LinearOperator((missing.sum(),) * 2, response, dtype=float)
    rows[missing] -= cg(operator, gradient(rows), rtol=1e-3, maxiter=_STEPS)[0]
