"""Let labels shape a layout: rows draw together within their class, which gets its own ground."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.labels import Labels
from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, offsets

_PLANE = 2  # the columns in which classes get regions of their own
_SPREADINGS = 12  # steps along the neighbours, by which labels reach unlabelled rows
_SMOOTHINGS = 2  # further steps, so that no single neighbour decides a row's class
_NEGLIGIBLE = 1e-3  # a vote; without this floor each row would hold every class


class Membership(NamedTuple):
    """Each row's class, or its likeliest, and two measures from 0 to 1 of how sure that is.

    The likeliest class is judged as if all classes were equally common. Otherwise the members of a
    rare class, whose neighbours are mostly of others, would be left behind when it moves away.
    """

    labels: Labels
    likeness: Array  # how far a row follows its class in the outline
    sureness: Array  # how far it gives up neighbours of other classes; no more than its probability

    @classmethod
    def of(cls, labels: Labels, near: Neighbors) -> "Membership":
        classes, known = labels.classes, labels.classes >= 0
        if known.all() or not known.any():
            return cls(labels, 1.0 * known, 1.0 * known)
        given = sparse.csr_array((np.ones(known.sum()), classes[known], offsets(known)))
        votes = _propagated(given, known, near)
        # Few votes reach a group that has no label of its own.
        mass = votes.sum(axis=1)
        reached = (2 * mass / np.median(mass[~known]).clip(1e-150)).clip(max=1)
        evidence = sparse.csr_array(votes * (1 / votes.sum(axis=0).clip(1e-150)))
        posterior = sparse.csr_array(evidence * given.sum(axis=0))
        likeliest = evidence.argmax(axis=1)
        likeness = reached * _share_of(likeliest, evidence)
        sureness = np.minimum(likeness, _share_of(likeliest, posterior))
        classes = np.where(known, classes, np.where(mass > 0, likeliest, -1))
        return cls(
            labels._replace(classes=classes),
            np.where(known, 1, likeness),
            np.where(known, 1, sureness),
        )

    def neighbors(self, points: Points, near: Neighbors, search: Search) -> Neighbors:
        """The nearest, once the distances between classes have been stretched."""
        classes, k = self.labels.classes, near.indices.shape[1]
        own = Neighbors(near.indices.copy(), np.full(near.distances.shape, np.inf))
        order = np.argsort(classes, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
            if classes[members[0]] >= 0 and len(members) > 1:
                found, distances = search.neighbors(search.indexed(points.take(members)), k)
                columns = slice(found.shape[1])
                own.indices[members, columns] = members[found]
                own.distances[members, columns] = distances
        differ = classes[:, None] != classes[near.indices]
        stretch = self.labels.stretch_at(self.sureness[:, None] * self.sureness[near.indices])
        others = np.where(differ | (classes[:, None] < 0), near.distances * stretch, np.inf)
        both = Neighbors(np.hstack([own.indices, near.indices]), np.hstack([own.distances, others]))
        return both.without(np.isinf(both.distances)).first(k)

    def outline(self, outline: Array) -> Array:
        """Each class shrinks towards a share of the ground, near where its rows were."""
        classes = np.unique(self.labels.classes, return_inverse=True)[1]
        sizes = np.bincount(classes)
        means = sparse.csr_array((1 / sizes[classes], (classes, np.arange(len(classes)))))
        inside = outline - (centres := (means @ outline)[classes])
        targets = (means @ _dealt(outline, centres + 1e-6 * inside))[classes]
        # A class that is spread all over the outline must fit into its share.
        room = outline.var(axis=0).sum() * sizes / len(classes)
        shrunk = np.sqrt(room / np.maximum(room, means @ (inside**2).sum(axis=1)).clip(1e-300))
        pull = min(1, 2 * self.labels.weight) * self.likeness[:, None]
        return outline + pull * (targets + shrunk[classes, None] * inside - outline)


def _propagated(given: sparse.csr_array, known: Array, near: Neighbors) -> sparse.csr_array:
    """Label propagation (Zhu and Ghahramani, 2002): each row's votes for each class."""
    listed = np.isfinite(near.distances)
    by_rank = (listed / np.arange(1, listed.shape[1] + 1))[listed]
    links = sparse.csr_array(
        (by_rank, near.indices[listed], offsets(listed.sum(axis=1))), (len(known),) * 2
    )
    links = links + links.T
    walk = sparse.diags_array(1 / links.sum(axis=1)) @ links
    to_unlabelled, votes = sparse.diags_array(1.0 * ~known) @ walk, given
    for _ in range(_SPREADINGS):
        votes = given + to_unlabelled @ votes
        votes = votes * (votes > _NEGLIGIBLE)
    for _ in range(_SMOOTHINGS):
        votes = walk @ votes
        votes = votes * (votes > _NEGLIGIBLE)
    return votes


def _share_of(classes: Array, votes: sparse.csr_array) -> Array:
    """The share of each row's votes that go to its class."""
    return votes[np.arange(len(classes)), classes] / votes.sum(axis=1).clip(1e-150)


def _dealt(places: Array, wishes: Array) -> Array:
    """Give out these places in the plane, one to each row, so that each is near its wish.

    Both sets are halved along the same axes, again and again, until they pair off.
    """
    n, planes = len(places), (places[:, :_PLANE], wishes[:, :_PLANE])
    orders = [np.arange(n), np.arange(n)]
    for level in range(n.bit_length() - 1):
        cells = np.arange(n) * 2**level // n
        firsts, ordered = np.searchsorted(cells, np.arange(2**level)), planes[0][orders[0]]
        sums, squares = (np.add.reduceat(ordered**power, firsts) for power in (1, 2))
        axes = (squares - sums**2 / np.bincount(cells)[:, None]).argmax(axis=1)[cells]
        for at, plane in enumerate(planes):
            keys = plane[orders[at], axes]
            orders[at] = orders[at][
                np.argsort(cells + (keys - keys.min()) / (2 * np.ptp(keys) or 1))
            ]
    found = wishes.copy()
    found[orders[1], :_PLANE] = planes[0][orders[0]]
    return found
