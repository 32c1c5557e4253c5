"""Prepare a solve: pair a graph with the stiffness of its rods and with a solver.

A rod is an edge whose length the solve tries to keep, and C is its stiffness. Lengths are
*realisable* if some points in a Euclidean space have them all. Those that are not get softer rods.
"""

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

# The greatest C for lengths that are not realisable. Stiff rods that contradict each other crumple
# the map, and soft ones stretch.
SOFTENED_C = 1e4
# C times the median strain of the rods, at which a map of such lengths has about its true size.
_C_TIMES_STRAIN = 3.0
# The least C that the strain may call for. The pull outwards strains a rod by about 1 / C, so
# softer rods would hardly keep their lengths.
_MIN_MATCHED_C = 10.0
# The estimators' default ``tol``.
_DEFAULT_TOL = 1e-4


@dataclass(frozen=True)
class SolveOptions:
    """The user's options for a solve: the rods' stiffness, the solver, and when it stops."""

    rods: Rods = field(default_factory=Rods)
    solver: str = "auto"
    stop: Stopping = field(default_factory=lambda: Stopping(_DEFAULT_TOL))
    verbose: bool = False

    def solver_for(self, graph: Graph, budget: float = np.inf, compiling: bool = False) -> Solver:
        """Return the solver that the user named, or else the cheapest one for this graph.

        No patch tree is sought whose effort is over ``budget``. ``compiling`` says that the fit
        loads compiled code whatever the solver, so that this is no cost of the choice.
        """
        return choose_solver(
            graph.n, graph.edges, self.solver, self.rods, self.stop, budget, compiling
        )


@dataclass(frozen=True)
class Plan:
    """A graph with its rods and its solver. It is solved when ``solution`` is first read."""

    graph: Graph
    requested_rods: Rods
    rods: Rods  # those used: softer for lengths that are not realisable, or rigid for flat data
    solver: Solver
    verbose: bool

    @classmethod
    def of(cls, graph: Graph, points: Points, rods: Rods, solver: Solver, verbose: bool) -> "Plan":
        """Plan a solve of a graph on ``points``, with softer rods if its lengths need them."""
        # Rods that are free to shrink cannot contradict each other.
        may_crumple = not points.euclidean and rods.C > SOFTENED_C and rods.shrink_C > 0
        if may_crumple and not is_realisable(graph):
            return cls(graph, rods, rods.at_most(SOFTENED_C), solver, verbose)
        return cls(graph, rods, rods, solver, verbose)

    @classmethod
    def for_flat_data(cls, coordinates: Array, points: Points, options: SolveOptions) -> "Plan":
        """Plan a solve whose optimum is the ``coordinates`` that flat data already has.

        Every point is tied to a few that span them all. If the requested rods would let the data
        buckle, they are made rigid.
        """
        solver = FlatSolver(coordinates, options.stop)
        pairs = np.stack(np.meshgrid(np.arange(len(points)), solver.hubs), axis=-1).reshape(-1, 2)
        rigid = Rods(np.inf, shrink_C=np.inf)
        rods = rigid if options.rods.capped else options.rods
        plan = cls(connect(points, pairs), options.rods, rods, solver, options.verbose)
        if plan.solution.certificate.status == Status.OPTIMAL:
            return plan
        return replace(plan, rods=rigid)

    def with_matching_slack(self) -> "Plan":
        """Return a plan whose rods are as soft as the contradictions among their lengths require.

        Stiff rods of inconsistent lengths crumple and shrink a map. This plan is solved to measure
        the strain that they force. The pull outwards strains a rod by about 1 / C, so a C that
        matches the strain makes up for the shrinking. Realisable lengths are left as they are.
        """
        if self.rods == self.requested_rods:
            return self
        strain = np.median(np.abs(self.solution.strain))
        rods = self.rods.at_most(max(_MIN_MATCHED_C, _C_TIMES_STRAIN / strain))
        return self if rods == self.rods else replace(self, rods=rods)

    @cached_property
    def problem(self) -> Problem:
        """The semidefinite programme. It is refused if the solver would pass ``lsde.limits``."""
        self.solver.check_limits()
        n, edges, distances = self.graph[:3]
        return Problem.from_graph(n, edges, distances**2, self.rods, self.solver.wide)

    @cached_property
    def solution(self) -> Solution:
        """The solver's kernel, with its certificate."""
        problem = self.problem
        with progress("Solving", None, self.verbose) as advance:
            return self.solver.solve(problem, lambda state: advance(gap=state.gap))
