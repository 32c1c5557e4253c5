"""The rods among the landmarks, where those between touching cells will not do."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.data.exact_index import BLOCK_ENTRIES
from lsde.data.points import Points
from lsde.graph.connect import connect
from lsde.graph.edges import Graph, within_hops
from lsde.graph.tangents import SOLID
from lsde.graph.tangle import tangle
from lsde.neighbors.lists import NEIGHBORS, TIE
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array, adjacency, slices

_TANGLED = 0.13  # noisy sheets and solids measure up to 0.1, and images from 0.15


def braced(cells: Graph, points: Points) -> Graph:
    """Most cells touch, and rods between them all would be slow to solve, so each keeps a few.

    Clusters may touch through a single row, and swing on it. So a cloud also gets rods to the
    nearest landmarks, which on a noisy sheet would tie its layers.
    """
    pairs = cells.nearest(NEIGHBORS).pairs()[0]
    if tangle(cells, SOLID) > _TANGLED:
        near = exact_neighbors(points, np.arange(cells.n), min(NEIGHBORS, cells.n - 1))
        pairs = np.vstack([pairs, near.pairs()[0]])
    return connect(points, pairs)._replace(parts=cells.parts)


def braced_by_paths(cells: Graph, graph: Graph, landmarks: Array) -> Graph:
    """A given graph cannot be flattened afterwards, so rods across each cell prevent creases.

    Paths stand in for their lengths. They follow the surface, and so lock no curvature in.
    """
    paths, reach = adjacency(*graph[:3]), 2 * cells.distances.max()
    i, j = sparse.triu(within_hops(cells.n, cells.edges, 2), 1).coords
    lengths = np.empty(len(i))
    for block in slices(cells.n, BLOCK_ENTRIES // graph.n):
        found = csgraph.dijkstra(paths, indices=landmarks[block], limit=reach * (1 + TIE))
        here = (block.start <= i) & (i < block.stop)
        lengths[here] = found[i[here] - block.start, landmarks[j[here]]]
    return cells._replace(edges=np.column_stack([i, j]).astype(np.intp), distances=lengths)
