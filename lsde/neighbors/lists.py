"""Each point's nearest neighbours among the others."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.runtime.arrays import Array, offsets

NEIGHBORS = 12  # enough to fit a plane or an affine combination
ATTRACTED = 15  # that a layout draws together
TIE = 1e-9  # relative difference below which two distances count as equal


class Neighbors(NamedTuple):
    """(n, k) arrays, nearest first. A missing neighbour has an infinite distance."""

    indices: Array
    distances: Array

    def first(self, k: int) -> "Neighbors":
        return Neighbors(self.indices[:, :k], self.distances[:, :k])

    def take(self, rows: Array) -> "Neighbors":
        return Neighbors(self.indices[rows], self.distances[rows])

    def pairs(self) -> tuple[Array, Array]:
        """Every (point, neighbour) pair, with its distance."""
        known = np.isfinite(self.distances)
        own = np.arange(len(known)).repeat(np.count_nonzero(known, axis=1))
        return np.column_stack([own, self.indices[known]]), self.distances[known]

    def mutual_pairs(self) -> Array:
        listed = self.listed()
        return np.column_stack((listed * listed.T).nonzero()).astype(np.intp)

    def listed(self) -> sparse.csr_array:
        n, known = len(self.indices), np.isfinite(self.distances)
        pattern = (a.astype(np.int32) for a in (self.indices[known], offsets(known.sum(axis=1))))
        return sparse.csr_array((self.distances[known], *pattern), (n, n))

    def edges(self) -> tuple[Array, Array]:
        """The same with each pair once, the lower point first. No distance may be zero."""
        listed = self.listed()
        upper = sparse.triu(listed.maximum(listed.T), 1)
        return np.column_stack(upper.coords).astype(np.intp), upper.data

    def parts(self) -> Array:
        """Labels of the groups of points that have no neighbour in another."""
        return csgraph.connected_components(self.listed(), directed=False)[1]

    def reach(self) -> Array:
        """The distance to each point's last neighbour."""
        return self.distances.max(axis=1, initial=0, where=np.isfinite(self.distances))

    def spacing(self, k: int) -> Array:
        """Each point's mean distance to its k nearest, or 0 if it has none."""
        distances = self.distances[:, :k]
        if distances.size and np.isfinite(sums := np.einsum("ij->i", distances)).all():
            return sums / distances.shape[1]
        known = np.isfinite(distances)
        return distances.sum(axis=1, where=known) / known.sum(axis=1).clip(1)

    def spread_sample(self, count: int) -> Array:
        """About ``count`` points, from crowded to isolated, whatever the order of the rows."""
        return np.argsort(self.distances.sum(axis=1))[:: len(self.indices) // count + 1]

    def none_empty(self) -> "Neighbors":
        """A point that has no neighbour lists itself, at the usual distance."""
        if not len(alone := np.flatnonzero(np.isinf(self.distances[:, :1]))):
            return self
        indices, distances = self.indices.copy(), self.distances.copy()
        indices[alone, 0], distances[alone, 0] = alone, np.median(self.spacing(1)) or 1
        return Neighbors(indices, distances)

    def among(self, kept: Array) -> "Neighbors":
        """The lists of these points, ascending, with gaps at the end for those that have gone."""
        place = np.full(len(self.indices), -1)
        place[kept] = np.arange(len(kept))
        near = Neighbors(place[self.indices[kept]], self.distances[kept])
        if len(short := np.flatnonzero((near.indices < 0).any(axis=1))):
            closed = near.take(short).without(near.indices[short] < 0)
            near.indices[short], near.distances[short] = closed.indices.clip(0), closed.distances
        return near

    def without(self, dropped: Array) -> "Neighbors":
        """Close the gaps that dropping these entries leaves."""
        return Neighbors(self.indices, np.where(dropped, np.inf, self.distances)).in_order()

    def of_others(self, own: Array) -> "Neighbors":
        """Shorten each list by the point ``own`` itself, or if that is not listed, by its last."""
        dropped = self.indices == own[:, None]
        dropped[:, -1] = ~dropped[:, :-1].any(axis=1)
        return Neighbors(*(column[~dropped].reshape(len(own), -1) for column in self))

    def in_order(self) -> "Neighbors":
        """Sort each list by distance."""
        order = np.argsort(self.distances, axis=1, kind="stable")
        return Neighbors(*(np.take_along_axis(a, order, 1) for a in self))
