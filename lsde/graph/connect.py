"""Make a connected graph from some pairs of points.

A solve on a graph in several parts has no optimum, as the parts can move apart for ever. So they
are joined by the minimum spanning tree of their closest pairs, and ``Graph.parts`` records them.
"""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.graph.edges import Graph, are_linked, first_of_each_group, unique_edges
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, adjacency, label_components

# The points of a cloud among which the closest pairs of its parts are sought. A search of all of
# them is slow, and fewer give longer joins.
_JOIN_CANDIDATES = 2000


def connect(points: Points, pairs: Array) -> Graph:
    """Return the graph with these pairs as edges, and with any separate parts joined."""
    n = len(points)
    edges = unique_edges(n, pairs)
    graph = Graph(n, edges, points.between(*edges.T), label_components(n, edges))
    return _join_parts(graph, points, np.arange(n))


def connect_neighbors(points: Points, near: Neighbors, k: int) -> Graph:
    """Return the connected graph of each point's k nearest neighbours.

    Pieces are first joined by the fewest of the other neighbours in ``near``. Only those that stay
    separate after that count as parts.
    """
    n = len(points)
    edges, distances = near.first(k).edges()
    graph = Graph(n, edges, distances, label_components(n, edges))
    if not graph.parts.any():
        return graph
    joins = add_spanning_pairs(points, edges, near.pairs()[0])[len(edges) :]
    graph = with_new_edges(graph, points, unique_edges(n, joins))
    graph = graph._replace(parts=label_components(n, graph.edges))
    return _join_parts(graph, points, near.sample_by_density(_JOIN_CANDIDATES))


def connect_given(points: Points, near: Neighbors, k: int | None) -> Graph:
    """Return the connected graph of the distances that the user stored.

    With an integer k, keep only those within the clique of some point and its k nearest.
    """
    pairs = points.known_pairs()
    if k is not None:
        cliques = near.first(k).to_sparse() + sparse.eye_array(len(points), format="csr")
        share_a_clique = sparse.csr_array(cliques.T @ cliques > 0)
        pairs = pairs[are_linked(share_a_clique, pairs)]
    return connect(points, pairs)


def add_spanning_pairs(points: Points, edges: Array, pairs: Array) -> Array:
    """Return the edges, followed by the shortest of the pairs that join their components.

    The added pairs are a minimum spanning forest of the components.
    """
    components = label_components(len(points), edges)
    count = components.max() + 1
    pairs = pairs[components[pairs[:, 0]] != components[pairs[:, 1]]]
    pairs = pairs[np.argsort(points.between(*pairs.T), kind="stable")]
    ends = np.sort(components[pairs], axis=1)
    shortest = np.unique(ends @ [count, 1], return_index=True)[1]
    # A pair's weight is its rank from 1, by which the forest's edges can be looked up again.
    forest = csgraph.minimum_spanning_tree(adjacency(count, ends[shortest], shortest + 1.0))
    return np.vstack([edges, pairs[forest.data.astype(np.intp) - 1]])


def with_new_edges(graph: Graph, points: Points, edges: Array) -> Graph:
    """Return the graph with these edges (i < j), which it must lack. Only they are measured."""
    return _insert_edges(graph, edges, points.between(*edges.T))


def _insert_edges(graph: Graph, edges: Array, distances: Array) -> Graph:
    """Return the graph with these further edges, and with all its edges in sorted order."""
    edges = np.vstack([graph.edges, edges])
    distances = np.append(graph.distances, distances)
    order = np.argsort(edges[:, 0] * graph.n + edges[:, 1], kind="stable")
    return graph._replace(edges=edges[order], distances=distances[order])


def _join_parts(graph: Graph, points: Points, candidates: Array) -> Graph:
    """Join the parts at their closest pairs among the ``candidates`` and one point of each part."""
    if not graph.parts.any():
        return graph
    one_of_each = np.unique(graph.parts, return_index=True)[1]
    if not points.complete:
        return _hang_on_largest_part(graph, one_of_each)
    candidates = np.union1d(candidates, one_of_each)
    joins = candidates[_closest_pair_tree(points.take(candidates), graph.parts[candidates])]
    return with_new_edges(graph, points, unique_edges(graph.n, joins))


def _hang_on_largest_part(graph: Graph, one_of_each: Array) -> Graph:
    """Join parts that have no known distance between them, by invented edges to the largest.

    Each part hangs by its far end from its point in ``one_of_each``. Held in the middle, a sheet
    would fold away from the edge. The new edges are as long as the graph's longest.
    """
    depth = csgraph.dijkstra(graph.length_matrix(), indices=one_of_each, min_only=True)
    sizes = np.bincount(graph.parts)
    by_part_and_depth = np.lexsort((depth, graph.parts))
    far_ends = by_part_and_depth[sizes.cumsum() - 1]
    largest = sizes.argmax()
    joins = np.column_stack(np.broadcast_arrays(far_ends[largest], np.delete(far_ends, largest)))
    length = graph.distances.max(initial=0) or 1
    joined = _insert_edges(graph, np.sort(joins, axis=1), np.full(len(joins), length))
    return joined._replace(hinged=True)


def _closest_pair_tree(points: Points, labels: Array) -> Array:
    """Return the pairs that join the labelled groups in a minimum spanning tree.

    This is Boruvka's method: in each round, every group merges with the one closest to it.
    """
    joins = list[tuple[int, int]]()
    while labels.max() > 0:
        partner, distance = _nearest_in_another_group(points, labels)
        closest = first_of_each_group(np.argsort(distance, kind="stable"), labels)
        groups = DisjointSet(range(labels.max() + 1))
        for point in closest:
            if groups.merge(labels[point], labels[partner[point]]):
                joins.append((point, partner[point]))
        roots = [groups[label] for label in groups]
        labels = np.unique(roots, return_inverse=True)[1][labels]
    return np.array(joins, np.intp).reshape(-1, 2)


def _nearest_in_another_group(points: Points, labels: Array) -> tuple[Array, Array]:
    """Return each point's nearest point with another label, and the distance to it.

    Any two labels differ in some bit, so one search each way across each bit finds them all.
    """
    partner = np.zeros(len(labels), np.intp)
    distance = np.full(len(labels), np.inf)
    for bit in range(int(labels.max()).bit_length()):
        sides = (labels >> bit) & 1
        for side in (0, 1):
            here = np.flatnonzero(sides == side)
            there = np.flatnonzero(sides != side)
            nearest, found = points.take(there).nearest(points.queries_for(there)[here], 1)
            is_closer = found[:, 0] < distance[here]
            partner[here[is_closer]] = there[nearest[is_closer, 0]]
            distance[here[is_closer]] = found[is_closer, 0]
    return partner, distance
