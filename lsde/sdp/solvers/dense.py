"""The dense solver: the Schur complement over edges, for graphs whose patches are wide.

All products go through scipy's BLAS, because alternating with numpy's makes their threads compete.
"""

from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
from scipy.linalg import blas, cholesky, inv, lapack
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from lsde.runtime.arrays import Array
from lsde.runtime.threads import available_threads, serial_blas
from lsde.sdp.kernel import Primal
from lsde.sdp.problem import Problem
from lsde.sdp.solution import Callback, Solution
from lsde.sdp.solvers import interior_point
from lsde.sdp.solvers.base import Solver, Stopping
from lsde.sdp.solvers.cone import STEP_GRID
from lsde.sdp.solvers.edge_duals import EdgeDuals
from lsde.sdp.solvers.schur import SchurComplement

_REFINEMENTS = 3  # solves with one factor before its precision is judged too low
_DIRECTION = 20.0  # operations, over n^3
_LARGE = 2000  # edges
_STEP_BACK = 10
_LANCZOS_ABOVE = 150
_THREADS_ABOVE = 2e9  # operations


def _factor_operations(m: int) -> float:
    """Assembly is counted as the flops that take as long."""
    return m**3 / 3 + 100.0 * m**2


class DenseSolver(Solver):
    name = "dense"
    wide = True
    resuming = 0.25

    def __init__(self, n: int, edges: Array, stop: Stopping) -> None:
        m, self.stop = len(edges), stop
        self.n, self.operations = n, _factor_operations(m) + _DIRECTION * n**3
        # One large factorisation runs at a higher rate than many small fronts, but a small one not.
        self.speed = 2.5 * min(1, max(m, n) / _LARGE) ** 0.75
        self.bytes = 8.0 * (m**2 + 4 * m * n + 12 * n**2)

    def solve(self, problem: Problem, callback: Callback) -> Solution:
        with self._cone(problem) as cone:
            return interior_point.run_interior_point(problem, cone, self.stop, callback)

    def resume(self, problem: Problem, callback: Callback, earlier: Solution) -> Solution:
        """Step back from the earlier answer into the cone, by a multiple of its gap."""
        back = _STEP_BACK * max(abs(earlier.certificate.gap), self.stop.tol)
        if not back < 1 or problem.rods.capped:
            return self.solve(problem, callback)
        (strong, strength), root = problem.strong_weights, earlier.kernel.root()
        weights = earlier.weights + back / (strength - 1) * (strong - earlier.weights)
        gap = back * earlier.certificate.trace / problem.unit
        with self._cone(problem) as cone:
            cone.start_near(root @ np.eye(root.shape[1]), weights, gap)
            duals = EdgeDuals(problem, weights, gap / cone.order)
            return interior_point.run_interior_point(problem, cone, self.stop, callback, duals)

    @contextmanager
    def _cone(self, problem: Problem) -> Iterator["DenseCone"]:
        threads = available_threads() if self.operations > _THREADS_ABOVE else 1
        with ThreadPoolExecutor(threads) as pool, serial_blas() if threads == 1 else nullcontext():
            yield DenseCone(problem.n, problem.edges, pool, threads)


