"""Spread values along the edges of a graph."""

import numpy as np
from scipy import sparse

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array
from lsde.sdp.laplacian import laplacian, symmetric_factor


def harmonic(graph: Graph, known: Array, values: Array) -> Array:
    """Make every other point a weighted mean of its neighbours."""
    return extend_smoothly(laplacian(graph.n, graph.edges, graph.distances**-2), known, values)


def extend_smoothly(energy: sparse.csc_array, known: Array, values: Array) -> Array:
    """The columns of least quadratic energy that take these values at the ``known`` rows."""
    free = np.setdiff1d(np.arange(energy.shape[0]), known)
    extended = np.zeros((energy.shape[0], values.shape[1]))
    extended[known] = values
    if len(free):
        extended[free] = -symmetric_factor(energy[:, free][free]).solve((energy @ extended)[free])
    return extended


def diffused_noise(walk: sparse.csr_array, width: int, steps: int, seed: int) -> Array:
    """Give each point a random vector, and average those along a walk's transition matrix.

    Points that are closely linked end up alike. The result, in the matrix's precision, is a random
    projection of their diffusion map (Coifman and Lafon, 2006).
    """
    values = np.random.default_rng(seed).standard_normal((walk.shape[0], width), walk.dtype)
    for _ in range(steps):
        values += 3 * (walk @ values)  # a walk that rests one step in four cannot oscillate
    return values / 4**steps
