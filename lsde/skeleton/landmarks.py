"""Coarsen the anchors' graph to landmarks."""

import numpy as np

from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.graph.geometry import Geometry
from lsde.graph.peaks import density_peaks
from lsde.graph.support import looks_like_a_sheet
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sdp.solvers.base import Solver
from lsde.skeleton.bracing import braced, braced_by_paths, thinned
from lsde.skeleton.parts import with_parts_tied
from lsde.skeleton.skeleton import FEWEST_LANDMARKS, Skeleton
from lsde.solve.plan import Plan, Solving

_MOST_LANDMARKS = 1000  # that n_landmarks="auto" takes
PEAKS = 200  # landmarks for a cloud; more give it no better outline
_EFFORT = 6e10  # what n_landmarks="auto" will spend
_PATH_C = 100.0  # the stiffness of rods whose lengths are those of paths
_CLOUD_ANCHORS = 5000  # for a cloud that is not laid out after all


def spread_order(graph: AnchorGraph) -> Array:
    """The anchors, with every prefix well spread. A cloud's farthest rows are its oddest."""
    from lsde.graph.farthest import farthest_points

    if graph.anchors.geometry is Geometry.CLOUD:
        return density_peaks(graph.anchors.points, graph.anchors.near)
    if graph.is_of_a_cloud:
        return np.random.default_rng(graph.anchors.search.seed).permutation(graph.links.n)
    return farthest_points(graph.links, graph.links.n)


def landmark_skeleton(graph: AnchorGraph, n_landmarks: int | None, solving: Solving) -> Skeleton:
    anchors, order = graph.anchors, spread_order(graph)
    cloud = anchors.geometry is Geometry.CLOUD
    if n_landmarks or cloud or graph.is_of_a_cloud:
        links = _rods_among(graph, order[: n_landmarks or PEAKS])
        solver = solving.solver_for(links, compiling=True)
    else:
        links, solver = _affordable(graph, order, solving)
    # The lengths of paths stand in for distances, and fit no configuration.
    rods = solving.rods.at_most(_PATH_C) if anchors.geometry is Geometry.GRAPH else solving.rods
    plan = Plan.of(links, anchors.points.take(order[: links.n]), rods, solver, solving.verbose)
    order = order[: max(_CLOUD_ANCHORS, 4 * links.n)] if cloud else order
    return Skeleton(anchors.points, anchors.rows, graph.links, order, plan, graph.k, "landmarks")


def _affordable(graph: AnchorGraph, order: Array, solving: Solving) -> tuple[Graph, Solver]:
    """By the default solver and rods, so that the user's cannot change the graph."""
    count, usual = int(np.clip(len(order) // 4, FEWEST_LANDMARKS, _MOST_LANDMARKS)), Solving()
    if graph.anchors.geometry is Geometry.GRAPH and not looks_like_a_sheet(graph.links):
        count = min(count, PEAKS)
    links = _rods_among(graph, order[:count])
    while (solver := usual.solver_for(links, _EFFORT, compiling=True)).effort > _EFFORT:
        links = _rods_among(graph, order[: int(0.8 * links.n)])
    return links, solver if solving == usual else solving.solver_for(links, compiling=True)


def _rods_among(graph: AnchorGraph, chosen: Array) -> Graph:
    points, geometry = graph.anchors.points, graph.anchors.geometry
    cells = cell_graph(points, graph.links, chosen)
    if graph.is_of_a_cloud:
        return thinned(cells)
    if geometry is Geometry.GRAPH:
        return braced_by_paths(cells, graph.links, chosen)
    if graph.k:
        return cells
    landmarks = points.take(chosen)
    if geometry is Geometry.CLOUD and not graph.edited:
        cells = braced(cells, landmarks)
    return with_parts_tied(cells, landmarks, hinged=graph.edited)
