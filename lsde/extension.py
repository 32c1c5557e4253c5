"""Place rows on a map by writing them as affine combinations of nearby points."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lsde.arrays import Array, Rows, dense, slices
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import EuclideanPoints, Points, gram_from_distances

_RIDGE = 0.01
_WIDEST = 200  # neighbours to try when the nearest all tie
_BLOCK_ROWS = 2048


def _affine_weights(gram: Array, distances: Array, horizon: Array) -> Array:
    """Minimise |x - sum w_j x_j|^2 + 0.01 sum (w_j r_j / (1 - r_j / horizon))^2 with sum w = 1.

    A weight fades to 0 as its point reaches the horizon and rises to 1 as x reaches its point, so
    the map is continuous and reproduces the points.
    """
    present = np.isfinite(distances)
    r = np.where(present, distances, 0)
    unit = np.maximum(r.max(axis=1, keepdims=True), 1e-150)
    r = np.maximum(r / unit, 1e-30)
    taper = np.where(present, 1 - r * unit / np.maximum(horizon[:, None], 1e-150), 0).clip(0)
    scale = np.ascontiguousarray((taper / r).T)
    system = np.multiply(gram.transpose(1, 2, 0), scale / unit.T, order="C")
    system *= (scale / unit.T)[:, None]
    np.einsum("iin->in", system)[:] += _RIDGE
    weights = np.ascontiguousarray((scale * _solve_all(system, scale.copy())).T)
    return weights / weights.sum(axis=1, keepdims=True)


def _solve_all(systems: Array, loads: Array) -> Array:
    """Solve, in place, positive definite systems that run along the last axis.

    LAPACK would take a global lock for each small system, and threads would gain nothing.
    """
    size = len(loads)
    for i in range(size):
        later = slice(i + 1, None)
        factors = systems[i, later] / systems[i, i]
        systems[later, later] -= factors[:, None] * systems[i, later]
        loads[later] -= factors * loads[i]
    for i in reversed(range(size)):
        loads[i] /= systems[i, i]
        loads[:i] -= systems[:i, i] * loads[i]
    return loads


@dataclass(frozen=True)
class Extension:
    """Points with known coordinates. Each row is placed alone, whatever comes with it."""

    points: Points
    coordinates: Array

    def weights(self, queries: Rows, k: int = NEIGHBORS) -> sparse.csr_array:
        """One row of weights over the points for each adapted query."""
        found = Neighbors(*self.points.nearest(queries, min(k + 1, len(self.points))))
        if np.isinf(found.distances[:, 0]).any():
            raise ValueError(
                "A row has no stored distance to any point of the model. Store its distances to "
                "its nearest training rows."
            )
        horizon = np.full(len(found.indices), np.inf)
        if len(self.points) > k:
            horizon = found.distances[:, k].copy()
        tied = found.distances[:, 0] >= horizon * (1 - 1e-12)
        horizon[tied] = np.inf
        weights = self.weights_over(queries, found.first(k), horizon)
        if not tied.any() or k >= _WIDEST:
            return weights
        spread = sparse.eye_array(len(tied), format="csc")[:, tied]
        wider = spread @ self.weights(queries[np.flatnonzero(tied)], 2 * k)
        return sparse.csr_array(weights * ~tied[:, None] + wider)

    def weights_over(self, queries: Rows, found: Neighbors, horizon: Array) -> sparse.csr_array:
        if not self.points.complete:  # only the map knows how its points are spaced
            placed = self.coordinates[found.indices]
            apart = np.linalg.norm(placed[:, :, None] - placed[:, None], axis=-1)
            gram = gram_from_distances(found.distances, apart)
        else:
            gram = self.points.gram(queries, *found)
        weights = _affine_weights(gram, found.distances, horizon)
        n, k = weights.shape
        entries = weights.ravel(), found.indices.ravel(), np.arange(n + 1) * k
        return sparse.csr_array(entries, shape=(n, len(self.points)))

    def place(self, queries: Rows) -> Array:
        return self.weights(queries) @ self.coordinates

    def invert(self, coordinates: Array) -> Array:
        """The same construction the other way: from the map to rows."""
        if not self.points.has_coordinates:
            raise ValueError(
                "inverse_transform needs rows to interpolate, and metric='precomputed' gives none. "
                "Fit on the rows themselves."
            )
        reverse = Extension(EuclideanPoints(self.coordinates), self.coordinates)
        blocks = slices(len(coordinates), _BLOCK_ROWS)
        return np.vstack(
            [dense(reverse.weights(coordinates[b]) @ self.points.rows) for b in blocks]
        )
