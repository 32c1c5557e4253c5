"""Pinned solves: improve some points' coordinates while the rim around them stays put.

The objective is the unfolding problem's, but in a fixed dimension it is not convex, so a pinned
solve finds a nearby optimum and carries no certificate. The variance enters by its tangent at the
start. As a square it would swing the points round their pins, and rounding would decide how far.
"""

from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, inlined, step
from lsde.sdp.problem import Rods

_CORNER = 1e-2  # strain within which absolute loss is rounded off, so that it has a gradient
_MEMORY = 8
_WORK = 3e6  # edge coordinates that one solve may visit, within these bounds on its iterations:
_ITERATIONS = 100, 2000


class Region(NamedTuple):
    """The first ``free`` points move."""

    coordinates: Array
    free: int
    edges: Array
    lengths: Array  # squared
    scale: Array  # h
    connectivity: float  # lambda_2(L(d / h^2)) of the whole problem, times its mean h


def cut_region(
    coordinates: Array, free: Array, edges: Array, lengths: Array, scale: Array, connectivity: float
) -> Region:
    """The part of a graph that touches the points ``free``."""
    local = np.full(len(coordinates), -1)
    local[free] = np.arange(len(free))
    touching = np.flatnonzero(np.maximum(local[edges[:, 0]], local[edges[:, 1]]) >= 0)
    edges = edges.take(touching, axis=0)
    rim = np.flatnonzero((np.bincount(edges.ravel(), minlength=len(local)) > 0) & (local < 0))
    local[rim] = len(free) + np.arange(len(rim))
    chosen = coordinates[np.concatenate([free, rim])]
    kept = local[edges], lengths[touching], scale[touching]
    return Region(chosen, len(free), *kept, connectivity)


def solve_pinned(rods: Rods, region: Region) -> Array:
    """The new coordinates of the free points, by L-BFGS from the present ones."""
    unit, dimension = region.scale.mean(), region.coordinates.shape[1]
    z = np.ascontiguousarray(region.coordinates / np.sqrt(unit)).ravel()
    # The objective is divided by the rods' stiffness, which leaves this weight on the variance.
    size, start = region.free * dimension, z.reshape(-1, dimension)
    pull = (2 * region.connectivity / rods.C * (start - start.mean(axis=0))).ravel()
    resistance = 1.0 if rods.shrink_C == rods.C else rods.shrink_C / rods.C
    corner = _CORNER if rods.capped else np.inf
    terms = region.lengths / unit, unit / region.scale, pull, resistance, corner
    work = np.zeros((2 * _MEMORY + 4, len(z)))
    ends = np.ascontiguousarray(region.edges * dimension, np.uint32)  # no test for negatives
    # A few points settle soon.
    iterations = np.clip(min(_WORK / (len(ends) * dimension), size**2), *_ITERATIONS)
    _minimise(z, size, dimension, ends, *terms, work, np.zeros((2, _MEMORY)), int(iterations))
    return z[:size].reshape(-1, dimension) * np.sqrt(unit)


@step
def _dot(size: int, a: Array, b: Array) -> float:
    total = 0.0
    for t in range(size):
        total += a[t] * b[t]
    return total


@step
def _add(size: int, target: Array, a: Array, factor: float, b: Array) -> None:
    for t in range(size):
        target[t] = a[t] + factor * b[t]


@step
def _scale(size: int, target: Array, factor: float, a: Array) -> None:
    for t in range(size):
        target[t] = factor * a[t]


@inlined
def _pull_on_rods(
    z: Array,
    dimension: int,
    ends: Array,
    lengths: Array,
    inverse_scale: Array,
    resistance: float,
    corner: float,
    gradient: Array,
) -> float:
    value, stretching = 0.0, 1 / min(corner, 1.0)
    for e in range(len(lengths)):
        i, j, x = ends[e, 0], ends[e, 1], 0.0
        for c in range(np.uint64(dimension)):
            x += (z[i + c] - z[j + c]) ** 2
        strain = (x - lengths[e]) * inverse_scale[e]
        share = stretching * (resistance if strain < 0 else 1.0)
        force = min(max(strain, -corner), corner)
        value += share * force * (strain - force / 2)
        tension = 2 * share * force * inverse_scale[e]
        for c in range(np.uint64(dimension)):
            push = tension * (z[i + c] - z[j + c])
            gradient[i + c] += push
            gradient[j + c] -= push
    return value


@step
def _evaluate(
    z: Array,
    size: int,
    dimension: int,
    ends: Array,
    lengths: Array,
    inverse_scale: Array,
    pull: Array,
    resistance: float,
    corner: float,
    gradient: Array,
) -> float:
    value = -_dot(size, pull, z)
    for t in range(len(z)):
        gradient[t] = -pull[t] if t < size else 0.0
    # Loops of a known length are unrolled, which makes them several times faster.
    if dimension == 2:
        return value + _pull_on_rods(
            z, 2, ends, lengths, inverse_scale, resistance, corner, gradient
        )
    if dimension == 3:
        return value + _pull_on_rods(
            z, 3, ends, lengths, inverse_scale, resistance, corner, gradient
        )
    return value + _pull_on_rods(
        z, dimension, ends, lengths, inverse_scale, resistance, corner, gradient
    )


@compiled
def _minimise(
    z: Array,
    size: int,
    dimension: int,
    ends: Array,
    lengths: Array,
    inverse_scale: Array,
    pull: Array,
    resistance: float,
    corner: float,
    work: Array,
    scalars: Array,
    iterations: int,
) -> None:
    gradient, trial, trial_gradient, direction = work[0], work[1], work[2], work[3]
    curvature, alpha = scalars[0], scalars[1]
    terms = size, dimension, ends, lengths, inverse_scale, pull, resistance, corner
    _scale(len(z), trial, 1.0, z)
    value, stride, stored = _evaluate(z, *terms, gradient), 0.01 * min(corner, 1.0), 0
    for _ in range(iterations):
        _scale(size, direction, 1.0, gradient)
        oldest = max(0, stored - _MEMORY)
        for age in range(stored - 1, oldest - 1, -1):
            m = age % _MEMORY
            alpha[m] = _dot(size, work[4 + 2 * m], direction) / curvature[m]
            _add(size, direction, direction, -alpha[m], work[5 + 2 * m])
        _scale(size, direction, stride, direction)
        for age in range(oldest, stored):
            m = age % _MEMORY
            beta = _dot(size, work[5 + 2 * m], direction) / curvature[m]
            _add(size, direction, direction, alpha[m] - beta, work[4 + 2 * m])
        length, slope = 1.0, _dot(size, gradient, direction)
        while True:
            _add(size, trial, z, -length, direction)
            trial_value = _evaluate(trial, *terms, trial_gradient)
            if trial_value < value - 1e-4 * length * slope:
                break
            length /= 2
            if length < 1e-8:
                return
        m = stored % _MEMORY
        _add(size, direction, trial_gradient, -1.0, gradient)
        bend = _dot(size, direction, trial) - _dot(size, direction, z)
        if bend > 0:  # a pair of negative curvature would spoil the descent
            _add(size, work[4 + 2 * m], trial, -1.0, z)
            _scale(size, work[5 + 2 * m], 1.0, direction)
            curvature[m], stride, stored = bend, bend / _dot(size, direction, direction), stored + 1
        _scale(size, z, 1.0, trial)
        _scale(size, gradient, 1.0, trial_gradient)
        if value - trial_value < 1e-13 * abs(value):
            return
        value = trial_value
