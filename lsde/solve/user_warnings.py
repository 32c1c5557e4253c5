"""Warn the user of a graph in separate parts, of softened rods, and of a solve that fell short."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lsde import limits
from lsde.exceptions import DisconnectedGraphWarning, NonEuclideanWarning, warn
from lsde.graph.edges import Graph
from lsde.sdp.certificate import Status
from lsde.sdp.solution import Solution
from lsde.sdp.solvers.base import Stopping
from lsde.solve.plan import SOFTENED_C, Plan

# The least ``tol`` that can usually be proven. Rounding in the edge weights keeps most proofs from
# going further.
_FINEST_TOL = 1e-9


def warn_about_solve(plan: Plan, suggest_robust: bool, is_given_graph: bool) -> None:
    """Give the warnings that a solved plan calls for.

    A fit may try several solves, and calls this only for the one that it keeps. ``suggest_robust``
    says that ``robust=True`` is still to be tried. ``is_given_graph`` says that the input was a
    sparse graph, whose parts have no distance between them.
    """
    if plan.graph.n == 1:
        return
    _warn_about_parts(plan.graph, is_given_graph)
    if plan.rods.C < plan.requested_rods.C:
        warn(
            "non_euclidean",
            f"The distances are not Euclidean: no points have them all. The rods were given slack, "
            f"C={plan.rods.C:g}. Set C to {SOFTENED_C:g} or less, or use constraints='inequality', "
            "to choose for yourself.",
            NonEuclideanWarning,
        )
    if plan.solution.certificate.status != Status.OPTIMAL:
        message = _convergence_message(plan.solution, plan.solver.stop, suggest_robust)
        warn("convergence", message, ConvergenceWarning)


def _warn_about_parts(graph: Graph, is_given_graph: bool) -> None:
    """Warn if the graph had separate parts, and say how they were joined."""
    n_parts = len(np.unique(graph.parts))
    if n_parts == 1:
        return
    if is_given_graph:
        warn(
            "separate_parts",
            "The given graph has separate parts. They are drawn side by side, and the distances "
            "between them mean nothing. Store more neighbours if they belong together.",
            DisconnectedGraphWarning,
        )
        return
    n_joining_rods = len(graph.edges) - len(graph.inner().edges)
    if n_joining_rods > n_parts - 1:  # more than a spanning tree has
        joined = "tied at their straight-line distances, which limits how far they unfold"
    else:
        joined = (
            "joined at their closest points, so how they lie relative to each other means little"
        )
    warn(
        "separate_parts",
        f"The neighbour graph has {n_parts} separate parts. They were {joined}. Raise "
        "n_neighbors if they belong together, or embed them separately.",
        DisconnectedGraphWarning,
    )


def _convergence_message(solution: Solution, stop: Stopping, suggest_robust: bool) -> str:
    """Say how far short of the tolerance a solver stopped, and what the user can change."""
    certificate = solution.certificate
    has_stalled = certificate.status == Status.STALLED
    # The solver's own cap on iterations left a gap greater than the whole trace.
    is_far_off = certificate.gap > 1 and not stop.max_iter
    remedy = "Raise max_iter or tol"
    if certificate.status == Status.MAX_ITER and solution.solver == "scs":
        remedy += f", or lsde.limits.SCS_SECONDS if it ran for {limits.SCS_SECONDS:g} s"
    elif has_stalled and stop.tol < _FINEST_TOL:
        remedy = f"Double precision seldom proves less than {_FINEST_TOL:g}, so raise tol"
    elif has_stalled or is_far_off:
        remedy = (
            "Lower C or raise tol; if some rows lie very far from the rest, embed them separately"
        )
        if suggest_robust:
            remedy += " or use robust=True"
    return (
        f"The {solution.solver} solver stopped ({certificate.status}) after {solution.n_iter} "
        f"iterations, with gap {certificate.gap:.1e} and violation "
        f"{certificate.max_violation:.1e}, short of tol={stop.tol:g}. {remedy}."
    )
