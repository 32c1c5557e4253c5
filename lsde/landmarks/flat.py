"""The map of anchors that have nothing to unfold."""

import numpy as np

from lsde.arrays import Array
from lsde.extension import Extension
from lsde.fitting.alignment import align
from lsde.fitting.plan import Plan
from lsde.fitting.result import FittedMap
from lsde.fitting.settings import Settings
from lsde.fitting.unfolding import unfold
from lsde.graph.edges import Graph
from lsde.graph.flat import already_flat
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Points
from lsde.graph.spreading import spread
from lsde.landmarks.levels import landmark_count

_ALL = slice(None)


def map_if_flat(
    points: Points, rows: Array, graph: Graph, settings: Settings, linked: Array | slice = _ALL
) -> FittedMap | None:
    """The solve certifies the landmarks' shape, and every anchor keeps its own place.

    ``graph`` joins the anchors ``linked``. Unlike nearest neighbours, it tells layers apart.
    """
    if not settings.keeps_flat_data or graph.n == 1:
        return None
    if (flat := already_flat(points, graph.nearest(NEIGHBORS), linked)) is None:
        return None
    everyone, rank = np.arange(len(points)), flat.coordinates.shape[1]
    solved = spread(points, np.array(flat.corners), everyone, landmark_count(0, settings))
    landmarks = points.take(solved)
    plan = Plan.keeping(flat.coordinates[solved], landmarks, settings)
    unfolding = unfold(plan, rows[solved], landmarks)
    padded = np.pad(flat.coordinates, ((0, 0), (0, unfolding.coordinates.shape[1] - rank)))
    extension = Extension(points, align(padded, rank, solved, unfolding.coordinates)[0])
    return FittedMap(
        unfolding.covering("landmarks"), extension, rows, None, unfolding.width(settings)
    )
