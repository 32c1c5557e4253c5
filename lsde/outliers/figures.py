"""What the outlier score measures of a row, given its nearest reference points."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, Rows

WIDE = 100  # neighbours; real outliers come in groups, which must not vouch for each other
_RIDGE = 0.02  # the cost of the weights that reach a row, which keeps them from extrapolating far
_TINY, _HUGE = 1e-150, 1e150  # stand for no distance and no neighbour, so that logarithms exist


class Figures(NamedTuple):
    """The logarithms of three lengths, for each of some rows."""

    sparseness: Array  # ``distance``, but as if no neighbour lay beyond the row's own group
    height: Array  # over the affine hull of its 12 nearest
    distance: Array  # the mean, to its 100 nearest

    @classmethod
    def of(cls, points: Points, queries: Rows, found: Neighbors) -> "Figures":
        """Measure rows that have these nearest points. A sparse graph gives only a sparseness."""
        if not points.complete:
            nothing = np.full(len(found.indices), np.log(_TINY))
            return cls(log_sparseness(found), nothing, nothing)
        near = found.first(NEIGHBORS)
        height = _height(points.gram(queries, *near), near.distances)
        return cls(log_sparseness(found), *np.log([height, found.spacing(WIDE).clip(_TINY)]))


def log_sparseness(found: Neighbors) -> Array:
    """The logarithm of each row's mean distance to its nearest, within its own group.

    Past the twelfth, none counts as farther than it would be on a sheet of that density. So a group
    that is as dense as the data is data, however small it is beside the rest.
    """
    ranks = np.arange(1, found.indices.shape[1] + 1) / NEIGHBORS
    most = found.first(NEIGHBORS).reach()[:, None] * np.sqrt(ranks).clip(1)
    capped = np.where(np.isfinite(found.distances), np.minimum(found.distances, most), np.inf)
    mean = Neighbors(found.indices, capped).spacing(WIDE)
    is_alone = np.isinf(found.distances[:, :1]).all(axis=1)
    return np.log(np.where(is_alone, _HUGE, mean).clip(_TINY))


def _height(gram: Array, distances: Array) -> Array:
    """The least |x - sum w_j x_j|^2 + ridge sum (w_j r_j)^2 over weights that add up to 1, rooted.

    ``gram`` holds the inner products of the offsets from x to its neighbours x_j, at distances r_j.
    """
    known = np.isfinite(distances)
    unit = distances.max(axis=1, initial=_TINY, where=known)
    ridge = np.where(known, _RIDGE * (distances / unit[:, None]).clip(1e-3) ** 2, 1e12)
    system = gram / unit[:, None, None] ** 2 * known[:, None] * known[:, :, None]
    system += ridge[:, None] * np.eye(known.shape[1])
    weights = np.linalg.solve(system, known[..., None].astype(float))
    return unit / np.sqrt(weights.sum(axis=(1, 2)).clip(1e-300))


def with_copies(found: Neighbors, counts: Array, own: Array) -> Neighbors:
    """List each point once for each row that it stands for, after the query's ``own`` copies.

    ``own`` is the point that each query is a copy of, or -1. One of its rows is the query itself.
    """
    n, k = found.indices.shape
    indices = np.column_stack([own.clip(0), found.indices])
    distances = np.pad(found.distances, ((0, 0), (1, 0)))
    repeats = np.column_stack([np.where(own < 0, 0, counts[own] - 1), counts[found.indices]])
    repeats = np.diff(repeats.cumsum(axis=1).clip(max=k), axis=1, prepend=0).ravel()
    return Neighbors(*(a.ravel().repeat(repeats).reshape(n, k) for a in (indices, distances)))
