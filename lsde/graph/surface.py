"""Build the graph of which points are adjacent on a curve, a sheet or a solid.

Nearest neighbours leave *cracks*, where a sheet tears open, unless they are so many that they
include *shortcuts* between its layers. So the graph grows from a minimum spanning tree, by taking
in the near pairs that it already links in three steps. That closes a crack from its tip, however
long the crack is. A shortcut has no tip, and so it never gets in.

A pair's *slope* is the sine of its angle to the tangent plane, at whichever end that is greater.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.connect import add_spanning_pairs, connect
from lsde.graph.curves import chain_curve
from lsde.graph.edges import (
    Graph,
    are_linked,
    close_cracks,
    unique_edges,
    within_hops,
    within_three_hops,
)
from lsde.graph.geometry import OVERVIEW_POINTS
from lsde.graph.tangents import pair_slopes, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, TIE_TOLERANCE, Neighbors
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array

# The nearest neighbours that never lie on another layer, if they also choose each other.
_MUTUAL_NEIGHBORS = 3
# The most further rows that two such neighbours may stand for. Anchors that stand for more lie that
# much farther apart, and may choose each other across layers.
_MUTUAL_POPULATION = 1
# The nearest neighbours that hardly ever lie on another layer. They show which way a curve runs.
_SAFE_NEIGHBORS = 4
# The nearest neighbours that seldom lie on another layer. They close cracks whatever their slope.
_CLOSE_NEIGHBORS = 6
# The most neighbours that lie next to one of some evenly spread points on a sheet.
_ADJACENT_NEIGHBORS = 8

# The slope under which a pair is always an edge: that of a chord over a fifth of a circle.
_GENTLE_SLOPE = 0.6
# The slope from which a pair leaves the surface: that of a chord over a third of a circle.
_STEEP_SLOPE = 0.85
# The rounds in which pairs that are merely possible close cracks. Each reaches farther from a tip.
_POSSIBLE_ROUNDS = 2

# The share of a neighbourhood's sum of squares that lies along one axis, if it is on a curve.
_COLLINEAR_SHARE = 0.9
# The nearest neighbours among which the next curve, or the far side of a gap, is sought.
_WIDE_NEIGHBORS = 4 * NEIGHBORS
# The rungs and braces for each point from which curves are taken to sample a surface.
_RUNGS_PER_POINT = 1

_NO_PAIRS = np.zeros((0, 2), np.intp)


class Evidence(NamedTuple):
    """The pairs that other rows speak for, if the points are anchors that stand for those rows."""

    sure: Array = _NO_PAIRS  # these are edges
    likely: Array = _NO_PAIRS  # these count as neighbours, if they are next to each other
    possible: Array = _NO_PAIRS  # these may close a crack
    population: Array | None = None  # per point: the other rows that it stands for


def surface_graph(
    points: Points, near: Neighbors, evidence: Evidence | None = None, usable: Array | None = None
) -> Graph:
    """Return the connected graph of the points that are adjacent on their surface.

    ``usable`` masks the entries of ``near`` that are near enough to be candidates for edges. By
    default all are.
    """
    n = len(points)
    if n == 1:
        return connect(points, _NO_PAIRS)
    sure, likely, possible, population = evidence or Evidence()
    adjacent = near.first(_ADJACENT_NEIGHBORS)
    likely = likely[_are_listed(adjacent, likely)]
    if usable is not None:
        near = near.without(~usable)
    candidates = unique_edges(n, np.vstack([near.pairs()[0], likely]))

    edges = add_spanning_pairs(points, sure, likely)
    edges = add_spanning_pairs(points, edges, candidates)
    edges = np.vstack([edges, _mutual_pairs(near, population)])
    edges = close_cracks(n, edges, np.vstack([near.first(_CLOSE_NEIGHBORS).pairs()[0], likely]))

    # Unlike the nearest of all, the nearest along these edges lie on a point's own layer.
    graph = Graph(n, edges, points.between(*edges.T), np.zeros(n, int))
    along = graph.two_steps(points).nearest(NEIGHBORS)
    if _lie_on_curves(points, along.first(_SAFE_NEIGHBORS)):
        wide = exact_neighbors(points, np.arange(n), min(_WIDE_NEIGHBORS, n - 1))
        chain = chain_curve(points, graph, along, wide).edges
        ladder = _add_rungs(points, along.first(_SAFE_NEIGHBORS), wide, chain)
        if len(ladder) - len(chain) < _RUNGS_PER_POINT * n:
            return connect(points, chain)
        edges = np.vstack([edges, ladder])

    edges = _add_by_slope(points, along, edges, candidates)
    if evidence is not None:
        # Anchors may lie as far apart as layers do, and then their slopes say little.
        possible = unique_edges(n, np.vstack([possible, adjacent.pairs()[0]]))
        for _ in range(_POSSIBLE_ROUNDS):
            edges = np.vstack([edges, possible[within_three_hops(n, edges, possible)]])
    return connect(points, edges)


def without_shortcuts(points: Points, near: Neighbors) -> Neighbors:
    """Return only those neighbours that the ``surface_graph`` links in three steps."""
    edges = surface_graph(points, near.first(NEIGHBORS)).edges
    kept = np.isfinite(near.distances)
    kept[kept] = within_three_hops(len(points), edges, near.pairs()[0])
    return near.without(~kept)


def _are_listed(near: Neighbors, pairs: Array) -> Array:
    """Return the mask of the pairs in which either point has the other for a neighbour."""
    return (near.indices[pairs] == pairs[:, ::-1, None]).any(axis=(1, 2))


def _mutual_pairs(near: Neighbors, population: Array | None) -> Array:
    """Return the pairs that choose each other, and stand for hardly any other rows.

    At a sharp turn of a loop every pair is steep, but its two sides still choose each other.
    """
    pairs = near.first(_MUTUAL_NEIGHBORS).mutual_pairs()
    if population is None:
        return pairs
    return pairs[population[pairs].sum(axis=1) <= _MUTUAL_POPULATION]


def _add_by_slope(points: Points, along: Neighbors, edges: Array, candidates: Array) -> Array:
    """Return the edges with the candidates that keep to the tangent planes of the points ``along``.

    Candidates within two steps are taken as they are. Longer ones could creep round a bend and up
    a fold, so steep ones may close no crack. A gap in a loop has no tip to be closed from, so those
    of a gentle slope are taken however many steps apart they are.
    """
    n = len(points)
    is_close = are_linked(within_hops(n, edges, 2), candidates)
    longer = candidates[~is_close]
    slopes = pair_slopes(points, along, longer, typical_dimension(points, along))
    edges = np.vstack([edges, candidates[is_close], longer[slopes < _GENTLE_SLOPE]])
    return close_cracks(n, edges, longer[slopes < _STEEP_SLOPE])


def _lie_on_curves(points: Points, near: Neighbors) -> bool:
    """Return whether most points are nearly in line with their neighbours."""
    some = near.sample_by_density(OVERVIEW_POINTS)
    sample = near.take(some)
    present = np.isfinite(sample.distances)
    gram = points.gram(points.rows[some], *sample)
    eigenvalues = np.linalg.eigvalsh(gram * present[:, None] * present[:, :, None])
    is_collinear = eigenvalues[:, -1] > _COLLINEAR_SHARE * eigenvalues.sum(axis=1)
    return bool(np.mean(is_collinear) > 0.5)


def _add_rungs(points: Points, along: Neighbors, wide: Neighbors, edges: Array) -> Array:
    """Return the edges of some curves with *rungs* between those that run side by side.

    Such curves sample a surface, as scan lines do. A rung runs steeply from a point to where
    another curve passes closest, and has a *brace* to each of the two points next to that. Rungs
    close the gap between two curves like any crack, so the turns of one spiral get none.

    ``along`` lists each point's nearest on its own curve, and ``wide`` its nearest of all.
    """
    n = len(points)
    pairs, lengths = wide.pairs()
    brace_starts, brace_ends = np.broadcast_arrays(pairs[:, :1], along.indices[pairs[:, 1], :2])
    shorter_brace = points.between(brace_starts, brace_ends).min(axis=1)
    closest = np.flatnonzero(lengths <= shorter_brace * (1 + TIE_TOLERANCE))
    steep = closest[pair_slopes(points, along, pairs[closest], 1) > _STEEP_SLOPE]

    rungs = pairs[steep]
    edges = close_cracks(n, add_spanning_pairs(points, edges, rungs), rungs)
    taken = steep[are_linked(within_hops(n, edges, 1), rungs)]
    braces = np.column_stack([brace_starts[taken].ravel(), brace_ends[taken].ravel()])
    return np.vstack([edges, braces])
