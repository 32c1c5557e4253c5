"""Carry the solved points' coordinates down to all the anchors."""

import numpy as np
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.embed.alignment import lay_parts_on
from lsde.embed.isometric.refinement import Restored, Restoring, moving_dimensions, refine
from lsde.embed.isometric.slack import opened
from lsde.graph.cells import cell_graph, cells_of
from lsde.graph.edges import Graph
from lsde.graph.geometry import Geometry
from lsde.graph.interpolation import harmonic
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import interpolate
from lsde.runtime.arrays import Array, adjacency
from lsde.runtime.eigen import NEGLIGIBLE
from lsde.skeleton.skeleton import Skeleton

_PIVOTS = 50  # points of a graph from which the paths to all others are measured


def carry_down(skeleton: Skeleton, solved: Restored, how: Restoring) -> Restored:
    """Coordinates for the skeleton's ``order``, which begins with the solved points.

    If their lengths were restored, so are the anchors'. These are flattened anew, as their tangent
    planes follow bends that the landmarks' cut across.
    """
    landmarks, order = skeleton.plan.graph, skeleton.order
    if skeleton.links is None or landmarks.n == len(order):
        return solved
    anchors, graph = skeleton.points.take(order), cell_graph(skeleton.points, skeleton.links, order)
    if given := how.geometry is Geometry.GRAPH:
        coordinates = harmonic(graph, np.arange(landmarks.n), solved.coordinates)
    else:
        coordinates = _from_above(anchors, graph, landmarks, solved.coordinates)
    if solved.strain is None:
        return Restored(coordinates, None)
    if given:
        moving = moving_dimensions(how.solve.ratios, how.width)
        if skeleton.has_few_landmarks:
            coordinates = _from_paths(graph, coordinates, moving)
        coordinates[:, :moving] = opened(coordinates[:, :moving], graph, how)
    rods = (graph if given else graph.pruned()).two_steps(anchors)
    return refine(anchors, graph, rods, coordinates, how)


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
