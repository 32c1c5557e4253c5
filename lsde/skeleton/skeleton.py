"""The points that go into the solve, and their *rods*: the edges whose lengths it tries to keep."""

from typing import NamedTuple

from lsde.data.points import Points
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array
from lsde.solve.plan import Plan

# The landmarks that n_landmarks="auto" takes for a small fit, or for a cloud's outline. Fewer save
# time, but may lie flat whatever lies between them, so that their solve cannot be judged alone.
FEWEST_LANDMARKS = 125


class Skeleton(NamedTuple):
    """The points that a map rests on, and the planned solve on the first few of them.

    Attributes
    ----------
    points : Points
        The anchors, or every row of an exact solve.
    rows : ndarray
        Their input row numbers.
    links : Graph or None
        The graph of ``points``, or None if they are flat already.
    order : ndarray
        Indices of ``points``, with the solved ones first and the others well spread. It may leave
        out points that only a layout needs.
    plan : Plan
        The solve. Its graph holds the rods, and numbers the points by their positions in ``order``.
    k : int or None
        The number of neighbours of each solved point, if that is how the rods were made.
    scope : str
        The rows that the solve's certificate is about.
    flat : ndarray or None
        The coordinates of points that are flat already, in ``order``.
    landmarks : int or None
        The number of landmarks, if only the first of the solved points count as such.
    """

    points: Points
    rows: Array
    links: Graph | None
    order: Array
    plan: Plan
    k: int | None
    scope: str
    flat: Array | None = None
    landmarks: int | None = None

    @property
    def solved(self) -> Array:
        """The indices of the points that go into the solve."""
        return self.order[: self.plan.graph.n]

    @property
    def has_few_landmarks(self) -> bool:
        """Whether the solved points are too few to show the shape of all the points."""
        return self.plan.graph.n < min(FEWEST_LANDMARKS, len(self.order))

    def in_order(self) -> tuple[Points, Graph]:
        """Return the points of ``order`` and their graph, numbered in that order."""
        assert self.links is not None
        return self.points.take(self.order), cell_graph(self.points, self.links, self.order)
