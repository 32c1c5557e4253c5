"""The lengths that the outlier score measures of a row, given its nearest reference points."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, Rows

# The neighbours that a row's mean distance is taken over. They are many because real outliers come
# in groups, whose members must not vouch for each other.
SCORE_NEIGHBORS = 100
# The penalty on the affine weights that reach for a row, which keeps them from extrapolating far.
# Without it, twelve neighbours in few columns would reach any row, and every height would be zero.
_RIDGE = 0.02
# In that penalty, a neighbour's distance counts as at least this share of the farthest one's, so
# that a copy of the row cannot make the system singular.
_LEAST_RELATIVE_DISTANCE = 1e-3
# The penalty on a neighbour that is missing, which leaves it no weight.
_MISSING_PENALTY = 1e12
# These stand for a length of zero and for an infinite one, so that their logarithms are finite.
_TINY = 1e-150
_HUGE = 1e150


class Features(NamedTuple):
    """The logarithms of three lengths, each with an entry for every row measured."""

    sparseness: Array  # the mean distance to the row's nearest, capped as in ``log_sparseness``
    height: Array  # over the affine hull of its ``NEIGHBORS`` nearest
    distance: Array  # the plain mean distance to its ``SCORE_NEIGHBORS`` nearest

    @classmethod
    def of(cls, points: Points, queries: Rows, found: Neighbors) -> "Features":
        """Measure adapted rows whose nearest points are ``found``.

        A sparse graph gives only a sparseness, and constants for the rest.
        """
        if not points.complete:
            constant = np.full(len(found.indices), np.log(_TINY))
            return cls(log_sparseness(found), constant, constant)
        near = found.first(NEIGHBORS)
        height = _height_over_hull(points.gram(queries, *near), near.distances)
        distance = found.spacing(SCORE_NEIGHBORS).clip(_TINY)
        return cls(log_sparseness(found), np.log(height), np.log(distance))


def log_sparseness(found: Neighbors) -> Array:
    """Return the logarithm of each row's mean distance to its nearest, with the far ones capped.

    Past the first ``NEIGHBORS``, none counts as farther than it would be on a sheet as dense as
    those, where distance grows as the root of the rank. So a group that is as dense as the data
    passes for data, however small it is beside the rest.
    """
    relative_ranks = np.arange(1, found.indices.shape[1] + 1) / NEIGHBORS
    caps = found.first(NEIGHBORS).reach()[:, None] * np.sqrt(relative_ranks).clip(1)
    capped = np.where(np.isfinite(found.distances), np.minimum(found.distances, caps), np.inf)
    mean = Neighbors(found.indices, capped).spacing(SCORE_NEIGHBORS)
    is_alone = np.isinf(found.distances[:, :1]).all(axis=1)
    return np.log(np.where(is_alone, _HUGE, mean).clip(_TINY))


def _height_over_hull(gram: Array, distances: Array) -> Array:
    """Return each row's distance from the affine hull of its neighbours, with a ridge penalty.

    It is the root of the least |x - sum w_j x_j|^2 + ridge sum (w_j r_j)^2, over weights that add
    up to 1. ``gram`` holds the inner products of the offsets from the row x to its neighbours x_j,
    and ``distances`` their lengths r_j.
    """
    is_listed = np.isfinite(distances)
    radii = distances.max(axis=1, initial=_TINY, where=is_listed)
    relative_distances = (distances / radii[:, None]).clip(_LEAST_RELATIVE_DISTANCE)
    penalties = np.where(is_listed, _RIDGE * relative_distances**2, _MISSING_PENALTY)
    system = gram / radii[:, None, None] ** 2
    system *= is_listed[:, None] & is_listed[:, :, None]  # zero for the missing neighbours
    system += penalties[:, None] * np.eye(is_listed.shape[1])
    # The least w'Sw with sum w = 1 is 1 / sum(z), where Sz = 1.
    solution = np.linalg.solve(system, is_listed[..., None].astype(float))
    return radii / np.sqrt(solution.sum(axis=(1, 2)).clip(1e-300))


def with_copies(found: Neighbors, counts: Array, own: Array) -> Neighbors:
    """Return lists of the same length, in which a point appears once for each row it stands for.

    ``counts`` holds each point's number of rows. ``own`` is the point that each query is a copy of,
    or -1. That point comes first, once less often, as one of its rows is the query itself.
    """
    n, k = found.indices.shape
    indices = np.column_stack([own.clip(0), found.indices])
    distances = np.pad(found.distances, ((0, 0), (1, 0)))
    own_copies = np.where(own < 0, 0, counts[own] - 1)
    repeats = np.column_stack([own_copies, counts[found.indices]])
    # Cut the repeats short where a list reaches k entries.
    ends = repeats.cumsum(axis=1).clip(max=k)
    repeats = np.diff(ends, axis=1, prepend=0).ravel()
    return Neighbors(
        indices.ravel().repeat(repeats).reshape(n, k),
        distances.ravel().repeat(repeats).reshape(n, k),
    )
