"""A problem that is ready to be solved: its graph, its rods and its solver."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lsde.data.points import Points
from lsde.graph.connect import connect
from lsde.graph.edges import Graph, is_realisable
from lsde.runtime.arrays import Array
from lsde.runtime.progress import progress
from lsde.sdp.certificate import Status
from lsde.sdp.choice import choose_solver
from lsde.sdp.problem import Problem, Rods
from lsde.sdp.solution import Solution
from lsde.sdp.solvers.base import Solver, Stopping
from lsde.sdp.solvers.flat import FlatSolver

SOFTENED_C = 1e4
_SOFTEST = 10.0
_BALANCE = 3.0  # C times the strain, at which the map has about its true size


@dataclass(frozen=True)
class Solving:
    """What the user asked of the solve."""

    rods: Rods = field(default_factory=Rods)
    solver: str = "auto"
    stop: Stopping = field(default_factory=lambda: Stopping(1e-4))
    verbose: bool = False

    def solver_for(self, graph: Graph, budget: float = np.inf, compiling: bool = False) -> Solver:
        """``compiling`` says that the fit loads compiled code whatever the solver."""
        return choose_solver(
            graph.n, graph.edges, self.solver, self.rods, self.stop, budget, compiling
        )


@dataclass(frozen=True)
class Plan:
    graph: Graph
    asked: Rods
    rods: Rods  # softer, if no points have the distances
    solver: Solver
    verbose: bool

    @classmethod
    def of(cls, graph: Graph, points: Points, rods: Rods, solver: Solver, verbose: bool) -> "Plan":
        stiff = not points.euclidean and rods.C > SOFTENED_C and rods.shrink_C
        given = rods.at_most(SOFTENED_C) if stiff and not is_realisable(graph) else rods
        return cls(graph, rods, given, solver, verbose)

    @classmethod
    def keeping(cls, coordinates: Array, points: Points, solving: Solving) -> "Plan":
        """Flat data keeps its shape. If the rods asked for would let it buckle, they are rigid."""
        solver = FlatSolver(coordinates, solving.stop)
        pairs = np.stack(np.meshgrid(np.arange(len(points)), solver.hubs), axis=-1).reshape(-1, 2)
        rigid = Rods(np.inf, shrink_C=np.inf)
        rods = rigid if solving.rods.capped else solving.rods
        plan = cls(connect(points, pairs), solving.rods, rods, solver, solving.verbose)
        held = plan.solution.certificate.status == Status.OPTIMAL
        return plan if held else replace(plan, rods=rigid)

    def with_matching_slack(self) -> "Plan":
        """Stiff rods of inconsistent lengths crumple and shrink a map.

        A stiff solve measures the strain that the contradiction forces. The pull outwards strains a
        rod by about 1 / C, which makes up for the shrinking.
        """
        if self.rods == self.asked:
            return self
        strain = np.median(np.abs(self.solution.strain))
        rods = self.rods.at_most(max(_SOFTEST, _BALANCE / strain))
        return self if rods == self.rods else replace(self, rods=rods)

    @cached_property
    def problem(self) -> Problem:
        self.solver.check_limits()
        n, edges, distances = self.graph[:3]
        return Problem.from_graph(n, edges, distances**2, self.rods, self.solver.wide)

    @cached_property
    def solution(self) -> Solution:
        problem = self.problem
        with progress("Solving", None, self.verbose) as advance:
            return self.solver.solve(problem, lambda state: advance(gap=state.gap))
