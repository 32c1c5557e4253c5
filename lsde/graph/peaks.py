"""Order points by how much they stand out as peaks of density.

Unlike farthest-point sampling, where each choice rests on all before it, this judges every point by
itself. So one more row changes only a few of the first points. They are also typical rows, where in
many dimensions the farthest are the oddest.
"""

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array

_ISOLATED = 3  # times the spacing of a point's neighbours


def density_peaks(points: Points, near: Neighbors) -> Array:
    """First those whose nearest denser point is farthest, relative to their own spacing."""
    near = near.first(NEIGHBORS)
    spacing = near.spacing(NEIGHBORS)
    spacing[spacing == 0] = spacing.max()
    clearance = _to_denser(points, near, np.argsort(np.argsort(spacing, kind="stable")))
    # A far row is as far from a denser point as from any, but it is no peak.
    isolation = spacing / (_ISOLATED * np.median(spacing[near.indices], axis=1))
    return np.argsort(-clearance / spacing / isolation.clip(1), kind="stable")


def _to_denser(points: Points, near: Neighbors, rank: Array) -> Array:
    """A point that is denser than all its neighbours looks among the others that are."""
    denser = rank[near.indices] < rank[:, None]
    clearance = near.distances.min(axis=1, initial=np.inf, where=denser)
    if len(peaks := np.flatnonzero(np.isinf(clearance))) > 1:
        points, count = points.take(peaks), len(peaks)
        near = exact_neighbors(points, np.arange(count), min(NEIGHBORS, count - 1))
        clearance[peaks] = _to_denser(points, near, rank[peaks])
    return clearance
