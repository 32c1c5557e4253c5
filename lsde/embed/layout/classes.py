"""Let labels shape a layout: rows draw together within their class, which gets its own ground."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.labels import Labels
from lsde.data.points import Points
from lsde.embed.layout.seams import dealt
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, offsets

_SPREADINGS = 12  # steps along the neighbours, by which labels reach unlabelled rows


class Membership(NamedTuple):
    """Each row's class, or its likeliest, and how sure that is."""

    labels: Labels
    sureness: Array

    @classmethod
    def of(cls, labels: Labels, near: Neighbors) -> "Membership":
        classes, known = labels.classes, labels.classes >= 0
        if known.all() or not known.any():
            return cls(labels, 1.0 * known)
        votes = given = sparse.csr_array((np.ones(known.sum()), classes[known], offsets(known)))
        listed = np.isfinite(near.distances)
        by_rank = (listed / np.arange(1, listed.shape[1] + 1))[listed]
        links = sparse.csr_array(
            (by_rank, near.indices[listed], offsets(listed.sum(axis=1))), (len(known),) * 2
        )
        links = links + links.T
        steps = sparse.diags_array(~known / links.sum(axis=1)) @ links
        for _ in range(_SPREADINGS):
            votes = given + steps @ votes
            votes = votes * (votes > 1e-3)  # or each row would hold every class
        # A tight class would otherwise win more than its share.
        votes = sparse.csr_array(votes * (given.sum(axis=0) / votes.sum(axis=0).clip(1)))
        most, mass = votes.max(axis=1).toarray().ravel(), votes.sum(axis=1)
        # Few votes reach a group that has no label of its own.
        sureness = most / np.maximum(mass, np.median(mass[~known]) / 2).clip(1e-150)
        likeliest = np.where(most > 0, votes.argmax(axis=1), -1)
        return cls(labels._replace(classes=likeliest), np.where(known, 1, sureness))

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
        stretch = self.labels.stretch ** (self.sureness[:, None] * self.sureness[near.indices])
        others = np.where(differ | (classes[:, None] < 0), near.distances * stretch, np.inf)
        both = Neighbors(np.hstack([own.indices, near.indices]), np.hstack([own.distances, others]))
        return both.without(np.isinf(both.distances)).first(k)

    def outline(self, outline: Array) -> Array:
        """Each class shrinks towards a share of the ground, near where its rows were."""
        classes = np.unique(self.labels.classes, return_inverse=True)[1]
        sizes = np.bincount(classes)
        means = sparse.csr_array((1 / sizes[classes], (classes, np.arange(len(classes)))))
        inside = outline - (centres := (means @ outline)[classes])
        targets = (means @ dealt(outline, centres + 1e-6 * inside))[classes]
        # A class that is spread all over the outline must fit into its share.
        room = outline.var(axis=0).sum() * sizes / len(classes)
        shrunk = np.sqrt(room / np.maximum(room, means @ (inside**2).sum(axis=1)).clip(1e-300))
        pull = min(1, 2 * self.labels.weight) * self.sureness[:, None]
        return outline + pull * (targets + shrunk[classes, None] * inside - outline)
