"""The skeleton of a solve on *landmarks*: a few of the anchors, which stand for all of them."""

from collections.abc import Callable

import numpy as np

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sdp.solvers.base import Solver
from lsde.skeleton.skeleton import FEWEST_LANDMARKS, Skeleton
from lsde.solve.plan import Plan, SolveOptions

# The most landmarks that n_landmarks="auto" takes. More resolve finer detail, in a slower solve.
MOST_LANDMARKS = 1000
# The most that it takes for a cloud, which has many dimensions. More give it no better outline.
CLOUD_LANDMARKS = 200
# Within its bounds, it takes one landmark for so many anchors.
_ANCHORS_PER_LANDMARK = 4
# The most operations that it spends on the solve, weighted as in ``Solver.effort``. That is about a
# second's work on two cores.
_MOST_EFFORT = 6e10
# The share of the landmarks that is kept each time that the solve would cost more. A higher share
# ends nearer to the budget, after more trials.
_SHRINK_FACTOR = 0.8
# The most anchors of a small fit, whose first run would be mostly the compiling of its solver. It
# gets the dense solver, which needs none, unless its landmarks are too many for that to be quick.
_SMALL_FIT_ANCHORS = 2000

# A function from the indices of some anchors to the graph of the rods among them.
RodsAmong = Callable[[Array], Graph]


def landmark_skeleton(
    graph: AnchorGraph,
    order: Array,
    rods_among: RodsAmong,
    count: int | None,
    solving: SolveOptions,
    most: int = MOST_LANDMARKS,
) -> Skeleton:
    """Take the first ``count`` anchors in a well-spread ``order`` as the landmarks.

    If ``count`` is None, take as many as are affordable, up to ``most``.
    """
    anchors = graph.anchors
    if count:
        rods = rods_among(order[:count])
        is_small = count <= FEWEST_LANDMARKS and len(anchors.rows) <= _SMALL_FIT_ANCHORS
        solver = solving.solver_for(rods, compiling=not is_small)
    else:
        count = int(np.clip(len(order) // _ANCHORS_PER_LANDMARK, FEWEST_LANDMARKS, most))
        rods, solver = _affordable_rods(order[:count], rods_among, solving)
    landmarks = anchors.points.take(order[: rods.n])
    plan = Plan.of(rods, landmarks, solving.rods, solver, solving.verbose)
    return Skeleton(anchors.points, anchors.rows, graph.links, order, plan, graph.k, "landmarks")


def _affordable_rods(
    order: Array, rods_among: RodsAmong, solving: SolveOptions
) -> tuple[Graph, Solver]:
    """Drop the last landmarks until their solve is affordable. Return their rods and their solver.

    The cost is that under the default settings, so that the user's cannot change the landmarks.
    """
    defaults = SolveOptions()
    count = len(order)
    while True:
        rods = rods_among(order[:count])
        solver = defaults.solver_for(rods, _MOST_EFFORT, compiling=True)
        if solver.effort <= _MOST_EFFORT:
            break
        count = int(_SHRINK_FACTOR * rods.n)
    if solving != defaults:
        solver = solving.solver_for(rods, compiling=True)
    return rods, solver
