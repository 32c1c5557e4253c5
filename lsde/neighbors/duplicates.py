"""Merge rows that coincide, or so nearly that a rod between them would break the solver."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, label_components

COINCIDENT = 1e-5  # of the typical distance to a neighbour
_ROUNDING = 1e-8  # of the typical distance between any two points


class Distinct(NamedTuple):
    points: Points
    neighbors: Neighbors
    firsts: Array  # the first input row of each distinct point
    groups: Array  # the distinct point of each input row


def merge_duplicates(points: Points, k: int, search: Search) -> Distinct:
    firsts = groups = np.arange(len(points))
    labels = points.label_identical()  # first, as thousands of copies make a search quadratic
    while True:
        leaders = np.unique(labels, return_index=True)[1]
        if len(leaders) < len(labels):
            leaders, merged = np.unique(leaders[labels], return_inverse=True)
            points, firsts, groups = (
                search.merged(points, leaders, merged),
                firsts[leaders],
                merged[groups],
            )
        neighbors = search.neighbors(points, k)
        close = neighbors.distances <= _threshold(points, neighbors)
        if not close.any():
            return Distinct(points, neighbors, firsts, groups)
        labels = label_components(
            len(points), np.column_stack([close.nonzero()[0], neighbors.indices[close]])
        )


def _threshold(points: Points, neighbors: Neighbors) -> float:
    some = np.arange(len(points))[:: len(points) // 100 + 1]
    apart = points.between(some, np.random.default_rng(0).permutation(some))
    spread = np.median(np.where(np.isfinite(apart), apart, 0))
    return max(COINCIDENT * np.median(neighbors.first(4).reach()), _ROUNDING * spread)
