"""A problem that is ready to be solved: its graph, its rods and its solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsde.arrays import Array
from lsde.fitting.settings import Settings
from lsde.graph.edges import Graph, connected_graph, is_realisable
from lsde.graph.points import Points
from lsde.parallel.progress import progress
from lsde.sdp.certificate import Status
from lsde.sdp.problem import Problem, Rods
from lsde.sdp.solution import Iteration, Solution
from lsde.sdp.solvers.base import Solver, Stopping
from lsde.sdp.solvers.flat import FlatSolver
from lsde.sdp.solvers.lowrank.solver import LowRankSolver
from lsde.spectrum import principal_coordinates

SOFTENED_C = 1e4
_CHEAP = 2e10  # effort
_SETTLED = 0.005  # relative change in the trace over one iteration


@dataclass(frozen=True)
class Plan:
    graph: Graph
    k: int | None  # neighbours of each point, if that is how the graph was made
    rods: Rods
    solver: Solver
    settings: Settings

    @classmethod
    def of(
        cls, graph: Graph, k: int | None, points: Points, settings: Settings, budget: float = np.inf
    ) -> "Plan":
        """With the cheapest solver, and with slack if no points have these distances."""
        rods = settings.rods
        if not points.euclidean and rods.C > SOFTENED_C and rods.shrink_C:
            rods = rods if is_realisable(graph) else rods.at_most(SOFTENED_C)
        return cls(graph, k, rods, settings.solver_for(graph, budget, "auto"), settings)

    @classmethod
    def keeping(cls, coordinates: Array, points: Points, settings: Settings) -> "Plan":
        """Flat data keeps its shape. If the rods asked for would let it buckle, they are rigid."""
        solver = FlatSolver(coordinates, settings.stop)
        pairs = np.stack(np.meshgrid(np.arange(len(points)), solver.hubs), axis=-1).reshape(-1, 2)
        rigid = Rods(np.inf, shrink_C=np.inf)
        rods = rigid if settings.rods.capped else settings.rods
        plan = cls(connected_graph(points, pairs), len(solver.hubs), rods, solver, settings)
        held = plan.solution.certificate.status == Status.OPTIMAL
        return plan if held else replace(plan, rods=rigid)

    def as_asked(self, points: Points, settings: Settings) -> "Plan":
        """The same graph under the user's settings. A finished solve is kept if it still serves."""
        plan = self
        if (settings.rods, settings.stop) != (self.settings.rods, self.settings.stop):
            plan = Plan.of(self.graph, self.k, points, settings)
        if settings.solver == "auto":
            return plan
        return replace(plan, solver=settings.solver_for(self.graph))

    @cached_property
    def problem(self) -> Problem:
        self.solver.check_limits()
        n, edges, distances = self.graph[:3]
        return Problem.from_graph(n, edges, distances**2, self.rods, self.solver.wide)

    @cached_property
    def solution(self) -> Solution:
        problem = self.problem
        with progress("Solving", None, self.settings.workers.verbose) as advance:
            return self.solver.solve(problem, lambda state: advance(gap=state.gap))

    def trial_map(self) -> Array:
        """Two columns, however many are shown, so that their number cannot change the graph.

        Interior-point solves are finished: stopping saves too little.
        """
        costly = self.solver.settles_early or (self.solver.wide and self.solver.effort > _CHEAP)
        solution = self._rough_solution() if costly else self.solution
        return principal_coordinates(solution, 2, 1e-4)[1]

    def _rough_solution(self) -> Solution:
        """The low-rank solver's map settles long before its proof."""
        solver = LowRankSolver(self.graph.n, self.graph.edges, self.rods, Stopping(0.03))
        traces = [0.0]

        def settled(state: Iteration) -> bool:
            traces.append(state.trace)
            return abs(traces[-1] - traces[-2]) < _SETTLED * state.trace

        return solver.solve(self.problem, settled)
