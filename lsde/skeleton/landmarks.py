"""Coarsen the anchors' graph to landmarks."""

from collections.abc import Callable

import numpy as np

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sdp.solvers.base import Solver
from lsde.skeleton.skeleton import FEWEST_LANDMARKS, Skeleton
from lsde.solve.plan import Plan, Solving

MOST_LANDMARKS = 1000  # that n_landmarks="auto" takes
CLOUD_LANDMARKS = 200  # more give a cloud no better outline
_SMALL_FIT = 2000  # anchors; a first fit of fewer would be mostly the compiling of its solver
_EFFORT = 6e10  # the operations that n_landmarks="auto" will spend

RodsAmong = Callable[[Array], Graph]  # from some anchors to the rods among them


def landmark_skeleton(
    graph: AnchorGraph,
    order: Array,
    rods_among: RodsAmong,
    count: int | None,
    solving: Solving,
    most: int = MOST_LANDMARKS,
) -> Skeleton:
    """Take the first ``count`` anchors in this order, or as many as are affordable, to ``most``."""
    anchors = graph.anchors
    if count:
        rods = rods_among(order[:count])
        solver = solving.solver_for(rods, compiling=len(anchors.rows) > _SMALL_FIT)
    else:
        count = int(np.clip(len(order) // 4, FEWEST_LANDMARKS, most))
        rods, solver = _affordable(order[:count], rods_among, solving)
    landmarks = anchors.points.take(order[: rods.n])
    plan = Plan.of(rods, landmarks, solving.rods, solver, solving.verbose)
    return Skeleton(anchors.points, anchors.rows, graph.links, order, plan, graph.k, "landmarks")


def _affordable(order: Array, rods_among: RodsAmong, solving: Solving) -> tuple[Graph, Solver]:
    """Drop landmarks until the default solver affords them. The user's must not change them."""
    usual, rods = Solving(), rods_among(order)
    while (solver := usual.solver_for(rods, _EFFORT, compiling=True)).effort > _EFFORT:
        rods = rods_among(order[: int(0.8 * rods.n)])
    return rods, solver if solving == usual else solving.solver_for(rods, compiling=True)
