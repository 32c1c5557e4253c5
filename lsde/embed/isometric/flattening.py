"""Lay a sheet or a solid flat, by turning its tangent planes until they agree.

Maximum variance creases a sheet wherever that lets a flap point farther away, and a projection then
crushes the flap. Tangent planes know nothing of variance, so they give a map without creases.
"""

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.graph.edges import Graph
from lsde.graph.tangents import neighborhoods, plane_coordinates
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, label_components, slices
from lsde.sdp.laplacian import laplacian, symmetric_factor

_SMOOTHINGS = 4


def flatten(points: Points, graph: Graph, near: Neighbors, dimension: int) -> Array:
    """Coordinates of this dimension. Each connected piece of ``near`` has an origin of its own."""
    n, own = graph.n, np.arange(graph.n)[:, None]
    members, distances, present = neighborhoods(near, own[:, 0])
    local = plane_coordinates(points.gram(points.rows, members, distances), present, dimension)
    # Nearest neighbours may fall into more pieces than the graph does, and each needs a pin.
    pairs = near.pairs()[0]
    roots = np.unique(label_components(n, pairs), return_index=True)[1]
    # A missing neighbour gets a negative number that no other plane shares.
    turns = _agreeing_turns(graph.inner().edges, np.where(present, members, -1 - own), local, roots)
    offsets = (local @ turns)[:, 1:][present[:, 1:]]
    loads = np.zeros((n, dimension))
    np.add.at(loads, pairs[:, 1], offsets)
    np.subtract.at(loads, pairs[:, 0], offsets)
    pins = sparse.csc_array((np.ones(len(roots)), (roots, roots)), shape=(n, n))
    return symmetric_factor(laplacian(n, pairs, np.ones(len(pairs))) + pins).solve(loads)


def _agreeing_turns(edges: Array, members: Array, local: Array, roots: Array) -> Array:
    """An orthogonal map for each plane, under which neighbouring planes coincide where they meet.

    The turns that the edges ask for are averaged over all paths from a root, which is one solve
    with the graph's connection Laplacian.
    """
    n, _, d = local.shape
    found = [_turn_between(edges[b], members, local) for b in slices(len(edges), 8192)]
    asked, weights = (np.concatenate(part) for part in zip(*found))
    rows, columns = np.broadcast_arrays(
        edges[:, 0, None, None] * d + np.arange(d)[:, None],
        edges[:, 1, None, None] * d + np.arange(d),
    )
    entries = (asked * weights[:, None, None]).ravel(), (rows.ravel(), columns.ravel())
    links = sparse.csc_array(entries, shape=(n * d, n * d))
    degrees = np.bincount(edges.ravel(), np.repeat(weights, 2), n) * (1 + 1e-9) + 1e-12
    system = symmetric_factor(sparse.diags_array(degrees.repeat(d), format="csc") - links - links.T)
    turns = np.zeros((n, d, d))
    turns[roots] = np.eye(d)
    for _ in range(_SMOOTHINGS):
        turns = _nearest_orthogonal(system.solve(turns.reshape(n * d, d)).reshape(n, d, d))[0]
    return turns


def _turn_between(edges: Array, members: Array, local: Array) -> tuple[Array, Array]:
    """What takes the first end's plane to the second's, and how well their overlap fixes that."""
    i, j = edges.T
    same = (members[i][:, :, None] == members[j][:, None, :]).astype(float)
    shared = same.sum(axis=2, keepdims=True)
    count = shared.sum(axis=1, keepdims=True).clip(1)
    centre = (shared * local[i]).sum(axis=1, keepdims=True) / count
    turn, strengths = _nearest_orthogonal((local[i] - centre).mT @ same @ local[j])
    size = (local[i] ** 2 + local[j] ** 2).sum(axis=(1, 2)).clip(1e-300)
    return turn, (strengths[:, -1] / size) ** 2 + 1e-8


def _nearest_orthogonal(matrices: Array) -> tuple[Array, Array]:
    left, strengths, right = np.linalg.svd(matrices)
    return left @ right, strengths
