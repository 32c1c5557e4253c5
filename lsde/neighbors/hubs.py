"""Rows that are near to all others, as an empty document is, or the mean of many columns.

Such a hub says nothing of where the others lie. It would tie them all together, and draw every new
row to itself. So it is left out of the graph, and placed like a new row.
"""

import numpy as np

from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

_FIRST, _NEARER = 4, 0.9  # a hub is among so many nearest, and within this share of their reach
_FEWEST, _SHARE = 40, 0.05  # of the rows that it must be so near to; real sets' stay under half


def hubs(near: Neighbors, n: int) -> Array:
    """The hubs among n points, by the neighbours of all of them or of a sample."""
    near, found = near.first(NEIGHBORS), np.zeros(0, np.intp)
    most = max(_FEWEST / n, _SHARE) * len(near.indices)
    while True:
        first = near.first(_FIRST)
        listed = first.indices[first.distances < _NEARER * near.reach()[:, None]]
        if not len(more := np.flatnonzero(np.bincount(listed) > most)):
            return found
        near, found = near.without(np.isin(near.indices, more)), np.append(found, more)
