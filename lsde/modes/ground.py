"""The points that a solve may use: distinct, and if asked for, screened."""

from typing import NamedTuple

import numpy as np

from lsde.arrays import Array
from lsde.graph.duplicates import merge_duplicates
from lsde.graph.neighbors import Neighbors
from lsde.graph.outliers import Screen, screen_points
from lsde.graph.points import Points
from lsde.graph.survey import NEIGHBORS
from lsde.modes.settings import Settings


class Ground(NamedTuple):
    points: Points
    neighbors: Neighbors
    rows: Array  # the first input row of each point
    groups: Array  # the point of each input row, or -1 for an outlier
    scores: Array | None  # of each input row
    screen: Screen | None


def clear_ground(points: Points, settings: Settings) -> Ground:
    k = max(NEIGHBORS, settings.n_neighbors or 0)
    points, neighbors, rows, groups = merge_duplicates(points, k, settings.search)
    if not settings.robust:
        return Ground(points, neighbors, rows, groups, None, None)
    inliers, neighbors, scores, screen = screen_points(points, neighbors, settings.search.workers)
    number = np.full(len(points), -1)
    number[inliers] = np.arange(len(inliers))
    return Ground(
        points.take(inliers), neighbors, rows[inliers], number[groups], scores[groups], screen
    )
