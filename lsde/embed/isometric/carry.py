"""Carry the solved points' coordinates down to all the anchors."""

import numpy as np

from lsde.data.points import Points
from lsde.embed.isometric.refinement import Restored, Restoring, moving_dimensions, refine
from lsde.embed.isometric.slack import opened
from lsde.graph.cells import cell_graph, cells_of
from lsde.graph.edges import Graph
from lsde.graph.geometry import Geometry
from lsde.graph.interpolation import harmonic
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import interpolate
from lsde.runtime.arrays import Array
from lsde.skeleton.skeleton import Skeleton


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
