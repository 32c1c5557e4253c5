"""Compiled passes over the patch tree. ``layout.py`` explains the indexing.

A patch's Gram matrix G is taken about its last point, and Z is its dual. A front is the upper
triangle of the patch's Newton matrix, row by row: own rows in the panel, shared rows in the update.
BLAS reads the same memory as a lower triangle.

Factorisations and substitutions are our own loops. Except in the largest fronts, OpenBLAS spends
longer packing its operands and passing a global lock between the threads than on arithmetic.
"""

from typing import Any

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import LOWER, PLAIN, TRANSPOSED, compiled, gemm, step, syrk
from lsde.runtime.simd import broadcast, load, splat, store, sum_lanes

uint = np.uint64  # an index of this type is not tested for being negative

# The passes work on whole vectors, so they run past the end of a row by fewer entries than this.
# Each matrix, and each row of a front, is followed by that much room. What lands there, or left of
# a front's diagonal, is never used, but the room after G, Z and their steps must stay zero, as
# inner products run over it.
SPILL = 8  # the doubles in a vector
_BLAS_ABOVE = 15_000  # entries of a panel, at which BLAS repays its packing and its lock
_BLOCK = 32  # rows that it updates at once


def scratch_size(size: int) -> int:
    """What ``factor`` needs for a patch of this size; the other passes need less."""
    pairs = size * (size - 1) // 2
    return (size + 3) * (pairs + 2 * SPILL) + 2 * size**2


