"""Graphs of rods, and whether their lengths can be met."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.data.precomputed import DistanceGraph
from lsde.neighbors.lists import NEIGHBORS, TIE, Neighbors
from lsde.runtime.arrays import Array, adjacency

_STRAIGHT = np.cos(np.radians(125))  # two edges at a wider angle stand in for a third
_INDEFINITE = 1e-4  # of a neighbourhood's largest eigenvalue; single-precision input stays below


class Graph(NamedTuple):
    """A connected graph. ``parts`` labels each point's component before they were joined."""

    n: int
    edges: Array
    distances: Array
    parts: Array
    hinged: bool = False  # whether its parts are wound up, and so left free to swing
    joints: Array | None = None  # if the other points are only tied to a few of these

    def inner(self) -> "Graph":
        """Without the rods between parts."""
        within = self.parts[self.edges[:, 0]] == self.parts[self.edges[:, 1]]
        return self._replace(edges=self.edges[within], distances=self.distances[within])

    def among(self, some: Array) -> "Graph":
        """The edges between these points, which are numbered in this order."""
        place = np.full(self.n, -1)
        place[some] = np.arange(len(some))
        kept = (place[self.edges] >= 0).all(axis=1)
        return Graph(len(some), place[self.edges[kept]], self.distances[kept], self.parts[some])

    def around(self, some: Array, steps: int) -> "Graph":
        """With only the edges that lie within so many steps of the points in this mask."""
        reached, kept = some.copy(), np.zeros(len(self.edges), bool)
        for _ in range(steps):
            kept = reached[self.edges[:, 0]] | reached[self.edges[:, 1]]
            reached[self.edges[kept]] = True
        return self._replace(edges=self.edges[kept], distances=self.distances[kept])

    def two_steps(self, points: Points) -> "Graph":
        """The graph of pairs within two steps in one part, where their distances are known."""
        reached = within_hops(self.n, self.inner().edges, 2)
        pairs = unique_edges(self.n, np.column_stack(reached.nonzero()))
        distances = points.between(*pairs.T)
        known = np.isfinite(distances)
        return self._replace(edges=pairs[known], distances=distances[known])

    def two_step_paths(self) -> "Graph":
        """The pairs within two short steps, at the length of the shortest such path."""
        ends, r = self.nearest(NEIGHBORS)
        ends, r = np.column_stack([np.arange(self.n), ends]), np.pad(r, ((0, 0), (1, 0)))
        a, b = np.triu_indices(ends.shape[1], 1)
        known = np.isfinite(lengths := r[:, a] + r[:, b])
        pairs, lengths = np.sort([ends[:, a][known], ends[:, b][known]], axis=0), lengths[known]
        order = np.argsort(lengths, kind="stable")
        shortest = order[np.unique((pairs[0] * self.n + pairs[1])[order], return_index=True)[1]]
        return self._replace(edges=pairs.T[shortest], distances=lengths[shortest])

    def pruned(self) -> "Graph":
        """Without the long edges that two shorter ones nearly follow. They cut across bends."""
        (i, j), c = (
            np.vstack([self.edges, self.edges[:, ::-1]]).T,
            np.tile(self.distances, 2)[:, None],
        )
        around, a = self.nearest(NEIGHBORS // 2).take(i)
        b = self.as_points().between(*np.broadcast_arrays(around, j[:, None]))
        a, b = a.clip(max=c), b.clip(max=c)
        followed = c**2 > (1 + TIE) * (a**2 + b**2 - 2 * a * b * _STRAIGHT)
        kept = ~followed.reshape(2, len(self.edges), around.shape[1]).any(axis=(0, 2))
        return self._replace(edges=self.edges[kept], distances=self.distances[kept])

    def as_points(self) -> DistanceGraph:
        return DistanceGraph(adjacency(self.n, self.edges, self.distances), np.arange(self.n))

    def nearest(self, k: int) -> Neighbors:
        """Each point's k shortest edges."""
        points = self.as_points()
        return Neighbors(*points.nearest(points.rows, k))


def unique_edges(n: int, pairs: Array) -> Array:
    """Sorted (i, j) with i < j, each once."""
    low, high = np.minimum(*pairs.T).astype(np.int64), np.maximum(*pairs.T)
    keys = np.sort((low * n + high)[low != high])
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], n))


