"""One whole solve: from a graph of rods to a certified kernel and its spectrum."""

from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lsde import limits
from lsde.exceptions import DisconnectedGraphWarning, NonEuclideanWarning, warn
from lsde.runtime.arrays import Array
from lsde.sdp.certificate import Certificate, Status
from lsde.sdp.kernel import FactoredKernel
from lsde.sdp.solution import Solution
from lsde.sdp.solvers.base import Stopping
from lsde.solve.plan import SOFTENED_C, Plan
from lsde.solve.spectrum import SPECTRUM_SIZE, leading_spectrum

_FINEST_TOL = 1e-9  # rounding in the edge weights keeps most proofs from going further


@dataclass(frozen=True)
class Solve:
    rows: Array  # the input row of each point
    edges: Array
    solution: Solution
    eigenvalues: Array
    coordinates: Array
    connectivity: float  # lambda_2(L(d / h^2)) times the mean h: what sets the rods' stiffness
    n_neighbors: int | None
    landmarks: int | None = None  # if only the first points are landmarks, how many
    # Pairs of input rows whose distances were overruled, the worst first.
    rejected: Array = field(default_factory=lambda: np.zeros((0, 2), np.intp))

    @property
    def ratios(self) -> Array:
        return self.eigenvalues / (self.solution.certificate.trace or 1)

    @property
    def landmark_rows(self) -> Array:
        return self.rows[: self.landmarks]

    def without(self, gone: Array, gone_ends: Array) -> "Solve":
        """With no trace of the points, and of the ends of rejected pairs, in these masks.

        A point's rods would tell where its row lay. The others keep their leading coordinates.
        """
        solve = replace(self, rejected=self.rejected[~gone_ends.any(axis=1)])
        if not gone.any():
            return solve
        kept, coordinates = ~gone[self.edges].any(axis=1), self.coordinates[~gone]
        # Centred anew, or the sum of the others would give its place.
        coordinates = coordinates - coordinates.sum(axis=0) / max(1, len(coordinates))
        solution = replace(
            self.solution,
            kernel=FactoredKernel(coordinates / np.sqrt(self.solution.unit)),
            weights=self.solution.weights[kept],
            strain=self.solution.strain[kept],
        )
        rows, edges = self.rows[~gone], ((~gone).cumsum() - 1)[self.edges[kept]]
        return replace(solve, rows=rows, edges=edges, solution=solution, coordinates=coordinates)

    def covering(self, scope: str, landmarks: int | None = None) -> "Solve":
        certificate = replace(self.solution.certificate, scope=scope)
        solution = replace(self.solution, certificate=certificate)
        return replace(self, solution=solution, landmarks=landmarks)

    def of_averaged_rows(self) -> "Solve":
        """Return a copy whose certificate says that its lengths are between averaged rows."""
        certificate = replace(self.solution.certificate, lengths="averaged")
        return replace(self, solution=replace(self.solution, certificate=certificate))


def rank_for(n_components: int | None) -> int:
    """How many eigenvalues and coordinates to keep."""
    return max(SPECTRUM_SIZE, (n_components or 0) + 2)


def solve(plan: Plan, rows: Array, k: int | None, n_components: int | None) -> Solve:
    graph, rank = plan.graph, rank_for(n_components)
    if graph.n == 1:
        return single_point(rows, plan.asked.C, rank)
    plan.solver.check_limits()
    plan.solver.announce()
    problem, solution = plan.problem, plan.solution
    connectivity = problem.softness[0] / problem.scale[0] ** 2 * problem.scale.mean()
    values, coordinates = leading_spectrum(solution, rank)
    coordinates = coordinates[:, : rank if n_components else None].copy()
    k = k or int(np.median(np.bincount(graph.edges.ravel())))
    return Solve(rows, graph.edges, solution, values, coordinates, float(connectivity), k)


def warn_about(plan: Plan, screenable: bool, given: bool) -> None:
    """Of a solve that stands. ``screenable`` says that ``robust=True`` is still to be tried.

    The parts of a ``given`` graph have no distance between them.
    """
    if (graph := plan.graph).n == 1:
        return
    if (parts := len(np.unique(graph.parts)) - 1) and given:
        warn(
            "separate_parts",
            "The given graph has separate parts. They are drawn side by side, and the distances "
            "between them mean nothing. Store more neighbours if they belong together.",
            DisconnectedGraphWarning,
        )
    elif parts:
        joined = (
            "joined at their closest points, so how they lie relative to each other means little"
        )
        if len(graph.edges) - len(graph.inner().edges) > parts:
            joined = "tied at their straight-line distances, which limits how far they unfold"
        warn(
            "separate_parts",
            f"The neighbour graph has {parts + 1} separate parts. They were {joined}. Raise "
            "n_neighbors if they belong together, or embed them separately.",
            DisconnectedGraphWarning,
        )
    if plan.rods.C < plan.asked.C:
        warn(
            "non_euclidean",
            f"The distances are not Euclidean: no points have them all. The rods were given slack, "
            f"C={plan.rods.C:g}. Set C to {SOFTENED_C:g} or less, or use constraints='inequality', "
            "to choose for yourself.",
            NonEuclideanWarning,
        )
    if plan.solution.certificate.status != Status.OPTIMAL:
        warn(
            "convergence",
            _shortfall(plan.solution, plan.solver.stop, screenable),
            ConvergenceWarning,
        )


def _shortfall(solution: Solution, stop: Stopping, screenable: bool) -> str:
    certificate, tol = solution.certificate, stop.tol
    remedy = "Raise max_iter or tol"
    if certificate.status == Status.MAX_ITER and solution.solver == "scs":
        remedy += f", or lsde.limits.SCS_SECONDS if it ran for {limits.SCS_SECONDS:g} s"
    elif certificate.status == Status.STALLED and tol < _FINEST_TOL:
        remedy = f"Double precision seldom proves less than {_FINEST_TOL:g}, so raise tol"
    elif certificate.status == Status.STALLED or (certificate.gap > 1 and not stop.max_iter):
        remedy = (
            "Lower C or raise tol; if some rows lie very far from the rest, embed them separately"
        )
        remedy += " or use robust=True" * screenable
    return (
        f"The {solution.solver} solver stopped ({certificate.status}) after {solution.n_iter} "
        f"iterations, with gap {certificate.gap:.1e} and violation "
        f"{certificate.max_violation:.1e}, short of tol={tol:g}. {remedy}."
    )


def single_point(rows: Array, C: float, rank: int) -> Solve:
    certificate = Certificate(0.0, 0.0, 0.0, 0.0, 0.0, Status.OPTIMAL, float(C))
    kernel, nothing = FactoredKernel(np.zeros((1, 1))), np.zeros(0)
    solution = Solution(kernel, 1.0, nothing, nothing, certificate, 1, np.zeros((1, 3)), "dense")
    origin = np.zeros((1, rank))
    return Solve(rows, np.zeros((0, 2), np.intp), solution, origin[0], origin, 1.0, 0)