@step
def _gram(size: int, x: Array, G: Array) -> None:
    """G_ab = (x_ar + x_br - x_ab) / 2 for the last point r. G is r x r, so G_aa is at a * size."""
    r = size - 1
    for a in range(r):
        G[a * size] = x[a * (2 * size - a - 3) // 2 + r - 1]
    q = 0
    for a in range(r):
        for b in range(a + 1, r):
            value = 0.5 * (G[uint(a * size)] + G[uint(b * size)] - x[uint(q)])
            G[uint(a * r + b)] = G[uint(b * r + a)] = value
            q += 1
        q += 1


@step
def _pad(size: int, scale: float, M: Array, padded: Array) -> None:
    """Symmetrise M and border it so that its rows sum to zero: the adjoint of taking a Gram."""
    r, corner = size - 1, 0.0
    for a in range(r):
        row_sum = 0.0
        for b in range(r):
            padded[uint(a * size + b)] = value = (
                scale / 2 * (M[uint(a * r + b)] + M[uint(b * r + a)])
            )
            row_sum += value
        padded[a * size + r] = padded[r * size + a] = -row_sum
        corner += row_sum
    padded[size * size - 1] = corner


@step
def _multiply(
    r: int, A: Array, across: int, down: int, B: Array, stride: int, product: Array
) -> None:
    """A_ak is at a * down + k * across, and B's rows lie ``stride`` apart. Rows spill in order."""
    for a in range(r):
        for b in range(0, r, 2 * SPILL):
            left = right = splat(B, 0)
            second = b + SPILL if b + SPILL < r else b  # two sums keep the processor busier
            for k in range(r):
                entry = broadcast(A, a * down + k * across)
                left = left + entry * load(B, k * stride + b)
                right = right + entry * load(B, k * stride + second)
            store(product, a * r + second, right)
            store(product, a * r + b, left)


@step
def _cholesky(r: int, width: int, M: Array) -> bool:
    """Overwrite the upper triangle with its factor U, and any columns past r with U'^-1 times them.

    The rows of M lie ``width + SPILL`` apart.
    """
    stride = width + SPILL
    for i in range(r):
        for u in range(i - i % SPILL, width, SPILL):
            entries = load(M, i * stride + u)
            for at in range(0, i * stride, stride):
                entries = entries - broadcast(M, at + i) * load(M, at + u)
            store(M, i * stride + u, entries)
        if not M[i * stride + i] > 0:
            return False
        scale = splat(M, 1 / np.sqrt(M[i * stride + i]))
        for u in range(i - i % SPILL, width, SPILL):
            store(M, i * stride + u, scale * load(M, i * stride + u))
    return True


@step
def _invert(r: int, G: Array, inverse: Array, work: Array) -> bool:
    stride = 2 * r + SPILL
    for a in range(r):
        for b in range(r):
            work[uint(a * stride + b)], work[uint(a * stride + r + b)] = G[uint(a * r + b)], a == b
    if not _cholesky(r, 2 * r, work):
        return False
    _multiply(r, work[r:], stride, 1, work[r:], stride, inverse)
    return True


@step
def _reach(r: int, M: Array, dM: Array, grid: Array, at: int, work: Array) -> int:
    """The first place in the falling grid, from ``at`` on, whose step keeps M definite."""
    low, high, trial = at - 1, len(grid) - 1, at
    while high - low > 1:
        length = grid[trial]
        for a in range(r):
            for b in range(0, r, SPILL):
                entries = load(M, a * r + b) + splat(M, length) * load(dM, a * r + b)
                store(work, a * (r + SPILL) + b, entries)
        if _cholesky(r, r, work):
            high = trial
        else:
            low = trial
        trial = min((low + high) // 2, at + 4 * (low - at + 1))
    return high


@step
def _assemble(size: int, A: Array, B: Array, rows: Array, F: Array) -> None:
    """The HKM Hessian in the pairs, from A = Z / 4 and B = G^-1, both padded.

    The entry for the pairs (a, b) and (c, d) is A_ac B_bd + A_ad B_bc + A_bc B_ad + A_bd B_ac.
    Entry (q, u) of the front is F[rows[q] + u], and the pairs that begin with c are adjacent.
    """
    q = 0
    for a in range(size - 1):
        for b in range(a + 1, size):
            at, ra, rb = rows[q] + q, a * size, b * size
            for c in range(a, size - 1):
                Aac, Abc = broadcast(A, ra + c), broadcast(A, rb + c)
                Bac, Bbc = broadcast(B, ra + c), broadcast(B, rb + c)
                first = b if c == a else c + 1
                for d in range(first, size, SPILL):
                    entries = Aac * load(B, rb + d) + load(A, ra + d) * Bbc
                    entries = entries + Abc * load(B, ra + d) + load(A, rb + d) * Bac
                    store(F, at + d - first, entries)
                at += size - first
            q += 1


@step
def _absorb(child: Any, up: Array, rows: Array, F: Array) -> None:
    """Add a child's Schur complement. Only its centroid's pairs can arrive out of order."""
    shared, separator = child.pairs - child.own, child.size - child.members
    for i in range(shared):
        source, row = uint(child.update + i * (shared + SPILL)), rows[up[i]]
        if i < separator:
            for t in range(uint(i), uint(shared)):
                F[uint(rows[min(up[i], up[t])] + max(up[i], up[t]))] += F[source + t]
        else:
            for t in range(uint(i), uint(shared)):
                F[uint(row + up[t])] += F[source + t]


@step
def _lift_front(patch: Any, weight: Array, target: Array, rows: Array, F: Array, T: Array) -> None:
    """Replace H by lift' H lift, as H + R'T + T'R, where lift = I + R has one entry a column.

    Row s of T is H's row for the heaviest member and separator point s, plus half of that row's
    share of R'HR. One more row holds their sum, for the pairs that add to every s.
    """
    pairs, own, separator = patch.pairs, patch.own, patch.size - patch.members
    stride, lifted = pairs + SPILL, own + separator
    every, column = T[separator * stride :], T[(separator + 1) * stride :]
    for q in range(stride):
        every[q] = 0.0
    for s in range(separator):
        row, h = T[s * stride :], own + s
        for q in range(uint(h)):
            row[q] = F[uint(rows[q] + h)]
        for q in range(h, pairs, SPILL):
            store(row, q, load(F, rows[h] + q))
        for q in range(0, pairs, SPILL):
            store(every, q, load(every, q) + load(row, q))
    for s in range(separator + 1):
        row, whole = T[s * stride :], 0.0
        for t in range(uint(separator)):
            column[t] = row[uint(own) + t]
            whole += column[t]
        column[separator] = whole
        for q in range(uint(lifted)):
            row[q] += 0.5 * weight[q] * column[target[q]]
    for q in range(lifted):
        at, source, scale = rows[q], target[q] * stride, broadcast(weight, q)
        for u in range(q, pairs, SPILL):
            store(F, at + u, load(F, at + u) + scale * load(T, source + u))
        for u in range(uint(q), uint(lifted)):
            F[uint(at) + u] += weight[u] * T[uint(target[u] * stride + q)]


@step
def _subtract_products(
    patch: Any, first: int, last: int, since: int, done: int, rows: Array, F: Array
) -> None:
    """From up to four rows, ``first`` to ``last``, take U'U over the rows ``since`` to ``done``."""
    stride, begin = patch.pairs + SPILL, first
    top, bottom = patch.panel + since * stride, patch.panel + done * stride
    while begin + SPILL < patch.pairs:  # two vectors at a time halve the loads for each product
        s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(F, 0)
        for at in range(top, bottom, stride):
            left, right = load(F, at + begin), load(F, at + begin + SPILL)
            a, b = broadcast(F, at + first), broadcast(F, at + first + 1)
            s0, t0, s1, t1 = s0 + a * left, t0 + a * right, s1 + b * left, t1 + b * right
            a, b = broadcast(F, at + first + 2), broadcast(F, at + first + 3)
            s2, t2, s3, t3 = s2 + a * left, t2 + a * right, s3 + b * left, t3 + b * right
        for q, (left, right) in enumerate(((s0, t0), (s1, t1), (s2, t2), (s3, t3))):
            if first + q < last:
                to = rows[first + q] + begin
                store(F, to, load(F, to) - left)
                store(F, to + SPILL, load(F, to + SPILL) - right)
        begin += 2 * SPILL
    for u in range(begin, patch.pairs, SPILL):
        s0 = s1 = s2 = s3 = splat(F, 0)
        for at in range(top, bottom, stride):
            entries = load(F, at + u)
            s0, s1 = (
                s0 + broadcast(F, at + first) * entries,
                s1 + broadcast(F, at + first + 1) * entries,
            )
            s2 = s2 + broadcast(F, at + first + 2) * entries
            s3 = s3 + broadcast(F, at + first + 3) * entries
        for q, products in enumerate((s0, s1, s2, s3)):
            if first + q < last:
                store(F, rows[first + q] + u, load(F, rows[first + q] + u) - products)


@step
def _eliminate(patch: Any, rows: Array, F: Array) -> bool:
    """Cholesky's method on the own rows, four at a time, and then their share of the others."""
    pairs, own, stride, since = patch.pairs, patch.own, patch.pairs + SPILL, 0
    for first in range(0, own, 4):
        if first % _BLOCK == 0 and first * (pairs - first) > _BLAS_ABOVE:
            shape = pairs - first, min(_BLOCK, own - first), first
            above, block, since = F[patch.panel + first :], F[rows[first] + first :], first
            gemm(PLAIN, TRANSPOSED, *shape, -1.0, above, stride, above, stride, 1.0, block, stride)
        elif first % _BLOCK == 0:
            since = 0
        last = min(first + 4, own)
        _subtract_products(patch, first, last, since, first, rows, F)
        for q in range(first, last):
            pivot = F[rows[q] + q]
            for k in range(first, q):
                pivot -= F[rows[k] + q] ** 2
            if not pivot > 0:
                return False
            scale = splat(F, 1 / np.sqrt(pivot))
            for u in range(q, pairs, SPILL):
                entries = load(F, rows[q] + u)
                for k in range(first, q):
                    entries = entries - broadcast(F, rows[k] + q) * load(F, rows[k] + u)
                store(F, rows[q] + u, entries * scale)
    if own * (pairs - own) > _BLAS_ABOVE:
        below, update = F[patch.panel + own :], F[patch.update :]
        syrk(LOWER, PLAIN, pairs - own, own, -1.0, below, stride, 1.0, update, stride - own)
    else:
        for first in range(own, pairs, 4):
            _subtract_products(patch, first, min(first + 4, pairs), 0, own, rows, F)
    return True


@compiled
def factor(
    order: Array,
    work: Array,
    patches: Array,
    up: Array,
    lift_weight: Array,
    lift_target: Array,
    G: Array,
    G_inverse: Array,
    Z: Array,
    springs: Array,
    F: Array,
    jitter: float,
) -> bool:
    """Leaves first: assemble each front and eliminate the patch's own pairs."""
    for p in order:
        patch = patches[p]
        size, pairs, own, at = patch.size, patch.pairs, patch.own, patch.pair
        shared, inverse = pairs - own, G_inverse[patch.matrix :]
        if not _invert(size - 1, G[patch.matrix :], inverse, work):
            return False
        rows, A = work[:pairs].view(np.int64), work[pairs:]
        B = A[size * size :]
        for q in range(pairs):
            in_update = patch.update + (q - own) * (shared + SPILL) - own
            rows[q] = patch.panel + q * (pairs + SPILL) if q < own else in_update
        _pad(size, 0.25, Z[patch.matrix :], A)
        _pad(size, 1.0, inverse, B)
        _assemble(size, A, B, rows, F)
        for q in range(pairs):
            F[rows[q] + q] += springs[at + q]
        c = patch.first_child
        while c >= 0:
            _absorb(patches[c], up[patches[c].pair + patches[c].own :], rows, F)
            c = patches[c].next_sibling
        if own and shared:
            _lift_front(patch, lift_weight[at:], lift_target[at:], rows, F, A)
        for q in range(own):
            F[rows[q] + q] *= 1 + jitter
        if not _eliminate(patch, rows, F):
            return False
    return True


@compiled
def sweep_up(
    order: Array,
    work: Array,
    patches: Array,
    up: Array,
    lift_weight: Array,
    lift_target: Array,
    G_inverse: Array,
    dG: Array,
    dZ: Array,
    aim: Array,
    F: Array,
    dx: Array,
    mu: float,
) -> None:
    """Set each patch's aim (mu I - dZ dG) G^-1, add it to the loads in dx, substitute forwards."""
    for p in order:
        patch = patches[p]
        size, pairs, own, at = patch.size, patch.pairs, patch.own, patch.matrix
        r, separator, g = size - 1, size - patch.members, dx[patch.pair :]
        if mu > 0:
            _multiply(r, dZ[at:], 1, r, dG[at:], r, work)
            for t in range(r * r):
                work[t] = -work[t]
            for a in range(r):
                work[a * size] += mu
            _multiply(r, work, 1, r, G_inverse[at:], r, aim[at:])
            _pad(size, 1.0, aim[at:], work)
            q = 0
            for a in range(r):
                for b in range(a + 1, size):
                    g[uint(q)] -= work[uint(a * size + b)]
                    q += 1
        c = patch.first_child
        while c >= 0:
            child = patches[c]
            for q in range(uint(child.pair + child.own), uint(child.pair + child.pairs)):
                g[up[q]] += dx[q]
            c = child.next_sibling
        loads, whole = work[separator + 1 :], 0.0  # a copy, as dx has no room to spill into
        for s in range(separator):
            work[s] = g[own + s]
            whole += work[s]
        work[separator] = whole
        weight, target = lift_weight[patch.pair :], lift_target[patch.pair :]
        for q in range(uint(pairs)):
            loads[q] = g[q] + (weight[q] * work[target[q]] if q < own + separator else 0.0)
        for first in range(0, own, SPILL):
            last, stride = min(first + SPILL, own), pairs + SPILL
            for q in range(first, last):
                row = patch.panel + q * stride
                loads[q] /= F[row + q]
                for u in range(uint(q + 1), uint(last)):
                    loads[u] -= loads[q] * F[uint(row) + u]
            for u in range(last, pairs, SPILL):
                entries = load(loads, u)
                for q in range(first, last):
                    entries = entries - broadcast(loads, q) * load(F, patch.panel + q * stride + u)
                store(loads, u, entries)
        for q in range(uint(pairs)):
            g[q] = loads[q]


@compiled
def sweep_down(
    order: Array,
    work: Array,
    patches: Array,
    up: Array,
    lift_weight: Array,
    lift_target: Array,
    F: Array,
    dx: Array,
) -> None:
    """Root first: substitute backwards, and hand each child its shared distances."""
    for p in order[::-1]:
        patch = patches[p]
        pairs, own, separator = patch.pairs, patch.own, patch.size - patch.members
        g = dx[patch.pair :]
        for q in range(own - 1, -1, -1):
            row, u, products = patch.panel + q * (pairs + SPILL), pairs, splat(F, 0)
            while u - SPILL > q + SPILL:  # the nearest entries were only just stored
                u -= SPILL
                products = products + load(g, u) * load(F, row + u)
            value = g[q] - sum_lanes(products)
            for t in range(u - 1, q, -1):
                value -= g[uint(t)] * F[uint(row + t)]
            g[q] = value / F[row + q]
        for s in range(separator + 1):
            work[s] = 0.0
        weight, target = lift_weight[patch.pair :], lift_target[patch.pair :]
        for q in range(uint(own + separator)):
            work[target[q]] += weight[q] * g[q]
        for s in range(separator):
            g[own + s] += work[s] + work[separator]
        c = patch.first_child
        while c >= 0:
            child = patches[c]
            for q in range(uint(child.pair + child.own), uint(child.pair + child.pairs)):
                dx[q] = g[up[q]]
            c = child.next_sibling


@compiled
def grams(patches: Array, x: Array, G: Array) -> None:
    for p in range(len(patches)):
        _gram(patches[p].size, x[patches[p].pair :], G[patches[p].matrix :])


@compiled
def finish_direction(
    order: Array,
    work: Array,
    patches: Array,
    G: Array,
    G_inverse: Array,
    Z: Array,
    dx: Array,
    dG: Array,
    dZ: Array,
    aim: Array,
    aiming: float,
    grid: Array,
) -> tuple[float, float]:
    """Derive dG and dZ from dx; return the longest primal and dual steps on the grid."""
    primal, dual = np.int64(0), np.int64(0)
    for p in order:
        r, at = patches[p].size - 1, patches[p].matrix
        change, goal, now, product = dZ[at:], aim[at:], Z[at:], work[r * r + SPILL :]
        _gram(r + 1, dx[patches[p].pair :], dG[at:])
        _multiply(r, now, 1, r, dG[at:], r, work)
        _multiply(r, work, 1, r, G_inverse[at:], r, product)
        for t in range(r * r):
            product[t] = aiming * goal[t] - now[t] - product[t]
        for a in range(r):
            for b in range(r):
                change[uint(a * r + b)] = 0.5 * (
                    product[uint(a * r + b)] + product[uint(b * r + a)]
                )
        primal = _reach(r, G[at:], dG[at:], grid, primal, work)
        dual = _reach(r, now, change, grid, dual, work)
    return grid[primal], grid[dual]
