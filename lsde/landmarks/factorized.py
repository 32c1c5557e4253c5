"""The factorised method: a few landmarks span the kernel of a larger supporting graph."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.fitting.plan import Plan
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors
from lsde.fitting.unfolding import Unfolding, unfold
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.graph.interpolation import extend_smoothly
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Points
from lsde.numerics.arrays import Array
from lsde.placement.extension import Extension
from lsde.sdp.solvers.factorized import FactorizedSolver

_DEFAULT_LANDMARKS = 30
_SUPPORT_PER_LANDMARK = 8
_SHRINK_C = 10  # so few landmarks cannot meet every length, and stiffer rods would keep the folds


def unfold_factorized(anchors: Anchors, order: Array, settings: Settings) -> Unfolding:
    """Unfold the first anchors in ``order``, the very first of which are the landmarks."""
    points, rows, graph = anchors
    count = min(settings.n_landmarks or _DEFAULT_LANDMARKS, graph.n)
    support = order[: _SUPPORT_PER_LANDMARK * count]
    skeleton = cell_graph(points, graph, support)
    Q = _reconstruction(points.take(support), skeleton, count)
    rods = replace(settings.rods, shrink_C=min(settings.rods.shrink_C, _SHRINK_C))
    supporting, settings = points.take(support), replace(settings, rods=rods)
    plan = Plan.of(skeleton, settings.n_neighbors, supporting, replace(settings, solver="dense"))
    plan = replace(plan, solver=FactorizedSolver(Q, settings.stop))
    unfolding = unfold(plan, rows[support], supporting)
    return replace(unfolding.covering("factorized"), landmarks=count)


def _reconstruction(points: Points, graph: Graph, count: int) -> Array:
    """Q: each point in terms of the first ``count``, as locally linear as it can be."""
    extension, horizon = Extension(points, np.zeros((graph.n, 0))), np.full(graph.n, np.inf)
    weights = extension.weights_over(points.rows, graph.nearest(NEIGHBORS), horizon)
    residual = sparse.eye_array(graph.n) - weights
    return extend_smoothly((residual.T @ residual).tocsc(), np.arange(count), np.eye(count))
