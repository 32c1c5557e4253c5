"""Match the labels of the input's rows to the distinct points that a layout takes."""

import numpy as np

from lsde.data.blocks import map_rows
from lsde.data.labels import Classes, Labels
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, Rows, row_keys
from lsde.sample.neighborhoods import Neighborhoods

_MANY = 30  # classes; up to so many are taken on trust, even if they are random
_FEWEST_PAIRS = 30  # of labelled neighbours, from which to judge
_SCATTERED, _COMPACT = 0.15, 0.8  # shares of those pairs that are in one class
_ADJACENT = 0.03  # a difference in rank, over the number of classes; by chance it is 0.29


def labels_for(sample: Neighborhoods, classes: Classes, weight: float) -> Labels:
    """The labels of all the input's rows, on which copies agree, as they share one place."""
    numbers = classes.numbers.copy()
    if sample.sampled:  # it does not know the copies among the other rows
        assert sample.source is not None
        keys = map_rows(_keys, None, sample.source.X, sample.search.workers, "Matching copies")
        numbers = _by_majority(numbers, np.unique(keys, return_inverse=True)[1])
    rows, points = sample.origins
    rows, points = rows[points >= 0], points[points >= 0]
    numbers[rows] = _by_majority(numbers[rows], points)
    if not classes.declared:
        _refuse_a_quantity(numbers[sample.rows], sample.near)
    return Labels(_by_first_appearance(numbers), weight)


def _keys(_: None, block: Rows) -> Array:
    return row_keys(block)


def _by_majority(numbers: Array, groups: Array) -> Array:
    """Give each row the commonest class in its group, or -1 if no one class is."""
    known, count = numbers >= 0, numbers.max(initial=0) + 1
    pairs, votes = np.unique(groups[known] * count + numbers[known], return_counts=True)
    group, number = np.divmod(pairs, count)
    most = np.zeros(groups.max(initial=0) + 1, votes.dtype)
    np.maximum.at(most, group, votes)
    leading = votes == most[group]
    winners = np.full(len(most), -1)
    winners[group[leading]] = number[leading]
    winners[np.bincount(group[leading], minlength=len(most)) > 1] = -1
    return winners[groups]


def _by_first_appearance(numbers: Array) -> Array:
    """Renumber the classes, so that their names cannot change the map."""
    known, renumbered = numbers >= 0, numbers.copy()
    _, firsts, inverse = np.unique(numbers[known], return_index=True, return_inverse=True)
    renumbered[known] = firsts.argsort().argsort()[inverse]
    return renumbered


def _refuse_a_quantity(numbers: Array, near: Neighbors) -> None:
    """Many classes would shred the map if neighbours seldom share one, or are in successive ones.

    The first is true of ids and of a noisy quantity, and the second of a smooth one.
    """
    count = len(np.unique(numbers[numbers >= 0]))
    labelled = (numbers[near.indices] >= 0) & np.isfinite(near.distances)
    rows = np.flatnonzero((numbers >= 0) & labelled.any(axis=1))
    if count <= _MANY or len(rows) < _FEWEST_PAIRS:
        return
    nearest = near.indices[rows, labelled[rows].argmax(axis=1)]
    steps = np.abs(numbers[rows] - numbers[nearest])
    alike = np.mean(steps == 0)
    successive = alike < _COMPACT and np.median(steps[steps > 0]) <= max(1, _ADJACENT * count)
    if alike < _SCATTERED or successive:
        raise ValueError(
            f"y has {count:,} different values, and only {alike:.0%} of the rows have the same as "
            "their nearest, so it looks like a quantity or ids rather than classes. Bin it, as "
            "pandas.qcut does. If they are classes, pass pandas.Categorical(y)."
        )
