"""Which rows go into the solve: all of them, or landmarks."""

import numpy as np

from lsde.data.points import EuclideanPoints
from lsde.graph.flat import already_flat
from lsde.graph.geometry import Geometry
from lsde.graph.spreading import spread
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import places_in
from lsde.sample.anchor_graph import AnchorGraph
from lsde.skeleton.joints import rods_on_every_row
from lsde.skeleton.landmarks import landmark_skeleton
from lsde.skeleton.skeleton import FEWEST_LANDMARKS, Skeleton
from lsde.solve.plan import Plan, Solving


def choose_skeleton(
    graph: AnchorGraph, n_landmarks: int | None, method: str, solving: Solving
) -> Skeleton:
    if method == "factorized":
        from lsde.skeleton.factorized import factorized_skeleton

        return factorized_skeleton(graph, n_landmarks, solving)
    if flat := _flat_skeleton(graph, n_landmarks, solving):
        return flat
    if not graph.every_row:
        return landmark_skeleton(graph, n_landmarks, solving)
    sample, rods = graph.sample, rods_on_every_row(graph)
    plan = Plan.of(rods, sample.points, solving.rods, solving.solver_for(rods), solving.verbose)
    plan = plan.with_matching_slack() if sample.geometry is Geometry.GRAPH else plan
    return Skeleton(
        sample.points, sample.rows, rods, np.arange(rods.n), plan, graph.k, _scope(graph)
    )


def _scope(graph: AnchorGraph) -> str:
    if not graph.every_row or (source := graph.sample.source) is None:
        return "landmarks"
    return "all" if source.screen is None and not source.status.any() else "inliers"


def _flat_skeleton(
    graph: AnchorGraph, n_landmarks: int | None, solving: Solving
) -> Skeleton | None:
    """If there is nothing to unfold, every point keeps its own place, strays and all."""
    sample, anchors = graph.sample, graph.anchors
    if graph.k or graph.edited:  # the rods are the user's choice
        return None
    # Only rods that resist shrinking can hold flat data in place.
    if not solving.rods.shrink_C or sample.geometry is not Geometry.SURFACE:
        return None
    points, rows = (sample if graph.every_row else anchors).with_strays()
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
    return Skeleton(points, rows, None, order, plan, k, _scope(graph), flat.coordinates[order])
