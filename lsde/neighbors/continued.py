"""A search that goes on from the lists of an earlier one, when points have been added since."""

from dataclasses import dataclass

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search

_LONGER = 3  # the new points' lists, over k; a point often lists one that does not list it back
_PROBES = 200
_RECALL = 0.9  # below which the old lists are given up


@dataclass(frozen=True)
class ContinuedSearch(Search):
    """The first points had the neighbours ``known``, some of which may have gone.

    Only the other points are searched for, and each is offered to those that it finds. The result
    is checked against a whole search of a sample, so stale lists cost time but do no harm.
    """

    known: Neighbors | None = None

    def neighbors(self, points: Points, k: int) -> Neighbors:
        if self.known is None or not _are_of(points, self.known, k):
            return super().neighbors(points, k)
        known, n = len(self.known.indices), len(points)
        near = self.refilled(points, Neighbors(*map(np.copy, self.known)), k)
        if known < n:
            found = self.neighbors_of(points, np.arange(known, n), _LONGER * k)
            near = Neighbors(*map(np.vstack, zip(_with_offers(near, found), found.first(k))))
        return near if self.recall(points, near) >= _RECALL else super().neighbors(points, k)


def _are_of(points: Points, lists: Neighbors, k: int) -> bool:
    """Whether these are lists of k for the first points, by a few of their distances."""
    count, length = lists.indices.shape
    if length != k or not _LONGER * k < count <= len(points):
        return False
    some = np.arange(count - 1, -1, -(count // _PROBES + 1))
    indices, distances = lists.take(some).first(1)
    is_same = np.isclose(points.between(some[:, None], indices), distances, rtol=1e-6, atol=0)
    return bool((is_same | np.isinf(distances)).all())


def _with_offers(near: Neighbors, found: Neighbors) -> Neighbors:
    """Enter the points that follow those of ``near`` in the lists of any that they ``found``."""
    known, k = near.indices.shape
    pairs, distances = found.pairs()
    is_nearer = distances < np.append(near.distances[:, -1], 0)[pairs[:, 1].clip(max=known)]
    order = np.lexsort((distances[is_nearer], pairs[is_nearer, 1]))
    (offered, taker), distances = pairs[is_nearer][order].T, distances[is_nearer][order]
    takers, first, row = np.unique(taker, return_index=True, return_inverse=True)
    rank = np.arange(len(taker)) - first[row]
    offers = Neighbors(np.zeros((len(takers), k), np.intp), np.full((len(takers), k), np.inf))
    fits = rank < k
    offers.indices[row[fits], rank[fits]] = known + offered[fits]
    offers.distances[row[fits], rank[fits]] = distances[fits]
    both = Neighbors(*map(np.hstack, zip(near.take(takers), offers)))
    near.indices[takers], near.distances[takers] = both.in_order().first(k)
    return near
