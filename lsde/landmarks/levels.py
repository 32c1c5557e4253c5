"""Coarsen the anchors' graph to landmarks, unfold those, and carry the answer back down."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.arrays import Array
from lsde.extension import Extension
from lsde.fitting.plan import SOFTENED_C, Plan
from lsde.fitting.result import FittedMap, Refinement
from lsde.fitting.settings import Settings
from lsde.fitting.trials import Judge, affordable
from lsde.fitting.unfolding import Unfolding, unfold
from lsde.graph.cells import cell_graph, cells_of
from lsde.graph.edges import Graph
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.landmarks.anchors import Anchors
from lsde.landmarks.interpolation import interpolate
from lsde.polish.refinement import refine, worth_refining
from lsde.quality import NEAREST

EXACT_UP_TO = 500  # points; with no more than this, landmarks save nothing
_LANDMARK_RANGE = 125, 1000  # what n_landmarks="auto" starts from
_EFFORT = 6e10  # what n_landmarks="auto" will spend
_FACTOR = 4  # points of one level for each of the next coarser


def exact_up_to(settings: Settings) -> int:
    """The most points that are simply all solved for."""
    return 1 if settings.method == "factorized" else settings.n_landmarks or EXACT_UP_TO


def landmark_count(usual: int, settings: Settings) -> int:
    return settings.n_landmarks or int(np.clip(usual, *_LANDMARK_RANGE))


class Skeleton(NamedTuple):
    unfolding: Unfolding
    order: Array  # of all anchors, well spread; the solved ones come first
    graph: Graph  # among the solved ones
    coordinates: Array  # of those, refined if that is worth while
    refinement: Refinement | None

    @property
    def solved(self) -> Array:
        return self.order[: len(self.unfolding.rows)]


def unfold_skeleton(anchors: Anchors, settings: Settings, usual: int | None = None) -> Skeleton:
    """``usual`` is the number of landmarks to start from, if the user has named none."""
    from lsde.graph.farthest import farthest_points

    order = farthest_points(anchors.graph, anchors.graph.n)
    if settings.method == "factorized":
        from lsde.landmarks.factorized import unfold_factorized

        unfolding = unfold_factorized(anchors, order, settings)
    else:
        count = landmark_count(usual or len(order) // _FACTOR, settings)
        unfolding = _unfold_landmarks(anchors, order, count, settings)
    solved = order[: len(unfolding.rows)]
    level = cell_graph(anchors.points, anchors.graph, solved)
    refined = _refined(
        anchors.points.take(solved), level, unfolding.coordinates, unfolding, settings
    )
    return Skeleton(unfolding, order, level, *refined)


def map_by_levels(anchors: Anchors, skeleton: Skeleton, settings: Settings) -> FittedMap:
    (points, rows, graph), unfolding = anchors, skeleton.unfolding
    coordinates, refinement = _carry_down(points, graph, skeleton, settings)
    extension, width = Extension(points, coordinates), unfolding.width(settings)
    return FittedMap(unfolding, extension, rows, None, width, refinement)


def _unfold_landmarks(anchors: Anchors, order: Array, count: int, settings: Settings) -> Unfolding:
    """Solve for the landmarks asked for, or else for as many as a budget allows."""
    points, rows, graph = anchors
    settings = replace(settings, compiling=True)
    if not points.complete:  # path lengths stand in for distances, and fit no configuration
        settings = replace(settings, rods=settings.rods.at_most(SOFTENED_C))
    budget = np.inf if settings.n_landmarks else _EFFORT
    while True:
        skeleton, landmarks = cell_graph(points, graph, order[:count]), points.take(order[:count])
        plan = Plan.of(skeleton, settings.n_neighbors, landmarks, settings.for_trials, budget)
        if plan.solver.effort <= budget:
            break
        count = int(0.8 * count)
    if skeleton.parts.any() and points.complete and not settings.n_neighbors and affordable(plan):
        near = skeleton.two_steps(landmarks).nearest(NEAREST)
        plan = Judge(landmarks, near, slice(None)).tie_parts(plan, landmarks)[0]
    unfolding = unfold(plan.as_asked(landmarks, settings), rows[order[:count]], landmarks)
    return unfolding.covering("landmarks")


def _carry_down(
    points: Points, graph: Graph, skeleton: Skeleton, settings: Settings
) -> tuple[Array, Refinement | None]:
    """Each level is a prefix of the order. It is placed from the one above, and then refined."""
    unfolding, order, level, coordinates, refinement = skeleton
    while level.n < graph.n:
        finer = order[: _FACTOR * level.n] if 2 * _FACTOR * level.n < graph.n else order
        above, level, members = level, cell_graph(points, graph, finer), points.take(finer)
        coordinates = _interpolate(members, level, above, coordinates)
        coordinates, refinement = _refined(members, level, coordinates, unfolding, settings)
    return coordinates[np.argsort(order)], refinement


def _refined(
    points: Points, graph: Graph, coordinates: Array, unfolding: Unfolding, settings: Settings
) -> tuple[Array, Refinement | None]:
    if not settings.refine_patches or not worth_refining(unfolding):
        return coordinates, None
    return refine(points, graph, graph.two_steps(points), coordinates, unfolding, settings)


def _interpolate(points: Points, graph: Graph, above: Graph, known: Array) -> Array:
    """Place each point from its cell's landmark and that one's neighbours, never another layer."""
    landmarks = np.arange(above.n)
    if not points.complete:
        return interpolate(graph, landmarks, known)
    around, cells = above.nearest(NEIGHBORS - 1), cells_of(graph, landmarks)[0]
    indices = np.column_stack([cells, around.indices[cells]])
    distances = points.between(*np.broadcast_arrays(np.arange(graph.n)[:, None], indices))
    distances[:, 1:][np.isinf(around.distances[cells])] = np.inf
    found = Neighbors(indices, distances).without(above.parts[indices] != above.parts[cells, None])
    extension = Extension(points.take(landmarks), known)
    return extension.weights_over(points.rows, found, 2 * found.reach() + 1e-150) @ known
