"""Landmark mode: solve on a skeleton of landmarks, extend to the anchors, and refine those."""

from dataclasses import replace

import numpy as np

from lsde.arrays import Array, slices
from lsde.exact import map_exactly
from lsde.extension import Extension
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import Sample
from lsde.fitting.settings import SPECTRUM_SIZE, Settings
from lsde.fitting.unfolding import SOFTENED_C, Unfolding, unfold
from lsde.graph.edges import Graph, within_hops
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.landmarks.anchors import anchor_graph, choose_anchors
from lsde.landmarks.cells import cell_graph, cells_of, farthest_points
from lsde.landmarks.interpolation import interpolate
from lsde.landmarks.refinement import refine_anchors
from lsde.sdp.choice import choose_solver
from lsde.spectrum import intrinsic_dimension

EXACT_UP_TO = 500  # points; with no more than this, landmarks save nothing
_MOST_LANDMARKS = 1000
_EFFORT = 3e9  # per iteration: what n_landmarks="auto" will spend


def unfold_sample(sample: Sample, settings: Settings, thinned: bool = False) -> FittedMap:
    """``thinned`` says that the points are anchors already."""
    exact_up_to = 1 if settings.method == "factorized" else settings.n_landmarks or EXACT_UP_TO
    if len(sample.points) <= exact_up_to:
        return map_exactly(sample, settings)
    anchors = sample if thinned else choose_anchors(sample, settings)
    points, graph = anchors.points, anchor_graph(anchors, settings)
    if settings.method == "factorized":
        from lsde.landmarks.factorized import unfold_factorized

        landmarks, unfolding = unfold_factorized(points, graph, anchors.rows, settings)
    else:
        landmarks, unfolding = _unfold_skeleton(points, graph, anchors.rows, settings)
    coordinates, refinement = _extend(points, graph, landmarks, unfolding), None
    # Forcing the lengths into fewer dimensions than the data has would only add noise.
    low_rank = intrinsic_dimension(unfolding.ratios) < SPECTRUM_SIZE
    if settings.refine_patches and low_rank and len(landmarks) < len(points):
        coordinates, refinement = refine_anchors(
            points, graph, landmarks, coordinates, unfolding, settings
        )
    extension, width = Extension(points, coordinates), unfolding.width(settings)
    return FittedMap(unfolding, extension, anchors.rows, anchors.screen, width, refinement)


def _unfold_skeleton(
    points: Points, graph: Graph, rows: Array, settings: Settings
) -> tuple[Array, Unfolding]:
    """Solve for the landmarks asked for, or else for as many as a budget allows."""
    landmarks = farthest_points(graph, settings.n_landmarks or min(_MOST_LANDMARKS, graph.n // 4))
    skeleton = cell_graph(points, graph, landmarks)
    while (
        not settings.n_landmarks
        and choose_solver(skeleton.n, skeleton.edges, "auto", _EFFORT).effort > _EFFORT
    ):
        landmarks = landmarks[: int(0.8 * len(landmarks))]
        skeleton = cell_graph(points, graph, landmarks)
    if not points.complete:  # path lengths stand in for distances, and fit no configuration
        settings = replace(settings, rods=settings.rods.at_most(SOFTENED_C))
    solver = choose_solver(skeleton.n, skeleton.edges, settings.solver)
    unfolding = unfold(skeleton, solver, rows[landmarks], points.take(landmarks), settings)
    return landmarks, unfolding.covering("landmarks")


def _extend(points: Points, graph: Graph, landmarks: Array, unfolding: Unfolding) -> Array:
    """Place every point from the landmarks near its own cell, never from another layer's."""
    known = unfolding.coordinates
    if not points.complete:
        return interpolate(graph, landmarks, known)
    extension, cells = Extension(points.take(landmarks), known), cells_of(graph, landmarks)[0]
    nearby, blocks = within_hops(len(landmarks), unfolding.edges, 3), []
    for block in slices(len(points), 2048):
        queries = points.rows[block]
        found = Neighbors(*extension.points.nearest(queries, min(2 * NEIGHBORS, len(landmarks))))
        own = np.repeat(cells[block], found.indices.shape[1])
        foreign = ~nearby[own, found.indices.ravel()].reshape(found.indices.shape)
        found = found.without(foreign & ~foreign.all(axis=1, keepdims=True)).first(NEIGHBORS)
        blocks.append(extension.weights_over(queries, found, 1.1 * found.reach() + 1e-150) @ known)
    return np.vstack(blocks)
