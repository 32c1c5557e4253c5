"""The primal-dual interior-point loop that the patch-tree and dense solvers share."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array
from lsde.sdp.certificate import Status, certify
from lsde.sdp.problem import Problem
from lsde.sdp.solution import Callback, Iteration, Solution
from lsde.sdp.solvers.base import Stopping
from lsde.sdp.solvers.cone import Cone
from lsde.sdp.solvers.edge_duals import EdgeDuals

_MAX_ITER = 150
_PATIENCE = 12  # iterations without a better point before giving up
_EARLY = 0.1  # above this merit progress is uneven, so the latest point counts as the best
_COSTLY = 5  # directions that a factorisation costs, above which more correctors pay
_CORRECTORS, _HOPE, _LONG = 4, 1.5, 0.85  # each expects a step so much longer, until it is so long


class _Point(NamedTuple):
    merit: float
    iteration: int
    snapshot: Array
    weights: Array


def run_interior_point(
    problem: Problem, cone: Cone, stop: Stopping, callback: Callback, begun: EdgeDuals | None = None
) -> Solution:
    """Iterate until the certificate holds. Short of that, return the best point, labelled so.

    ``begun`` holds feasible weights, if the cone has already been started at those.
    """
    duals, tol = begun or _start(problem, cone), stop.tol
    history: list[Iteration] = []
    best = _Point(np.inf, 0, cone.snapshot(), duals.weights)
    infeasibility, shortfall = float(begun is None), Status.MAX_ITER
    for iteration in range(1, (stop.max_iter or _MAX_ITER) + 1):
        try:
            infeasibility *= 1 - _predict_and_correct(cone, duals)
        except np.linalg.LinAlgError:
            shortfall = Status.STALLED
            break
        history.append(_progress(problem, cone, duals, infeasibility))
        stopped = callback(history[-1])
        point = _Point(
            max(history[-1].gap, history[-1].infeasibility),
            iteration,
            cone.snapshot(),
            duals.weights,
        )
        if point.merit <= tol:
            primal = cone.complete(point.snapshot)
            proof = certify(problem, primal, point.weights, tol, shortfall)
            if proof.certificate.status == Status.OPTIMAL:
                return Solution.from_proof(problem, proof, history, iteration, cone.name)
        if point.merit < best.merit or best.merit > _EARLY:
            best = point
        if stopped:
            break
        if iteration - best.iteration >= _PATIENCE:
            shortfall = Status.STALLED
            break
    primal = cone.complete(best.snapshot)
    proof = certify(problem, primal, best.weights, tol, shortfall)
    return Solution.from_proof(problem, proof, history, len(history), cone.name)


def _predict_and_correct(cone: Cone, duals: EdgeDuals) -> float:
    """One step of Mehrotra's method. Returns the share of the dual residual that it removes.

    A costly factor is used for several correctors, which can aim lower than one can.
    """
    gap, x = cone.complementarity() + duals.complementarity(), cone.lengths()
    costly = cone.factor_cost > _COSTLY

    def aim(mu: float, margin: float) -> Array:
        weight_step, *cone_reach = cone.direction(duals.weights, duals.residual(x, mu), mu)
        return np.minimum(1, margin * np.minimum(cone_reach, duals.follow(weight_step)))

    cone.factor(duals.theta())
    reach = aim(0.0, 1.0)
    predicted = cone.complementarity(*reach) + duals.complementarity(*reach)
    centring = np.clip(predicted / gap, 1e-3, 1) ** (3 if costly else max(1.5, 3 * min(reach) ** 2))
    mu, margin = centring * gap / (cone.order + duals.order), 0.9 + 0.08 * min(reach)
    if costly:
        reach = _corrected(partial(aim, mu, margin), lambda: cone.step + duals.step, reach)
    else:
        reach = aim(mu, margin)
    if not max(reach) > 0:
        raise np.linalg.LinAlgError("no step stays inside the cone")
    cone.advance(*reach)
    duals.advance(*reach)
    return float(reach[1])


def _corrected(
    correct: Callable[[], Array], step: Callable[[], tuple[Array, ...]], reach: Array
) -> Array:
    """Correct the direction for its own second-order term, for as long as that lengthens it."""
    for attempt in range(_CORRECTORS):
        before = [part.copy() for part in step()]
        for part in step():  # a short step meets less of that term
            part *= np.sqrt(min(1, _HOPE * min(reach)))
        further = correct()
        if attempt and not further.prod() > reach.prod():
            for part, earlier in zip(step(), before):
                part[:] = earlier
            break
        if min(reach := further) >= _LONG:
            break
    return reach


def _start(problem: Problem, cone: Cone) -> EdgeDuals:
    likely_trace = (problem.lengths**2 / problem.softness).sum()
    spread, mu = 100.0, 1e3 * likely_trace / cone.order
    weights = np.zeros_like(problem.lengths)
    if not problem.rods.shrink_C:
        weights = np.minimum(mu / spread, problem.weight_limits[1] / 2)
    cone.start(spread, mu)
    return EdgeDuals(problem, weights, mu)


def _progress(problem: Problem, cone: Cone, duals: EdgeDuals, infeasibility: float) -> Iteration:
    trace, x = cone.trace(), cone.lengths()
    gap = abs(problem.bound(duals.weights) - trace + problem.penalty(x))
    infeasibility = max(infeasibility, problem.infeasibility(x))
    return Iteration(trace, max(gap, cone.complementarity()) / trace, infeasibility)
