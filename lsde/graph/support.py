"""Which edges of a given graph the edges around them bear out."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lsde.graph.edges import Graph, clique_spectra, is_realisable, within_hops
from lsde.graph.geometry import OVERVIEW
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array, adjacency, label_components, places_in

_GROWTH = 4.5  # points within two steps, over those within one: up to 4 on a sheet
_FLAT = 0.1  # a clique's third eigenvalue, over its first; images have 0.15 or more
_EXACT_EDGES, _THIN = 8000, 0.02  # of a graph that is solved whole; a thicker one can take minutes


def growth(graph: Graph) -> float:
    """The points within two steps of a typical one, over those within one."""
    step = within_hops(graph.n, graph.edges, 1)
    some = step[:: graph.n // OVERVIEW + 1]
    return float(np.median(np.diff((some @ step).indptr) / np.diff(some.indptr)))


def looks_like_a_sheet(graph: Graph, thickness: float = _FLAT) -> bool:
    """Whether its neighbourhoods grow as areas do, and its cliques are flat."""
    if growth(graph) > _GROWTH:
        return False
    values = clique_spectra(graph, np.arange(0, graph.n, graph.n // OVERVIEW + 1))
    # Noise in the lengths makes as much below zero as above.
    return bool(np.median(values[:, -3] + values[:, 0] - thickness * values[:, -1]) <= 0)


def is_a_small_sheet(graph: Graph) -> bool:
    """Whether an exact solve is as quick as one on landmarks, whose paths leave slight folds."""
    is_small = len(graph.edges) <= _EXACT_EDGES
    return is_small and looks_like_a_sheet(graph, _THIN) and is_realisable(graph)


def widening_suspicion(graph: Graph) -> Iterator[Array]:
    """Masks of the edges that may be shortcuts: none, those in no triangle, and those at a pinch.

    An edge with a short way round it is none. A narrow strap may be taken for one.
    """
    yield (suspect := np.zeros(len(graph.edges), bool))
    lone, pinching = _lone_and_pinching(graph)
    for unsupported, steps in (lone, 6), (lone, 3), (pinching, 4):
        before, suspect = suspect, ~holding_together(graph, unsupported)
        while (round_it := _have_a_way_round(graph, suspect, steps)).any():
            suspect[suspect] = ~round_it
        if (suspect != before).any():
            yield suspect


def _have_a_way_round(graph: Graph, without: Array, steps: int) -> Array:
    step = within_hops(graph.n, graph.edges[~without], 1)
    one, other = (step[ends] for ends in graph.edges[without].T)
    for _ in range(steps - 2):
        one, other = other, one @ step
    return np.diff((one * other).indptr) > 0


def _lone_and_pinching(graph: Graph) -> tuple[Array, Array]:
    """On a sheet, a point's neighbours are joined to each other all round it.

    Where they fall into separate groups, it may pinch two places together, and only the edges to
    its largest group are safe.
    """
    m, (start, end) = len(graph.edges), np.vstack([graph.edges, graph.edges[:, ::-1]]).T
    around, r = graph.nearest(NEIGHBORS).take(start)
    linked = graph.as_points().between(*np.broadcast_arrays(around, end[:, None])) < np.inf
    arm, column = np.nonzero(linked & np.isfinite(r))
    beside = places_in(start * graph.n + end, start[arm] * graph.n + around[arm, column])
    groups = label_components(2 * m, np.column_stack([arm, beside]))
    rank = (sizes := np.bincount(groups)[groups].astype(np.int64)) * 2 * m + groups
    np.maximum.at(largest := np.zeros(graph.n, np.int64), start, rank)
    lone = (sizes == 1).reshape(2, m).all(axis=0)
    return lone, lone | (rank < largest[start]).reshape(2, m).any(axis=0)


def holding_together(graph: Graph, dropped: Array) -> Array:
    """The mask of the other edges, and of as few of those as keep the graph in one piece.

    Those are the ones with the most ways round them.
    """
    step, (i, j) = within_hops(graph.n, graph.edges, 1).astype(float), graph.edges[dropped].T
    cost = np.ones(len(dropped))
    ways = ((step[i] @ step) * step[j]).sum(axis=1) - step.sum(axis=1)[[i, j]].sum(axis=0)
    cost[dropped] += 1 / (2 + ways)
    tree = csgraph.minimum_spanning_tree(adjacency(graph.n, graph.edges, cost))
    return ~dropped | (sparse.csr_array(tree + tree.T)[tuple(graph.edges.T)] > 0)
