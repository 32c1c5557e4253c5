"""Carry the landmarks' coordinates down to all the anchors, through ever finer levels."""

import numpy as np

from lsde.fitting.result import Refinement
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors, Skeleton
from lsde.graph.cells import cell_graph, cells_of
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.interpolation import interpolate
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.numerics.arrays import Array, adjacency
from lsde.placement.extension import Extension
from lsde.polish.refinement import refine

FACTOR = 4  # points of one level for each of the next coarser
_SMOOTHINGS = 3


def carry_down(
    anchors: Anchors, skeleton: Skeleton, refinement: Refinement | None, settings: Settings
) -> tuple[Array, Array, Refinement | None]:
    """Each level is a prefix of the order, and is placed from the one above.

    If the landmarks have had their ``refinement``, so does each level. Otherwise one step serves.
    The last is flattened anew, as its tangent planes follow bends that the landmarks' cut across.
    Returns the anchors that the order lists, ascending, and their coordinates.
    """
    (points, _, graph), (unfolding, order, coordinates, level, _) = anchors, skeleton
    while level is not None and level.n < len(order):
        gradual = refinement is not None and 2 * FACTOR * level.n < len(order)
        finer = order[: FACTOR * level.n] if gradual else order
        above, level, members = level, cell_graph(points, graph, finer), points.take(finer)
        coordinates = _interpolate(members, level, above, coordinates)
        if refinement is not None:
            rods = (level.pruned() if points.complete else level).two_steps(members)
            coordinates, refinement = refine(
                members, level, rods, coordinates, unfolding, settings, flattening=not gradual
            )
    return np.sort(order), coordinates[np.argsort(order)], refinement


def spread_over(graph: Graph, skeleton: Skeleton) -> Array:
    """Rough coordinates for an outline: each cell's landmark's, averaged along the edges."""
    coordinates = skeleton.coordinates
    if skeleton.graph is None or len(coordinates) == graph.n:
        return coordinates[np.argsort(skeleton.order)]
    coordinates, pairs = coordinates[cells_of(graph, skeleton.solved)[0]], graph.inner().edges
    if len(pairs) > NEIGHBORS * graph.n:  # a mean over so many would leave no shape
        pairs = unique_edges(graph.n, graph.inner().nearest(NEIGHBORS).pairs()[0])
    links = adjacency(graph.n, pairs, np.ones(len(pairs)))
    for _ in range(_SMOOTHINGS):
        coordinates = (coordinates + links @ coordinates) / (1 + np.diff(links.indptr))[:, None]
    # Averaging shrinks the later columns most, which would misstate the spectrum.
    before, after = skeleton.coordinates.std(axis=0), coordinates.std(axis=0)
    return coordinates * before / np.maximum(after, before / 10).clip(1e-150)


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
