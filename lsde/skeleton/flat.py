"""The skeleton of data that is flat already, and needs no unfolding."""

import numpy as np

from lsde.data.points import EuclideanPoints
from lsde.graph.farthest import spread
from lsde.graph.flat import already_flat
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import places_in
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sample.anchors import Anchors
from lsde.skeleton.skeleton import FEWEST_LANDMARKS, Skeleton
from lsde.solve.plan import Plan, Solving


def flat_skeleton(graph: AnchorGraph, n_landmarks: int | None, solving: Solving) -> Skeleton | None:
    """Keep every point in its own place, strays and all, or return None if it must be unfolded."""
    sample, anchors = graph.sample, graph.anchors
    if graph.k or graph.edited:  # the rods are the user's choice
        return None
    # Only rods that resist shrinking can hold flat data in place.
    if not solving.rods.shrink_C:
        return None
    points, rows = Anchors.of(sample if graph.every_row else anchors).with_strays()
    linked = places_in(rows, anchors.rows)
    # Unlike nearest neighbours, the graph tells layers apart.
    if len(linked) == 1 or not (
        flat := already_flat(points, graph.links.nearest(NEIGHBORS), linked)
    ):
        return None
    solved = everyone = np.arange(len(points))
    if not graph.every_row:
        solved = spread(points, np.array(flat.corners), everyone, n_landmarks or FEWEST_LANDMARKS)
    # An overruled entry of a table is only an estimate, where the coordinates are exact.
    estimated = sample.source is not None and len(sample.source.overruled)
    measured = EuclideanPoints(flat.coordinates) if estimated else points
    plan = Plan.keeping(flat.coordinates[solved], measured.take(solved), solving)
    order, k = np.append(solved, np.setdiff1d(everyone, solved)), flat.coordinates.shape[1] + 1
    return Skeleton(points, rows, None, order, plan, k, graph.scope, flat.coordinates[order])
