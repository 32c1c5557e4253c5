"""What kind of data some points are. It is measured once, and every later stage is told."""

from enum import Enum

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import SOLID, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.neighbors.search import exact_neighbors

OVERVIEW = 1000  # points that show the data from afar
# A cloud's neighbours: those along which landmarks' cells grow, as more would take chords across
# its bends; and those that hold its parts together.
LINKED, JOINING = 5, 10
_FEWEST, _PER_NEIGHBOR = 4, 25  # neighbours; and points for each one more


class Geometry(Enum):
    SURFACE = "surface"  # a curve, a sheet or a solid, whose nearest neighbours may cross layers
    CLOUD = "cloud"  # of many dimensions, and so with no layers to cross
    GRAPH = "graph"  # only some distances are known, and those are the edges

    @classmethod
    def of(cls, points: Points, near: Neighbors) -> "Geometry":
        """A cloud has many dimensions among its rows, and from afar, where noise counts less."""
        near = near.first(NEIGHBORS)
        if not points.complete:
            return cls.GRAPH
        if len(points) == 1 or typical_dimension(points, near) <= SOLID:
            return cls.SURFACE
        if len(some := near.spread_sample(OVERVIEW)) == len(points):
            return cls.CLOUD
        near = exact_neighbors(points := points.take(some), np.arange(len(some)), NEIGHBORS)
        return cls.CLOUD if typical_dimension(points, near) > SOLID else cls.SURFACE


def neighbors_among(n: int, usual: int) -> int:
    """Among few points in many dimensions, the usual number would reach all round a loop."""
    return int(np.clip(n // _PER_NEIGHBOR, _FEWEST, usual))
