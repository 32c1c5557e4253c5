"""The primal-dual interior-point loop that the patch-tree and dense solvers share."""

from typing import NamedTuple, Protocol

import numpy as np

from lsde.arrays import Array
from lsde.sdp.certificate import Callback, Iteration, Primal, Solution, Status, certify, conclude
from lsde.sdp.forces import Forces
from lsde.sdp.problem import Problem

# Step lengths come from this grid, so they do not depend on the order in which cones are tested.
STEP_GRID = np.concatenate([1.125 * 0.985 ** np.arange(200), 0.05 * 0.8 ** np.arange(55), [0.0]])
JITTERS = 1e-14, 1e-12, 1e-10, 1e-8  # relative additions to a diagonal that will not factor
_PATIENCE = 12  # iterations without a better point before giving up


class Cone(Protocol):
    """The semidefinite variables, primal and dual, with their Newton system."""

    name: str
    order: int

    def start(self, spread: float, mu: float) -> None:
        """Begin at a regular simplex, K = spread I, on the central path at mu."""

    def trace(self) -> float: ...

    def lengths(self) -> Array: ...

    def complementarity(self, primal: float = 0.0, dual: float = 0.0) -> float:
        """The inner product of the variables after steps of these lengths."""

    def factor(self, theta: Array) -> None:
        """Factor the Newton system, or raise LinAlgError."""

    def direction(self, weights: Array, residual: Array, mu: float) -> tuple[Array, float, float]:
        """The HKM direction towards mu, corrected for the last direction if mu is positive.

        Returns the change in the weights, and the primal and dual steps that reach the boundary.
        """

    def advance(self, primal: float, dual: float) -> None: ...

    def snapshot(self) -> Array:
        """The primal variable, unaffected by later steps."""

    def complete(self, snapshot: Array) -> Primal: ...


class _Point(NamedTuple):
    merit: float
    iteration: int
    snapshot: Array
    weights: Array


def solve(problem: Problem, cone: Cone, tol: float, max_iter: int, callback: Callback) -> Solution:
    """Iterate until the certificate holds. Short of that, return the best point, labelled so."""
    forces = _start(problem, cone)
    history: list[Iteration] = []
    best = _Point(np.inf, 0, cone.snapshot(), forces.weights)
    infeasibility, shortfall = 1.0, Status.MAX_ITER
    for iteration in range(1, max_iter + 1):
        try:
            infeasibility *= 1 - _predict_and_correct(cone, forces)
        except np.linalg.LinAlgError:
            shortfall = Status.STALLED
            break
        history.append(_progress(problem, cone, forces, infeasibility))
        callback(history[-1])
        point = _Point(max(history[-1][1:]), iteration, cone.snapshot(), forces.weights)
        if point.merit <= tol:
            primal = cone.complete(point.snapshot)
            proof = certify(problem, primal, point.weights, tol, shortfall)
            if proof[0].status == Status.OPTIMAL:
                return conclude(problem, primal, proof, history, iteration, cone.name)
        if point.merit < best.merit or best.merit > 0.1:
            best = point
        if iteration - best.iteration >= _PATIENCE:
            shortfall = Status.STALLED
            break
    primal = cone.complete(best.snapshot)
    proof = certify(problem, primal, best.weights, tol, shortfall)
    return conclude(problem, primal, proof, history, len(history), cone.name)


def _predict_and_correct(cone: Cone, forces: Forces) -> float:
    """One step of Mehrotra's method. Returns the share of the dual residual that it removes."""
    gap, x = cone.complementarity() + forces.complementarity(), cone.lengths()

    def aim(mu: float, margin: float) -> tuple[float, float]:
        weight_step, *cone_reach = cone.direction(forces.weights, forces.residual(x, mu), mu)
        primal, dual = np.minimum(1, margin * np.minimum(cone_reach, forces.follow(weight_step)))
        return primal, dual

    cone.factor(forces.theta())
    primal, dual = aim(0.0, 1.0)
    predicted = cone.complementarity(primal, dual) + forces.complementarity(primal, dual)
    centring = np.clip(predicted / gap, 1e-3, 1) ** max(1, 3 * min(primal, dual) ** 2)
    mu = centring * gap / (cone.order + forces.order)
    primal, dual = aim(mu, 0.9 + 0.08 * min(primal, dual))
    if not max(primal, dual) > 0:
        raise np.linalg.LinAlgError("no step stays inside the cone")
    cone.advance(primal, dual)
    forces.advance(primal, dual)
    return dual


def _start(problem: Problem, cone: Cone) -> Forces:
    likely_trace = (problem.lengths**2 / problem.softness).sum()
    spread, mu = 100.0, 1e3 * likely_trace / cone.order
    weights = np.zeros_like(problem.lengths)
    if not problem.rods.shrink_resistance:
        weights = np.minimum(mu / spread, problem.weight_limits[1] / 2)
    cone.start(spread, mu)
    return Forces(problem, weights, mu)


def _progress(problem: Problem, cone: Cone, forces: Forces, infeasibility: float) -> Iteration:
    trace, x = cone.trace(), cone.lengths()
    gap = abs(problem.bound(forces.weights) - trace + problem.penalty(x))
    if problem.rods.rigid:
        infeasibility = max(infeasibility, problem.violation(x).max())
    return Iteration(trace, max(gap, cone.complementarity()) / trace, infeasibility)
