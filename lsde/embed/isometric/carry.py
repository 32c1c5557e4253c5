"""Carry the solved points' coordinates down to all the anchors."""

import numpy as np
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.embed.alignment import lay_parts_on
from lsde.embed.isometric.refinement import Lattice, Restored, refine_ranges, refine_surface
from lsde.embed.isometric.regions import Restoring
from lsde.embed.isometric.slack import opened
from lsde.graph.cells import cells_of
from lsde.graph.diffusion import harmonic
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import interpolate
from lsde.runtime.arrays import Array, adjacency
from lsde.runtime.eigen import NEGLIGIBLE
from lsde.skeleton.skeleton import Skeleton

_PIVOTS = 50  # points of a graph from which the paths to all others are measured


def carried_by_cells(
    skeleton: Skeleton, solved: Restored, how: Restoring, is_a_sheet: bool = False
) -> Restored:
    """Place the anchors among the landmarks around their cells, in the skeleton's ``order``.

    If the landmarks' lengths were restored, so are the anchors'. These are flattened anew, as their
    tangent planes follow bends that the landmarks' cut across.
    """
    anchors, graph = skeleton.in_order()
    coordinates = _from_above(anchors, graph, skeleton.plan.graph, solved.coordinates)
    if solved.strain is None:
        return Restored(coordinates, None)
    lattice = Lattice(anchors, graph, graph.pruned().two_steps(anchors), coordinates)
    return refine_surface(lattice, how, is_a_sheet)


def carried_along_paths(skeleton: Skeleton, solved: Restored, how: Restoring) -> Restored:
    """Place the points of a given graph between its landmarks, in the skeleton's ``order``.

    If the landmarks' lengths were restored, so are those of the graph.
    """
    anchors, graph = skeleton.in_order()
    coordinates = harmonic(graph, np.arange(skeleton.plan.graph.n), solved.coordinates)
    if solved.strain is None:
        return Restored(coordinates, None)
    if skeleton.has_few_landmarks:
        coordinates = _from_paths(graph, coordinates, how.moving)
    coordinates[:, : how.moving] = opened(coordinates[:, : how.moving], graph, how)
    return refine_ranges(Lattice(anchors, graph, graph.two_steps(anchors), coordinates), how)


def _from_above(points: Points, graph: Graph, above: Graph, known: Array) -> Array:
    """Place each point from its cell's landmark and that one's neighbours, never another layer."""
    landmarks = np.arange(above.n)
    around, cells = above.nearest(NEIGHBORS - 1), cells_of(graph, landmarks)[0]
    indices = np.column_stack([cells, around.indices[cells]])
    distances = points.between(*np.broadcast_arrays(np.arange(graph.n)[:, None], indices))
    distances[:, 1:][np.isinf(around.distances[cells])] = np.inf
    found = Neighbors(indices, distances).without(above.parts[indices] != above.parts[cells, None])
    return interpolate(points.take(landmarks), points.rows, found, known)


def _from_paths(graph: Graph, kernel: Array, width: int) -> Array:
    """Place each part of a graph by landmark MDS of its path lengths, in the kernel's frame.

    Interpolating between a few landmarks would fold whatever lies outside their hull, and a graph
    has no tangent planes from which to flatten it again.
    """
    placed, paths = np.zeros_like(kernel), adjacency(*graph.inner()[:3])
    for part in np.unique(graph.parts):
        members = np.flatnonzero(graph.parts == part)  # in spread order
        pivots = np.arange(min(_PIVOTS, len(members)))
        squared = csgraph.dijkstra(paths[members][:, members], indices=pivots) ** 2
        squared -= squared[:, pivots].mean(axis=1, keepdims=True)
        products = (squared.mean(axis=0) - squared) / 2
        values, axes = np.linalg.eigh(products[:, pivots])
        kept = np.flatnonzero(values > NEGLIGIBLE * values[-1])[::-1][:width]
        placed[members, : len(kept)] = products.T @ axes[:, kept] / np.sqrt(values[kept])
    placed[:, :width] = lay_parts_on(placed[:, :width], graph.parts, kernel[:, :width])
    return placed
