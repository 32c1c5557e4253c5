"""What kind of data some points are. It is measured once, and every later stage is told."""

from enum import Enum

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import SOLID_DIMENSION, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.neighbors.search import exact_neighbors

# The points in a sample that shows the data as a whole. It is quick to measure, and its
# neighbourhoods are wide enough for noise to count less than among all the rows.
OVERVIEW_POINTS = 1000
# The nearest neighbours that each row of a cloud is joined to. Landmarks' cells grow along these
# edges, and more would take chords across the cloud's bends.
CLOUD_NEIGHBORS = 5
# The nearest neighbours that may join the pieces which those edges leave. Pieces that so many do
# not join count as separate parts.
CLOUD_JOINING_NEIGHBORS = 10
# A small set gets one neighbour for every so many points, or they would reach all round a loop.
_POINTS_PER_NEIGHBOR = 25
# The neighbours that even the smallest set gets. With fewer, its graph falls apart more easily.
_FEWEST_NEIGHBORS = 4


class Geometry(Enum):
    """The kind of data, which decides the recipe that a fit follows."""

    SURFACE = "surface"  # a curve, a sheet or a solid, whose nearest neighbours may cross layers
    CLOUD = "cloud"  # with neighbourhoods of over three dimensions, and so no layers to cross
    GRAPH = "graph"  # only some distances are known, and those are the edges

    @classmethod
    def of(cls, points: Points, near: Neighbors) -> "Geometry":
        """Classify the points by the typical dimension of their neighbourhoods.

        A cloud must have many dimensions among all its rows and also in a sample of them, whose
        wider neighbourhoods owe less to noise.
        """
        near = near.first(NEIGHBORS)
        if not points.complete:
            return cls.GRAPH
        if len(points) == 1 or typical_dimension(points, near) <= SOLID_DIMENSION:
            return cls.SURFACE
        some = near.sample_by_density(OVERVIEW_POINTS)
        if len(some) == len(points):
            return cls.CLOUD
        sample = points.take(some)
        sample_near = exact_neighbors(sample, np.arange(len(some)), NEIGHBORS)
        return (
            cls.CLOUD if typical_dimension(sample, sample_near) > SOLID_DIMENSION else cls.SURFACE
        )


def neighbor_count_for(n: int, usual: int) -> int:
    """Return how many neighbours to take among n points: ``usual``, or fewer if n is small."""
    return int(np.clip(n // _POINTS_PER_NEIGHBOR, _FEWEST_NEIGHBORS, usual))
