"""Outliers that are so many, or so close together, that they would set the limits themselves."""

import numpy as np

from lsde.data.points import Points
from lsde.graph.farthest import nearest_of
from lsde.neighbors.lists import Neighbors
from lsde.outliers.figures import log_sparseness
from lsde.runtime.arrays import Array, Rows

_BULK, _FAR_OFF = 0.9, 50  # the share of the points that give the data's radius, and so many radii
_CANDIDATES = 15  # for its centre
_QUARTILES, _LEAST_MARGIN, _RISES = 3, 0.4, 15  # as for the score's limits, but tighter
_MOST, _MANY = 0.45, 0.08  # shares of the points: that may be clutter, and that widen the limits
_SELF_MADE = 1.6  # a point that is this much nearer to its own kind belongs with them
_ASKED = 200  # points that stand for all of that kind


def are_far_off(points: Points, queries: Rows) -> Array:
    """Whether each lies many times farther from the bulk of the points than that is wide."""
    some = np.linspace(0, len(points) - 1, _CANDIDATES).astype(np.intp)
    apart = points.between(*np.meshgrid(some, some))
    centre = some[[np.median(apart, axis=1).argmin()]]
    radius = np.quantile(nearest_of(points, centre)[1], _BULK, method="lower")
    return points.take(centre).nearest(queries, 1)[1][:, 0] > _FAR_OFF * radius


def are_clutter(points: Points, near: Neighbors) -> Array:
    """A separate population that is both sparser than the rest and of more dimensions.

    Counted as ordinary, it would set the limits itself. A loose cluster is no such thing, as its
    points are much nearer to each other than to the rest.
    """
    logarithms = np.log(near.distances.clip(1e-150))
    dimension = 1 / (logarithms[:, -1:] - logarithms).mean(axis=1).clip(1e-3)  # Levina and Bickel
    diffuse = np.log(dimension) + log_sparseness(near) / 2
    limit = np.quantile(diffuse, 1 - _MOST)
    for _ in range(_RISES):  # from below, so as to stop in the gap
        middle, high = np.quantile(diffuse[diffuse <= limit], [0.5, 0.75])
        limit = middle + max(_QUARTILES * (high - middle), _LEAST_MARGIN)
    if (beyond := diffuse > limit).mean() < _MANY:
        return np.zeros(len(points), bool)
    # A mere tail is wider than it is far from the limit.
    low, middle, high = np.quantile(diffuse[beyond], [0.25, 0.5, 0.75])
    asked = np.flatnonzero(beyond)[:: beyond.sum() // _ASKED + 1]
    to_the_rest = nearest_of(points, np.flatnonzero(~beyond), asked)[1] / near.distances[asked, 0]
    return beyond & (high - low < middle - limit) & (np.median(to_the_rest) < _SELF_MADE)
