"""Restore the lengths of rods by stress majorisation (SMACOF; de Leeuw, 1977).

The stress of a map is sum_e w_e (r_e - l_e)^2 / 2, for rods of length l_e that are drawn with
length r_e. Holding each rod's direction fixed gives a quadratic that lies above the stress, and its
minimum is one solve with the weighted Laplacian. So one sparse factor serves every step.

The unfolding problem's variance enters by its tangent at the start. As a square it would swing the
points round their pins, and rounding would decide how far. In a fixed dimension the problem is not
convex, so the result is a nearby optimum with no certificate.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array, squared_edge_lengths, squared_norms
from lsde.sdp.laplacian import laplacian, symmetric_factor
from lsde.sdp.problem import Rods

_MOST_STEPS = 30  # in one sweep; twice as many make no visible difference
_SETTLED = 1e-4  # the RMS move in a step, over the rods' RMS length, at which points are at rest
_CORNER = 1e-2  # the strain within which absolute loss is rounded off, so that weights stay finite
_REWEIGHTINGS = 8  # rounds of least squares that stand for absolute loss


class Region(NamedTuple):
    """Some points and their rods. The first ``free`` points move, and the others are pins."""

    coordinates: Array
    free: int
    edges: Array
    lengths: Array
    weights: Array  # in units of one over a squared length
    connectivity: float  # ``Solve.connectivity``, which sets the variance's pull for a stiffness


def cut_region(
    coordinates: Array,
    free: Array,
    edges: Array,
    lengths: Array,
    weights: Array,
    connectivity: float,
) -> Region:
    """Return the part of a graph that touches the points ``free``, with its rim as pins."""
    local = np.full(len(coordinates), -1)
    local[free] = np.arange(len(free))
    touching = np.flatnonzero(np.maximum(local[edges[:, 0]], local[edges[:, 1]]) >= 0)
    edges = edges.take(touching, axis=0)
    is_touched = np.bincount(edges.ravel(), minlength=len(local)) > 0
    rim = np.flatnonzero(is_touched & (local < 0))
    local[rim] = len(free) + np.arange(len(rim))
    chosen = coordinates[np.concatenate([free, rim])]
    rods = local[edges], lengths[touching], weights[touching]
    return Region(chosen, len(free), *rods, connectivity)


def majorise(rods: Rods, region: Region) -> Array:
    """Return the coordinates at which the free points come to rest. Each piece needs a pin."""
    Y, free = region.coordinates, region.free
    # The unfolding problem, divided by the rods' stiffness, has this force on each point.
    pull = region.connectivity / (2 * rods.C * np.mean(region.lengths**2))
    outward = pull * (Y - Y.mean(axis=0))[:free]
    resistance = 1.0 if rods.shrink_C == rods.C else rods.shrink_C / rods.C
    if not rods.capped:
        return _descend(region, outward, resistance)[:free]
    for _ in range(_REWEIGHTINGS):
        errors = np.sqrt(squared_edge_lengths(Y, region.edges)) - region.lengths
        strains = 2 * np.sqrt(region.weights) * np.abs(errors)  # as errors in squared lengths
        weights = region.weights / np.maximum(strains, _CORNER)
        Y = _descend(region._replace(coordinates=Y, weights=weights), outward, resistance)
    return Y[:free]


def _descend(region: Region, outward: Array, resistance: float) -> Array:
    """Take majorisation steps with Nesterov's momentum, which slow bends need.

    ``resistance`` is the stiffness of a rod that is too short, over that of one that is too long.
    """
    Y, free, edges, lengths, weights, _ = region
    n, m = len(Y), len(edges)
    signs = np.tile([1.0, -1.0], m)
    incidence = sparse.csr_array((signs, edges.ravel(), 2 * np.arange(m + 1)), shape=(m, n))
    factor = symmetric_factor(laplacian(n, edges, weights)[:free, :free])
    least_move = _SETTLED * np.sqrt(free * np.mean(lengths**2))
    Y, velocity, age = Y.copy(), np.zeros_like(outward), 0
    for _ in range(_MOST_STEPS):
        velocity *= age / (age + 3)
        Y[:free] += velocity
        spans = incidence @ Y
        drawn = np.sqrt(squared_norms(spans)).clip(1e-150)
        excess = drawn - lengths
        tensions = weights * np.where(excess < 0, resistance * excess, excess) / drawn
        forces = outward - (incidence.T @ (tensions[:, None] * spans))[:free]
        step = factor.solve(forces)
        Y[:free] += step
        velocity += step
        if np.linalg.norm(velocity) < least_move:
            break
        age = age + 1 if np.vdot(forces, velocity) > 0 else 0  # momentum that runs uphill is lost
    return Y
