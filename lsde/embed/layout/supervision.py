"""Let class labels shape a layout.

Labels act in two ways. Distances between classes are stretched before each row's neighbours are
chosen, so rows draw together within their class. And each class gets a region of its own in the
*outline*, the overall shape to which the layout is tied. Unlabelled rows take part through label
propagation (Zhu and Ghahramani, 2002), which gives each a *score* for each class.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.labels import Labels
from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, offsets

# The leading columns of the outline, in which the classes get their regions.
_REGION_COLUMNS = 2
# The steps of label propagation, and so the most edges over which it carries a label. More would
# reach rows that are farther from any label, at the cost of a sparse product each.
_PROPAGATION_STEPS = 12
# The steps of plain averaging after those, so that no single neighbour decides a row's class.
_SMOOTHING_STEPS = 2
# The score at or below which an entry is dropped, where a label has 1. Without this floor each row
# would come to hold every class.
_NEGLIGIBLE_SCORE = 1e-3
# The total score, over the median among unlabelled rows, below which a row is that much less sure
# of its class. Little reaches a group that has no label of its own.
_WELL_REACHED = 0.5
# The label weight from which a class moves all the way to its region. Under a lesser one it moves
# in proportion.
_FULL_PULL_WEIGHT = 0.5
# The share of a row's offset from its class's centre that is kept when regions are given out. It
# only breaks the ties among the rows of one class.
_TIE_BREAK = 1e-6


class Membership(NamedTuple):
    """Each row's class, or its likeliest, and two measures from 0 to 1 of how sure that is.

    Both measures are 1 for a labelled row. The likeliest class is judged as if all classes were
    equally common. Otherwise the members of a rare class, whose neighbours are mostly of others,
    would be left behind when it moves away.
    """

    labels: Labels  # with -1 only for the rows that no label reaches
    # The class's share of the row's scores, with equal priors. The row follows its class this far
    # in the outline.
    likeness: Array
    # The lesser of that and the share with each class weighted by its labels. The row gives up its
    # neighbours of other classes this far.
    sureness: Array

    @classmethod
    def of(cls, labels: Labels, near: Neighbors) -> "Membership":
        """Infer the classes of the unlabelled rows from their neighbours."""
        is_labelled = labels.classes >= 0
        if is_labelled.all() or not is_labelled.any():
            return cls(labels, is_labelled.astype(float), is_labelled.astype(float))
        one_hot = sparse.csr_array(
            (np.ones(is_labelled.sum()), labels.classes[is_labelled], offsets(is_labelled))
        )
        scores = _propagate_labels(one_hot, is_labelled, near)

        totals = scores.sum(axis=1)
        usual_total = np.median(totals[~is_labelled]).clip(1e-150)
        reached = (totals / (_WELL_REACHED * usual_total)).clip(max=1)
        likelihood = sparse.csr_array(scores * (1 / scores.sum(axis=0).clip(1e-150)))
        posterior = sparse.csr_array(likelihood * one_hot.sum(axis=0))
        likeliest = likelihood.argmax(axis=1)
        likeness = reached * _share_of(likeliest, likelihood)
        sureness = np.minimum(likeness, _share_of(likeliest, posterior))

        inferred = np.where(totals > 0, likeliest, -1)
        return cls(
            labels._replace(classes=np.where(is_labelled, labels.classes, inferred)),
            np.where(is_labelled, 1, likeness),
            np.where(is_labelled, 1, sureness),
        )

    def guide_neighbors(self, points: Points, near: Neighbors, search: Search) -> Neighbors:
        """Return each row's nearest, once the distances between classes have been stretched."""
        classes = self.labels.classes
        within = _nearest_within_classes(classes, points, near, search)
        # Of the old neighbours, only those that the search within a class cannot find are added.
        is_across = (classes[:, None] != classes[near.indices]) | (classes[:, None] < 0)
        stretch = self.labels.stretch_at(self.sureness[:, None] * self.sureness[near.indices])
        across = np.where(is_across, near.distances * stretch, np.inf)
        candidates = Neighbors(
            np.hstack([within.indices, near.indices]), np.hstack([within.distances, across])
        )
        return candidates.without(np.isinf(candidates.distances)).first(near.indices.shape[1])

    def guide_outline(self, outline: Array) -> Array:
        """Return the outline with each class drawn towards a region of its own.

        The region lies near where the class was, and its area is in proportion to its rows.
        """
        classes = np.unique(self.labels.classes, return_inverse=True)[1]
        sizes = np.bincount(classes)
        averaging = sparse.csr_array((1 / sizes[classes], (classes, np.arange(len(classes)))))
        centres = (averaging @ outline)[classes]
        from_centre = outline - centres
        region_centres = averaging @ _match_to_sites(outline, centres + _TIE_BREAK * from_centre)

        # A class that is spread all over the outline must shrink to fit into its region.
        region_variances = outline.var(axis=0).sum() * sizes / len(classes)
        variances = averaging @ (from_centre**2).sum(axis=1)
        shrinkage = np.sqrt(region_variances / np.maximum(region_variances, variances).clip(1e-300))
        targets = region_centres[classes] + shrinkage[classes, None] * from_centre

        pull = min(1, self.labels.weight / _FULL_PULL_WEIGHT) * self.likeness[:, None]
        return outline + pull * (targets - outline)


