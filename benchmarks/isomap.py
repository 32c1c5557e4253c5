"""Isomap at its best number of neighbours, as the gauntlet's yardstick.

It is landmark Isomap (de Silva and Tenenbaum, 2003), whose cost is about linear in the rows: the
graph joins all rows, but paths start only from some random ones. With every row as a landmark, on a
connected graph, it is the Isomap of scikit-learn.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors

NEIGHBORS = 5, 7, 10, 15, 25, 40
LANDMARKS = 100


def neighbor_graphs(X, metric):
    """Yield a connected graph for each of NEIGHBORS, or else the sparse graph that X is."""
    if metric == "precomputed" and sparse.issparse(X):
        if csgraph.connected_components(X, directed=False)[0] == 1:
            yield X
        return
    n = len(X)
    search = NearestNeighbors(n_neighbors=min(max(NEIGHBORS), n - 1), metric=metric).fit(X)
    distances, indices = search.kneighbors()
    for k in NEIGHBORS:
        if k < n:
            pairs = np.arange(n).repeat(k), indices[:, :k].ravel()
            yield joined(X, metric, *pairs, distances[:, :k].ravel())


def joined(X, metric, starts, ends, lengths):
    """Return the graph of these edges, with each part joined to its nearest until one is left."""
    while True:
        graph = sparse.csr_array((lengths, (starts, ends)), shape=(len(X), len(X)))
        count, parts = csgraph.connected_components(graph, directed=False)
        if count == 1:
            return graph
        # The largest part is left out, as it is the dearest to search from.
        for part in np.argsort(np.bincount(parts))[:-1]:
            inside, outside = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
            if metric == "precomputed":
                between = X[np.ix_(inside, outside)]
                nearest, gaps = between.argmin(axis=1), between.min(axis=1)
            else:
                nearest, gaps = pairwise_distances_argmin_min(X[inside], X[outside], metric=metric)
            closest = gaps.argmin()
            starts = np.append(starts, inside[closest])
            ends = np.append(ends, outside[nearest[closest]])
            lengths = np.append(lengths, gaps[closest])


def landmark_isomap(graph, n_components, n_landmarks=LANDMARKS):
    """Classical scaling of the landmarks' path lengths, from which every row is triangulated."""
    landmarks = np.random.default_rng(0).permutation(graph.shape[0])[:n_landmarks]
    squared = csgraph.dijkstra(graph, directed=False, indices=landmarks).T ** 2
    squared -= squared[landmarks].mean(axis=0)
    products = -0.5 * (squared - squared.mean(axis=1, keepdims=True))
    values, vectors = np.linalg.eigh(products[landmarks])
    leading = np.argsort(-values)[:n_components]
    # An axis without variance, as on a straight line, stays zero.
    kept = values[leading] > 1e-12 * values.max()
    return products @ (vectors[:, leading] * kept / np.sqrt(np.where(kept, values[leading], 1)))


def least_error(X, metric, n_components, error_of):
    """Return the least ``error_of`` a map over the graphs, or None for a given graph in parts."""
    maps = (landmark_isomap(graph, n_components) for graph in neighbor_graphs(X, metric))
    return min(map(error_of, maps), default=None)
