"""Run a planned solve, and hold its result: the certified kernel and its kernel PCA."""

from dataclasses import dataclass, field, replace

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sdp.certificate import Certificate, Status
from lsde.sdp.kernel import FactoredKernel
from lsde.sdp.solution import Solution
from lsde.solve.plan import Plan
from lsde.solve.spectrum import MIN_SPECTRUM_SIZE, leading_spectrum

# The eigenvalues that are kept beyond the columns shown, which tell what the map leaves out.
_SPARE_EIGENVALUES = 2


@dataclass(frozen=True)
class SolveResult:
    """What a model keeps of a solve on n points that are joined by m rods."""

    rows: Array  # (n,): the input row number of each point
    edges: Array  # (m, 2): the ends of each rod, as positions in ``rows``
    solution: Solution
    eigenvalues: Array  # the kernel's leading ones, in falling order
    coordinates: Array  # the points' kernel PCA, with more columns than are shown
    # lambda_2(L(d / h^2)) times the mean h, which sets the rods' stiffness for a given C. L is the
    # graph Laplacian, d is a rod's squared length, and h is the mean of d around the rod.
    connectivity: float
    n_neighbors: int | None  # as requested, or else the median number of rods at a point
    landmarks: int | None = None  # if only the first points are landmarks, how many
    # Pairs of input rows whose distances were overruled, the worst first.
    rejected: Array = field(default_factory=lambda: np.zeros((0, 2), np.intp))

    @property
    def ratios(self) -> Array:
        """Each eigenvalue's share of the kernel's trace."""
        return self.eigenvalues / (self.solution.certificate.trace or 1)

    @property
    def landmark_rows(self) -> Array:
        """The input row numbers of the landmarks."""
        return self.rows[: self.landmarks]

    def without(self, erased: Array, erased_ends: Array) -> "SolveResult":
        """Return a copy from which some rows are erased.

        ``erased`` is their mask in ``rows``, and ``erased_ends`` their mask in ``rejected``. A
        point's rods go with it, as they would tell where its row lay. The kernel becomes that of
        the other points' leading coordinates.
        """
        result = replace(self, rejected=self.rejected[~erased_ends.any(axis=1)])
        if not erased.any():
            return result
        kept_points = ~erased
        kept_rods = ~erased[self.edges].any(axis=1)
        coordinates = self.coordinates[kept_points]
        # Centre them anew, or their sum would give the coordinates of an erased point away.
        coordinates = coordinates - coordinates.sum(axis=0) / max(1, len(coordinates))
        solution = replace(
            self.solution,
            kernel=FactoredKernel(coordinates / np.sqrt(self.solution.unit)),
            weights=self.solution.weights[kept_rods],
            strain=self.solution.strain[kept_rods],
        )
        new_positions = kept_points.cumsum() - 1
        return replace(
            result,
            rows=self.rows[kept_points],
            edges=new_positions[self.edges[kept_rods]],
            solution=solution,
            coordinates=coordinates,
        )

    def with_scope(self, scope: str, landmarks: int | None = None) -> "SolveResult":
        """Return a copy whose certificate has this ``scope``, with this count of ``landmarks``."""
        certificate = replace(self.solution.certificate, scope=scope)
        solution = replace(self.solution, certificate=certificate)
        return replace(self, solution=solution, landmarks=landmarks)

    def with_averaged_lengths(self) -> "SolveResult":
        """Return a copy whose certificate says that its lengths are between averaged rows."""
        certificate = replace(self.solution.certificate, lengths="averaged")
        return replace(self, solution=replace(self.solution, certificate=certificate))


def spectrum_size_for(n_components: int | None) -> int:
    """Return how many eigenvalues and coordinates to keep. None stands for "auto"."""
    return max(MIN_SPECTRUM_SIZE, (n_components or 0) + _SPARE_EIGENVALUES)


def solve_plan(
    plan: Plan, rows: Array, n_neighbors: int | None, n_components: int | None
) -> SolveResult:
    """Solve a plan, and take the kernel PCA of its solution.

    ``rows`` are the input row numbers of the plan's points, and ``n_neighbors`` is only recorded.
    With no ``n_components``, there are coordinates for all the kernel's intrinsic dimensions.
    """
    rank = spectrum_size_for(n_components)
    if plan.graph.n == 1:
        return single_point_result(rows, plan.requested_rods.C, rank)
    plan.solver.check_limits()
    plan.solver.announce()
    problem = plan.problem
    # Every rod's softness is lambda_2 times the square of its scale h.
    lambda_2 = problem.softness[0] / problem.scale[0] ** 2
    eigenvalues, coordinates = leading_spectrum(plan.solution, rank)
    if n_components:
        coordinates = coordinates[:, :rank]
    return SolveResult(
        rows=rows,
        edges=plan.graph.edges,
        solution=plan.solution,
        eigenvalues=eigenvalues,
        coordinates=coordinates.copy(),
        connectivity=float(lambda_2 * problem.scale.mean()),
        n_neighbors=n_neighbors or int(np.median(np.bincount(plan.graph.edges.ravel()))),
    )


def single_point_result(rows: Array, C: float, rank: int) -> SolveResult:
    """Return the trivial result for one point, which lies at the origin of ``rank`` columns."""
    certificate = Certificate(0.0, 0.0, 0.0, 0.0, 0.0, Status.OPTIMAL, float(C))
    no_rods = np.zeros(0)
    solution = Solution(
        kernel=FactoredKernel(np.zeros((1, 1))),
        unit=1.0,
        weights=no_rods,
        strain=no_rods,
        certificate=certificate,
        n_iter=1,
        history=np.zeros((1, 3)),
        solver="dense",
    )
    origin = np.zeros((1, rank))
    return SolveResult(
        rows=rows,
        edges=np.zeros((0, 2), np.intp),
        solution=solution,
        eigenvalues=origin[0],
        coordinates=origin,
        connectivity=1.0,
        n_neighbors=0,
    )
