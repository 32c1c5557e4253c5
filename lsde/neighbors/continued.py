"""A search that updates the lists of an earlier one, after points have been added or removed."""

from dataclasses import dataclass

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array

# The neighbours that are sought for a new point, as a multiple of k. An old point learns of a new
# one only by being found, and a point often lists one that does not list it back.
_LIST_LENGTH_FACTOR = 3
# The most old points whose nearest distance is measured again, to test that the old lists belong to
# these points. The test is only there to spare a useless update, so a few are enough.
_CHECKED_POINTS = 200
# The relative error that is allowed in those distances, a little above that of single precision.
_DISTANCE_TOLERANCE = 1e-6
# The share of the true neighbours below which the updated lists are given up for a whole search.
# A higher one keeps the lists more exact, and has a stream search all its rows more often.
_LEAST_RECALL = 0.9


@dataclass(frozen=True)
class ContinuedSearch(Search):
    """A search that starts from ``known``, the lists of the first points, which may have gaps.

    Only the later points and the lists with gaps are searched for, and each later point is offered
    to the lists of those that it finds. The result is checked against a whole search for a sample,
    so stale lists cost time but do no harm.
    """

    known: Neighbors | None = None

    def neighbors(self, points: Points, k: int) -> Neighbors:
        """Return the k nearest of every point, from the known lists if those can serve."""
        if self.known is None or not _can_continue(self.known, points, k):
            return super().neighbors(points, k)
        near = Neighbors(np.copy(self.known.indices), np.copy(self.known.distances))
        near = self.refill(points, near, k)
        old_count = len(near.indices)
        if old_count < len(points):
            new = np.arange(old_count, len(points))
            found = self.neighbors_of(points, new, _LIST_LENGTH_FACTOR * k)
            _offer_new_points(near, found)
            near = Neighbors.concatenate([near, found.first(k)])
        if self.recall(points, near) >= _LEAST_RECALL:
            return near
        return super().neighbors(points, k)


def _can_continue(known: Neighbors, points: Points, k: int) -> bool:
    """Return whether these are lists of k for enough of the first points, by a few distances."""
    count, length = known.indices.shape
    if length != k or not _LIST_LENGTH_FACTOR * k < count <= len(points):
        return False
    stride = count // _CHECKED_POINTS + 1
    checked = np.arange(count - 1, -1, -stride)
    nearest, listed_distances = known.take(checked).first(1)
    true_distances = points.between(checked[:, None], nearest)
    agrees = np.isclose(true_distances, listed_distances, rtol=_DISTANCE_TOLERANCE, atol=0)
    return bool((agrees | np.isinf(listed_distances)).all())


def _offer_new_points(near: Neighbors, found: Neighbors) -> None:
    """Enter each new point in the lists of the old points that it found, if it is near enough.

    ``near`` holds the lists of the old points, and is changed in place. ``found`` holds those of
    the new points, which are numbered after the old.
    """
    old_count, k = near.indices.shape
    pairs, distances = found.pairs()
    finders, targets = pairs.T
    # An offer must beat the target's last neighbour. The limit of 0 rules out all new targets.
    limits = np.append(near.distances[:, -1], 0)
    is_nearer = distances < limits[targets.clip(max=old_count)]
    takers, offers = _lists_by_target(
        targets[is_nearer], old_count + finders[is_nearer], distances[is_nearer], k
    )
    combined = Neighbors(
        np.hstack([near.indices[takers], offers.indices]),
        np.hstack([near.distances[takers], offers.distances]),
    )
    near.put(takers, combined.in_order().first(k))


def _lists_by_target(
    targets: Array, offered: Array, distances: Array, k: int
) -> tuple[Array, Neighbors]:
    """Return the distinct targets, and for each a list of the k nearest points offered to it."""
    order = np.lexsort((distances, targets))
    distinct, starts, row = np.unique(targets[order], return_index=True, return_inverse=True)
    rank = np.arange(len(order)) - starts[row]
    fits = rank < k
    lists = Neighbors(np.zeros((len(distinct), k), np.intp), np.full((len(distinct), k), np.inf))
    lists.indices[row[fits], rank[fits]] = offered[order[fits]]
    lists.distances[row[fits], rank[fits]] = distances[order[fits]]
    return distinct, lists
