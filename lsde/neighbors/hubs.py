"""Find hubs: rows that are near to all others, as an empty document is, or a mean in many columns.

A hub says nothing of where the others lie. It would tie them all together, and draw every new row
to itself. So it is left out of the graph, and placed like a new row.

A point is a hub if it is *close* to very many others, which means among their very nearest and
clearly nearer than the rest of their neighbours. In few dimensions no point can be so.
"""

import numpy as np

from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

# A point is close to another if it is among so many of that one's nearest ...
_CLOSE_RANK = 4
# ... and within this share of the distance to its neighbour of rank NEIGHBORS. Looser values would
# catch weaker hubs, and with them ordinary points that are merely central.
_CLOSE_SHARE = 0.9
# A hub is close to more than this share of all points. The points of real data sets stay under half
# of the limit.
_HUB_SHARE = 0.05
# It is also close to more than so many points, as that share of a small set is only a handful.
_HUB_COUNT = 40


def find_hubs(near: Neighbors, n: int) -> Array:
    """Return the indices of the hubs among n points, from the lists of all of them or of a sample.

    One hub can hide another, so those found are taken out of the lists, which are examined again.
    """
    near = near.first(NEIGHBORS)
    limit = max(_HUB_COUNT / n, _HUB_SHARE) * len(near.indices)
    found = np.zeros(0, np.intp)
    while True:
        nearest = near.first(_CLOSE_RANK)
        is_close = nearest.distances < _CLOSE_SHARE * near.reach()[:, None]
        new = np.flatnonzero(np.bincount(nearest.indices[is_close]) > limit)
        if not len(new):
            return found
        found = np.append(found, new)
        near = near.without(np.isin(near.indices, new))
