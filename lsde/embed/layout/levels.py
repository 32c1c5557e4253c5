"""Lay out many rows from coarse to fine: an eighth of them first, and then all for a few steps."""

import numpy as np
from scipy.spatial import cKDTree

from lsde.data.points import Points
from lsde.embed.layout.descent import lay_out, settle_layout
from lsde.graph.tangents import SOLID
from lsde.neighbors.lists import Neighbors
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array

_AT_ONCE = 30_000  # rows
_FACTOR = 8
_FINE_STEPS, _SETTLING_STEPS = 80, 30


def lay_out_by_levels(
    points: Points, outline: Array, near: Neighbors, separation: float, search: Search
) -> Array:
    n, verbose = len(points), search.workers.verbose
    if len(points.sample(_AT_ONCE, 0)) == n:
        return lay_out(outline, near, separation, verbose)
    chosen = np.sort(near.spread_sample(n // _FACTOR + 1))
    coarse = search.indexed(points.take(chosen))
    nearest = search.neighbors(coarse, near.indices.shape[1])
    above = lay_out_by_levels(coarse, outline[chosen], nearest, separation, search)
    parents = _parents(near, chosen)
    # The outline tells rows of one parent apart, and places those of a part that has none.
    start = outline.copy()
    known = parents >= 0
    start[known] = (
        above[parents[known]] + (outline[known] - outline[chosen[parents[known]]]) / _FACTOR
    )
    start[~known] = outline[~known] @ np.linalg.lstsq(outline[chosen], above)[0]
    return lay_out_from(start, outline, near, separation, verbose)


def lay_out_from(
    start: Array,
    outline: Array,
    near: Neighbors,
    separation: float,
    verbose: bool,
    leeway: Array | None = None,
) -> Array:
    """From a map that is nearly right. Neighbours on it become neighbours in memory."""
    order = cKDTree(start[:, :SOLID], balanced_tree=False).indices
    place, near = np.argsort(order), near.take(order)
    near = Neighbors(place[near.indices], near.distances)
    steps, leeway = (_FINE_STEPS, None) if leeway is None else (_SETTLING_STEPS, leeway[order])
    return settle_layout(start[order], outline[order], near, separation, steps, verbose, leeway)[
        place
    ]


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
