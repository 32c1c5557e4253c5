"""A problem that is ready to be solved: its graph, its rods and its solver."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lsde.fitting.settings import Settings
from lsde.graph.edges import Graph, connected_graph, is_realisable
from lsde.graph.points import Points
from lsde.numerics.arrays import Array
from lsde.parallel.progress import progress
from lsde.sdp.certificate import Status
from lsde.sdp.problem import Problem, Rods
from lsde.sdp.solution import Solution
from lsde.sdp.solvers.base import Solver
from lsde.sdp.solvers.flat import FlatSolver

SOFTENED_C = 1e4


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
        """With slack if no points have these distances."""
        rods = settings.rods
        if not points.euclidean and rods.C > SOFTENED_C and rods.shrink_C:
            rods = rods if is_realisable(graph) else rods.at_most(SOFTENED_C)
        return cls(graph, k, rods, settings.solver_for(graph, budget), settings)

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
