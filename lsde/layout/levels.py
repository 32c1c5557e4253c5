"""Lay out many rows from coarse to fine: an eighth of them first, and then all for a few steps."""

import numpy as np
from scipy.spatial import cKDTree

from lsde.fitting.settings import Settings
from lsde.graph.indexed import indexed, is_worth_indexing
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import EuclideanPoints, Points
from lsde.graph.tangents import SOLID
from lsde.layout.descent import lay_out, settle_layout
from lsde.numerics.arrays import Array

_AT_ONCE = 30_000  # rows
_FACTOR = 8
_FINE_STEPS, _SETTLING_STEPS = 80, 30


def lay_out_by_levels(points: Points, outline: Array, near: Neighbors, settings: Settings) -> Array:
    n, verbose = len(points), settings.workers.verbose
    if n <= _AT_ONCE or not points.complete:
        return lay_out(outline, near, settings.separation, verbose)
    coarse = points.take(chosen := np.sort(near.spread_sample(n // _FACTOR + 1)))
    if (
        type(coarse) is EuclideanPoints
        and isinstance(coarse.rows, np.ndarray)
        and not settings.search.exact
        and is_worth_indexing(*coarse.rows.shape)
    ):
        coarse = indexed(coarse.rows, False, False, settings.seed, settings.workers.on_all_cores())
    nearest = settings.search.neighbors(coarse, near.indices.shape[1])
    above = lay_out_by_levels(coarse, outline[chosen], nearest, settings)
    parents = _parents(near, chosen)
    # The outline tells rows of one parent apart, and places those of a part that has none.
    start = outline.copy()
    known = parents >= 0
    start[known] = (
        above[parents[known]] + (outline[known] - outline[chosen[parents[known]]]) / _FACTOR
    )
    start[~known] = outline[~known] @ np.linalg.lstsq(outline[chosen], above)[0]
    return lay_out_from(start, outline, near, settings)


def lay_out_from(
    start: Array, outline: Array, near: Neighbors, settings: Settings, leeway: Array | None = None
) -> Array:
    """From a map that is nearly right. Neighbours on it become neighbours in memory."""
    order = cKDTree(start[:, :SOLID], balanced_tree=False).indices
    place, near = np.argsort(order), near.take(order)
    near, verbose = Neighbors(place[near.indices], near.distances), settings.workers.verbose
    steps, leeway = (_FINE_STEPS, None) if leeway is None else (_SETTLING_STEPS, leeway[order])
    return settle_layout(
        start[order], outline[order], near, settings.separation, steps, verbose, leeway
    )[place]


def _parents(near: Neighbors, chosen: Array) -> Array:
    """For each row a chosen one nearby, as its place among those, or -1 if none can be reached."""
    parents = np.full(len(near.indices), -1)
    parents[chosen] = np.arange(len(chosen))
    while len(orphans := np.flatnonzero(parents < 0)):
        offered = parents[near.indices[orphans]]
        parents[orphans] = offered[np.arange(len(orphans)), (offered >= 0).argmax(axis=1)]
        if (parents[orphans] < 0).all():
            break
    return parents
