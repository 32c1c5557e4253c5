"""Anchors that are nobody's neighbour, alone or in a small group."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.graph.neighbors import Neighbors
from lsde.numerics.arrays import Array

_STRAYS = 3  # rows in a group that may count as strays


def without_strays(near: Neighbors, population: Array) -> Array:
    """The groups of anchors that stand for several rows, and the neighbours of those."""
    n, (start, end) = len(population), near.pairs()[0].T
    links = sparse.csr_array((np.ones(len(start)), (start, end)), shape=(n, n))
    groups = csgraph.connected_components(links, connection="strong")[1]
    rows = np.bincount(groups, population + 1)[groups]
    grouped = rows > min(_STRAYS, rows.max() - 1)
    return np.union1d(np.flatnonzero(grouped), end[grouped[start]])
