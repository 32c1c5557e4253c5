"""Lay rows out, by descending the objective from their outline."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from scipy.optimize import brentq

from lsde.embed.layout.objective import Objective
from lsde.embed.layout.springs import bounded
from lsde.embed.layout.weights import Weights
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, squared_edge_lengths, squared_norms
from lsde.runtime.compiler import compiled
from lsde.runtime.loop_threads import LoopThreads
from lsde.runtime.progress import progress
from lsde.runtime.threads import available_threads

_STEPS = 200
# For a share of the steps the attraction is stronger, so that clusters gather, and the outline more
# so, or rounding would decide which way they pass each other.
_GATHERING, _EARLY = 2.0, 0.5
_MOMENTUM = 0.9
_GAINS = 0.05, 50.0
_MEASURED = 20_000  # rows that give the scale
_SMALLEST, _STRIDE = -1.0, 1.25  # in the logarithm of a map's spread, in units
_REGROUP = 10  # steps
_SHARED_ABOVE = 6000  # coordinates; for fewer, waking a thread costs more than it saves


def lay_out(outline: Array, near: Neighbors, weights: Weights, verbose: bool = False) -> Array:
    """The layout of rows that have these neighbours, in the units of their distances."""
    with _objective(outline, near) as objective:
        # The outline of a failed solve may hold neighbours too far apart to feel each other.
        apart = np.median(squared_edge_lengths(outline, near.first(1).pairs()[0])) ** 0.5
        start = outline / max(objective.springs.scale, apart)
        return in_data_units(_descend(objective, start, weights, _STEPS, _EARLY, verbose), near)


def settle_layout(
    shown: Array,
    outline: Array,
    near: Neighbors,
    weights: Weights,
    steps: int,
    verbose: bool = False,
    leeway: Array | None = None,
) -> Array:
    """The same in a few steps, from a layout that most of the rows already have.

    ``leeway`` is how far each row may move, as a share of the map's spread.
    """
    with _objective(outline, near) as objective:
        start = _centred(shown / (shown.std(axis=0).max() or 1))
        start *= _settling_size(objective, start, weights)
        settled = _descend(objective, start, weights, steps, 0.0, verbose, leeway)
        return in_data_units(settled, near)


def _settling_size(objective: Objective, Y: Array, weights: Weights) -> float:
    """The spread at which a map of this shape neither grows nor shrinks, if that leaves it room.

    The pull of separate parts on its size is left out, as it would give a second answer.
    """
    least, most = _SMALLEST, float(np.log(len(Y)))
    objective.repulsion.regroup(Y * np.float32(len(Y)))  # these groups serve smaller maps too

    @cache
    def pressure(size: float) -> float:
        sized = Y * float(np.exp(size))
        shrinking = float((objective.slope(sized, weights._replace(size=0))[0] * sized).mean())
        return min(shrinking, 1 - weights.room * objective.nearness / len(Y))

    # From a crowded map outwards, as the forces on a very wide one nearly cancel.
    size = least
    while size < most and pressure(size) < 0:
        size += _STRIDE
    if least < size < most:
        size = brentq(pressure, size - _STRIDE, size, xtol=0.1)
    return float(np.exp(size))


@contextmanager
def _objective(outline: Array, near: Neighbors) -> Iterator[Objective]:
    with LoopThreads(available_threads() if outline.size > _SHARED_ABOVE else 1) as threads:
        yield Objective(near, outline, threads)


def in_data_units(Y: Array, near: Neighbors) -> Array:
    """At the scale that best keeps the distances to the nearest rows."""
    stride = len(Y) // _MEASURED + 1
    near = near.take(np.arange(0, len(Y), stride))
    pairs, true = bounded(near.first(NEAREST), near.spacing(NEAREST)).pairs()
    pairs[:, 0] *= stride
    found = np.sqrt(squared_edge_lengths(Y, pairs), dtype=float)
    return Y.astype(float) * (found * true).sum() / ((found**2).sum() or 1)


def _centred(Y: Array) -> Array:
    return np.ascontiguousarray(Y - Y.mean(axis=0), np.float32)


def _descend(
    objective: Objective,
    start: Array,
    weights: Weights,
    steps: int,
    early: float,
    verbose: bool,
    leeway: Array | None = None,
) -> Array:
    """With momentum, and for each coordinate a gain that grows while its slope keeps its sign."""
    Y = _centred(start)
    velocity, gain = np.zeros_like(Y), np.ones_like(Y)
    origin, spread = Y.copy(), np.sqrt(squared_norms(Y).mean())
    with progress("Laying out", steps, verbose) as advance:
        for step in range(steps):
            if step % _REGROUP == 0:
                objective.repulsion.regroup(Y)
            boost = _GATHERING ** (1 - step / (early * steps)) if step < early * steps else 1.0
            now = weights._replace(
                attraction=boost * weights.attraction, outline=boost**3 * weights.outline
            )
            _advance(
                *(a.ravel() for a in (Y, velocity, gain, *objective.slope(Y, now))), Y.shape[1]
            )
            if leeway is not None:
                _confine(Y, origin, np.float32(spread) * leeway)
            advance()
    return Y


@compiled
def _advance(
    Y: Array, velocity: Array, gain: Array, gradient: Array, curvature: Array, width: int
) -> None:
    least, most = np.float32(_GAINS[0]), np.float32(_GAINS[1])
    for at in range(len(Y)):
        steady = gradient[at] * velocity[at] < 0
        gain[at] = min(
            most, max(least, gain[at] + np.float32(0.2) if steady else gain[at] * np.float32(0.8))
        )
        velocity[at] = (
            np.float32(_MOMENTUM) * velocity[at] - gain[at] * gradient[at] / curvature[at]
        )
        Y[at] += velocity[at]
    for c in range(width):
        mean = 0.0
        for at in range(c, len(Y), width):
            mean += Y[np.uint64(at)]
        shift = np.float32(mean * width / len(Y))
        for at in range(c, len(Y), width):
            Y[np.uint64(at)] -= shift


@compiled
def _confine(Y: Array, origin: Array, radii: Array) -> None:
    for i in range(len(Y)):
        squared = 0.0
        for c in range(Y.shape[1]):
            squared += (Y[i, c] - origin[i, c]) ** 2
        if squared > radii[i] ** 2:
            for c in range(Y.shape[1]):
                Y[i, c] = origin[i, c] + (Y[i, c] - origin[i, c]) * radii[i] / np.sqrt(squared)
