"""The low-rank solver's rounds: iterate, judge both sides, and adapt the rank and the penalty.

A high penalty gives good lengths and rough multipliers, and a low one the reverse. So the best
kernel and the best multipliers are kept apart, and the penalty serves whichever lags.
"""

from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from lsde.runtime.arrays import Array, adjacency
from lsde.runtime.threads import available_threads, serial_blas
from lsde.sdp.certificate import Proof, Status, certify
from lsde.sdp.kernel import Primal
from lsde.sdp.laplacian import factor_above
from lsde.sdp.problem import Problem, Rods
from lsde.sdp.solution import Callback, Iteration, Solution
from lsde.sdp.solvers.base import Solver, Stopping

if TYPE_CHECKING:
    from lsde.sdp.solvers.lowrank.lagrangian import Lagrangian

STEPS = 300  # in one iteration; with fewer, the multipliers are too rough to prove anything
_MAX_ITER = 3000
_FIRST_PENALTY, _PENALTIES = 30.0, (3.0, 1e5)
_BUSY = 3000  # rods
_PATIENCE = 15  # rounds in which the gap must fall by a fifth
# Sparse factors of real graphs take a hundredth of the operations. But among more points than this,
# one that does fill in would keep Ctrl-C waiting.
_DENSE_FACTOR_ABOVE = 3000


class LowRankSolver(Solver):
    name = "lowrank"

    def __init__(self, n: int, edges: Array, rods: Rods, stop: Stopping) -> None:
        self.n, self.stop, rank = n, stop, min(n + 16, 32 + n // 50, 128)
        # Few rods keep neither the threads nor the vectors busy.
        self.speed = 1.2 * min(1, len(edges) / _BUSY) ** 0.5
        self.wide = n > _DENSE_FACTOR_ABOVE
        descent, factor = STEPS * 14.0 * len(edges) * rank, self.wide * n**3 / 3
        # A round is long enough for the factorisations that end it to be a small part.
        self._round = int(3 + factor / descent)
        self.operations = descent + factor / self._round
        self.bytes = 8.0 * n**2 + 100.0 * n * rank + 200.0 * len(edges)
        # News crosses one edge a step, so the iterations grow with the graph's diameter.
        graph = adjacency(n, edges, np.ones(len(edges)))
        diameter = csgraph.dijkstra(
            graph, indices=csgraph.dijkstra(graph, indices=0).argmax()
        ).max()
        # The lengths must be right to this many digits, and the first few come cheaply.
        exactness = stop.tol / rods.C if rods.capped else (stop.tol / min(rods.C, 1e12)) ** 0.5
        digits = -np.log10(min(stop.tol if rods.rigid else 10 * exactness, stop.tol, 0.1))
        self.iterations = int(max(15, 0.3 * diameter**2, 8 * self._round) * (digits / 4) ** 2 + 3)

    def solve(self, problem: Problem, callback: Callback) -> Solution:
        from lsde.runtime.lockstep import Lockstep
        from lsde.sdp.solvers.lowrank.descent import CHUNKS
        from lsde.sdp.solvers.lowrank.lagrangian import Lagrangian

        threads, history = available_threads(), []

        def report(state: Iteration) -> bool | None:
            history.append(state)
            return callback(state) or len(history) == (self.stop.max_iter or _MAX_ITER)

        # Idle BLAS threads spin, and would take processors from the team.
        with Lockstep(min(threads, CHUNKS)) as team, nullcontext() if self.wide else serial_blas():
            proof = self._run(problem, Lagrangian(problem, team), report)
        return Solution.from_proof(problem, proof, history, len(history), self.name)

    def _run(self, problem: Problem, state: "Lagrangian", report: Callback) -> Proof:
        best, gaps = _Best(problem, state.coordinates), list[float]()
        penalty, tol = _FIRST_PENALTY, self.stop.tol
        while True:
            recent, stopped = list[Array](), None
            while len(recent) < self._round and not stopped:
                state.iterate(penalty, STEPS, tol)
                recent.append(state.weights)
                stopped = report(best.offer_kernel(state))
            # The least eigenvalue is concave in the weights, so their mean is better than they are.
            best.offer_weights(np.mean(recent[-max(3, self._round // 2) :], axis=0), tol)
            gaps.append(best.gap)
            stuck = len(gaps) > _PATIENCE and not gaps[-1] < 0.8 * gaps[-_PATIENCE]
            if stuck and state.use_double_precision():
                stuck, gaps = False, []
            if best.gap <= tol or stopped or stuck:
                proof = best.certify(tol, Status.MAX_ITER if stopped else Status.STALLED)
                if proof.certificate.status == Status.OPTIMAL or stopped or stuck:
                    return proof
            lengths_lag = best.kernel_error > max(tol / 2, best.weights_error)
            penalty = float(np.clip(penalty * (3 if lengths_lag else 0.25), *_PENALTIES))
            state.adapt_rank(np.clip(best.gap, tol, 0.1) / 1000)


class _Kernel(NamedTuple):
    coordinates: Array
    trace: float
    objective: float
    infeasibility: float

    def error(self, optimum: float) -> float:
        return max(abs(optimum - self.objective) / self.trace, self.infeasibility)


class _Best:
    """The best kernel so far, and the best weights that a factorisation has shown feasible."""

    def __init__(self, problem: Problem, coordinates: Array) -> None:
        self._problem, self._kernel = problem, _Kernel(coordinates, 1.0, -np.inf, np.inf)
        self._weights = problem.strong_weights[0]
        self._bound, self._lift = problem.bound(self._weights), 0.3
        self._optimum = 0.0  # an estimate

    @property
    def gap(self) -> float:
        return self._kernel.error(self._bound)

    @property
    def kernel_error(self) -> float:
        return self._kernel.error(self._optimum)

    @property
    def weights_error(self) -> float:
        return (self._bound - self._optimum) / self._kernel.trace

    def offer_kernel(self, state: "Lagrangian") -> Iteration:
        problem, Y, x, w = self._problem, state.coordinates, state.lengths, state.weights
        trace = float((Y**2).sum())
        # The Lagrangian misses the optimum only by the product of the two sides' errors.
        self._optimum = trace + problem.bound(w) - float((w * x).sum())
        found = _Kernel(Y, trace, trace - problem.penalty(x), problem.infeasibility(x))
        if found.error(self._optimum) < self.kernel_error:
            self._kernel = found
        return Iteration(trace, self.gap, found.infeasibility)

    def offer_weights(self, weights: Array, tol: float) -> None:
        """Lift them towards strong weights by as little as makes them feasible."""
        problem, (strong, strength) = self._problem, self._problem.strong_weights
        lift = min(1.0, 2 * self._lift)
        while self.gap > tol and lift > tol / 300:
            lifted = weights + min(1.0, lift / (strength - 1)) * (strong - weights)
            if (bound := problem.bound(lifted)) < self._bound:
                if factor_above(problem.n, problem.edges, lifted, 1.0, problem.wide) is None:
                    return
                self._weights, self._bound, self._lift = lifted, bound, lift
            if self.weights_error < self.kernel_error / 4:
                return
            lift /= 3

    def certify(self, tol: float, shortfall: Status) -> Proof:
        primal = Primal.from_coordinates(self._kernel.coordinates, self._problem.edges)
        return certify(self._problem, primal, self._weights, tol, shortfall)
