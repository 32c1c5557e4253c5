"""The skeleton of data that is flat already, and needs no unfolding."""

import numpy as np

from lsde.data.points import EuclideanPoints
from lsde.graph.farthest import add_farthest
from lsde.graph.flat import already_flat
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import positions_in
from lsde.sample.anchor_graph import AnchorGraph, Anchors
from lsde.skeleton.skeleton import FEWEST_LANDMARKS, Skeleton
from lsde.solve.plan import Plan, SolveOptions


def flat_skeleton(
    graph: AnchorGraph, n_landmarks: int | None, solving: SolveOptions
) -> Skeleton | None:
    """Return a skeleton that keeps the points as they lie, or None if they must be unfolded.

    It includes the *strays*, the anchors that were too far off to be linked.
    """
    if graph.k or graph.edited:  # the rods are the user's choice
        return None
    if not solving.rods.shrink_C:  # only rods that resist shrinking can hold flat data in place
        return None
    sample = graph.sample
    points, rows = Anchors.of(sample if graph.every_row else graph.anchors).with_strays()
    linked = positions_in(rows, graph.anchors.rows)
    if len(linked) == 1:
        return None
    # Unlike the nearest neighbours of all, those along the graph tell layers apart.
    if (flat := already_flat(points, graph.links.nearest(NEIGHBORS), linked)) is None:
        return None

    everyone = np.arange(len(points))
    if graph.every_row:
        solved = everyone
    else:
        solved = add_farthest(
            points, np.array(flat.corners), everyone, n_landmarks or FEWEST_LANDMARKS
        )
    # An overruled entry of a table is only an estimate, where the coordinates are exact.
    has_estimates = sample.source is not None and len(sample.source.overruled) > 0
    measured = EuclideanPoints(flat.coordinates) if has_estimates else points
    plan = Plan.for_flat_data(flat.coordinates[solved], measured.take(solved), solving)

    order = np.append(solved, np.setdiff1d(everyone, solved))
    k = flat.coordinates.shape[1] + 1  # each point has rods to so many, which span them all
    return Skeleton(points, rows, None, order, plan, k, graph.scope, flat.coordinates[order])
