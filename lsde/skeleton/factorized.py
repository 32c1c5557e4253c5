"""The skeleton of the factorised method (Weinberger, Packer and Saul, 2005).

The kernel of some *supporting* points is written as K = Q L Q', where Q expresses each of them in
terms of a few landmarks. Only the landmarks' small kernel L is solved for.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.graph.cells import cell_graph
from lsde.graph.diffusion import extend_smoothly
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS
from lsde.place.extension import affine_weight_matrix
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sdp.solvers.factorized import FactorizedSolver
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import Plan, SolveOptions

# The landmarks under n_landmarks="auto". The solver's work grows as the sixth power of this.
_DEFAULT_LANDMARKS = 30
# The supporting points for each landmark. More follow the surface better, but add rods.
_SUPPORT_PER_LANDMARK = 8
# The greatest stiffness with which a rod resists shrinking. So few landmarks cannot meet every
# length, and stiffer rods would keep the folds.
_MOST_SHRINK_C = 10


def factorized_skeleton(
    graph: AnchorGraph, order: Array, n_landmarks: int | None, solving: SolveOptions
) -> Skeleton:
    """Make the skeleton from a well-spread ``order`` of the anchors.

    The first anchors are the supporting points, and the very first of those are the landmarks.
    """
    points = graph.anchors.points
    if not points.complete:
        raise ValueError(
            "method='factorized' needs the distances between a point's neighbours, which a sparse "
            "graph lacks. Pass the rows or a dense matrix."
        )
    count = min(n_landmarks or _DEFAULT_LANDMARKS, graph.links.n)
    support = order[: _SUPPORT_PER_LANDMARK * count]
    supporting_points = points.take(support)
    cells = cell_graph(points, graph.links, support)
    solver = FactorizedSolver(_reconstruction(supporting_points, cells, count), solving.stop)
    rods = replace(solving.rods, shrink_C=min(solving.rods.shrink_C, _MOST_SHRINK_C))
    plan = Plan.of(cells, supporting_points, rods, solver, solving.verbose)
    return Skeleton(
        points, graph.rows, graph.links, order, plan, graph.k, "factorized", landmarks=count
    )


def _reconstruction(points: Points, graph: Graph, count: int) -> Array:
    """Return Q, of shape (len(points), count), which writes each point in terms of the first few.

    Its columns minimise the reconstruction error of locally linear embedding.
    """
    no_horizon = np.full(graph.n, np.inf)
    weights = affine_weight_matrix(points, points.rows, graph.nearest(NEIGHBORS), no_horizon)
    residual = sparse.eye_array(graph.n) - weights
    return extend_smoothly((residual.T @ residual).tocsc(), np.arange(count), np.eye(count))
