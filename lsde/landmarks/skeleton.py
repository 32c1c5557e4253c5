"""Coarsen the anchors' graph to landmarks, and unfold those."""

from dataclasses import replace

import numpy as np

from lsde.fitting.alignment import align
from lsde.fitting.plan import Plan
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors, Skeleton
from lsde.fitting.unfolding import Unfolding, unfold
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.graph.flat import already_flat
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.parts import with_parts_tied
from lsde.graph.peaks import density_peaks
from lsde.graph.points import Points
from lsde.graph.spreading import spread
from lsde.landmarks.bracing import braced, braced_by_paths
from lsde.numerics.arrays import Array
from lsde.polish.levels import FACTOR
from lsde.sdp.problem import Rods
from lsde.sdp.solvers.base import Stopping

EXACT_UP_TO = 500  # points; with no more than this, landmarks save nothing
_LANDMARK_RANGE = 125, 1000  # what n_landmarks="auto" starts from
_EFFORT = 6e10  # what n_landmarks="auto" will spend
_PEAKS = 200  # landmarks for data of many dimensions; more give it no better outline
_PATH_C = 100.0  # the stiffness of rods whose lengths are those of paths


def exact_up_to(settings: Settings) -> int:
    """The most points that are simply all solved for."""
    return 1 if settings.method == "factorized" else settings.n_landmarks or EXACT_UP_TO


def unfold_skeleton(
    anchors: Anchors, settings: Settings, usual: int | None = None, near: Neighbors | None = None
) -> Skeleton:
    """``usual`` is the number of landmarks to start from, if the user has named none.

    With the anchors' neighbours ``near``, the landmarks are peaks of density, not farthest points,
    and ``usual`` can only lower their number.
    """
    from lsde.graph.farthest import farthest_points

    points, _, graph = anchors
    order = farthest_points(graph, graph.n) if near is None else density_peaks(points, near)
    if settings.method == "factorized":
        from lsde.landmarks.factorized import unfold_factorized

        unfolding = unfold_factorized(anchors, order, settings)
        level = cell_graph(points, graph, order[: len(unfolding.rows)])
    else:
        count, budget = int(np.clip(usual or graph.n // FACTOR, *_LANDMARK_RANGE)), _EFFORT
        if settings.n_landmarks or near is not None:
            count, budget = settings.n_landmarks or min(usual or _PEAKS, _PEAKS), np.inf
        unfolding, level = _unfold_landmarks(
            anchors, order[:count], budget, near is not None and not settings.n_neighbors, settings
        )
    rods = level.two_steps(points.take(order[: level.n]))
    return Skeleton(unfolding, order, unfolding.coordinates, level, rods)


def _unfold_landmarks(
    anchors: Anchors, chosen: Array, budget: float, bracing: bool, settings: Settings
) -> tuple[Unfolding, Graph]:
    """Solve for as many of those chosen as the budget allows."""
    points, rows, graph = anchors
    settings = replace(settings, compiling=True)
    if not points.complete:  # path lengths stand in for distances, and fit no configuration
        settings = replace(settings, rods=settings.rods.at_most(_PATH_C))
    while True:
        level, landmarks = cell_graph(points, graph, chosen), points.take(chosen)
        level = braced(level, landmarks) if bracing else level
        level = level if points.complete else braced_by_paths(level, graph, chosen)
        level = level if settings.n_neighbors else with_parts_tied(level, landmarks)
        # By the default solver and rods, so that the user's cannot change the graph.
        usual = replace(settings, solver="auto", rods=Rods(), stop=Stopping(1e-4))
        plan = Plan.of(level, settings.n_neighbors, landmarks, usual, budget)
        if plan.solver.effort <= budget:
            if usual != settings:
                plan = Plan.of(level, settings.n_neighbors, landmarks, settings)
            return unfold(plan, rows[chosen], landmarks).covering("landmarks"), level
        chosen = chosen[: int(0.8 * len(chosen))]


def flat_skeleton(
    points: Points, rows: Array, graph: Graph, settings: Settings, linked: Array
) -> Skeleton | None:
    """If there is nothing to unfold, every anchor keeps its own place.

    ``graph`` joins the anchors ``linked``. Unlike nearest neighbours, it tells layers apart.
    """
    if not settings.keeps_flat_data or graph.n == 1:
        return None
    if (flat := already_flat(points, graph.nearest(NEIGHBORS), linked)) is None:
        return None
    everyone, rank = np.arange(len(points)), flat.coordinates.shape[1]
    count = settings.n_landmarks or _LANDMARK_RANGE[0]
    landmarks = points.take(solved := spread(points, np.array(flat.corners), everyone, count))
    plan = Plan.keeping(flat.coordinates[solved], landmarks, settings)
    unfolding = unfold(plan, rows[solved], landmarks).covering("landmarks")
    padded = np.pad(flat.coordinates, ((0, 0), (0, unfolding.coordinates.shape[1] - rank)))
    order = np.append(solved, np.setdiff1d(everyone, solved))
    return Skeleton(unfolding, order, align(padded, rank, solved, unfolding.coordinates)[0][order])
