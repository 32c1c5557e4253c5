"""Restore the lengths of rods by stress majorisation (SMACOF; de Leeuw, 1977).

The stress of a map is sum_e w_e (r_e - l_e)^2 / 2, for rods of length l_e that are drawn with
length r_e. Holding each rod's direction fixed gives a quadratic that lies above the stress, and its
minimum is one solve with the weighted Laplacian. So one sparse factor serves every step.

The unfolding problem also rewards variance. That enters by its tangent at the start, as a constant
force outwards on each point. As a square it would swing the points round their pins, and rounding
would decide how far. In a fixed dimension the problem is not convex, so the result is a nearby
optimum with no certificate.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array, squared_edge_lengths, squared_norms
from lsde.sdp.laplacian import laplacian, symmetric_factor
from lsde.sdp.problem import Rods

# The most steps that are taken with one factor. Twice as many make no visible difference.
_MAX_STEPS = 30
# The RMS move in a step, over the rods' RMS length, under which the points are at rest.
_REST_TOLERANCE = 1e-4
# The rounds of iteratively reweighted least squares that stand for absolute loss. More come closer
# to it, and each needs a new factor.
_REWEIGHTING_ROUNDS = 8
# The strain within which absolute loss is rounded off, so that the weights stay finite.
_MIN_STRAIN = 1e-2


class Region(NamedTuple):
    """Some points and their rods. The first ``n_free`` points move, and the others are pins."""

    coordinates: Array
    n_free: int
    edges: Array  # (m, 2): the ends of each rod, as positions in ``coordinates``
    lengths: Array  # (m,): the length that each rod should have
    weights: Array  # (m,): in units of one over a squared length
    connectivity: float  # of the solve; with the rods' stiffness, it sets the variance's pull


def majorise(rods: Rods, region: Region) -> Array:
    """Return the coordinates at which the free points come to rest.

    ``rods`` gives the stiffness and the loss. Each connected piece of the region needs a pin.
    """
    Y = region.coordinates
    n_free = region.n_free
    # The unfolding problem, divided by the rods' stiffness, has this force on each point.
    pull = region.connectivity / (2 * rods.C * np.mean(region.lengths**2))
    outward_forces = pull * (Y - Y.mean(axis=0))[:n_free]
    # Both stiffnesses may be infinite.
    shrink_stiffness = 1.0 if rods.shrink_C == rods.C else rods.shrink_C / rods.C
    if not rods.capped:
        return _descend(region, outward_forces, shrink_stiffness)[:n_free]
    # Absolute loss is squared loss with each rod's weight divided by its strain.
    for _ in range(_REWEIGHTING_ROUNDS):
        errors = np.sqrt(squared_edge_lengths(Y, region.edges)) - region.lengths
        strains = 2 * np.sqrt(region.weights) * np.abs(errors)  # relative errors in squared lengths
        weights = region.weights / np.maximum(strains, _MIN_STRAIN)
        reweighted = region._replace(coordinates=Y, weights=weights)
        Y = _descend(reweighted, outward_forces, shrink_stiffness)
    return Y[:n_free]


def _descend(region: Region, outward_forces: Array, shrink_stiffness: float) -> Array:
    """Return all the region's coordinates after majorisation steps with Nesterov's momentum.

    Slow bends need the momentum. ``shrink_stiffness`` is the stiffness of a rod that is too short,
    over that of one that is too long.
    """
    start, n_free, edges, lengths, weights, _ = region
    n = len(start)
    incidence = _incidence_matrix(n, edges)
    factor = symmetric_factor(laplacian(n, edges, weights)[:n_free, :n_free])
    resting_speed = _REST_TOLERANCE * np.sqrt(n_free * np.mean(lengths**2))
    Y = start.copy()
    velocity = np.zeros_like(outward_forces)
    steps_since_restart = 0
    for _ in range(_MAX_STEPS):
        velocity *= steps_since_restart / (steps_since_restart + 3)  # Nesterov's schedule
        Y[:n_free] += velocity
        rod_vectors = incidence @ Y
        map_lengths = np.sqrt(squared_norms(rod_vectors)).clip(1e-150)
        excess = map_lengths - lengths
        tensions = weights * np.where(excess < 0, shrink_stiffness * excess, excess) / map_lengths
        forces = outward_forces - (incidence.T @ (tensions[:, None] * rod_vectors))[:n_free]
        step = factor.solve(forces)
        Y[:n_free] += step
        velocity += step
        if np.linalg.norm(velocity) < resting_speed:
            break
        if np.vdot(forces, velocity) > 0:
            steps_since_restart += 1
        else:  # the momentum runs uphill, so it is dropped
            steps_since_restart = 0
    return Y


def _incidence_matrix(n: int, edges: Array) -> sparse.csr_array:
    """Return the (m, n) matrix whose row for the edge (i, j) has 1 at i and -1 at j."""
    m = len(edges)
    signs = np.tile([1.0, -1.0], m)
    return sparse.csr_array((signs, edges.ravel(), 2 * np.arange(m + 1)), shape=(m, n))
