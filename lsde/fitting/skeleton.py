"""What a mode hands to the finish: its anchors, and the solve on some of them."""

from typing import NamedTuple

from lsde.fitting.unfolding import Unfolding
from lsde.graph.edges import Graph
from lsde.graph.points import Points
from lsde.numerics.arrays import Array


class Anchors(NamedTuple):
    points: Points
    rows: Array  # their input row numbers
    graph: Graph


class Skeleton(NamedTuple):
    unfolding: Unfolding
    order: Array  # of the anchors that a map may rest on, well spread; the solved ones come first
    coordinates: Array  # of the solved ones; of all, if the data is flat
    graph: Graph | None = None  # among the solved ones, unless the data is flat
    rods: Graph | None = None  # among the same: enough lengths to fix their shape

    @property
    def solved(self) -> Array:
        return self.order[: len(self.unfolding.rows)]
