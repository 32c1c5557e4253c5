"""The problem as cvxpy states it, solved by SCS: an independent check on small problems."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scs

from lsde.arrays import Array
from lsde.sdp.certificate import Callback, Iteration, Primal, Solution, Status, certify, conclude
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

    def attempt(accuracy: float, iterations: int) -> tuple[Primal, Array, int]:
        weights, spent = model.run(accuracy, iterations)
        return Primal.from_gram(K.value, problem.edges), weights, spent

    return tighten(problem, attempt, tol, max_iter, callback)


def tighten(
    problem: Problem,
    attempt: Callable[[float, int], tuple[Primal, Array, int]],
    tol: float,
    max_iter: int,
    callback: Callback,
    least_eigenvalue: Callable[[Array], float] | None = None,
) -> Solution:
    """Lower SCS's own tolerance until the certificate holds or the iterations run out."""
    history, spent, best = [], 0, None
    for accuracy in tol * 0.1 ** np.arange(9):
        primal, weights, iterations = attempt(accuracy, max_iter - spent)
        spent += iterations
        certificate = certify(problem, primal, weights, tol, Status.STALLED, least_eigenvalue)[0]
        history.append(Iteration(primal.trace, abs(certificate.gap), certificate.max_violation))
        callback(history[-1])
        solved = certificate.status == Status.OPTIMAL
        if primal.trace > 0 and (best is None or solved or history[-1].gap <= best[0]):
            best = history[-1].gap, primal, weights
        if solved or spent >= max_iter:
            break
    if best is None:
        raise RuntimeError(f"SCS found no kernel in {spent} iterations. Raise max_iter or lower C.")
    shortfall = Status.MAX_ITER if spent >= max_iter else Status.STALLED
    proof = certify(problem, *best[1:], tol, shortfall, least_eigenvalue)
    return conclude(problem, best[1], proof, history, spent, "scs")


class Model:
    """Maximise a trace expression less the penalty on the lengths of the ``active`` edges."""

    def __init__(self, problem: Problem, trace: Any, lengths: Any, active: Array) -> None:
        self._problem, self._active, rods = problem, active, problem.rods
        self._scale = (problem.lengths**2 / problem.softness).sum() / problem.n
        excess, penalty = lengths - problem.lengths[active], cp.Constant(0)
        # A rod gives by stretching or shrinking, in units that keep SCS's numbers near 1.
        for sign, resistance in ((1, 1.0), (-1, rods.shrink_resistance)):
            if rods.rigid or not resistance:
                continue
            give = cp.Variable(len(active), nonneg=True)
            if rods.capped:
                price = resistance * problem.cap[active] / self._scale
                unit = np.minimum(1, 1 / price)
                penalty += (unit * price) @ give
            else:
                unit = np.sqrt(problem.compliance[active] * self._scale / resistance)
                penalty += cp.sum_squares(give) / 2
            excess -= sign * cp.multiply(unit, give)
        self._rods = excess == 0 if rods.shrink_resistance else excess <= 0
        self._program = cp.Problem(cp.Maximize(trace / self._scale - penalty), [self._rods])

    def run(self, accuracy: float, max_iter: int) -> tuple[Array, int]:
        """Return the edge weights and the iterations spent. Later runs start warm."""
        options = {"eps_abs": accuracy, "eps_rel": accuracy, "time_limit_secs": _SECONDS}
        data, chain, inverse = self._program.get_problem_data(cp.SCS, solver_opts=options)
        raw = chain.solve_via_data(
            self._program, data, warm_start=True, solver_opts={"max_iters": max_iter, **options}
        )
        if raw["info"]["status_val"] == scs.SIGINT:  # cvxpy would call this a solver error
            raise KeyboardInterrupt
        # The problem is feasible and bounded. Any other verdict means SCS stopped too early, and
        # the point it leaves is judged like any other.
        raw["info"]["status_val"] = scs.SOLVED
        raw.update({name: np.nan_to_num(raw[name]) for name in "xys"})
        self._program.unpack_results(raw, chain, inverse)
        weights = np.zeros(len(self._problem.edges))
        weights[self._active] = self._rods.dual_value * self._scale
        return weights, raw["info"]["iter"]
