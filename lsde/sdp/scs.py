"""The problem as cvxpy states it, solved by SCS: an independent check on small problems."""

import warnings
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from lsde.arrays import Array
from lsde.sdp.certificate import Callback, Iteration, Primal, Solution, Status, certify, conclude
from lsde.sdp.dense import primal_from_gram
from lsde.sdp.problem import Problem

_SECONDS = 1800


def solve(problem: Problem, tol: float, max_iter: int, callback: Callback) -> Solution:
    n, (i, j) = problem.n, problem.edges.T
    K = cp.Variable((n, n), PSD=True)
    entries = cp.vec(K, order="C")
    lengths = entries[i * (n + 1)] + entries[j * (n + 1)] - 2 * entries[i * n + j]
    # Charging twice for the mean centres K and leaves the problem an interior.
    trace = cp.trace(K) - 2 * cp.sum(K) / n
    model = Model(problem, trace, lengths, np.arange(len(i)))
    return model.solve(lambda: primal_from_gram(K.value, problem.edges), tol, max_iter, callback)


class Model:
    """Maximise a trace expression less the penalty on the lengths of the ``active`` edges."""

    def __init__(self, problem: Problem, trace: Any, lengths: Any, active: Array) -> None:
        self._problem, self._active, rods = problem, active, problem.rods
        # Each rod gives by stretch - shrink. The unit keeps SCS's numbers near 1 however stiff.
        stretch, shrink = (cp.Variable(len(active), nonneg=True) for _ in range(2))
        self._scale = (problem.lengths**2 / problem.softness).sum() / problem.n
        unit, penalty = np.zeros(len(active)), cp.Constant(0)
        if rods.capped:
            unit = np.minimum(1, self._scale / problem.cap[active])
            price = unit * problem.cap[active] / self._scale
            penalty = price @ (stretch + rods.shrink_resistance * shrink)
        elif not rods.rigid:
            unit = np.sqrt(problem.compliance[active] * self._scale)
            penalty = (cp.sum_squares(stretch) + rods.shrink_resistance * cp.sum_squares(shrink)) / 2
        excess = lengths - problem.lengths[active] - cp.multiply(unit, stretch)
        if rods.shrink_resistance:
            self._rods = excess + cp.multiply(unit, shrink) == 0
        else:
            self._rods = excess <= 0
        self._program = cp.Problem(cp.Maximize(trace / self._scale - penalty), [self._rods])

    def run(self, accuracy: float, max_iter: int) -> tuple[Array, int]:
        """Return the edge weights and the iterations spent. Later runs start warm."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the certificate says
            try:
                self._program.solve(
                    cp.SCS,
                    eps_abs=accuracy,
                    eps_rel=accuracy,
                    max_iters=max_iter,
                    time_limit_secs=_SECONDS,
                )
            except cp.SolverError as error:
                raise _explain(self._program) from error
        if self._rods.dual_value is None or not np.isfinite(self._program.value):
            raise _explain(self._program)
        weights = np.zeros(len(self._problem.edges))
        weights[self._active] = self._rods.dual_value * self._scale
        return weights, self._program.solver_stats.num_iters

    def solve(
        self, read: Callable[[], Primal], tol: float, max_iter: int, callback: Callback
    ) -> Solution:
        """Tighten SCS's own tolerance until the certificate holds or the iterations run out."""
        history, spent = [], 0
        for accuracy in tol * 0.1 ** np.arange(1, 7):
            weights, iterations = self.run(accuracy, max_iter - spent)
            spent, primal = spent + iterations, read()
            shortfall = Status.MAX_ITER if spent >= max_iter else Status.STALLED
            proof = certify(self._problem, primal, weights, tol, shortfall)
            history.append(Iteration(primal.trace, abs(proof[0].gap), proof[0].max_violation))
            callback(history[-1])
            if proof[0].status != Status.STALLED:
                break
        return conclude(self._problem, primal, proof, history, spent, "scs")


def _explain(program: Any) -> Exception:
    return RuntimeError(
        f"SCS returned no solution (status {program.status}). Raise max_iter, lower C or use "
        "another solver."
    )
