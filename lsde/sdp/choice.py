"""Choose a solver by its predicted cost, and fall back on another if it falls short."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sdp.certificate import Status, certify
from lsde.sdp.kernel import Primal
from lsde.sdp.problem import Problem, Rods
from lsde.sdp.solution import Callback, Iteration, Solution
from lsde.sdp.solvers.base import Solver, Stopping, too_large
from lsde.sdp.solvers.dense import DenseSolver
from lsde.sdp.solvers.lowrank.solver import LowRankSolver

_COMPILE_ABOVE = 1.2e10  # the effort below which the dense solver beats loading compiled code
_OVERDUE = 3
_NEAR = 0.01  # a gap that is worth going on from


def choose_solver(
    n: int,
    edges: Array,
    name: str,
    rods: Rods,
    stop: Stopping,
    budget: float = np.inf,
    compiling: bool = False,
) -> Solver:
    """The solver named, or the cheapest. No patch tree is sought beyond the effort ``budget``.

    ``compiling`` says that the caller loads compiled code anyway.
    """
    if name == "scs":
        from lsde.sdp.solvers.scs import SCSSolver

        return SCSSolver(n, stop)
    if name == "dense" or n == 1:
        return DenseSolver(n, edges, stop)
    if name == "lowrank":
        return LowRankSolver(n, edges, rods, stop)
    if name == "patch":
        if (patch := _patch_solver(n, edges, stop, np.inf)) is None:
            raise too_large("patch", n, "more operations than allowed")
        return patch
    return _cheapest(n, edges, rods, stop, budget, _COMPILE_ABOVE / (10 if compiling else 1))


def _cheapest(
    n: int, edges: Array, rods: Rods, stop: Stopping, budget: float, least: float
) -> Solver:
    dense = DenseSolver(n, edges, stop)
    best: Solver = dense
    if dense.effort > least:
        best = min(dense, LowRankSolver(n, edges, rods, stop), key=_cost)
        patch = _patch_solver(n, edges, stop, min(budget, best.effort if best.allowed else np.inf))
        if patch is not None and _cost(patch) < _cost(best):
            return patch
    if best is dense:
        # One Gram matrix for all points loses digits that the patches' own frames keep.
        return _OrElse(
            dense, lambda: _patch_solver(n, edges, stop, 10 * max(dense.effort, _COMPILE_ABOVE))
        )

    def interior_point() -> Solver:
        return (
            _patch_solver(
                n, edges, stop, dense.effort * dense.resuming if dense.allowed else np.inf
            )
            or dense
        )

    return _OrElse(best, interior_point)


def _cost(solver: Solver) -> tuple[bool, float]:
    return not solver.allowed, solver.effort


def _patch_solver(n: int, edges: Array, stop: Stopping, budget: float) -> Solver | None:
    from lsde.sdp.solvers.patch.solver import PatchSolver

    return PatchSolver.within(n, edges, stop, budget)


class _OrElse(Solver):
    """One solver, and a second that is planned only if the first is slow or falls short."""

    def __init__(self, first: Solver, plan_second: Callable[[], Solver | None]) -> None:
        vars(self).update({name: getattr(first, name) for name in Solver.__annotations__})
        self._first, self._plan_second = first, plan_second

    def solve(self, problem: Problem, callback: Callback) -> Solution:
        second: Solver | None = None
        spent = 0

        def watch(state: Iteration) -> bool | None:
            """Well past its forecast, the first stops once it has spent what the second would."""
            nonlocal second, spent
            spent += 1
            if spent == _OVERDUE * self.iterations:
                second = self._plan_second()
            if second is None or not second.allowed:
                return callback(state)
            remaining = second.effort * (second.resuming if state.gap < _NEAR else 1)
            return callback(state) or spent / self.iterations * self.effort > remaining

        solution = self._first.solve(problem, watch)
        status = solution.certificate.status
        if status == Status.OPTIMAL or (status == Status.MAX_ITER and spent == self.stop.max_iter):
            return solution
        second = second or self._plan_second()
        if second is None or not second.allowed:
            return solution
        second.announce()
        resumed = second.resume(problem, callback, solution)
        if resumed.certificate.status == Status.OPTIMAL:
            return resumed
        return _best_of_both(problem, solution, resumed, self.stop.tol)


def _best_of_both(problem: Problem, first: Solution, second: Solution, tol: float) -> Solution:
    """One may have the better kernel, and the other the better proof."""
    kept = min(first, second, key=Solution.sort_key)
    proven = min(first, second, key=lambda solution: solution.certificate.upper_bound)
    if proven is kept:
        return kept
    lengths = problem.lengths + kept.strain * problem.scale
    primal = Primal(kept.kernel, kept.certificate.trace / problem.unit, lengths)
    proof = certify(problem, primal, proven.weights, tol, kept.certificate.status)
    return replace(kept, weights=proof.weights, certificate=proof.certificate)
