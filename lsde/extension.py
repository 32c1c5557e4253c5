"""Place rows on a map by writing them as affine combinations of nearby points."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lsde.arrays import Array, Rows, slices
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import EuclideanPoints, Points, gram_from_distances

_WIDEST = 200  # neighbours to try when the nearest all tie
_BLOCK_ROWS = 2048
_LAYOUT_COLUMNS = 4  # enough to tell layers apart


@dataclass(frozen=True)
class Extension:
    """Points with known coordinates. Each row is placed alone, whatever comes with it."""

    points: Points
    coordinates: Array
    layered: bool = True  # whether to ignore points that are near a row but far away on the map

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
        from lsde.weights import affine_weights

        if not self.points.complete:  # only the map knows how its points are spaced
            placed = self.coordinates[found.indices]
            apart = np.linalg.norm(placed[:, :, None] - placed[:, None], axis=-1)
            gram = gram_from_distances(found.distances, apart)
        else:
            gram = self.points.gram(queries, *found)
        layout = self.coordinates[:, : _LAYOUT_COLUMNS * self.layered]
        weights = affine_weights(gram, *found, horizon, layout)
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
        reverse = Extension(EuclideanPoints(self.coordinates), self.coordinates, layered=False)
        blocks = slices(len(coordinates), _BLOCK_ROWS)
        return np.vstack([self.points.blend(reverse.weights(coordinates[b])) for b in blocks])
