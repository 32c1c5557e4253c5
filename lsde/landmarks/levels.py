"""Coarsen the anchors' graph to landmarks, unfold those, and carry the answer back down."""

from dataclasses import replace

import numpy as np

from lsde.arrays import Array
from lsde.extension import Extension
from lsde.fitting.result import FittedMap, Refinement
from lsde.fitting.settings import SPECTRUM_SIZE, Settings
from lsde.fitting.unfolding import SOFTENED_C, Unfolding, unfold
from lsde.graph.edges import Graph
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.landmarks.anchors import Anchors
from lsde.landmarks.cells import cell_graph, cells_of
from lsde.landmarks.interpolation import interpolate
from lsde.landmarks.refinement import refine
from lsde.outliers.screen import Screen
from lsde.spectrum import intrinsic_dimension

EXACT_UP_TO = 500  # points; with no more than this, landmarks save nothing
_LANDMARKS = 125, 1000  # the fewest and the most that n_landmarks="auto" starts from
_EFFORT = 6e10  # what n_landmarks="auto" will spend
_FACTOR = 4  # points of one level for each of the next coarser


def exact_up_to(settings: Settings) -> int:
    """The most points that are simply all solved for."""
    return 1 if settings.method == "factorized" else settings.n_landmarks or EXACT_UP_TO


def map_by_levels(anchors: Anchors, screen: Screen | None, settings: Settings) -> FittedMap:
    from lsde.landmarks.farthest import farthest_points

    points, rows, graph = anchors
    order = farthest_points(graph, graph.n)
    if settings.method == "factorized":
        from lsde.landmarks.factorized import unfold_factorized

        unfolding = unfold_factorized(anchors, order, settings)
    else:
        unfolding = _unfold_landmarks(anchors, order, settings)
    coordinates, refinement = _carry_down(points, graph, order, unfolding, settings)
    extension, width = Extension(points, coordinates), unfolding.width(settings)
    return FittedMap(unfolding, extension, rows, screen, width, refinement)


def _unfold_landmarks(anchors: Anchors, order: Array, settings: Settings) -> Unfolding:
    """Solve for the landmarks asked for, or else for as many as a budget allows."""
    points, rows, graph = anchors
    count = settings.n_landmarks or int(np.clip(graph.n // _FACTOR, *_LANDMARKS))
    while True:
        skeleton = cell_graph(points, graph, order[:count])
        budget = np.inf if settings.n_landmarks else _EFFORT
        solver = settings.solver_for(skeleton, budget, "auto")
        if solver.effort <= budget:
            break
        count = int(0.8 * count)
    if settings.solver != "auto":
        solver = settings.solver_for(skeleton)
    if not points.complete:  # path lengths stand in for distances, and fit no configuration
        settings = replace(settings, rods=settings.rods.at_most(SOFTENED_C))
    landmarks = order[:count]
    unfolding = unfold(skeleton, solver, rows[landmarks], points.take(landmarks), settings)
    return unfolding.covering("landmarks")


def _carry_down(
    points: Points, graph: Graph, order: Array, unfolding: Unfolding, settings: Settings
) -> tuple[Array, Refinement | None]:
    """Each level is a prefix of ``order``. It is placed from the one above, and then refined."""
    level, refinement = cell_graph(points, graph, order[: len(unfolding.rows)]), None
    coordinates = unfolding.parts_face_on(level.parts)
    # Forcing the lengths into fewer dimensions than the data has would only add noise.
    refining = settings.refine_patches and intrinsic_dimension(unfolding.ratios) < SPECTRUM_SIZE
    while True:
        if refining:
            members = points.take(order[: level.n])
            coordinates, refinement = refine(members, level, coordinates, unfolding, settings)
        if level.n == graph.n:
            return coordinates[np.argsort(order)], refinement
        finer = order[: _FACTOR * level.n] if 2 * _FACTOR * level.n <= graph.n else order
        above, level = level, cell_graph(points, graph, finer)
        coordinates = _interpolate(points.take(finer), level, above, coordinates)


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
