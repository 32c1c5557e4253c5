"""The graph of which points are adjacent on a curve, a sheet or a solid.

It grows from a spanning tree by taking in the near pairs that it
already links in a few steps. That closes a crack from its tip, however long the crack is. A
shortcut between two layers has no tip, and so it never gets in.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.connect import connect, spanned
from lsde.graph.curves import chain
from lsde.graph.edges import (
    Graph,
    are_linked,
    close_cracks,
    unique_edges,
    within_hops,
    within_three_hops,
)
from lsde.graph.geometry import OVERVIEW
from lsde.graph.tangents import pair_slopes, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, TIE, Neighbors
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array

_SURE, _CLOSE = 4, 6  # neighbours that hardly ever lie on another layer, and that seldom do
_MUTUAL = 3  # and that never do, if they choose each other
_AROUND = 8  # evenly spread points on a sheet have up to this many next to them
_ACROSS = 4 * NEIGHBORS  # among which the next string is sought
_RUNGS = 1  # with their braces, for each point of strings that sample a surface
_COLLINEAR = 0.9  # share of a string's neighbourhood that lies along one axis
_LEVEL, _UPRIGHT = 0.6, 0.85  # slopes, as of chords over a fifth and a third of a circle
NO_PAIRS = np.zeros((0, 2), np.intp)


class Evidence(NamedTuple):
    """Pairs that other rows speak for, if the points stand for more rows than themselves."""

    sure: Array = NO_PAIRS  # these are edges
    likely: Array = NO_PAIRS  # these count as neighbours, if they are next to each other
    possible: Array = NO_PAIRS  # these may close a crack
    population: Array | None = None  # the other rows that each point stands for


def surface_graph(
    points: Points, near: Neighbors, evidence: Evidence | None = None, reach: Array | None = None
) -> Graph:
    """``reach`` masks the neighbours that are near enough to be taken for adjacent."""
    n, (sure, likely, possible, population) = len(points), evidence or Evidence()
    if n == 1:
        return connect(points, NO_PAIRS)
    reached = near if reach is None else near.without(~reach)
    adjacent = near.first(_AROUND)
    likely = likely[(adjacent.indices[likely] == likely[:, ::-1, None]).any(axis=(1, 2))]
    pairs = unique_edges(n, np.vstack([reached.pairs()[0], likely]))
    edges = spanned(points, spanned(points, sure, likely), pairs)
    # At a sharp turn of a loop every pair is steep, but its two sides still choose each other.
    # So may anchors on two layers, if they stand for rows and lie that much farther apart.
    mutual = reached.first(_MUTUAL).mutual_pairs()
    mutual = mutual if population is None else mutual[population[mutual].sum(axis=1) <= 1]
    edges = np.vstack([edges, mutual])
    edges = close_cracks(n, edges, np.vstack([reached.first(_CLOSE).pairs()[0], likely]))
    graph = Graph(n, edges, points.between(*edges.T), np.zeros(n, int))
    around = graph.two_steps(points).nearest(NEIGHBORS)
    if _are_strings(points, around.first(_SURE)):
        wide = exact_neighbors(points, np.arange(n), min(_ACROSS, n - 1))
        chained = chain(points, graph, around, wide).edges
        ladder = _with_rungs(points, around.first(_SURE), wide, chained)
        if len(ladder) - len(chained) < _RUNGS * n:
            return connect(points, chained)
        edges = np.vstack([edges, ladder])
    # Longer pairs could creep round a bend and up a fold, so they must keep to the surface.
    close = are_linked(within_hops(n, edges, 2), pairs)
    close, longer = pairs[close], pairs[~close]
    slopes = pair_slopes(points, around, longer, typical_dimension(points, around))
    # A loop has no tip either, so the slope must speak for a longer pair that closes one.
    edges = np.vstack([edges, close, longer[slopes < _LEVEL]])
    edges = close_cracks(n, edges, longer[slopes < _UPRIGHT])
    # Anchors may lie as far apart as layers do, and then their slopes say little.
    possible = unique_edges(n, np.vstack([possible, adjacent.pairs()[0]]))
    for _ in range(2 * (evidence is not None)):
        edges = np.vstack([edges, possible[within_three_hops(n, edges, possible)]])
    return connect(points, edges)


def without_shortcuts(points: Points, near: Neighbors) -> Neighbors:
    """The neighbours that the graph of a surface links in three steps."""
    edges, present = surface_graph(points, near.first(NEIGHBORS)).edges, np.isfinite(near.distances)
    present[present] = within_three_hops(len(points), edges, near.pairs()[0])
    return near.without(~present)


def _are_strings(points: Points, near: Neighbors) -> bool:
    some = near.spread_sample(OVERVIEW)
    present = np.isfinite((near := near.take(some)).distances)
    gram = points.gram(points.rows[some], *near) * present[:, None] * present[:, :, None]
    extents = np.linalg.eigvalsh(gram)
    return bool(np.mean(extents[:, -1] > _COLLINEAR * extents.sum(axis=1)) > 0.5)


def _with_rungs(points: Points, near: Neighbors, wide: Neighbors, edges: Array) -> Array:
    """Strings that run side by side, as scan lines do, sample a surface.

    A rung runs from a point to where another string passes closest. Rungs close the gap between
    two strings like any crack, so the turns of one spiral get none.
    """
    n = len(points)
    pairs, lengths = wide.pairs()
    beside = np.broadcast_arrays(pairs[:, :1], near.indices[pairs[:, 1], :2])
    feet = np.flatnonzero(lengths <= points.between(*beside).min(axis=1) * (1 + TIE))
    rungs = pairs[feet := feet[pair_slopes(points, near, pairs[feet], 1) > _UPRIGHT]]
    edges = close_cracks(n, spanned(points, edges, rungs), rungs)
    braces = np.stack(beside, axis=-1)[feet][are_linked(within_hops(n, edges, 1), rungs)]
    return np.vstack([edges, braces.reshape(-1, 2)])