def _propagate_labels(
    one_hot: sparse.csr_array, is_labelled: Array, near: Neighbors
) -> sparse.csr_array:
    """Return the (n, classes) scores, by a random walk that weighs neighbours by 1 / rank."""
    n, k = near.distances.shape
    listed = np.isfinite(near.distances)
    rank_weights = np.broadcast_to(1 / np.arange(1, k + 1), (n, k))[listed]
    graph = sparse.csr_array(
        (rank_weights, near.indices[listed], offsets(listed.sum(axis=1))), (n, n)
    )
    graph = graph + graph.T
    walk = sparse.diags_array(1 / graph.sum(axis=1)) @ graph
    walk_of_unlabelled = sparse.diags_array((~is_labelled).astype(float)) @ walk

    scores = one_hot
    for _ in range(_PROPAGATION_STEPS):
        scores = one_hot + walk_of_unlabelled @ scores
        scores = scores * (scores > _NEGLIGIBLE_SCORE)
    for _ in range(_SMOOTHING_STEPS):
        scores = walk @ scores
        scores = scores * (scores > _NEGLIGIBLE_SCORE)
    return scores


def _share_of(classes: Array, scores: sparse.csr_array) -> Array:
    """Return the share of each row's scores that goes to its entry in ``classes``."""
    return scores[np.arange(len(classes)), classes] / scores.sum(axis=1).clip(1e-150)


def _nearest_within_classes(
    classes: Array, points: Points, near: Neighbors, search: Search
) -> Neighbors:
    """Return each row's nearest in its own class, in lists of the shape of ``near``.

    A row that has no class, or is alone in it, gets an empty list.
    """
    k = near.indices.shape[1]
    within = Neighbors(near.indices.copy(), np.full(near.distances.shape, np.inf))
    order = np.argsort(classes, kind="stable")
    boundaries = np.flatnonzero(np.diff(classes[order])) + 1
    for members in np.split(order, boundaries):
        if classes[members[0]] >= 0 and len(members) > 1:
            found, distances = search.neighbors(search.index_if_worthwhile(points.take(members)), k)
            within.indices[members, : found.shape[1]] = members[found]
            within.distances[members, : found.shape[1]] = distances
    return within


def _match_to_sites(sites: Array, wishes: Array) -> Array:
    """Give each row one of the ``sites``, near to its coordinates in ``wishes``, and return those.

    Both sets are halved along the same axes, again and again, until they pair off. Only the leading
    columns are matched, and the others keep their wishes.
    """
    n = len(sites)
    sites = sites[:, :_REGION_COLUMNS]
    site_order = np.arange(n)
    wish_order = np.arange(n)
    for level in range(n.bit_length() - 1):
        # Each order is cut into 2^level equal groups, and each group is sorted along one axis.
        groups = np.arange(n) * 2**level // n
        axes = _widest_axes(sites[site_order], groups)[groups]
        site_order = site_order[_argsort_within(groups, sites[site_order, axes])]
        wish_order = wish_order[_argsort_within(groups, wishes[wish_order, axes])]
    matched = wishes.copy()
    matched[wish_order, :_REGION_COLUMNS] = sites[site_order]
    return matched


def _widest_axes(Y: Array, groups: Array) -> Array:
    """Return the column of Y in which each group varies most. ``groups`` ascends from 0."""
    counts = np.bincount(groups)
    firsts = offsets(counts)[:-1]
    sums = np.add.reduceat(Y, firsts)
    squares = np.add.reduceat(Y**2, firsts)
    return (squares - sums**2 / counts[:, None]).argmax(axis=1)


def _argsort_within(groups: Array, keys: Array) -> Array:
    """Return the order that sorts by the integers ``groups``, and within each by ``keys``."""
    fractions = (keys - keys.min()) / (2 * np.ptp(keys) or 1)  # from 0 to a half
    return np.argsort(groups + fractions)
