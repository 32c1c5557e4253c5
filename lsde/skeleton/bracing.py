"""The ways of choosing *rods*, the edges whose lengths the solve tries to keep, among landmarks.

Each function takes the graph of the anchors and the indices of those that serve as ``landmarks``.
It returns a graph that numbers the landmarks by their positions in that array. All begin with the
cells that touch, where a landmark's *cell* holds the anchors nearest to it along the graph.
"""

import numpy as np
from scipy import sparse

from lsde.graph.cells import cell_graph
from lsde.graph.connect import add_spanning_pairs, connect
from lsde.graph.edges import Graph, unique_edges, within_hops
from lsde.neighbors.lists import NEIGHBORS, TIE_TOLERANCE
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.skeleton.parts import with_parts_tied

# The rods that each landmark keeps if the solve only outlines a layout. More would slow the solve.
_OUTLINE_RODS = 6


def touching_cell_rods(graph: AnchorGraph, landmarks: Array) -> Graph:
    """Join the landmarks whose cells touch. An integer k leaves separate parts as they are."""
    points = graph.anchors.points
    rods = cell_graph(points, graph.links, landmarks)
    if graph.k:
        return rods
    return with_parts_tied(rods, points.take(landmarks), hinged=graph.edited)


def braced_cloud_rods(graph: AnchorGraph, landmarks: Array) -> Graph:
    """Join the landmarks of a cloud. Most of its cells touch, so each keeps only its shortest rods.

    Clusters may touch through a single row, and swing on it. So in many dimensions there are also
    rods to the nearest landmarks. On a noisy sheet those would tie its layers together.
    """
    cells = cell_graph(graph.anchors.points, graph.links, landmarks)
    points = graph.anchors.points.take(landmarks)
    count = NEIGHBORS if graph.may_be_a_sheet else _OUTLINE_RODS
    pairs = cells.nearest(count).pairs()[0]
    if graph.has_many_dimensions:
        near = exact_neighbors(points, np.arange(cells.n), min(count, cells.n - 1))
        pairs = np.vstack([pairs, near.pairs()[0]])
    rods = connect(points, pairs)._replace(parts=cells.parts)
    return with_parts_tied(rods, points)


def shortest_cell_rods(graph: AnchorGraph, landmarks: Array) -> Graph:
    """Join each landmark to its nearest touching cells, and to more only to stay connected."""
    cells = cell_graph(graph.anchors.points, graph.links, landmarks)
    points = cells.as_points()
    shortest = cells.nearest(NEIGHBORS).pairs()[0]
    edges = unique_edges(cells.n, add_spanning_pairs(points, shortest, cells.edges))
    return cells._replace(edges=edges, distances=points.between(*edges.T))


def two_cell_path_rods(graph: AnchorGraph, landmarks: Array) -> Graph:
    """Join the landmarks of a given graph that are up to two cells apart, at their paths' lengths.

    A given graph has no tangent planes by which to remove creases afterwards, so the rods across
    each cell must prevent them. Paths follow the surface, and so lock no curvature in.
    """
    from lsde.graph.paths import path_lengths  # numba loads when first needed

    cells = cell_graph(graph.anchors.points, graph.links, landmarks)
    within_two = within_hops(cells.n, cells.inner().edges, 2)
    start, end = sparse.triu(within_two, 1, "csr").tocoo().coords
    reach = _two_cell_reach(graph.links, landmarks)[start] * (1 + TIE_TOLERANCE)
    lengths = path_lengths(graph.links, landmarks[start], landmarks[end], reach)

    # The rods that join separate parts stay as they are.
    is_join = cells.parts[cells.edges[:, 0]] != cells.parts[cells.edges[:, 1]]
    edges = np.vstack([np.column_stack([start, end]), cells.edges[is_join]]).astype(np.intp)
    lengths = np.append(lengths, cells.distances[is_join])
    order = np.lexsort((edges[:, 1], edges[:, 0]))
    return cells._replace(edges=edges[order], distances=lengths[order])


def _two_cell_reach(links: Graph, landmarks: Array) -> Array:
    """Return for each landmark a bound on its paths to the landmarks up to two cells away."""
    # The cells are measured along the links alone. A stored distance that is no link may be shorter
    # than any path, and would give too low a bound.
    cells = cell_graph(links.as_points(), links, landmarks)
    lengths = cells.distances[:, None]
    one_cell = np.zeros(cells.n)
    np.maximum.at(one_cell, cells.edges, lengths)
    two_cells = np.zeros(cells.n)
    np.maximum.at(two_cells, cells.edges, lengths + one_cell[cells.edges[:, ::-1]])
    return two_cells
