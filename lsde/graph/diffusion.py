"""Spread values along the edges of a graph, by harmonic extension or by a random walk."""

import numpy as np
from scipy import sparse

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array
from lsde.sdp.laplacian import laplacian, symmetric_factor

# The steps in which a lazy walk moves, for each in which it rests. One that never rests can
# oscillate, and one that rests more often mixes more slowly.
_MOVES_PER_REST = 3


def harmonic_extension(graph: Graph, known: Array, values: Array) -> Array:
    """Return values for all the points, given a row of ``values`` for each point in ``known``.

    Every other point gets the mean of its neighbours, weighted by their inverse squared distances.
    """
    return extend_smoothly(laplacian(graph.n, graph.edges, graph.distances**-2), known, values)


def extend_smoothly(energy: sparse.csc_array, known: Array, values: Array) -> Array:
    """Return the columns y that minimise ``y @ energy @ y``, subject to ``y[known] = values``."""
    free = np.setdiff1d(np.arange(energy.shape[0]), known)
    extended = np.zeros((energy.shape[0], values.shape[1]))
    extended[known] = values
    if len(free):
        factor = symmetric_factor(energy[:, free][free])
        extended[free] = -factor.solve((energy @ extended)[free])
    return extended


def diffused_noise(walk: sparse.csr_array, width: int, steps: int, seed: int) -> Array:
    """Give each point ``width`` random values, and average those along a lazy random walk.

    ``walk`` is the transition matrix. Points that are closely linked end up alike. The result, in
    the matrix's precision, is a random projection of their diffusion map (Coifman and Lafon, 2006).
    """
    values = np.random.default_rng(seed).standard_normal((walk.shape[0], width), walk.dtype)
    for _ in range(steps):
        values += _MOVES_PER_REST * (walk @ values)
    return values / (1 + _MOVES_PER_REST) ** steps
