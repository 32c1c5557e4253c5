"""Graphs with a length on each edge, and operations on arrays of edges.

``edges`` and ``pairs`` are arrays of shape (m, 2) that hold indices of points. A *step* or *hop*
is one edge of a path. An edge that goes into the solve, which tries to keep its length, is a *rod*.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.data.precomputed import DistanceGraph
from lsde.neighbors.lists import NEIGHBORS, TIE_TOLERANCE, Neighbors
from lsde.runtime.arrays import Array, adjacency

# The cosine of the angle past which two sides of a triangle stand in for the third. A wider angle
# would keep edges that lock curvature in, and a narrower one drop edges that hold a sheet rigid.
_NEARLY_STRAIGHT = np.cos(np.radians(125))
# The shortest edges at each end of an edge that are tried as a side of such a triangle.
_DETOUR_NEIGHBORS = NEIGHBORS // 2
# The shortest edges of a point from which its cliques and triangles are made. More would check more
# of the graph, at a cost that grows with their square.
_CLIQUE_NEIGHBORS = 8
# The relative error that is put down to rounding: in a Gram matrix's least eigenvalue, over its
# greatest, and in the triangle inequality. Single-precision input stays below it.
_ROUNDING = 1e-4


class Graph(NamedTuple):
    """An undirected graph, made of one or more parts that were joined so that it is connected.

    Attributes
    ----------
    n : int
        The number of points.
    edges : ndarray of shape (m, 2)
    distances : ndarray of shape (m,)
        The length of each edge.
    parts : ndarray of shape (n,)
        Each point's connected component before the joining, numbered from 0.
    hinged : bool
        Whether the parts are left free to swing on the edges that join them, so that each unfolds.
    joints : ndarray or None
        The points that carry the structure, if every other point is only tied to a few of them.
    """

    n: int
    edges: Array
    distances: Array
    parts: Array
    hinged: bool = False
    joints: Array | None = None

    def length_matrix(self) -> sparse.csr_array:
        """Return the symmetric sparse matrix of the edges' lengths."""
        return adjacency(self.n, self.edges, self.distances)

    def as_points(self) -> DistanceGraph:
        """Return points whose only known distances are the edges. Other pairs are at infinity."""
        return DistanceGraph(self.length_matrix(), np.arange(self.n))

    def nearest(self, k: int) -> Neighbors:
        """Return each point's neighbours along its k shortest edges."""
        points = self.as_points()
        return Neighbors(*points.nearest(points.rows, k))

    def keep_edges(self, mask: Array) -> "Graph":
        """Return a copy with only the edges in the mask."""
        return self._replace(edges=self.edges[mask], distances=self.distances[mask])

    def inner(self) -> "Graph":
        """Return a copy without the edges that join different parts."""
        return self.keep_edges(self.parts[self.edges[:, 0]] == self.parts[self.edges[:, 1]])

    def among(self, some: Array) -> "Graph":
        """Return the subgraph on the points ``some``, which are renumbered in that order."""
        new_index = np.full(self.n, -1)
        new_index[some] = np.arange(len(some))
        kept = (new_index[self.edges] >= 0).all(axis=1)
        return Graph(len(some), new_index[self.edges[kept]], self.distances[kept], self.parts[some])

    def two_steps(self, points: Points) -> "Graph":
        """Return the graph of the pairs within two steps in one part, at their direct distances.

        A pair whose distance ``points`` does not know is left out.
        """
        reached = within_hops(self.n, self.inner().edges, 2)
        pairs = unique_edges(self.n, np.column_stack(reached.nonzero()))
        distances = points.between(*pairs.T)
        known = np.isfinite(distances)
        return self._replace(edges=pairs[known], distances=distances[known])

    def two_step_paths(self) -> "Graph":
        """Return the graph of the pairs within two steps, at the length of the shortest such path.

        A path may use only the ``NEIGHBORS`` shortest edges of the point that it passes through.
        """
        # With the point itself as a neighbour at distance 0, single edges count as paths too.
        ends, legs = self.nearest(NEIGHBORS)
        ends = np.column_stack([np.arange(self.n), ends])
        legs = np.pad(legs, ((0, 0), (1, 0)))
        first, second = np.triu_indices(ends.shape[1], 1)
        lengths = legs[:, first] + legs[:, second]
        known = np.isfinite(lengths)
        lengths = lengths[known]
        pairs = np.sort([ends[:, first][known], ends[:, second][known]], axis=0)

        by_length = np.argsort(lengths, kind="stable")
        keys = (pairs[0] * self.n + pairs[1])[by_length]
        shortest = by_length[np.unique(keys, return_index=True)[1]]
        return self._replace(edges=pairs.T[shortest], distances=lengths[shortest])

    def without_chords(self) -> "Graph":
        """Return a copy without the long edges that two shorter ones nearly follow.

        Such an edge is a chord across a bend, and as a rod it would keep the bend from opening.
        """
        start, end = both_ways(self.edges).T
        chord = np.tile(self.distances, 2)[:, None]
        # Each triangle has a side a from the start to a neighbour, and b from there to the end.
        via, a = self.nearest(_DETOUR_NEIGHBORS).take(start)
        b = self.as_points().between(*np.broadcast_arrays(via, end[:, None]))
        # A missing side is infinitely long. Clipping keeps the law of cosines finite.
        a = a.clip(max=chord)
        b = b.clip(max=chord)
        is_followed = chord**2 > (1 + TIE_TOLERANCE) * (a**2 + b**2 - 2 * a * b * _NEARLY_STRAIGHT)
        is_chord = is_followed.reshape(2, len(self.edges), via.shape[1]).any(axis=(0, 2))
        return self.keep_edges(~is_chord)


