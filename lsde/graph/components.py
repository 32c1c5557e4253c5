"""Connected components, and the rods that join them."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csgraph

from lsde.graph.points import Points
from lsde.numerics.arrays import Array


def label_components(n: int, edges: Array) -> Array:
    one_way = sparse.csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), shape=(n, n))
    return csgraph.connected_components(one_way, directed=False)[1]


def bridges(points: Points, edges: Array) -> Array:
    """The minimum spanning tree of the components' closest pairs, by Boruvka's method."""
    labels, found = label_components(len(points), edges), list[tuple[int, int]]()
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
