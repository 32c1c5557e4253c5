"""Solutions, and the proof of how close to optimal they are."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from lsde.arrays import Array, edge_lengths
from lsde.sdp.kernel import FactoredKernel, Kernel
from lsde.sdp.laplacian import proven_connectivity
from lsde.sdp.problem import Problem


class Status(StrEnum):
    OPTIMAL = "optimal"
    MAX_ITER = "max_iter"
    STALLED = "stalled"


@dataclass(frozen=True)
class Certificate:
    """How good a solution is, in the units of the input.

    Attributes
    ----------
    trace : float
        tr K.
    objective : float
        The trace less the cost of bending the rods.
    upper_bound : float
        No kernel has a greater objective. Infinite if the edge weights prove nothing.
    gap : float
        (upper_bound - objective) / trace.
    max_violation : float
        The largest error in a squared edge length, over the mean squared length.
    status : Status
        "optimal" if the gap (and, for rigid rods, the violation) is within ``tol``. Otherwise
        "max_iter" or "stalled".
    C : float
        The stiffness solved with. It is below the one asked for if lengths were not Euclidean.
    scope : str
        What the problem covers: "all" distinct rows, the "inliers", the "landmarks", or the
        "factorized" kernels Q L Q' on the landmarks.
    """

    trace: float
    objective: float
    upper_bound: float
    gap: float
    max_violation: float
    status: Status
    C: float
    scope: str = "all"

    def __post_init__(self) -> None:
        object.__setattr__(self, "status", Status(self.status))


class Primal(NamedTuple):
    """A kernel, with its trace and squared edge lengths, in the problem's units."""

    kernel: Kernel
    trace: float
    lengths: Array

    @classmethod
    def from_coordinates(cls, points: Array, edges: Array) -> "Primal":
        """``points`` must be centred."""
        return cls(FactoredKernel(points), float((points**2).sum()), edge_lengths(points, edges))

    @classmethod
    def from_gram(cls, gram: Array, edges: Array) -> "Primal":
        """Centre a Gram matrix and drop the negative eigenvalues that rounding leaves."""
        gram = gram - gram.mean(axis=0)
        values, vectors = np.linalg.eigh(gram - gram.mean(axis=1, keepdims=True))
        points = vectors * np.sqrt(values.clip(0))
        return cls.from_coordinates(points - points.mean(axis=0), edges)


class Iteration(NamedTuple):
    """A solver's own view of its progress. Only the certificate is proof."""

    trace: float
    gap: float
    infeasibility: float


Callback = Callable[[Iteration], None]


@dataclass(frozen=True)
class Solution:
    kernel: Kernel  # in multiples of ``unit``
    unit: float
    weights: Array
    strain: Array
    certificate: Certificate
    n_iter: int
    history: Array  # one Iteration to a row
    solver: str


def certify(
    problem: Problem,
    primal: Primal,
    weights: Array,
    tol: float,
    shortfall: Status,
    least_eigenvalue: Callable[[Array], float] | None = None,
) -> tuple[Certificate, Array]:
    """Judge a kernel and edge weights from scratch; return the weights scaled into a proof.

    ``shortfall`` is the status to give if they miss ``tol``. ``least_eigenvalue`` replaces
    lambda_2(L(w)) when the kernel is confined to a subspace.
    """

    def second_eigenvalue(w: Array) -> float:
        return proven_connectivity(problem.n, problem.edges, w)

    measure = least_eigenvalue or second_eigenvalue
    lower, upper = problem.weight_limits
    weights = weights.clip(lower, upper)
    level = measure(weights)
    if 0 < level < 1 and ((weights > level * upper) | (weights < level * lower)).any():
        # Scaling up would pass a cap. The eigenvalue is concave, so move towards the caps.
        share = min(1.0, (1 + 2e-6 - level) / (problem.cap_connectivity - level))
        weights = weights + share * (upper - weights)
        level = measure(weights)
        level = level if level >= 1 else 0.0
    if level > 0:
        weights = weights / level
    bound = problem.bound(weights) if level > 0 else np.inf
    objective = primal.trace - problem.penalty(primal.lengths)
    gap = (bound - objective) / primal.trace if primal.trace > 0 else np.inf
    violation = float(problem.violation(primal.lengths).max())
    solved = abs(gap) <= tol and (violation <= tol or not problem.rods.rigid)
    trace, objective, bound = (float(v * problem.unit) for v in (primal.trace, objective, bound))
    status = Status.OPTIMAL if solved else shortfall
    certificate = Certificate(
        trace, objective, bound, float(gap), violation, status, float(problem.rods.C)
    )
    return certificate, weights


def conclude(
    problem: Problem,
    primal: Primal,
    proof: tuple[Certificate, Array],
    history: list[Iteration],
    n_iter: int,
    solver: str,
) -> Solution:
    certificate, weights = proof
    strain = (primal.lengths - problem.lengths) / problem.scale
    records = np.array(history).reshape(-1, 3) * [problem.unit, 1, 1]
    return Solution(
        primal.kernel, problem.unit, weights, strain, certificate, max(1, n_iter), records, solver
    )
