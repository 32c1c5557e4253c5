"""The skeleton of data that is flat already, and needs no unfolding.

A *skeleton* is the points that go into the solve, with the *rods* whose lengths it keeps. Here each
point has rods to a few corners that span them all, and the optimum has a closed form.
"""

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

    It includes the *strays*, the anchors that were too far off to be linked. Unless every row
    is to be solved for, it takes the corners and farthest points, ``n_landmarks`` in all.
    """
    if graph.k or graph.edited:  # the rods are the user's choice
        return None
    # Under inequality constraints rods shrink for free, and so cannot hold flat data in place.
    if not solving.rods.shrink_C:
        return None
    sample = graph.sample
    points, rows = Anchors.of(sample if graph.every_row else graph.anchors).with_strays()
    linked = positions_in(rows, graph.anchors.rows)
    if len(linked) == 1:
        return None
    # Unlike the nearest neighbours of all, those along the graph tell layers apart.
    flat = already_flat(points, graph.links.nearest(NEIGHBORS), linked)
    if flat is None:
        return None

    everyone = np.arange(len(points))
    if graph.every_row:
        solved = everyone
    else:
        solved = add_farthest(
            points, np.array(flat.corners), everyone, n_landmarks or FEWEST_LANDMARKS
        )
    # A table's impossible entries were replaced by estimates. The flat coordinates give exact ones.
    has_estimates = sample.source is not None and len(sample.source.overruled) > 0
    measured = EuclideanPoints(flat.coordinates) if has_estimates else points
    plan = Plan.for_flat_data(flat.coordinates[solved], measured.take(solved), solving)

    # A skeleton lists the solved points first. It needs no graph, as nothing is interpolated.
    order = np.append(solved, np.setdiff1d(everyone, solved))
    k = flat.coordinates.shape[1] + 1  # each point has rods to so many, which span them all
    return Skeleton(points, rows, None, order, plan, k, graph.scope, flat.coordinates[order])
