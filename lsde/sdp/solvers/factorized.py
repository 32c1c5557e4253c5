"""The problem confined to kernels K = Q L Q', solved for the small matrix L by SCS."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from scipy.linalg import eigh, orth

from lsde.runtime.arrays import Array, squared_edge_lengths
from lsde.sdp.kernel import Primal
from lsde.sdp.laplacian import laplacian
from lsde.sdp.problem import Problem
from lsde.sdp.solvers.base import Stopping
from lsde.sdp.solvers.scs import Allowance, Formulation, Program, TighteningSolver


class FactorizedSolver(TighteningSolver):
    def __init__(self, Q: Array, stop: Stopping) -> None:
        self._Q, (n, size) = Q, Q.shape
        # Each point has about three rods, and each rod a dense row over the entries of L.
        super().__init__(n, stop, 12.0 * n * size**2, 300.0 * n * size**2)

    def formulate(self, problem: Problem) -> Formulation:
        return _Reduced(self._Q, problem)


class _Reduced:
    """Rods that may shrink freely are left out until a solution stretches them."""

    def __init__(self, Q: Array, problem: Problem) -> None:
        self._problem = problem
        self.least_eigenvalue: Callable[[Array], float] | None = self._least_eigenvalue
        self._orthonormal = orth(Q - Q.mean(axis=0), rcond=1e-9)
        # In this basis the edges' vectors are white, which SCS needs to converge.
        energies, modes = eigh(self._restrict(1 / problem.scale))
        self._variances = len(problem.edges) / len(energies) / energies
        self._basis = self._orthonormal @ modes * np.sqrt(self._variances)
        self._active = np.ones(len(problem.edges), bool)
        if not problem.rods.shrink_C:
            self._active[:] = False
            self._active[:: max(1, len(problem.edges) // (10 * len(energies)))] = True
        self._build()

    def _restrict(self, weights: Array) -> Array:
        matrix = laplacian(self._problem.n, self._problem.edges, weights)
        return self._orthonormal.T @ (matrix @ self._orthonormal)

    def _least_eigenvalue(self, weights: Array) -> float:
        return max(0.0, np.linalg.eigvalsh(self._restrict(weights))[0])

    def _build(self) -> None:
        size, (i, j) = len(self._variances), self._problem.edges[self._active].T
        self._L = cp.Variable((size, size), PSD=True)
        vectors = self._basis[i] - self._basis[j]
        outer = (vectors[:, :, None] * vectors[:, None, :]).reshape(len(i), -1)
        lengths, trace = outer @ cp.vec(self._L, order="C"), self._variances @ cp.diag(self._L)
        self._program = Program(self._problem, trace, lengths, np.flatnonzero(self._active))

    def attempt(self, accuracy: float, allowance: Allowance) -> tuple[Primal, Array]:
        while True:
            weights = self._program.run(accuracy, allowance)
            values, vectors = np.linalg.eigh(self._L.value)
            coordinates = self._basis @ vectors * np.sqrt(values.clip(0))
            lengths = squared_edge_lengths(coordinates, self._problem.edges)
            stretch = np.where(self._active, -np.inf, lengths / self._problem.lengths - 1)
            if stretch.max() <= 0 or allowance.used_up:
                return self._slackened(coordinates, lengths), weights
            self._active |= stretch > -0.02  # nearly taut rods would only come in the next round
            self._build()

    def _slackened(self, coordinates: Array, lengths: Array) -> Primal:
        """Shrink the solution until no rod is stretched, if that pays.

        SCS leaves small errors, and stiff rods make those cost far more than a little variance.
        """
        problem = self._problem
        stretch = max(1.0, (lengths / problem.lengths).max())
        both = (Primal.from_coordinates(coordinates / s**0.5, problem.edges) for s in (stretch, 1))
        return max(both, key=lambda primal: primal.trace - problem.penalty(primal.lengths))
