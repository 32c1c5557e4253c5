"""Anchors that are nobody's neighbour, alone or in a small group."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.graph.farthest import nearest_of
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

_STRAYS = 3  # rows in a group that may count as strays
_BULK = 0.9  # share of the anchors, the least isolated, that show how wide the data is
_CLOSE = 0.2  # of their distance from those; far anchors so close may be a path that leads away


def without_strays(points: Points, near: Neighbors, population: Array) -> Array:
    """The groups of anchors that stand for several rows, and the neighbours of those.

    Scattered far rows list each other, but are no neighbours if the data would fit between them.
    """
    n, (pairs, distances), reach = len(points), near.pairs(), near.reach()
    bulk = np.flatnonzero(reach <= np.quantile(reach, _BULK, method="higher"))
    out = nearest_of(points, bulk[:1])[1]
    start, end = pairs[distances <= np.maximum(2 * out[bulk].max(), _CLOSE * out[pairs[:, 0]])].T
    links = sparse.csr_array((np.ones(len(start)), (start, end)), shape=(n, n))
    groups = csgraph.connected_components(links, connection="strong")[1]
    rows = np.bincount(groups, population + 1)[groups]
    grouped = rows > min(_STRAYS, rows.max() - 1)
    return np.union1d(np.flatnonzero(grouped), end[grouped[start]])


def within_reach(points: Points, near: Neighbors) -> Array:
    """All but the strays that lie farther from the others than those are across.

    A rod that dwarfs all the others would stall the solver.
    """
    others = without_strays(points, near.first(NEIGHBORS), np.zeros(len(points)))
    if len(others) == len(points):
        return others
    across = nearest_of(points, others[:1], others)[1].max()
    return np.flatnonzero(nearest_of(points, others)[1] <= across)
