"""The patch-tree solver."""

from concurrent.futures import ThreadPoolExecutor
from typing import Self

from lsde import limits
from lsde.runtime.arrays import Array
from lsde.runtime.threads import available_threads, serial_blas
from lsde.sdp.problem import Problem
from lsde.sdp.solution import Callback, Solution
from lsde.sdp.solvers import interior_point
from lsde.sdp.solvers.base import Solver, Stopping
from lsde.sdp.solvers.patch.cone import PatchCone
from lsde.sdp.solvers.patch.layout import lay_out
from lsde.sdp.solvers.patch.tree import Tree, build_tree


class PatchSolver(Solver):
    name = "patch"

    def __init__(self, tree: Tree, stop: Stopping) -> None:
        self.tree, self.n, self.stop = tree, len(tree.owner), stop
        self.operations, self.bytes = tree.operations, tree.bytes

    @classmethod
    def within(cls, n: int, edges: Array, stop: Stopping, budget: float) -> Self | None:
        """None if its effort would be more than ``budget``, or than the limits allow."""
        tree = build_tree(n, edges, min(budget, limits.OPERATIONS) / cls.iterations)
        return None if tree is None else cls(tree, stop)

    def solve(self, problem: Problem, callback: Callback) -> Solution:
        threads = available_threads()
        with ThreadPoolExecutor(threads) as pool, serial_blas():
            cone = PatchCone(lay_out(self.tree, problem.edges, threads), pool)
            return interior_point.run_interior_point(problem, cone, self.stop, callback)
