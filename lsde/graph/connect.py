"""Make a graph of some pairs, with its separate parts joined where they are closest."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.graph.edges import Graph, are_linked, unique_edges
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, adjacency, label_components

_JOINING = 2000  # points of a cloud among which the closest are sought, as a search of all is slow


def connect(points: Points, pairs: Array) -> Graph:
    edges = unique_edges(len(points), pairs)
    return _joined(points, edges, None, np.arange(len(points)))


def connect_neighbors(points: Points, near: Neighbors, k: int) -> Graph:
    """Each point with its k nearest, and with as few of the others as leave no more parts."""
    edges, distances = near.first(k).edges()
    if not (parts := label_components(len(points), edges)).any():
        return Graph(len(points), edges, distances, parts)
    joins = unique_edges(len(points), spanned(points, edges, near.pairs()[0])[len(edges) :])
    edges, distances = _with_joins(points, edges, distances, joins)
    return _joined(points, edges, distances, near.spread_sample(_JOINING))


def connect_given(points: Points, near: Neighbors, k: int | None) -> Graph:
    """The stored distances. With k, those from each point to its k nearest and between those."""
    pairs = points.known_pairs()
    if k is not None:
        members = near.first(k).listed() + sparse.eye_array(len(points), format="csr")
        pairs = pairs[are_linked(sparse.csr_array(members.T @ members > 0), pairs)]
    return connect(points, pairs)


def spanned(points: Points, edges: Array, pairs: Array) -> Array:
    """The edges with the shortest pairs that join their parts, as far as any do."""
    groups = label_components(len(points), edges)
    pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
    order = np.argsort(points.between(*pairs.T), kind="stable")
    ends, count = np.sort(groups[pairs[order]], axis=1), groups.max() + 1
    firsts = np.unique(ends @ [count, 1], return_index=True)[1]
    forest = csgraph.minimum_spanning_tree(adjacency(count, ends[firsts], firsts + 1.0))
    return np.vstack([edges, pairs[order[forest.data.astype(np.intp) - 1]]])


def _joined(points: Points, edges: Array, distances: Array | None, some: Array) -> Graph:
    """The parts are joined at ``some`` of the points."""
    n, parts = len(points), label_components(len(points), edges)
    distances = points.between(*edges.T) if distances is None else distances
    if parts.any():
        firsts = np.unique(parts, return_index=True)[1]
        if not points.complete:
            return _with_spokes(Graph(n, edges, distances, parts), firsts)
        some = np.union1d(some, firsts)
        joins = unique_edges(n, some[_bridges(points.take(some), parts[some])])
        edges, distances = _with_joins(points, edges, distances, joins)
    return Graph(n, edges, distances, parts)


def _with_spokes(graph: Graph, firsts: Array) -> Graph:
    """A given graph has no distance between its parts, so each hangs on the largest by any rod.

    It hangs by a far end. Held in the middle, a sheet would fold away from the rod.
    """
    depth = csgraph.dijkstra(adjacency(*graph[:3]), indices=firsts, min_only=True)
    ends = np.lexsort((depth, graph.parts))[(sizes := np.bincount(graph.parts)).cumsum() - 1]
    hub = sizes.argmax()
    spokes = np.sort(np.column_stack(np.broadcast_arrays(ends[hub], np.delete(ends, hub))))
    edges, length = np.vstack([graph.edges, spokes]), graph.distances.max(initial=0) or 1
    distances = np.append(graph.distances, np.full(len(spokes), length))
    order = np.argsort(edges[:, 0] * graph.n + edges[:, 1], kind="stable")
    return graph._replace(edges=edges[order], distances=distances[order], hinged=True)


def with_joins(graph: Graph, points: Points, joins: Array) -> Graph:
    """Add edges that the graph lacks, measuring only those."""
    edges, distances = _with_joins(points, graph.edges, graph.distances, joins)
    return graph._replace(edges=edges, distances=distances)


def _with_joins(
    points: Points, edges: Array, distances: Array, joins: Array
) -> tuple[Array, Array]:
    edges, distances = np.vstack([edges, joins]), np.append(distances, points.between(*joins.T))
    order = np.argsort(edges[:, 0] * len(points) + edges[:, 1], kind="stable")
    return edges[order], distances[order]


def _bridges(points: Points, labels: Array) -> Array:
    """The minimum spanning tree of the components' closest pairs, by Boruvka's method."""
    found = list[tuple[int, int]]()
    while labels.max() > 0:
        partner, distance = _nearest_foreigners(points, labels)
        order = np.argsort(distance, kind="stable")
        closest = order[np.sort(np.unique(labels[order], return_index=True)[1])]
        parts = DisjointSet(range(labels.max() + 1))
        found += [(i, partner[i]) for i in closest if parts.merge(labels[i], labels[partner[i]])]
        labels = np.unique([parts[part] for part in parts], return_inverse=True)[1][labels]
    return np.array(found, np.intp).reshape(-1, 2)


def _nearest_foreigners(points: Points, labels: Array) -> tuple[Array, Array]:
    """Any two labels differ in some bit, so a search across each bit finds every closest pair."""
    partner, distance = np.zeros(len(labels), np.intp), np.full(len(labels), np.inf)
    for bit in range(int(labels.max()).bit_length()):
        for side in (0, 1):
            here, there = (np.flatnonzero((labels >> bit) & 1 == s) for s in (side, 1 - side))
            index, found = points.take(there).nearest(points.queries_for(there)[here], 1)
            index, found = there[index[:, 0]], found[:, 0]
            closer = found < distance[here]
            partner[here[closer]], distance[here[closer]] = index[closer], found[closer]
    return partner, distance
