"""The problem as cvxpy states it, solved by SCS: an independent check on small problems."""

import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import cvxpy as cp
import numpy as np
import scs

from lsde import limits
from lsde.runtime.arrays import Array
from lsde.sdp.certificate import Status, certify
from lsde.sdp.kernel import Primal
from lsde.sdp.problem import Problem
from lsde.sdp.solution import Callback, Iteration, Solution
from lsde.sdp.solvers.base import Solver, Stopping

_MAX_ITER = 50_000


class Allowance:
    """The iterations and the time that all the runs of one solve share."""

    def __init__(self, iterations: int) -> None:
        self.iterations, self.spent = iterations, 0
        self._deadline = time.monotonic() + limits.SCS_SECONDS

    @property
    def seconds(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def used_up(self) -> bool:
        return self.spent >= self.iterations or self.seconds <= 0


class Formulation(Protocol):
    least_eigenvalue: Callable[[Array], float] | None  # as in ``certify``

    def attempt(self, accuracy: float, allowance: Allowance) -> tuple[Primal, Array]:
        """A kernel and edge weights, at SCS's own accuracy."""


class TighteningSolver(Solver):
    """Lowers SCS's own tolerance until the certificate holds or the allowance is used up."""

    name = "scs"

    @abstractmethod
    def formulate(self, problem: Problem) -> Formulation: ...

    def __init__(self, n: int, stop: Stopping, operations: float, memory: float) -> None:
        self.n, self.stop, self.operations, self.bytes = n, stop, operations, memory
        self.iterations = stop.max_iter or _MAX_ITER

    def solve(self, problem: Problem, callback: Callback) -> Solution:
        formulation = self.formulate(problem)
        allowance = Allowance(self.iterations)
        stop = self.stop
        history, best, measure = [], None, formulation.least_eigenvalue
        for accuracy in stop.tol * 0.1 ** np.arange(9):
            primal, weights = formulation.attempt(accuracy, allowance)
            found = certify(problem, primal, weights, stop.tol, Status.STALLED, measure).certificate
            history.append(Iteration(primal.trace, abs(found.gap), found.max_violation))
            if callback(history[-1]):
                allowance.iterations = allowance.spent
            solved = found.status == Status.OPTIMAL
            if primal.trace > 0 and (best is None or solved or history[-1].gap <= best[0]):
                best = history[-1].gap, primal, weights
            if solved or allowance.used_up:
                break
        if best is None:
            raise RuntimeError(
                f"SCS found no kernel in {allowance.spent} iterations. Raise max_iter or lower C."
            )
        shortfall = Status.MAX_ITER if allowance.used_up else Status.STALLED
        proof = certify(problem, *best[1:], stop.tol, shortfall, measure)
        return Solution.from_proof(problem, proof, history, allowance.spent, self.name)


class SCSSolver(TighteningSolver):
    def __init__(self, n: int, stop: Stopping) -> None:
        super().__init__(n, stop, 10.0 * n**3, 1500.0 * n**2)

    def formulate(self, problem: Problem) -> Formulation:
        return _WholeKernel(problem)


class _WholeKernel:
    least_eigenvalue: Callable[[Array], float] | None = None

    def __init__(self, problem: Problem) -> None:
        n, (i, j) = problem.n, problem.edges.T
        self._K, self._edges = cp.Variable((n, n), PSD=True), problem.edges
        entries = cp.vec(self._K, order="C")
        lengths = entries[i * (n + 1)] + entries[j * (n + 1)] - 2 * entries[i * n + j]
        # Charging twice for the mean centres K and leaves the problem an interior.
        trace = cp.trace(self._K) - 2 * cp.sum(self._K) / n
        self._program = Program(problem, trace, lengths, np.arange(len(i)))

    def attempt(self, accuracy: float, allowance: Allowance) -> tuple[Primal, Array]:
        weights = self._program.run(accuracy, allowance)
        return Primal.from_gram(self._K.value, self._edges), weights


class Program:
    """Maximise a trace expression less the penalty on the lengths of the ``active`` edges."""

    def __init__(self, problem: Problem, trace: Any, lengths: Any, active: Array) -> None:
        self._problem, self._active, rods = problem, active, problem.rods
        self._scale = (problem.lengths**2 / problem.softness).sum() / problem.n
        excess, penalty = lengths - problem.lengths[active], cp.Constant(0)
        # A rod gives by stretching or shrinking, in units that keep SCS's numbers near 1.
        for sign, C in ((1, rods.C), (-1, rods.shrink_C)):
            if not 0 < C < np.inf:
                continue
            give, compliance = cp.Variable(len(active), nonneg=True), problem.softness[active] / C
            if rods.loss == "absolute":
                price = problem.scale[active] / compliance / self._scale
                unit = np.minimum(1, 1 / price)
                penalty += (unit * price) @ give
            else:
                unit = np.sqrt(compliance * self._scale)
                penalty += cp.sum_squares(give) / 2
            excess -= sign * cp.multiply(unit, give)
        self._rods = excess == 0 if rods.shrink_C else excess <= 0
        self._cvxpy = cp.Problem(cp.Maximize(trace / self._scale - penalty), [self._rods])

    def run(self, accuracy: float, allowance: Allowance) -> Array:
        """Return the edge weights. Later runs start warm."""
        options = {"eps_abs": accuracy, "eps_rel": accuracy}
        data, chain, inverse = self._cvxpy.get_problem_data(cp.SCS, solver_opts=options)
        options["max_iters"] = allowance.iterations - allowance.spent
        options["time_limit_secs"] = max(allowance.seconds, 1e-3)  # 0 would mean no limit
        raw = chain.solve_via_data(self._cvxpy, data, warm_start=True, solver_opts=options)
        allowance.spent += raw["info"]["iter"]
        if raw["info"]["status_val"] == scs.SIGINT:  # cvxpy would call this a solver error
            raise KeyboardInterrupt
        # The problem is feasible and bounded. Any other verdict means SCS stopped too early, and
        # the point it leaves is judged like any other.
        raw["info"]["status_val"] = scs.SOLVED
        raw.update({name: np.nan_to_num(raw[name]) for name in "xys"})
        self._cvxpy.unpack_results(raw, chain, inverse)
        weights = np.zeros(len(self._problem.edges))
        weights[self._active] = self._rods.dual_value * self._scale
        return weights