class DenseCone:
    """The Gram matrix X about the last point, and the dual slack S = L(w) - (I - 11'/n)."""

    name = "dense"

    def __init__(self, n: int, edges: Array, pool: Executor, threads: int) -> None:
        self._n, self._edges = n, edges
        self.order = n - 1
        self._centring = np.eye(n - 1) - 1 / n
        self._X = self._S = self._dX = self._dS = self._S_inverse = self._centring
        self._X_root = self._S_root = self._centring
        self._schur, self._theta = SchurComplement(edges, pool, threads), np.zeros(len(edges))
        self.factor_cost = _factor_operations(len(edges)) / (_DIRECTION * n**3)

    @property
    def step(self) -> tuple[Array, ...]:
        return self._dX, self._dS

    def start(self, spread: float, mu: float) -> None:
        self._X = spread * (np.eye(self.order) + 1)
        self._S = mu / spread * self._centring

    def start_near(self, points: Array, weights: Array, gap: float) -> None:
        """At feasible weights, with the points' Gram matrix moved inwards by this gap."""
        self._S, offsets = self._laplacian(weights) - self._centring, points[:-1] - points[-1]
        self._X = offsets @ offsets.T + gap / self.order * inv(self._S)
        self._X = (self._X + self._X.T) / 2

    def trace(self) -> float:
        return _inner(self._centring, self._X)

    def lengths(self) -> Array:
        return self._on_edges(self._X)

    def complementarity(self, primal: float = 0.0, dual: float = 0.0) -> float:
        return _inner(self._X + primal * self._dX, self._S + dual * self._dS)

    def factor(self, theta: Array) -> None:
        self._X_root, self._S_root = (cholesky(M.T, lower=True) for M in (self._X, self._S))
        inverse_root = lapack.dtrtri(self._S_root, lower=True)[0]
        self._S_inverse = blas.dgemm(1.0, inverse_root, inverse_root, trans_a=True).T
        self._schur.factor(self._X, self._S_inverse, theta)
        self._theta = theta

    def direction(self, weights: Array, residual: Array, mu: float) -> tuple[Array, float, float]:
        aim = mu * np.eye(self.order) - _product(self._dX, self._dS) if mu > 0 else 0.0
        dual_residual = self._laplacian(weights) - self._centring - self._S
        weight_step, gap = np.zeros_like(weights), self.complementarity()

        def mismatch() -> Array:
            self._dS = dual_residual + self._laplacian(weight_step)
            dX = _product(aim - _product(self._X, self._dS), self._S_inverse)
            self._dX = (dX + dX.T) / 2 - self._X
            return residual + self._on_edges(self._dX) - self._theta * weight_step

        error = mismatch()
        enough = max(1e-4 * (residual**2 / self._theta).sum(), 1e-2 * gap)
        for refinement in range(_REFINEMENTS + 1):
            if refinement == _REFINEMENTS and not self._schur.widen():
                break
            weight_step += self._schur.solve(error)
            error = mismatch()
            if (error**2 / self._theta).sum() <= enough:
                break
        primal = _reach(self._X, self._X_root, self._dX)
        return weight_step, primal, _reach(self._S, self._S_root, self._dS)

    def advance(self, primal: float, dual: float) -> None:
        self._X, self._S = self._X + primal * self._dX, self._S + dual * self._dS

    def snapshot(self) -> Array:
        return self._X

    def complete(self, snapshot: Array) -> Primal:
        # Unlike eigenvectors, a Cholesky factor keeps each entry to its own last digit.
        root, order, rank, _ = lapack.dpstrf(snapshot, tol=0.0, lower=True)
        points = np.zeros((self._n, rank))
        points[order - 1] = np.tril(root)[:, :rank]
        return Primal.from_coordinates(points, self._edges)

    def _laplacian(self, weights: Array) -> Array:
        (i, j), n = self._edges.T, self._n
        matrix = np.bincount(np.append(i * n + j, j * n + i), -np.tile(weights, 2), n * n)
        matrix = matrix.reshape(n, n)
        np.fill_diagonal(matrix, -matrix.sum(axis=1))
        return matrix[:-1, :-1]

    def _on_edges(self, M: Array) -> Array:
        (i, j), padded = self._edges.T, np.zeros((self._n, self._n))
        padded[:-1, :-1] = M
        diagonal = padded.diagonal()
        return diagonal[i] + diagonal[j] - 2 * padded[i, j]


def _inner(A: Array, B: Array) -> float:
    return float(np.einsum("ij,ij", A, B))


def _product(A: Array, B: Array) -> Array:
    return blas.dgemm(1.0, B.T, A.T).T


def _reach(M: Array, root: Array, dM: Array) -> float:
    """The longest step on the grid that keeps M definite: estimated by Lanczos, then proven."""

    def shrinkage(v: Array) -> Array:
        pushed = blas.dsymv(1.0, dM.T, blas.dtrsv(root, v, lower=True, trans=1))
        return v - blas.dtrsv(root, pushed, lower=True)

    estimate = np.inf
    if len(M) > _LANCZOS_ABOVE:
        operator = LinearOperator(M.shape, shrinkage, dtype=float)
        start = np.cos(np.arange(len(M)) ** 2)
        with suppress(ArpackError):  # bisection finds the same step, only more slowly
            worst = eigsh(operator, 1, which="LA", v0=start, ncv=12, tol=0.02)[0][0]
            estimate = 1 / max(worst - 1, 1e-9)

    def definite(length: float) -> bool:
        trial = (M + length * dM).T
        return length == 0 or not lapack.dpotrf(trial, lower=True, clean=False, overwrite_a=True)[1]

    grid = STEP_GRID[estimate >= STEP_GRID]
    return next(filter(definite, grid[:2]), 0) or grid[bisect_left(grid, True, key=definite)]
