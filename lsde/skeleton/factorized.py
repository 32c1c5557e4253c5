"""The factorised method: a few landmarks span the kernel of a larger supporting graph."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.graph.cells import cell_graph
from lsde.graph.diffusion import extend_smoothly
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS
from lsde.place.extension import weights_over
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sdp.solvers.factorized import FactorizedSolver
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import Plan, Solving

_DEFAULT_LANDMARKS = 30
_SUPPORT_PER_LANDMARK = 8
_SHRINK_C = 10  # so few landmarks cannot meet every length, and stiffer rods would keep the folds


def factorized_skeleton(
    graph: AnchorGraph, order: Array, n_landmarks: int | None, solving: Solving
) -> Skeleton:
    """The first anchors in a spread order support the solve, and the very first are landmarks."""
    points, rows, links = graph.anchors.points, graph.rows, graph.links
    if not points.complete:
        raise ValueError(
            "method='factorized' needs the distances between a point's neighbours, which a sparse "
            "graph lacks. Pass the rows or a dense matrix."
        )
    count = min(n_landmarks or _DEFAULT_LANDMARKS, links.n)
    supporting = points.take(support := order[: _SUPPORT_PER_LANDMARK * count])
    cells = cell_graph(points, links, support)
    solver = FactorizedSolver(_reconstruction(supporting, cells, count), solving.stop)
    rods = replace(solving.rods, shrink_C=min(solving.rods.shrink_C, _SHRINK_C))
    plan = Plan.of(cells, supporting, rods, solver, solving.verbose)
    return Skeleton(points, rows, links, order, plan, graph.k, "factorized", landmarks=count)


def _reconstruction(points: Points, graph: Graph, count: int) -> Array:
    """Q: each point in terms of the first ``count``, as locally linear as it can be."""
    weights = weights_over(points, points.rows, graph.nearest(NEIGHBORS), np.full(graph.n, np.inf))
    residual = sparse.eye_array(graph.n) - weights
    return extend_smoothly((residual.T @ residual).tocsc(), np.arange(count), np.eye(count))
