"""Make a graph of some pairs, with its separate parts joined where they are closest."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet

from lsde.data.points import Points
from lsde.graph.edges import Graph, are_linked, unique_edges
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, label_components

_JOINING = 2000  # points of a cloud among which the closest are sought, as a search of all is slow


def connect(points: Points, pairs: Array) -> Graph:
    edges = unique_edges(len(points), pairs)
    return _joined(points, edges, None, np.arange(len(points)))


def connect_neighbors(points: Points, near: Neighbors) -> Graph:
    """The same for each point and its neighbours, whose distances are known already."""
    return _joined(points, *near.edges(), near.spread_sample(_JOINING))


def connect_given(points: Points, near: Neighbors, k: int | None) -> Graph:
    """The stored distances. With k, those from each point to its k nearest and between those."""
    pairs = points.known_pairs()
    if k is not None:
        members = near.first(k).listed() + sparse.eye_array(len(points), format="csr")
        pairs = pairs[are_linked(sparse.csr_array(members.T @ members > 0), pairs)]
    return connect(points, pairs)


def _joined(points: Points, edges: Array, distances: Array | None, some: Array) -> Graph:
    """The parts are joined at ``some`` of the points."""
    n, parts = len(points), label_components(len(points), edges)
    distances = points.between(*edges.T) if distances is None else distances
    if parts.any():
        firsts = np.unique(parts, return_index=True)[1]
        some = np.union1d(some, firsts)
        joins = unique_edges(n, some[_bridges(points.take(some), parts[some])])
        edges, distances = np.vstack([edges, joins]), np.append(distances, points.between(*joins.T))
        order = np.argsort(edges[:, 0] * n + edges[:, 1], kind="stable")
        edges, distances = edges[order], distances[order]
    return Graph(n, edges, distances, parts)


def _bridges(points: Points, labels: Array) -> Array:
    """The minimum spanning tree of the components' closest pairs, by Boruvka's method."""
    found = list[tuple[int, int]]()
    while labels.max() > 0:
        partner, distance = _nearest_foreigners(points, labels)
        order = np.argsort(distance, kind="stable")
        closest = order[np.sort(np.unique(labels[order], return_index=True)[1])]
        if np.isinf(distance[closest]).any():
            raise ValueError(
                f"The precomputed graph has {labels.max() + 1} parts with no distance between "
                "them. Store at least one distance that links each part, pass a dense matrix, or "
                "embed the parts separately."
            )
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
