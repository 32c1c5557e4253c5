"""Lists of nearest neighbours, and the operations on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.runtime.arrays import Array, offsets

# The neighbours that describe the data around a point. They are enough to fit a plane or an affine
# combination, and more would reach farther from it.
NEIGHBORS = 12
# The neighbours that a layout draws towards each point, unless the user gives a number. Each costs
# time in the search and in every step of the layout.
LAYOUT_NEIGHBORS = 15
# The relative difference below which two distances count as equal. It is far above the rounding of
# double precision, so ties do not depend on how the distances were computed.
TIE_TOLERANCE = 1e-9


class Neighbors(NamedTuple):
    """A list of the k nearest points for each of n points or queries, the nearest first.

    A *gap* is a missing neighbour. It has an infinite distance, comes at the end of its list, and
    has an index that means nothing. The methods that treat the lists as a graph need one list for
    each of the points that the indices refer to.
    """

    indices: Array  # (n, k)
    distances: Array  # (n, k)

    @classmethod
    def concatenate(cls, parts: Sequence["Neighbors"]) -> "Neighbors":
        """Return the lists of all the parts, one part after another."""
        return cls(
            np.concatenate([part.indices for part in parts]),
            np.concatenate([part.distances for part in parts]),
        )

    # Choosing and changing lists

    def first(self, k: int) -> "Neighbors":
        """Return a view of the first k entries of each list."""
        return Neighbors(self.indices[:, :k], self.distances[:, :k])

    def take(self, rows: Array) -> "Neighbors":
        """Return the lists at these positions. The indices in them are not renumbered."""
        return Neighbors(self.indices[rows], self.distances[rows])

    def put(self, rows: Array, lists: "Neighbors") -> None:
        """Overwrite the lists at these positions, in place."""
        self.indices[rows] = lists.indices
        self.distances[rows] = lists.distances

    def reorder(self, columns: Array) -> "Neighbors":
        """Return from each list the entries at the positions in its row of ``columns``."""
        return Neighbors(
            np.take_along_axis(self.indices, columns, 1),
            np.take_along_axis(self.distances, columns, 1),
        )

    def in_order(self) -> "Neighbors":
        """Return the lists sorted by distance. Equal distances keep their order."""
        return self.reorder(np.argsort(self.distances, axis=1, kind="stable"))

    def without(self, dropped: Array) -> "Neighbors":
        """Return the lists with the entries of the mask ``dropped`` turned into gaps at the end."""
        return Neighbors(self.indices, np.where(dropped, np.inf, self.distances)).in_order()

    def without_self(self, own: Array) -> "Neighbors":
        """Return lists that are one shorter, without the point ``own[i]`` in list i.

        A list that does not hold its own point loses its last entry.
        """
        dropped = self.indices == own[:, None]
        dropped[:, -1] = ~dropped[:, :-1].any(axis=1)
        return Neighbors(
            self.indices[~dropped].reshape(len(own), -1),
            self.distances[~dropped].reshape(len(own), -1),
        )

    def among(self, kept: Array) -> "Neighbors":
        """Return the lists of the points ``kept``, an ascending array, once the others have gone.

        The indices become positions in ``kept``, and the neighbours that have gone become gaps.
        """
        position = np.full(len(self.indices), -1)
        position[kept] = np.arange(len(kept))
        near = Neighbors(position[self.indices[kept]], self.distances[kept])
        shortened = np.flatnonzero((near.indices < 0).any(axis=1))
        if len(shortened):
            indices, distances = near.take(shortened)
            distances = np.where(indices < 0, np.inf, distances)
            # A sort by distance would reorder the neighbours that tie but for rounding.
            gaps_last = np.argsort(np.isinf(distances), axis=1, kind="stable")
            near.put(shortened, Neighbors(indices.clip(0), distances).reorder(gaps_last))
        return near

    def with_self_if_alone(self) -> "Neighbors":
        """Return lists in which a point with no neighbour lists itself.

        It does so at the median distance from a point to its nearest neighbour.
        """
        alone = np.flatnonzero(np.isinf(self.distances[:, :1]))
        if not len(alone):
            return self
        filled = Neighbors(self.indices.copy(), self.distances.copy())
        filled.indices[alone, 0] = alone
        filled.distances[alone, 0] = np.median(self.spacing(1)) or 1
        return filled

    # The lists as a graph

    def pairs(self) -> tuple[Array, Array]:
        """Return every (point, neighbour) pair as an (m, 2) array, and the pairs' distances."""
        known = np.isfinite(self.distances)
        owners = np.arange(len(known)).repeat(np.count_nonzero(known, axis=1))
        return np.column_stack([owners, self.indices[known]]), self.distances[known]

    def to_sparse(self) -> sparse.csr_array:
        """Return the sparse (n, n) matrix whose row i holds the distances to i's neighbours."""
        n = len(self.indices)
        known = np.isfinite(self.distances)
        columns = self.indices[known].astype(np.int32)
        row_starts = offsets(known.sum(axis=1)).astype(np.int32)
        return sparse.csr_array((self.distances[known], columns, row_starts), (n, n))

    def mutual_pairs(self) -> Array:
        """Return the pairs that list each other at a positive distance, both ways round."""
        matrix = self.to_sparse()
        return np.column_stack((matrix * matrix.T).nonzero()).astype(np.intp)

    def edges(self) -> tuple[Array, Array]:
        """Return each pair of neighbours once, with the lower index first, and their distances.

        No distance may be zero, or its pair would be lost.
        """
        matrix = self.to_sparse()
        upper = sparse.triu(matrix.maximum(matrix.T), 1)
        return np.column_stack(upper.coords).astype(np.intp), upper.data

    def parts(self) -> Array:
        """Label each point with its connected component in the neighbour graph."""
        return csgraph.connected_components(self.to_sparse(), directed=False)[1]

    # Local scale

    def reach(self) -> Array:
        """Return each point's distance to its farthest listed neighbour, or 0 if it has none."""
        return self.distances.max(axis=1, initial=0, where=np.isfinite(self.distances))

    def spacing(self, k: int) -> Array:
        """Return each point's mean distance to its k nearest, or 0 if it has none."""
        distances = self.distances[:, :k]
        if distances.size:
            sums = np.einsum("ij->i", distances)
            if np.isfinite(sums).all():  # there are no gaps, so no mask is needed
                return sums / distances.shape[1]
        known = np.isfinite(distances)
        return distances.sum(axis=1, where=known) / known.sum(axis=1).clip(1)

    def sample_by_density(self, count: int) -> Array:
        """Return the positions of at most ``count`` points, evenly spaced in rank of density.

        They run from the most crowded to the most isolated, whatever the order of the rows.
        """
        stride = len(self.indices) // count + 1
        return np.argsort(self.distances.sum(axis=1))[::stride]
