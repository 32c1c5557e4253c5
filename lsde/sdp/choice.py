"""Choose a solver by its predicted cost."""

import numpy as np

from lsde import limits
from lsde.arrays import Array
from lsde.sdp.certificate import Status
from lsde.sdp.problem import Problem
from lsde.sdp.solution import Callback, Solution
from lsde.sdp.solvers.base import Solver, Stopping, too_large
from lsde.sdp.solvers.dense import DenseSolver

_COMPILE_ABOVE = 7e8  # below this the dense solver is done before compiled code would have loaded


def choose_solver(n: int, edges: Array, name: str, budget: float = np.inf) -> Solver:
    """The solver named, or the cheapest. The search for a patch tree gives up at ``budget``."""
    if name == "scs":
        from lsde.sdp.solvers.scs import SCSSolver

        return SCSSolver(n)
    if name == "dense":
        return DenseSolver(n, edges)
    if name == "patch":
        if (patch := _patch_solver(n, edges, np.inf)) is None:
            raise too_large("patch", n, "more operations than allowed")
        return patch
    dense = _DenseThenPatch(n, edges)
    if dense.operations < _COMPILE_ABOVE:
        return dense
    dense_fits = dense.bytes <= limits.MEMORY_BYTES
    patch = _patch_solver(n, edges, min(budget, dense.effort) if dense_fits else budget)
    return dense if patch is None or (dense_fits and patch.bytes > limits.MEMORY_BYTES) else patch


def _patch_solver(n: int, edges: Array, budget: float) -> Solver | None:
    from lsde.sdp.solvers.patch.solver import PatchSolver

    return PatchSolver.within(n, edges, budget)


class _DenseThenPatch(DenseSolver):
    """One Gram matrix for all points loses digits that the patches' own frames keep."""

    def solve(self, problem: Problem, stop: Stopping, callback: Callback) -> Solution:
        solution = super().solve(problem, stop, callback)
        if solution.certificate.status != Status.STALLED:
            return solution
        patch = _patch_solver(self.n, problem.edges, 10 * max(self.effort, _COMPILE_ABOVE))
        if patch is None or patch.bytes > limits.MEMORY_BYTES:
            return solution
        return min(solution, patch.solve(problem, stop, callback), key=Solution.rank)