def with_pairs(graph: Graph, points: Points, pairs: Array) -> Graph:
    """Return the graph with these pairs as edges too. Every edge is measured anew in ``points``."""
    edges = unique_edges(graph.n, np.vstack([graph.edges, pairs]))
    return graph._replace(edges=edges, distances=points.between(*edges.T))


def unique_edges(n: int, pairs: Array) -> Array:
    """Return the distinct pairs among n points as edges (i, j) with i < j, in sorted order."""
    low = np.minimum(*pairs.T).astype(np.int64)
    high = np.maximum(*pairs.T)
    keys = np.sort((low * n + high)[low != high])
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], n))


def both_ways(pairs: Array) -> Array:
    """Return all the pairs (i, j), followed by all the pairs (j, i)."""
    return np.vstack([pairs, pairs[:, ::-1]])


def clique_pairs(neighbors: Neighbors) -> Array:
    """Pair each point with its neighbours, and those neighbours with each other.

    The result has repeats, and may pair a point with itself.
    """
    own = np.arange(len(neighbors.indices))[:, None]
    others = np.where(np.isfinite(neighbors.distances), neighbors.indices, own)
    return pairs_within(np.hstack([own, others]))


def pairs_within(cliques: Array) -> Array:
    """Return every pair of entries that share a row of ``cliques``."""
    columns = np.column_stack(np.triu_indices(cliques.shape[1], 1))
    return cliques[:, columns].reshape(-1, 2)


def first_of_each_group(order: Array, groups: Array) -> Array:
    """Return the first point of each group in ``order``, and keep them in that order.

    ``groups`` holds a label for every point.
    """
    positions = np.unique(groups[order], return_index=True)[1]
    return order[np.sort(positions)]


def within_hops(n: int, edges: Array, hops: int) -> sparse.csr_array:
    """Return the boolean (n, n) matrix of which points are at most ``hops`` edges apart."""
    with_loops = np.vstack([edges, np.arange(n).repeat(2).reshape(n, 2)])
    one_hop = adjacency(n, with_loops, np.ones(len(with_loops), bool))
    return sparse.linalg.matrix_power(one_hop, hops).tocsr()


