"""Merge points that coincide, exactly or so nearly that a rod between them would break the solver.

A rod is an edge whose length the solve tries to keep.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, label_components

# Two points coincide if they are within this share of the typical distance to a neighbour. A
# smaller share lets through rods too short for the solver, and a larger one merges distinct rows.
COINCIDENT = 1e-5
# The rank of the neighbour whose median distance is that typical one. The very nearest would be a
# near copy whenever most rows have one.
_TYPICAL_RANK = 4
# Two points also coincide within this share of the typical distance between any two, which is put
# down to rounding. It serves when rows have so many near copies that no other neighbour is seen.
_ROUNDING = 1e-8
# The most random pairs whose median is that distance. Only its order of magnitude matters.
_RANDOM_PAIRS = 100


class Distinct(NamedTuple):
    """The points that are left after merging, and how they relate to those that were given."""

    points: Points
    neighbors: Neighbors  # among the distinct points
    firsts: Array  # for each distinct point, the position of its first copy among those given
    groups: Array  # for each point given, the index of its distinct point


def merge_duplicates(points: Points, k: int, search: Search) -> Distinct:
    """Keep the first of each group of coincident points, and find the k nearest among those kept.

    A list of k may not show all of a group, so merging and searching repeat until no two coincide.
    """
    firsts = groups = np.arange(len(points))
    # Exact copies go before any search, as thousands of them would make it quadratic.
    labels = points.label_identical()
    while True:
        first_with_label = np.unique(labels, return_index=True)[1]
        if len(first_with_label) < len(labels):
            kept, renumbered = np.unique(first_with_label[labels], return_inverse=True)
            points = search.merge_points(points, kept, renumbered)
            firsts = firsts[kept]
            groups = renumbered[groups]
        neighbors = search.neighbors(points, k)
        coincides = neighbors.distances <= _merging_distance(points, neighbors)
        if not coincides.any():
            return Distinct(points, neighbors, firsts, groups)
        pairs = np.column_stack([coincides.nonzero()[0], neighbors.indices[coincides]])
        labels = label_components(len(points), pairs)


def _merging_distance(points: Points, neighbors: Neighbors) -> float:
    """Return the distance within which two points count as one."""
    stride = len(points) // _RANDOM_PAIRS + 1
    sample = np.arange(0, len(points), stride)
    distances = points.between(sample, np.random.default_rng(0).permutation(sample))
    between_any_two = np.median(np.where(np.isfinite(distances), distances, 0))
    to_a_neighbor = np.median(neighbors.first(_TYPICAL_RANK).reach())
    return max(COINCIDENT * to_a_neighbor, _ROUNDING * between_any_two)
