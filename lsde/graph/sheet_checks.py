"""Check a graph against that of a sheet, from its edges alone: as a whole, and edge by edge.

A *sheet* is a two-dimensional surface that can lie flat. Its neighbourhoods grow as areas do, its
cliques are flat, and each point's neighbours are joined to each other all round it. An edge that
breaks the last rule may be a *shortcut*, which joins two regions that are far apart on the sheet.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.graph.edges import Graph, both_ways, clique_spectra, is_realisable, within_hops
from lsde.graph.geometry import OVERVIEW_POINTS
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array, adjacency, label_components, positions_in

# The most points within two steps, over those within one. A sheet has up to 4.
_MOST_GROWTH = 4.5
# The greatest thickness of a sheet's cliques: their third eigenvalue over their first. Images have
# 0.15 or more.
_SHEET_THICKNESS = 0.1
# The greatest thickness of a graph that is solved whole. A thicker one can take minutes.
_SMALL_SHEET_THICKNESS = 0.02
# The most edges of a graph that is solved whole, which is then as quick as a solve on landmarks.
_SMALL_SHEET_EDGES = 8000

# An edge is cleared of suspicion by a detour of at most so many steps. A longer limit clears more
# true edges, and also more shortcuts. The first two are tried in turn for edges in no triangle.
_LONG_DETOUR = 6
_SHORT_DETOUR = 3
_PINCH_DETOUR = 4


def neighborhood_growth(graph: Graph) -> float:
    """Return the median ratio of the points within two steps of a point to those within one."""
    one_hop = within_hops(graph.n, graph.edges, 1)
    sample = one_hop[:: graph.n // OVERVIEW_POINTS + 1]
    within_one = np.diff(sample.indptr)
    within_two = np.diff((sample @ one_hop).indptr)
    return float(np.median(within_two / within_one))


def looks_like_a_sheet(graph: Graph, thickness: float = _SHEET_THICKNESS) -> bool:
    """Return whether neighbourhoods grow as areas do, and most cliques are within ``thickness``."""
    if neighborhood_growth(graph) > _MOST_GROWTH:
        return False
    eigenvalues = clique_spectra(graph, np.arange(0, graph.n, graph.n // OVERVIEW_POINTS + 1))
    # Noise in the lengths raises the third eigenvalue as far as it takes the least below zero.
    third_less_noise = eigenvalues[:, -3] + eigenvalues[:, 0]
    return bool(np.median(third_less_noise - thickness * eigenvalues[:, -1]) <= 0)


def is_a_small_sheet(graph: Graph) -> bool:
    """Return whether an exact solve is as quick as one on landmarks, which leaves slight folds."""
    if len(graph.edges) > _SMALL_SHEET_EDGES:
        return False
    return looks_like_a_sheet(graph, _SMALL_SHEET_THICKNESS) and is_realisable(graph)


def suspect_edge_masks(graph: Graph) -> Iterator[Array]:
    """Yield masks of the edges that may be shortcuts, from the mildest suspicion to the widest.

    The first mask is empty. Then come the edges in no triangle, and last also those at a pinch. An
    edge is spared if it has a short detour, or if the graph would fall apart without it. A narrow
    strap of the sheet may be taken for a shortcut. A mask that equals the one before is skipped.
    """
    suspect = np.zeros(len(graph.edges), bool)
    yield suspect
    in_no_triangle, at_a_pinch = _unsupported_edges(graph)
    trials = [
        (in_no_triangle, _LONG_DETOUR),
        (in_no_triangle, _SHORT_DETOUR),
        (in_no_triangle | at_a_pinch, _PINCH_DETOUR),
    ]
    for unsupported, steps in trials:
        previous = suspect
        suspect = ~edges_to_keep(graph, unsupported)
        # An edge that is cleared may complete the detour of another.
        while (is_cleared := _have_detours(graph, suspect, steps)).any():
            suspect[suspect] = ~is_cleared
        if (suspect != previous).any():
            yield suspect


def edges_to_keep(graph: Graph, dropped: Array) -> Array:
    """Return the mask of the edges to keep, when those in the mask ``dropped`` should go.

    As few of those are kept as leave the graph connected, and those with most detours come first.
    """
    one_hop = within_hops(graph.n, graph.edges, 1).astype(float)
    start, end = graph.edges[dropped].T
    # Count the walks of three steps between an edge's ends, less those along the edge itself.
    walks = ((one_hop[start] @ one_hop) * one_hop[end]).sum(axis=1)
    degrees = one_hop.sum(axis=1)
    detours = walks - (degrees[start] + degrees[end])

    # A dropped edge costs more than any other, so the tree takes it only where it must.
    cost = np.ones(len(dropped))
    cost[dropped] += 1 / (2 + detours)
    tree = csgraph.minimum_spanning_tree(adjacency(graph.n, graph.edges, cost))
    is_in_tree = sparse.csr_array(tree + tree.T)[tuple(graph.edges.T)] > 0
    return ~dropped | is_in_tree


def _have_detours(graph: Graph, suspect: Array, steps: int) -> Array:
    """Return for each edge in the mask whether the other edges link its ends within ``steps``."""
    one_hop = within_hops(graph.n, graph.edges[~suspect], 1)
    start, end = graph.edges[suspect].T
    # Grow a ball around each end by turns, and see whether the two meet.
    ball = one_hop[start]
    other_ball = one_hop[end]
    for _ in range(steps - 2):
        ball, other_ball = other_ball, ball @ one_hop
    return np.diff((ball * other_ball).indptr) > 0


def _unsupported_edges(graph: Graph) -> tuple[Array, Array]:
    """Return the masks of the edges that are in no triangle, and of those at a pinch.

    The edges that leave a point are grouped into *fans*, by the triangles that they share. On a
    sheet each point has one fan. A point with several may pinch two regions together, and all its
    edges but those of the largest fan are at that pinch.
    """
    m = len(graph.edges)
    start, end = both_ways(graph.edges).T
    apexes, distances = graph.nearest(NEIGHBORS).take(start)
    reaches_end = graph.as_points().between(*np.broadcast_arrays(apexes, end[:, None])) < np.inf
    # Each triangle links two directed edges: from the start to the end, and to the apex.
    to_end, column = np.nonzero(reaches_end & np.isfinite(distances))
    to_apex = positions_in(start * graph.n + end, start[to_end] * graph.n + apexes[to_end, column])
    fans = label_components(2 * m, np.column_stack([to_end, to_apex]))
    fan_size = np.bincount(fans)[fans].astype(np.int64)

    rank = fan_size * 2 * m + fans  # by size, with ties broken by the label
    top_rank = np.zeros(graph.n, np.int64)
    np.maximum.at(top_rank, start, rank)
    in_no_triangle = (fan_size == 1).reshape(2, m).all(axis=0)
    at_a_pinch = (rank < top_rank[start]).reshape(2, m).any(axis=0)
    return in_no_triangle, at_a_pinch
