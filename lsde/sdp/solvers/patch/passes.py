"""Compiled passes over the patch tree. ``layout.py`` explains the indexing.

A patch's Gram matrix G is taken about its last point, and Z is its dual. A front is the upper
triangle of the patch's Newton matrix, row by row: own rows in the panel, shared rows in the update.
BLAS reads the same memory as a lower triangle. The steps share this file because numba's cache
notices changes only in a pass's own file.

Small factorisations and all substitutions are plain loops. OpenBLAS takes a global lock in those
routines, and with many small calls the threads would spend their time passing it back and forth.
"""

from typing import Any

import numpy as np

from lsde.arrays import Array
from lsde.compiler import (
    LOWER,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    compiled,
    gemm,
    potrf,
    step,
    syrk,
    trsm,
)

# ``_assemble`` rounds each row's length up to a multiple of this, so that its loop is all vector
# instructions. A row therefore spills fewer than SPILL entries into what follows it. That is either
# the next row, which is written later, or the spare room that ``schedule`` leaves after each block.
SPILL = 16


def scratch_size(size: int) -> int:
    """What ``factor`` needs for a patch of this size; the other passes need less."""
    pairs = size * (size - 1) // 2
    return pairs + 2 * size**2 + 4 * size * (pairs + SPILL)


@step
def _gram(size: int, x: Array, G: Array) -> None:
    """G_ab = (x_ar + x_br - x_ab) / 2 for the last point r. G is r x r, so G_aa is at a * size."""
    r = size - 1
    for a in range(r):
        G[a * size] = x[a * (2 * size - a - 3) // 2 + r - 1]
    q = 0
    for a in range(r):
        for b in range(a + 1, r):
            G[a * r + b] = G[b * r + a] = 0.5 * (G[a * size] + G[b * size] - x[q])
            q += 1
        q += 1


@step
def _pad(size: int, M: Array, padded: Array) -> None:
    """Symmetrise M and border it so that its rows sum to zero: the adjoint of taking a Gram."""
    r, total = size - 1, 0.0
    for a in range(r):
        row_sum = 0.0
        for b in range(r):
            padded[a * size + b] = value = 0.5 * (M[a * r + b] + M[b * r + a])
            row_sum += value
        padded[a * size + r] = padded[r * size + a] = -row_sum
        total += row_sum
    padded[size * size - 1] = total


@step
def _multiply(r: int, A: Array, B: Array, product: Array) -> None:
    gemm(PLAIN, PLAIN, r, r, r, 1.0, B, r, A, r, 0.0, product, r)


@step
def _cholesky(r: int, M: Array) -> bool:
    """Overwrite the lower triangle with its factor, with reciprocals on the diagonal."""
    for i in range(r):
        row = M[i * r :]
        for j in range(i + 1):
            earlier, value = M[j * r :], row[j]
            for t in range(j):
                value -= row[t] * earlier[t]
            row[j] = value * earlier[j] if j < i else value
        if not row[i] > 0:
            return False
        row[i] = 1 / np.sqrt(row[i])
    return True


@step
def _invert(r: int, G: Array, inverse: Array, work: Array) -> bool:
    root, solved = work, work[r * r :]
    for t in range(r * r):
        root[t], solved[t] = G[t], 0.0
    if not _cholesky(r, root):
        return False
    for j in range(r):
        column = solved[j * r :]
        for i in range(j, r):
            row, value = root[i * r :], 1.0 if i == j else 0.0
            for t in range(i):
                value -= row[t] * column[t]
            column[i] = value * row[i]
    gemm(TRANSPOSED, PLAIN, r, r, r, 1.0, solved, r, solved, r, 0.0, inverse, r)
    return True


@step
def _reach(r: int, M: Array, dM: Array, grid: Array, at: int, work: Array) -> int:
    """The first place in the falling grid, from ``at`` on, whose step keeps M definite."""
    low, high, trial = at - 1, len(grid) - 1, at
    while high - low > 1:
        length = grid[trial]
        for t in range(r * r):
            work[t] = M[t] + length * dM[t]
        if _cholesky(r, work):
            high = trial
        else:
            low = trial
        trial = min((low + high) // 2, at + 4 * (low - at + 1))
    return high


@step
def _assemble(
    patch: Any, first: Array, second: Array, A: Array, B: Array, rows: Array, F: Array, work: Array
) -> None:
    """The HKM Hessian in the pairs, from the padded Z and inverse of G.

    With A and B those two, the entry for the pairs (a, b) and (c, d) is
    (A_ac B_bd + A_ad B_bc + A_bc B_ad + A_bd B_ac) / 4. The front has (q, u) at F[rows[q] + u].
    Gathering each point's entries against all pairs first makes every row one vector operation.
    """
    size, pairs = patch.size, patch.pairs
    stride = pairs + SPILL
    for a in range(size):
        table, Aa, Ba = work[4 * a * stride :], A[a * size :], B[a * size :]
        for q in range(pairs):
            table[q], table[stride + q] = 0.25 * Aa[first[q]], 0.25 * Aa[second[q]]
            table[2 * stride + q], table[3 * stride + q] = Ba[first[q]], Ba[second[q]]
    for q in range(pairs):  # pair (a, b) against each later pair (c, d)
        row = F[rows[q] + q :]
        Aac, Abc = work[4 * stride * first[q] + q :], work[4 * stride * second[q] + q :]
        Aad, Bac, Bad = Aac[stride:], Aac[2 * stride :], Aac[3 * stride :]
        Abd, Bbc, Bbd = Abc[stride:], Abc[2 * stride :], Abc[3 * stride :]
        for t in range((pairs - q + SPILL - 1) & -SPILL):
            row[t] = Aac[t] * Bbd[t] + Aad[t] * Bbc[t] + Abc[t] * Bad[t] + Abd[t] * Bac[t]


@step
def _absorb(child: Any, up: Array, rows: Array, F: Array) -> None:
    """Add a child's Schur complement. Only its centroid's pairs can arrive out of order."""
    shared, separator = child.pairs - child.own, child.size - child.members
    for i in range(shared):
        source, places = F[child.update + i * shared + i :], up[i:]
        row = F[rows[up[i]] :]
        if i < separator:
            for t in range(shared - i):
                F[rows[min(up[i], places[t])] + max(up[i], places[t])] += source[t]
        else:
            for t in range(shared - i):
                row[places[t]] += source[t]


@step
def _lift_front(patch: Any, weight: Array, target: Array, rows: Array, F: Array, T: Array) -> None:
    """Replace H by lift' H lift, as H + R'T + T'R, where lift = I + R has one entry a column.

    Row s of T is H's row for the heaviest member and separator point s, plus half of that row's
    share of R'HR. One more row holds their sum, for the pairs that add to every s.
    """
    pairs, own, separator = patch.pairs, patch.own, patch.size - patch.members
    every, column = T[separator * pairs :], T[(separator + 1) * pairs :]
    for q in range(pairs):
        every[q] = 0.0
    for s in range(separator):
        h = own + s
        for q in range(pairs):
            T[s * pairs + q] = value = F[rows[min(q, h)] + max(q, h)]
            every[q] += value
    for s in range(separator + 1):
        row, total = T[s * pairs :], 0.0
        for t in range(separator):
            column[t] = row[own + t]
            total += column[t]
        column[separator] = total
        for q in range(own + separator):
            row[q] += 0.5 * weight[q] * column[target[q]]
    for q in range(own + separator):
        for s in range(separator + 1):
            column[s] = T[s * pairs + q]
        row, source, scale = F[rows[q] + q :], T[target[q] * pairs + q :], weight[q]
        for t in range(pairs - q):
            row[t] += scale * source[t]
        weights, targets = weight[q:], target[q:]
        for t in range(own + separator - q):
            row[t] += weights[t] * column[targets[t]]


@compiled
def factor(
    order: Array,
    work: Array,
    patches: Array,
    first: Array,
    second: Array,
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
        B, rest = A[size * size :], A[2 * size * size :]
        for q in range(pairs):
            in_update = patch.update + (q - own) * shared - own
            rows[q] = patch.panel + q * pairs if q < own else in_update
        _pad(size, Z[patch.matrix :], A)
        _pad(size, inverse, B)
        _assemble(patch, first[at:], second[at:], A, B, rows, F, rest)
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
        panel, below = F[patch.panel :], F[patch.panel + own :]
        if potrf(LOWER, own, panel, pairs):
            return False
        if own and shared:
            trsm(RIGHT, LOWER, TRANSPOSED, PLAIN, shared, own, 1.0, panel, pairs, below, pairs)
            syrk(LOWER, PLAIN, shared, own, -1.0, below, pairs, 1.0, F[patch.update :], shared)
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
            gemm(PLAIN, PLAIN, r, r, r, -1.0, dG[at:], r, dZ[at:], r, 0.0, work, r)
            for a in range(r):
                work[a * size] += mu
            _multiply(r, work, G_inverse[at:], aim[at:])
            _pad(size, aim[at:], work)
            q = 0
            for a in range(r):
                for b in range(a + 1, size):
                    g[q] -= work[a * size + b]
                    q += 1
        c = patch.first_child
        while c >= 0:
            child = patches[c]
            for q in range(child.pair + child.own, child.pair + child.pairs):
                g[up[q]] += dx[q]
            c = child.next_sibling
        total = 0.0
        for s in range(separator):
            work[s] = g[own + s]
            total += work[s]
        work[separator] = total
        weight, target = lift_weight[patch.pair :], lift_target[patch.pair :]
        for q in range(own + separator):
            g[q] += weight[q] * work[target[q]]
        for q in range(own):
            diagonal = patch.panel + q * pairs + q
            g[q] = value = g[q] / F[diagonal]
            column, later = F[diagonal + 1 :], g[q + 1 :]
            for t in range(pairs - q - 1):
                later[t] -= value * column[t]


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
            diagonal = patch.panel + q * pairs + q
            column, later, value = F[diagonal + 1 :], g[q + 1 :], g[q]
            for t in range(pairs - q - 1):
                value -= later[t] * column[t]
            g[q] = value / F[diagonal]
        for s in range(separator + 1):
            work[s] = 0.0
        weight, target = lift_weight[patch.pair :], lift_target[patch.pair :]
        for q in range(own + separator):
            work[target[q]] += weight[q] * g[q]
        for s in range(separator):
            g[own + s] += work[s] + work[separator]
        c = patch.first_child
        while c >= 0:
            child = patches[c]
            for q in range(child.pair + child.own, child.pair + child.pairs):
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
        change, goal, now, product = dZ[at:], aim[at:], Z[at:], work[r * r :]
        _gram(r + 1, dx[patches[p].pair :], dG[at:])
        _multiply(r, now, dG[at:], work)
        _multiply(r, work, G_inverse[at:], product)
        for t in range(r * r):
            product[t] = aiming * goal[t] - now[t] - product[t]
        for a in range(r):
            for b in range(r):
                change[a * r + b] = 0.5 * (product[a * r + b] + product[b * r + a])
        primal = _reach(r, G[at:], dG[at:], grid, primal, work)
        dual = _reach(r, now, change, grid, dual, work)
    return grid[primal], grid[dual]
