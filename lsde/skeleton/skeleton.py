"""The points that go into the solve, and their rods."""

from typing import NamedTuple

from lsde.data.points import Points
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array
from lsde.solve.plan import Plan

FEWEST_LANDMARKS = 125  # that n_landmarks="auto" starts from


class Skeleton(NamedTuple):
    """A map rests on ``points``, of which the solve takes the first in ``order``."""

    points: Points
    rows: Array
    links: Graph | None  # among the points; None if they are flat
    order: Array  # well spread; it may leave out points that only a layout needs
    plan: Plan
    k: int | None  # neighbours of each solved point, if that is how the rods were made
    scope: str  # of the certificate
    flat: Array | None = None  # the coordinates of flat points, in that order
    landmarks: int | None = None  # if only the first solved points are landmarks, how many

    @property
    def solved(self) -> Array:
        return self.order[: self.plan.graph.n]

    @property
    def has_few_landmarks(self) -> bool:
        """Whether the solved points are too few to show the shape of all the points."""
        return self.plan.graph.n < min(FEWEST_LANDMARKS, len(self.order))

    def in_order(self) -> tuple[Points, Graph]:
        """Return the points of ``order`` and their graph, numbered in that order."""
        assert self.links is not None
        return self.points.take(self.order), cell_graph(self.points, self.links, self.order)
