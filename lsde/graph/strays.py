"""Find the far *strays*: points that are nobody's neighbour, alone or in a small group."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.graph.farthest import nearest_chosen
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

# The most points in a group of strays. A larger group is taken for data, however far off it lies.
_LARGEST_STRAY_GROUP = 3
# The share of the points, the least isolated, that are the *bulk* and show how wide the data is.
_BULK_SHARE = 0.9
# Two far points still count as neighbours within this share of their distance from the bulk, as
# they may be on a path that leads away from it.
_FAR_NEIGHBOR_DISTANCE = 0.2


def all_but_far_strays(points: Points, near: Neighbors) -> Array:
    """Return the indices of all points but the strays that are farther off than the rest is wide.

    A rod to such a stray would dwarf all the others, and stall the solver.
    """
    others = _all_but_strays(points, near.first(NEIGHBORS))
    if len(others) == len(points):
        return others
    width = nearest_chosen(points, others[:1], others)[1].max()
    return np.flatnonzero(nearest_chosen(points, others)[1] <= width)


def _all_but_strays(points: Points, near: Neighbors) -> Array:
    """Return the indices of the points in large groups, and of the neighbours that those list.

    A group is a strongly connected component of the neighbour graph. Scattered far rows list each
    other, but they do not count as neighbours if the bulk would fit between them.
    """
    n = len(points)
    reach = near.reach()
    bulk = np.flatnonzero(reach <= np.quantile(reach, _BULK_SHARE, method="higher"))
    from_bulk = nearest_chosen(points, bulk[:1])[1]
    bulk_diameter = 2 * from_bulk[bulk].max()  # an upper bound

    pairs, distances = near.pairs()
    longest = np.maximum(bulk_diameter, _FAR_NEIGHBOR_DISTANCE * from_bulk[pairs[:, 0]])
    start, end = pairs[distances <= longest].T
    links = sparse.csr_array((np.ones(len(start)), (start, end)), shape=(n, n))
    groups = csgraph.connected_components(links, connection="strong")[1]
    group_size = np.bincount(groups)[groups]
    is_in_large_group = (group_size > _LARGEST_STRAY_GROUP) | (group_size == group_size.max())
    return np.union1d(np.flatnonzero(is_in_large_group), end[is_in_large_group[start]])
