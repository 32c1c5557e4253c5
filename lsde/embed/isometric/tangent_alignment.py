"""Lay a sheet or a solid flat by tangent space alignment.

Maximum variance creases a sheet wherever that lets a flap point farther away, and a projection then
crushes the flap. Tangent planes know nothing of variance, so they give a map without creases:

1. Local PCA gives each point's neighbourhood coordinates in its own tangent plane.
2. Procrustes analysis of the points that two adjacent planes share gives the rotation between them.
3. The graph's connection Laplacian turns those into one rotation for each plane.
4. The map is the least-squares fit to all the rotated offsets from points to their neighbours.

A "plane" has as many dimensions as the surface has, and a "rotation" may also reflect.
"""

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.graph.edges import Graph
from lsde.graph.tangents import neighborhood_members, plane_coordinates
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, label_components, slices
from lsde.sdp.laplacian import laplacian, symmetric_factor

# The steps of inverse iteration with the connection Laplacian. The first spreads a root's rotation
# to all the planes, and the others even it out, at one sparse solve each.
_INVERSE_ITERATIONS = 4
# The connection Laplacian is singular if the planes agree exactly. So its diagonal is raised by
# this share of itself,
_RELATIVE_SHIFT = 1e-9
# and by this amount, for a point with no edge.
_ABSOLUTE_SHIFT = 1e-12
# The weight that is added to every edge, so that planes which hardly overlap stay connected.
_MIN_EDGE_WEIGHT = 1e-8
# The edges whose rotations are found at once. Each takes a table of all pairs of its ends'
# neighbours, so this bounds the memory.
_EDGES_PER_BLOCK = 8192


def align_tangent_spaces(points: Points, graph: Graph, near: Neighbors, dimension: int) -> Array:
    """Return flat coordinates of shape (n, dimension) for the points of a surface.

    The planes are fitted to the neighbourhoods ``near``, and aligned along the edges of ``graph``.
    Each connected piece of ``near`` has an origin of its own.
    """
    n = graph.n
    members, distances, present = neighborhood_members(near, np.arange(n))
    local = plane_coordinates(points.gram(points.rows, members, distances), present, dimension)
    # Nearest neighbours may fall into more pieces than the graph does, and each needs a root.
    pairs = near.pairs()[0]
    roots = np.unique(label_components(n, pairs), return_index=True)[1]
    # A missing neighbour gets a negative number that no other plane shares.
    members = np.where(present, members, -1 - np.arange(n)[:, None])
    rotations = _synchronise_rotations(graph.inner().edges, members, local, roots)
    # The first member of a neighbourhood is its own point, which is in no pair.
    offsets = (local @ rotations)[:, 1:][present[:, 1:]]
    return _integrate_offsets(n, pairs, offsets, roots)


def _integrate_offsets(n: int, pairs: Array, offsets: Array, roots: Array) -> Array:
    """Return the n points y for which y[j] - y[i] best matches the offset of each pair (i, j).

    The ``roots``, one in each connected piece, are pinned at the origin.
    """
    loads = np.zeros((n, offsets.shape[1]))
    np.add.at(loads, pairs[:, 1], offsets)
    np.subtract.at(loads, pairs[:, 0], offsets)
    pins = sparse.csc_array((np.ones(len(roots)), (roots, roots)), shape=(n, n))
    return symmetric_factor(laplacian(n, pairs, np.ones(len(pairs))) + pins).solve(loads)


def _synchronise_rotations(edges: Array, members: Array, local: Array, roots: Array) -> Array:
    """Return a rotation for each plane, under which adjacent planes coincide where they overlap.

    ``members`` of shape (n, k) lists the points in each plane, and ``local`` of shape (n, k, d)
    holds their coordinates there. The result has shape (n, d, d). A solve with the connection
    Laplacian averages the edges' rotations over all paths from the ``roots``.
    """
    n, _, d = local.shape
    factor = symmetric_factor(_connection_laplacian(edges, members, local))
    rotations = np.zeros((n, d, d))
    rotations[roots] = np.eye(d)
    for _ in range(_INVERSE_ITERATIONS):
        averaged = factor.solve(rotations.reshape(n * d, d)).reshape(n, d, d)
        rotations = _nearest_orthogonal(averaged)[0]
    return rotations


def _connection_laplacian(edges: Array, members: Array, local: Array) -> sparse.csc_array:
    """Return the Laplacian of d x d blocks in which each edge carries its weighted rotation."""
    n, _, d = local.shape
    blocks = [
        _relative_rotations(edges[block], members, local)
        for block in slices(len(edges), _EDGES_PER_BLOCK)
    ]
    rotations, weights = (np.concatenate(arrays) for arrays in zip(*blocks))
    rows, columns = np.broadcast_arrays(
        edges[:, 0, None, None] * d + np.arange(d)[:, None],
        edges[:, 1, None, None] * d + np.arange(d),
    )
    entries = (rotations * weights[:, None, None]).ravel()
    connections = sparse.csc_array((entries, (rows.ravel(), columns.ravel())), shape=(n * d, n * d))
    degrees = np.bincount(edges.ravel(), np.repeat(weights, 2), n)
    degrees = degrees * (1 + _RELATIVE_SHIFT) + _ABSOLUTE_SHIFT
    return sparse.diags_array(degrees.repeat(d), format="csc") - connections - connections.T


def _relative_rotations(edges: Array, members: Array, local: Array) -> tuple[Array, Array]:
    """Return the rotation from each edge's first plane to its second, and a weight for it.

    The weight says how firmly the points that the planes share fix the rotation. It goes by the
    least singular value of their covariance, which is zero if they do not span the plane.
    """
    i, j = edges.T
    is_same_point = (members[i][:, :, None] == members[j][:, None, :]).astype(float)
    is_shared = is_same_point.sum(axis=2, keepdims=True)
    n_shared = is_shared.sum(axis=1, keepdims=True).clip(1)
    centre = (is_shared * local[i]).sum(axis=1, keepdims=True) / n_shared
    covariance = (local[i] - centre).mT @ is_same_point @ local[j]
    rotations, singular_values = _nearest_orthogonal(covariance)
    sum_of_squares = (local[i] ** 2 + local[j] ** 2).sum(axis=(1, 2)).clip(1e-300)
    return rotations, (singular_values[:, -1] / sum_of_squares) ** 2 + _MIN_EDGE_WEIGHT


def _nearest_orthogonal(matrices: Array) -> tuple[Array, Array]:
    """Return the orthogonal matrix that is nearest to each of a stack, and its singular values."""
    left, singular_values, right = np.linalg.svd(matrices)
    return left @ right, singular_values
