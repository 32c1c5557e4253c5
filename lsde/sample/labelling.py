"""Prepare the user's class labels for a layout: make copies agree, and refuse what is no class.

A class is a number from 0, and -1 marks an unlabelled row.
"""

import numpy as np

from lsde.data.blocks import map_rows
from lsde.data.labels import Classes, Labels
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, Rows, row_hashes
from lsde.sample.neighborhoods import Neighborhoods

# Up to so many classes are taken on trust, even if they are random.
_TRUSTED_CLASSES = 30
# The fewest labelled rows with a labelled neighbour from which more classes can be judged.
_FEWEST_PAIRS = 30
# If a lower share of the rows are in the class of their nearest labelled neighbour, the labels look
# like ids or a noisy quantity.
_SCATTERED_SHARE = 0.15
# If at least this share are, the classes are compact, and pass whatever their order.
_COMPACT_SHARE = 0.8
# Between those shares, the labels look like a smooth quantity if the median difference in rank
# between neighbouring classes is at most 1, or this share of the classes. By chance it is 0.29.
_SUCCESSIVE_SHARE = 0.03


def labels_for(sample: Neighborhoods, classes: Classes, weight: float) -> Labels:
    """Return the labels of all the input rows. Copies share coordinates, so they get one label."""
    row_classes = classes.numbers.copy()
    if sample.sampled:  # the sample does not know the copies among the other rows
        assert sample.source is not None
        workers = sample.search.workers
        keys = map_rows(_keys_of_block, None, sample.source.X, workers, "Matching copies")
        copy_groups = np.unique(keys, return_inverse=True)[1]
        row_classes = _majority_classes(row_classes, copy_groups)
    has_a_point = sample.origins.points >= 0
    rows = sample.origins.rows[has_a_point]
    row_classes[rows] = _majority_classes(row_classes[rows], sample.origins.points[has_a_point])
    if not classes.declared:
        _refuse_a_quantity(row_classes[sample.rows], sample.near)
    return Labels(_renumber_by_first_appearance(row_classes), weight)


def _keys_of_block(_: None, block: Rows) -> Array:
    """Return a number for each row of a block, which is the same for its copies."""
    return row_hashes(block)


def _majority_classes(classes: Array, groups: Array) -> Array:
    """Return for each row the commonest class in its group, or -1 if there is none or a tie."""
    is_labelled = classes >= 0
    n_classes = classes.max(initial=0) + 1
    n_groups = groups.max(initial=0) + 1

    # Count the rows of each pair of a group and a class that occurs.
    keys = groups[is_labelled] * n_classes + classes[is_labelled]
    pairs, pair_counts = np.unique(keys, return_counts=True)
    pair_groups, pair_classes = np.divmod(pairs, n_classes)

    highest_counts = np.zeros(n_groups, pair_counts.dtype)
    np.maximum.at(highest_counts, pair_groups, pair_counts)
    is_leading = pair_counts == highest_counts[pair_groups]
    winners = np.full(n_groups, -1)
    winners[pair_groups[is_leading]] = pair_classes[is_leading]
    is_tied = np.bincount(pair_groups[is_leading], minlength=n_groups) > 1
    winners[is_tied] = -1
    return winners[groups]


def _renumber_by_first_appearance(classes: Array) -> Array:
    """Renumber the classes in the order of the rows, so that their names cannot change the map."""
    is_labelled = classes >= 0
    _, first_rows, inverse = np.unique(classes[is_labelled], return_index=True, return_inverse=True)
    ranks = first_rows.argsort().argsort()
    renumbered = classes.copy()
    renumbered[is_labelled] = ranks[inverse]
    return renumbered


def _refuse_a_quantity(classes: Array, near: Neighbors) -> None:
    """Refuse many classes if neighbouring points seldom share one, or are in successive ones.

    The first is true of ids and of a noisy quantity, and the second of a smooth quantity. Either
    would shred the map.
    """
    n_classes = len(np.unique(classes[classes >= 0]))
    is_labelled_neighbor = (classes[near.indices] >= 0) & np.isfinite(near.distances)
    tested = np.flatnonzero((classes >= 0) & is_labelled_neighbor.any(axis=1))
    if n_classes <= _TRUSTED_CLASSES or len(tested) < _FEWEST_PAIRS:
        return
    nearest_labelled = near.indices[tested, is_labelled_neighbor[tested].argmax(axis=1)]
    differences = np.abs(classes[tested] - classes[nearest_labelled])
    agreement = np.mean(differences == 0)
    if agreement >= _COMPACT_SHARE:
        return
    usual_difference = np.median(differences[differences > 0])
    are_successive = usual_difference <= max(1, _SUCCESSIVE_SHARE * n_classes)
    if agreement < _SCATTERED_SHARE or are_successive:
        raise ValueError(
            f"y has {n_classes:,} different values, and only {agreement:.0%} of the rows have the "
            "same as their nearest, so it looks like a quantity or ids rather than classes. Bin "
            "it, as pandas.qcut does. If they are classes, pass pandas.Categorical(y)."
        )
