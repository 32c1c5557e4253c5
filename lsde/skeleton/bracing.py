"""The rods among some anchors that serve as landmarks. They begin with the cells that touch."""

import numpy as np
from scipy import sparse

from lsde.graph.cells import cell_graph
from lsde.graph.connect import connect, spanned
from lsde.graph.edges import Graph, unique_edges, within_hops
from lsde.neighbors.lists import NEIGHBORS, TIE
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.skeleton.parts import with_parts_tied

_OUTLINING = 6  # rods for each landmark, if they only give an outline; more would slow the solve


def touching_cells(graph: AnchorGraph, landmarks: Array) -> Graph:
    """Join the landmarks whose cells touch. An integer k leaves separate parts as they are."""
    points = graph.anchors.points
    cells = cell_graph(points, graph.links, landmarks)
    return cells if graph.k else with_parts_tied(cells, points.take(landmarks), graph.edited)


def braced_cells(graph: AnchorGraph, landmarks: Array) -> Graph:
    """Join the landmarks of a cloud. Most of its cells touch, so each keeps its shortest rods.

    Clusters may touch through a single row, and swing on it. So in many dimensions there are also
    rods to the nearest landmarks, which on a noisy sheet would tie its layers.
    """
    cells = cell_graph(graph.anchors.points, graph.links, landmarks)
    points = graph.anchors.points.take(landmarks)
    count = NEIGHBORS if graph.may_be_a_sheet else _OUTLINING
    pairs = cells.nearest(count).pairs()[0]
    if graph.has_many_dimensions:
        near = exact_neighbors(points, np.arange(cells.n), min(count, cells.n - 1))
        pairs = np.vstack([pairs, near.pairs()[0]])
    return with_parts_tied(connect(points, pairs)._replace(parts=cells.parts), points)


def thinned_cells(graph: AnchorGraph, landmarks: Array) -> Graph:
    """Join the landmarks of a cloud by each cell's shortest rods alone, in one piece."""
    cells = cell_graph(graph.anchors.points, graph.links, landmarks)
    points, pairs = cells.as_points(), cells.nearest(NEIGHBORS).pairs()[0]
    edges = unique_edges(cells.n, spanned(points, pairs, cells.edges))
    return cells._replace(edges=edges, distances=points.between(*edges.T))


def cells_braced_by_paths(graph: AnchorGraph, landmarks: Array) -> Graph:
    """A given graph cannot be flattened afterwards, so rods across each cell prevent creases.

    Paths stand in for their lengths. They follow the surface, and so lock no curvature in.
    """
    from lsde.graph.paths import path_lengths

    links = graph.links
    cells = cell_graph(graph.anchors.points, links, landmarks)
    i, j = sparse.triu(within_hops(cells.n, cells.inner().edges, 2), 1, "csr").tocoo().coords
    # A rod of the cells may be a stored distance that is no edge, and shorter than any path.
    _, ends, routes, *_ = cell_graph(links.as_points(), links, landmarks)
    reach, longest = np.zeros((2, cells.n))
    np.maximum.at(longest, ends, routes[:, None])
    np.maximum.at(reach, ends, routes[:, None] + longest[ends[:, ::-1]])
    lengths = path_lengths(links, landmarks[i], landmarks[j], reach[i] * (1 + TIE))
    spokes = np.ptp(cells.parts[cells.edges], axis=1) > 0
    edges = np.vstack([np.column_stack([i, j]), cells.edges[spokes]]).astype(np.intp)
    order = np.lexsort(edges.T[::-1])
    return cells._replace(
        edges=edges[order], distances=np.append(lengths, cells.distances[spokes])[order]
    )
