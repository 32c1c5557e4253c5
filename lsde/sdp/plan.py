"""Choose a solver by predicted cost, refuse what is too large, and run it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lsde import limits
from lsde.arrays import Array
from lsde.exceptions import ProblemTooLargeError
from lsde.sdp import interior_point
from lsde.sdp.certificate import Callback, Solution, Status
from lsde.sdp.cone import Cone
from lsde.sdp.dense import DenseCone, dense_bytes, dense_operations
from lsde.sdp.problem import Problem
from lsde.threads import available_threads, serial_blas

if TYPE_CHECKING:
    from lsde.sdp.patch.tree import Tree

TYPICAL_ITERATIONS = 25
MAX_ITER = {"patch": 150, "dense": 150, "scs": 50_000}
_COMPILE_ABOVE = 7e8  # below this the dense solver is done before compiled code would have loaded
_DENSE_THREADS_ABOVE = 2e9
_DENSE_SPEEDUP = 2.5  # its one large factorisation runs at a higher rate than many small fronts


@dataclass(frozen=True)
class Plan:
    solver: str
    n: int
    operations: float  # per iteration
    bytes: float
    tree: "Tree | None" = None
    may_retry: bool = False  # with the patch solver, should this one stall

    @property
    def effort(self) -> float:
        """Operations, weighted so that equal efforts take about equally long."""
        return self.operations / (_DENSE_SPEEDUP if self.solver == "dense" else 1)

    def checked(self, max_iter: int | None) -> "Plan":
        """This plan, unless it is predicted to pass a limit."""
        iterations = (max_iter or MAX_ITER["scs"]) if self.solver == "scs" else TYPICAL_ITERATIONS
        operations = self.operations * iterations
        if self.bytes <= limits.MEMORY_BYTES and operations <= limits.OPERATIONS:
            return self
        prediction = f"{self.bytes / 1e9:,.1f} GB of memory and {operations:.1e} operations"
        if operations == np.inf:
            prediction = "more operations than allowed"
        raise ProblemTooLargeError(
            f"An exact solve on {self.n:,} points by the {self.solver} solver is predicted to need "
            f"{prediction}; the limits are {limits.MEMORY_BYTES / 1e9:g} GB and "
            f"{limits.OPERATIONS:.0e} operations. Use LandmarkSDE (with fewer landmarks, if you "
            "already do), lower n_neighbors, keep solver='auto', or raise the limits in "
            "lsde.limits."
        )

    def solve(
        self, problem: Problem, tol: float, max_iter: int | None, callback: Callback
    ) -> Solution:
        solution = self._run(problem, tol, max_iter or MAX_ITER[self.solver], callback)
        if self.may_retry and solution.certificate.status == Status.STALLED:
            # One Gram matrix for all points loses digits that the patches' own frames keep.
            patch = plan(self.n, problem.edges, "patch", 10 * max(self.effort, _COMPILE_ABOVE))
            if patch.tree is not None and patch.bytes <= limits.MEMORY_BYTES:
                retry = patch.solve(problem, tol, max_iter, callback)
                return min(solution, retry, key=lambda found: abs(found.certificate.gap))
        return solution

    def _run(self, problem: Problem, tol: float, max_iter: int, callback: Callback) -> Solution:
        if self.solver == "scs":
            from lsde.sdp import scs

            return scs.solve(problem, tol, max_iter, callback)
        threads = available_threads()
        with ThreadPoolExecutor(threads) as pool:
            cone: Cone
            if self.tree is not None:
                from lsde.sdp.patch.cone import PatchCone
                from lsde.sdp.patch.layout import lay_out

                cone = PatchCone(lay_out(self.tree, problem.edges, threads), pool)
            elif self.operations > _DENSE_THREADS_ABOVE:
                cone = DenseCone(problem.n, problem.edges, pool, threads)
                return interior_point.solve(problem, cone, tol, max_iter, callback)
            else:
                cone = DenseCone(problem.n, problem.edges, pool, 1)
            with serial_blas():
                return interior_point.solve(problem, cone, tol, max_iter, callback)


def plan(n: int, edges: Array, solver: str, budget: float = np.inf) -> Plan:
    """The cheapest way to solve. The search for a patch tree gives up at the effort ``budget``."""
    m = len(edges)
    if solver == "scs":
        return Plan("scs", n, 10.0 * n**3, 1500.0 * n**2)
    dense = Plan("dense", n, dense_operations(n, m), dense_bytes(n, m), may_retry=solver == "auto")
    if solver == "dense" or (solver == "auto" and dense.operations < _COMPILE_ABOVE):
        return dense
    from lsde.sdp.patch.tree import plant

    budget = min(budget, limits.OPERATIONS / TYPICAL_ITERATIONS)
    dense_will_do = solver == "auto" and dense.bytes <= limits.MEMORY_BYTES
    tree = plant(n, edges, min(budget, dense.effort) if dense_will_do else budget)
    if tree is None:
        return dense if solver == "auto" else Plan("patch", n, np.inf, 0.0)
    if dense_will_do and tree.bytes > limits.MEMORY_BYTES:
        return dense
    return Plan("patch", n, tree.operations, tree.bytes, tree)
