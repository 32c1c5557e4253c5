"""The rods among the landmarks, where those between touching cells will not do."""

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.graph.cells import cell_graph
from lsde.graph.connect import connect, spanned
from lsde.graph.edges import Graph, unique_edges, within_hops
from lsde.graph.tangents import SOLID
from lsde.graph.tangle import tangle
from lsde.neighbors.lists import NEIGHBORS, TIE
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array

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


def thinned(cells: Graph) -> Graph:
    """Of a cloud that is given as a graph: each cell's shortest rods, and enough to hold all."""
    points, pairs = cells.as_points(), cells.nearest(NEIGHBORS).pairs()[0]
    edges = unique_edges(cells.n, spanned(points, pairs, cells.edges))
    return cells._replace(edges=edges, distances=points.between(*edges.T))


def braced_by_paths(cells: Graph, graph: Graph, landmarks: Array) -> Graph:
    """A given graph cannot be flattened afterwards, so rods across each cell prevent creases.

    Paths stand in for their lengths. They follow the surface, and so lock no curvature in.
    """
    from lsde.graph.paths import path_lengths

    i, j = sparse.triu(within_hops(cells.n, cells.inner().edges, 2), 1, "csr").tocoo().coords
    # A rod of the cells may be a stored distance that is no edge, and shorter than any path.
    _, ends, routes, *_ = cell_graph(graph.as_points(), graph, landmarks)
    reach, longest = np.zeros((2, cells.n))
    np.maximum.at(longest, ends, routes[:, None])
    np.maximum.at(reach, ends, routes[:, None] + longest[ends[:, ::-1]])
    lengths = path_lengths(graph, landmarks[i], landmarks[j], reach[i] * (1 + TIE))
    spokes = np.ptp(cells.parts[cells.edges], axis=1) > 0
    edges = np.vstack([np.column_stack([i, j]), cells.edges[spokes]]).astype(np.intp)
    order = np.lexsort(edges.T[::-1])
    return cells._replace(
        edges=edges[order], distances=np.append(lengths, cells.distances[spokes])[order]
    )
