"""Conjugate gradients on the augmented Lagrangian, compiled.

With x the squared lengths at the coordinates Y, each rod pulls with the force
w = clip(base + stiffness x, lower, upper), and the gradient is 2 (L(w) - I) Y. Along a direction P
the lengths are x + t p + t^2 q, so the line search needs no further pass over Y.

The rows are cut into ``CHUNKS`` whatever the number of threads, and sums are taken chunk by chunk,
so the result does not depend on the threads.
"""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, step
from lsde.runtime.lockstep import wait_at_barrier
from lsde.runtime.simd import broadcast, lanes, load, splat, store, sum_lanes

CHUNKS = 12
# The rows of ``rods``: the terms of the force, then x, p and q.
RODS = 7
BASE, STIFFNESS, LOWER, UPPER, X, LINEAR, QUADRATIC = range(RODS)
# The columns of ``sums``, which has a row for each chunk.
NEW, OLD, YP, PP, SLOPE = 0, 1, 2, 3, 4
SUMS = 16


@step
def _gradient(
    first: int,
    last: int,
    starts: Array,
    halves: Array,
    force: Array,
    ease: Array,
    Y: Array,
    G: Array,
    mean: Array,
    sums: Array,
) -> None:
    """Overwrite G, noting its preconditioned products with itself and with its old value."""
    r, new, old = Y.shape[1], 0.0, 0.0
    for c in range(0, r, lanes(Y)):
        store(mean, c, splat(Y, 0))
    for i in range(first, last):
        square = cross = splat(Y, 0)
        for c in range(0, r, lanes(Y)):
            own, pull = load(Y, i * r + c), splat(Y, 0)
            for h in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                pull = pull + broadcast(force, halves[h, 1]) * (own - load(Y, halves[h, 0] * r + c))
            pull = pull - own
            square, cross = square + pull * pull, cross + pull * load(G, i * r + c)
            store(G, i * r + c, pull)
            store(mean, c, load(mean, c) + splat(Y, ease[i]) * pull)
        new += ease[i] * sum_lanes(square)
        old += ease[i] * sum_lanes(cross)
    sums[NEW], sums[OLD] = new, old


@step
def _direction(
    first: int,
    last: int,
    beta: float,
    ease: Array,
    Y: Array,
    G: Array,
    P: Array,
    means: Array,
    sums: Array,
) -> None:
    n, r = Y.shape
    along, square = 0.0, 0.0
    for c in range(0, r, lanes(Y)):
        mean = yp = pp = splat(Y, 0)
        for chunk in range(CHUNKS):
            mean = mean + load(means, chunk * r + c) * splat(Y, 1 / n)
        for i in range(first, last):
            at = i * r + c
            move = splat(Y, beta) * load(P, at) - splat(Y, ease[i]) * load(G, at) + mean
            store(P, at, move)
            yp, pp = yp + move * load(Y, at), pp + move * move
        along += sum_lanes(yp)
        square += sum_lanes(pp)
    sums[YP], sums[PP] = along, square


@step
def _edge_products(
    first: int, last: int, edges: Array, Y: Array, P: Array, p: Array, q: Array
) -> None:
    r = Y.shape[1]
    for e in range(np.uint64(first), np.uint64(last)):
        i, j = edges[e, 0] * r, edges[e, 1] * r
        cross = square = splat(Y, 0)
        for c in range(0, r, lanes(Y)):
            move = load(P, i + c) - load(P, j + c)
            cross = cross + move * (load(Y, i + c) - load(Y, j + c))
            square = square + move * move
        p[e], q[e] = 2 * sum_lanes(cross), sum_lanes(square)


@step
def _slope(first: int, last: int, t: float, rods: Array, cubic: Array) -> None:
    """The rods' share of the slope at t + u, as a cubic in u. It is exact until a force clips."""
    c0, c1, c2, c3 = 0.0, 0.0, 0.0, 0.0
    base, stiffness, lower, upper = rods[BASE], rods[STIFFNESS], rods[LOWER], rods[UPPER]
    x, linear, quadratic = rods[X], rods[LINEAR], rods[QUADRATIC]
    for e in range(np.uint64(first), np.uint64(last)):
        q, p = quadratic[e], linear[e] + 2 * t * quadratic[e]
        free = base[e] + stiffness[e] * (x[e] + t * (linear[e] + t * q))
        w = min(max(free, lower[e]), upper[e])
        k = stiffness[e] * (w == free)
        c0 += w * p
        c1 += k * p * p + 2 * w * q
        c2 += 3 * k * p * q
        c3 += 2 * k * q * q
    cubic[0], cubic[1], cubic[2], cubic[3] = c0, c1, c2, c3