def clique_pairs(neighbors: Neighbors) -> Array:
    """Each point with its neighbours, and those neighbours with each other."""
    own = np.arange(len(neighbors.indices))[:, None]
    others = np.where(np.isfinite(neighbors.distances), neighbors.indices, own)
    return pairs_within(np.hstack([own, others]))


def pairs_within(cliques: Array) -> Array:
    return cliques[:, np.column_stack(np.triu_indices(cliques.shape[1], 1))].reshape(-1, 2)


def within_hops(n: int, edges: Array, hops: int) -> sparse.csr_array:
    """Which points are at most this many edges apart."""
    looped = np.vstack([edges, np.arange(n).repeat(2).reshape(n, 2)])
    step = adjacency(n, looped, np.ones(len(looped), bool))
    return sparse.linalg.matrix_power(step, hops).tocsr()


def are_linked(links: sparse.csr_array, pairs: Array) -> Array:
    return links[tuple(pairs.T)] if len(pairs) else np.zeros(0, bool)


def within_three_hops(n: int, edges: Array, pairs: Array) -> Array:
    """Which of these pairs are at most three edges apart."""
    return _in_three_steps(within_hops(n, edges, 1), pairs)


def _in_three_steps(step: sparse.csr_array, pairs: Array) -> Array:
    near = are_linked(step, pairs)
    start, end = pairs[~near].T
    near[~near] = np.diff(((step[start] @ step) * step[end]).indptr) > 0
    return near


def close_cracks(n: int, edges: Array, pairs: Array) -> Array:
    """The edges with every pair that they come to link in three steps."""
    step, pairs, found = within_hops(n, edges, 1), unique_edges(n, pairs), [edges]
    asked = np.ones(len(pairs), bool)
    while asked.any():
        asked[asked] = _in_three_steps(step, pairs[asked])
        found.append(new := pairs[asked])
        step, pairs = step + adjacency(n, new, np.ones(len(new), bool)), pairs[~asked]
        # A new path starts or ends with a new edge, or has one in the middle.
        touched = np.bincount(new.ravel(), minlength=n) > 0
        asked = touched[pairs].any(axis=1) | (step @ touched)[pairs].all(axis=1)
    return unique_edges(n, np.vstack(found))


def with_pairs(graph: Graph, points: Points, pairs: Array) -> Graph:
    edges = unique_edges(graph.n, np.vstack([graph.edges, pairs]))
    return graph._replace(edges=edges, distances=points.between(*edges.T))


def clique_spectra(graph: Graph, some: Array) -> Array:
    """The Gram eigenvalues, ascending, of a clique of near neighbours around each of these."""
    table, (nearest, reach), own = graph.as_points(), graph.nearest(8).take(some), some[:, None]
    clique = np.hstack([own, np.where(np.isfinite(reach), nearest, own)])
    for column in range(2, clique.shape[1]):
        apart = table.between(*np.broadcast_arrays(clique[:, :column], clique[:, column, None]))
        clique[:, column] = np.where(np.isinf(apart).any(axis=1), own[:, 0], clique[:, column])
    squared = table.between(*np.broadcast_arrays(clique[:, :, None], clique[:, None, :])) ** 2
    return np.linalg.eigvalsh(squared[:, :1] + squared[:, :, :1] - squared)


def is_realisable(graph: Graph) -> bool:
    """Whether a clique around each point, and a triangle on each edge, fit in Euclidean space."""
    table, (nearest, reach), (i, j) = graph.as_points(), graph.nearest(8), graph.edges.T
    values = clique_spectra(graph, np.arange(graph.n))
    detours = reach[i] + table.between(*np.broadcast_arrays(nearest[i], j[:, None]))
    too_long = graph.distances > detours.min(axis=1) * (1 + _INDEFINITE)
    return not (too_long.any() or (values[:, 0] < -_INDEFINITE * values[:, -1]).any())
