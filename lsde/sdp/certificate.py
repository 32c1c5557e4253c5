"""The proof of how close to optimal a kernel is."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sdp.kernel import Primal
from lsde.sdp.laplacian import proven_connectivity
from lsde.sdp.problem import Problem

_PROOF_WIDTHS = 1e-12, 5e-7  # how far below lambda_2 its proven bound may lie, relative to it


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
    lengths : str
        What the rods' lengths are: the distances between the rows as they were "measured", or
        between the rows once their noise was "averaged" out.
    """

    trace: float
    objective: float
    upper_bound: float
    gap: float
    max_violation: float
    status: Status
    C: float
    scope: str = "all"
    lengths: str = "measured"

    def __post_init__(self) -> None:
        object.__setattr__(self, "status", Status(self.status))


class Proof(NamedTuple):
    certificate: Certificate
    primal: Primal  # as measured for the certificate
    weights: Array  # scaled so that lambda_2(L(w)) >= 1


def certify(
    problem: Problem,
    primal: Primal,
    weights: Array,
    tol: float,
    shortfall: Status,
    least_eigenvalue: Callable[[Array], float] | None = None,
) -> Proof:
    """Judge a kernel and edge weights from scratch.

    ``shortfall`` is the status to give if they miss ``tol``. ``least_eigenvalue`` replaces
    lambda_2(L(w)) when the kernel is confined to a subspace.
    """
    width = float(np.clip(tol / 200, *_PROOF_WIDTHS))
    measure = least_eigenvalue or partial(
        proven_connectivity, problem.n, problem.edges, width=width, wide=problem.wide
    )
    weights, bound = _prove_bound(problem, weights, measure, width)
    if _rounding_matters(problem, primal, tol):
        primal = primal._replace(lengths=primal.kernel.rounded_lengths(problem.edges))
    objective = primal.trace - problem.penalty(primal.lengths)
    gap = float((bound - objective) / primal.trace) if primal.trace > 0 else np.inf
    violation = float(problem.violation(primal.lengths).max())
    solved = abs(gap) <= tol and problem.infeasibility(primal.lengths) <= tol
    trace, objective, bound = (float(v * problem.unit) for v in (primal.trace, objective, bound))
    status, C = Status.OPTIMAL if solved else shortfall, float(problem.rods.C)
    return Proof(Certificate(trace, objective, bound, gap, violation, status, C), primal, weights)


def _prove_bound(
    problem: Problem, weights: Array, measure: Callable[[Array], float], width: float
) -> tuple[Array, float]:
    """Scale the weights until they are feasible. The bound is infinite if they cannot be."""
    lower, upper = problem.weight_limits
    weights = weights.clip(lower, upper)
    level = measure(weights)
    if 0 < level < 1 and ((weights > level * upper) | (weights < level * lower)).any():
        # Scaling up would pass a cap. The eigenvalue is concave, so move towards weights that are
        # within their limits and have a large one.
        strong, strength = problem.strong_weights
        weights = weights + min(1.0, (1 + 4 * width - level) / (strength - level)) * (
            strong - weights
        )
        level = measure(weights)
        level = level if level >= 1 else 0.0
    return (weights / level, problem.bound(weights / level)) if level > 0 else (weights, np.inf)


def _rounding_matters(problem: Problem, primal: Primal, tol: float) -> bool:
    """Under absolute loss, very stiff rods make even the last digit of K's entries costly."""
    if not problem.rods.capped:
        return False
    last_digit = np.finfo(float).eps * 4 * primal.trace / problem.n
    return bool(last_digit * problem.cap.sum() > primal.trace * tol / 100)