@step
def _root(c0: float, c1: float, c2: float, c3: float) -> float:
    """Where a cubic slope turns from falling to rising, downhill from 0."""
    sign = -1.0 if c0 > 0 else 1.0
    c0, c2 = sign * c0, sign * c2
    low, high = 0.0, -c0 / c1 if c1 > 0 else 1e-6
    while c0 + high * (c1 + high * (c2 + high * c3)) < 0 and high < 1e30:
        low, high = high, 2 * high
    for _ in range(30):
        middle = (low + high) / 2
        if c0 + middle * (c1 + middle * (c2 + middle * c3)) < 0:
            low = middle
        else:
            high = middle
    return sign * high


@step
def _move(first: int, last: int, t: float, rods: Array, force: Array) -> None:
    base, stiffness, lower, upper = rods[BASE], rods[STIFFNESS], rods[LOWER], rods[UPPER]
    x, linear, quadratic = rods[X], rods[LINEAR], rods[QUADRATIC]
    for e in range(np.uint64(first), np.uint64(last)):
        x[e] += t * (linear[e] + t * quadratic[e])
        force[e] = min(max(base[e] + stiffness[e] * x[e], lower[e]), upper[e])


@step
def _sum(sums: Array, column: int) -> float:
    value = 0.0
    for chunk in range(CHUNKS):
        value += sums[chunk, column]
    return value


@compiled
def descend(
    member: int,
    size: int,
    counters: Array,
    steps: int,
    searches: int,
    reach: float,
    cuts: Array,
    starts: Array,
    halves: Array,
    edges: Array,
    rods: Array,
    force: Array,
    ease: Array,
    Y: Array,
    G: Array,
    P: Array,
    means: Array,
    sums: Array,
) -> None:
    """Make this many passes, each of which takes the step that the one before it found.

    ``cuts[k]`` holds chunk k's first row and first edge, ``halves[starts[i]:starts[i + 1]]`` row
    i's neighbours with their edges, and ``ease`` the diagonal preconditioner. ``searches``
    refinements of each line search allow for clipping.

    No step moves Y by more than ``reach``: until slack rods tighten, nothing else would stop it.
    """
    mine = range(member * CHUNKS // size, (member + 1) * CHUNKS // size)
    r, t, before = Y.shape[1], 0.0, np.inf
    for _ in range(steps):
        for k in mine:
            _move(cuts[k, 1], cuts[k + 1, 1], t, rods, force)
            for at in range(cuts[k, 0] * r, cuts[k + 1, 0] * r, lanes(Y)):
                store(Y, at, load(Y, at) + splat(Y, t) * load(P, at))
        if not wait_at_barrier(counters, size):
            break
        for k in mine:
            _gradient(
                cuts[k, 0], cuts[k + 1, 0], starts, halves, force, ease, Y, G, means[k], sums[k]
            )
        wait_at_barrier(counters, size)
        new = _sum(sums, NEW)
        beta, before = max(0.0, (new - _sum(sums, OLD)) / before), new
        if not new > 1e-60:
            break
        for k in mine:
            _direction(cuts[k, 0], cuts[k + 1, 0], beta, ease, Y, G, P, means, sums[k])
        wait_at_barrier(counters, size)
        for k in mine:
            _edge_products(cuts[k, 1], cuts[k + 1, 1], edges, Y, P, rods[LINEAR], rods[QUADRATIC])
        if not _sum(sums, PP) > 0:
            break
        t, low, high = 0.0, 0.0, reach / np.sqrt(_sum(sums, PP))
        for search in range(searches):
            at = SLOPE + 4 * (search % 2)  # another member may still be reading the last
            for k in mine:
                _slope(cuts[k, 1], cuts[k + 1, 1], t, rods, sums[k, at:])
            wait_at_barrier(counters, size)
            pp = _sum(sums, PP)
            slope = _sum(sums, at) - 2 * (_sum(sums, YP) + t * pp)
            low, high = (t, high) if slope < 0 else (low, t)
            change = _root(
                slope, _sum(sums, at + 1) - 2 * pp, _sum(sums, at + 2), _sum(sums, at + 3)
            )
            last, t = t, t + change if low <= t + change <= high else (low + high) / 2
            if abs(t - last) <= 0.01 * t:
                break


@compiled
def measure(edges: Array, Y: Array, x: Array) -> None:
    """Squared lengths, in double precision whatever that of Y."""
    for e in range(len(edges)):
        length = 0.0
        for c in range(Y.shape[1]):
            length += (np.float64(Y[edges[e, 0], c]) - Y[edges[e, 1], c]) ** 2
        x[e] = length