def are_linked(links: sparse.csr_array, pairs: Array) -> Array:
    """Look each pair up in a boolean matrix, such as ``within_hops`` returns."""
    return links[tuple(pairs.T)] if len(pairs) else np.zeros(0, bool)


def within_three_hops(n: int, edges: Array, pairs: Array) -> Array:
    """Return the mask of the pairs that are at most three edges apart."""
    return _are_within_three_hops(within_hops(n, edges, 1), pairs)


def _are_within_three_hops(one_hop: sparse.csr_array, pairs: Array) -> Array:
    """Mask the pairs that are within three hops, without forming the cube of ``one_hop``."""
    is_near = are_linked(one_hop, pairs)
    start, end = pairs[~is_near].T
    meeting_points = (one_hop[start] @ one_hop) * one_hop[end]
    is_near[~is_near] = np.diff(meeting_points.indptr) > 0
    return is_near


def close_cracks(n: int, edges: Array, pairs: Array) -> Array:
    """Add to the edges every pair that they link in three steps, until there is none left.

    A *crack* is a slit in a sheet that the edges do not cross. Each pair that is added at its tip
    brings the next within three steps, so it closes like a zip.
    """
    one_hop = within_hops(n, edges, 1)
    pairs = unique_edges(n, pairs)
    found = [edges]
    may_be_linked = np.ones(len(pairs), bool)
    while may_be_linked.any():
        is_linked = may_be_linked.copy()
        is_linked[may_be_linked] = _are_within_three_hops(one_hop, pairs[may_be_linked])
        new = pairs[is_linked]
        pairs = pairs[~is_linked]
        found.append(new)
        one_hop = one_hop + adjacency(n, new, np.ones(len(new), bool))
        # A new path starts or ends with a new edge, or has one in the middle.
        is_on_new = np.bincount(new.ravel(), minlength=n) > 0
        is_beside_new = one_hop @ is_on_new
        may_be_linked = is_on_new[pairs].any(axis=1) | is_beside_new[pairs].all(axis=1)
    return unique_edges(n, np.vstack(found))


def clique_spectra(graph: Graph, some: Array) -> Array:
    """Return the eigenvalues, ascending, of twice the Gram matrix of a clique at each of ``some``.

    A clique takes in the point's nearest neighbours in turn, if they have an edge to all its
    members. The point itself stands in for those that it does not take, which adds zeros.
    """
    points = graph.as_points()
    nearest, distances = graph.nearest(_CLIQUE_NEIGHBORS).take(some)
    own = some[:, None]
    clique = np.hstack([own, np.where(np.isfinite(distances), nearest, own)])
    for column in range(2, clique.shape[1]):
        apart = points.between(*np.broadcast_arrays(clique[:, :column], clique[:, column, None]))
        lacks_an_edge = np.isinf(apart).any(axis=1)
        clique[:, column] = np.where(lacks_an_edge, some, clique[:, column])
    squared = points.between(*np.broadcast_arrays(clique[:, :, None], clique[:, None, :])) ** 2
    return np.linalg.eigvalsh(squared[:, :1] + squared[:, :, :1] - squared)


def is_realisable(graph: Graph) -> bool:
    """Return whether a clique at each point, and the triangles on each edge, are Euclidean.

    The test is local, so it is necessary but not sufficient for some points to have these lengths.
    """
    eigenvalues = clique_spectra(graph, np.arange(graph.n))
    is_indefinite = eigenvalues[:, 0] < -_ROUNDING * eigenvalues[:, -1]

    start, end = graph.edges.T
    via, first_legs = graph.nearest(_CLIQUE_NEIGHBORS).take(start)
    detours = first_legs + graph.as_points().between(*np.broadcast_arrays(via, end[:, None]))
    is_too_long = graph.distances > detours.min(axis=1) * (1 + _ROUNDING)
    return not (is_too_long.any() or is_indefinite.any())
