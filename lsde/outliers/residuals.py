"""Measure rows against the tangent plane of their nearest reference points.

A *height* is a distance from that plane. The fit is robust, as the neighbours of a row may belong
to two layers of a folded sheet. Queries are rows that the points have adapted to their own form.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import fit_planes
from lsde.neighbors.duplicates import COINCIDENT
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, Rows, slices
from lsde.runtime.workers import Workers

# The rows that one task measures.
BLOCK_ROWS = 1024

# A neighbour's weight halves at the distance of the neighbour with this rank.
_HALF_WEIGHT_RANK = 4
# Beyond that it falls as this power of the distance, so that many neighbours have some say.
_GENTLE_POWER = 4
# The power in a second try, which leaves a say to hardly any but the very nearest.
_STEEP_POWER = 16
# The ``Residuals.roughness`` above which a plane gets that second try.
_MOST_ROUGHNESS = 0.15
# The second plane is taken if it has less than this share of the first one's roughness. Resting on
# fewer points, it fits them a little better in any case.
_CLEAR_GAIN = 0.5
# In a refit, a neighbour's weight halves at this multiple of the neighbours' median height.
_HALF_WEIGHT_HEIGHT = 1.5
# Beyond that it falls as this power of the height.
_HEIGHT_POWER = 4
# Caps on the ratios that are raised to those powers, which keep the weights within range.
_GREATEST_DISTANCE_RATIO = 1e3
_GREATEST_HEIGHT_RATIO = 1e2


class Residuals(NamedTuple):
    """The planes fitted around n rows, each to its k nearest reference points."""

    indices: Array  # (n, k): those points
    distances: Array  # (n, k): the distances to them
    weights: Array  # (n, k): their weights in the fit
    height: Array  # (n,): the row's own height
    heights: Array  # (n, k): the neighbours' heights

    @property
    def neighbors(self) -> Neighbors:
        return Neighbors(self.indices, self.distances)

    def take(self, rows: Array) -> "Residuals":
        return Residuals(*(array[rows] for array in self))

    def roughness(self, dimension: int) -> Array:
        """Return the greatest height of each row's few nearest, over the radius that holds them.

        They are one more than it takes to define a plane.
        """
        count = dimension + 2
        radii = self.neighbors.first(count).reach().clip(1e-150)
        return self.heights[:, :count].max(axis=1) / radii

    def median_nearby(self, values: Array) -> Array:
        """Return the median over each row's neighbours of a value that each reference point has."""
        is_listed = np.isfinite(self.distances)
        indices = np.where(is_listed, self.indices, self.indices[:, :1])
        return np.median(values[indices], axis=1)


def nearest_others(trusted: Points, queries: Rows, k: int) -> tuple[Neighbors, Array]:
    """Return each query's k nearest ``trusted`` points, and the point it coincides with, or -1.

    That point is not among the k, as a row must not vouch for itself.
    """
    found = Neighbors(*trusted.nearest(queries, min(k + 1, len(trusted))))
    usual_distance = np.median(found.first(NEIGHBORS + 1).distances, axis=1)
    usual_distance = np.where(np.isfinite(usual_distance), usual_distance, 0)
    coincides = found.distances[:, 0] <= COINCIDENT * usual_distance
    own = np.where(coincides, found.indices[:, 0], -1)

    # Move such a point to the end of its list, and mark it as missing.
    indices = np.where(coincides[:, None], np.roll(found.indices, -1, axis=1), found.indices)
    distances = np.where(coincides[:, None], np.roll(found.distances, -1, axis=1), found.distances)
    distances[coincides, -1] = np.inf
    return Neighbors(indices, distances).first(k), own


def closeness_weights(neighbors: Neighbors, power: int = _GENTLE_POWER) -> Array:
    """Return weights that favour near neighbours, as the far ones may belong to another layer."""
    scale = neighbors.first(_HALF_WEIGHT_RANK).reach()[:, None].clip(1e-150)
    ratios = (neighbors.distances / scale).clip(max=_GREATEST_DISTANCE_RATIO)
    return 1 / (1 + ratios**power)


def measure_residuals(
    reference: Points, queries: Rows, dimension: int, workers: Workers
) -> Residuals:
    """Find each query's nearest reference points, and fit a plane of this dimension to them."""
    blocks = [queries[block] for block in slices(queries.shape[0], BLOCK_ROWS)]
    parts = workers.map(_measure_block, (reference, dimension), blocks, "Screening")
    return Residuals(*map(np.concatenate, zip(*parts)))


def _measure_block(task: tuple[Points, int], queries: Rows) -> Residuals:
    reference, dimension = task
    found = nearest_others(reference, queries, NEIGHBORS)[0]
    return plane_residuals(reference, queries, found, dimension)


def plane_residuals(
    reference: Points, queries: Rows, found: Neighbors, dimension: int
) -> Residuals:
    """Fit a plane of this dimension to the reference points ``found`` for each query."""
    gram = reference.gram(queries, *found)
    residuals = _fit_robust_planes(gram, found, _GENTLE_POWER, dimension)

    # Where sampling is thin the neighbours span two layers, and only the nearest share a plane.
    roughness = residuals.roughness(dimension)
    rough = np.flatnonzero(roughness > _MOST_ROUGHNESS)
    refitted = _fit_robust_planes(gram[rough], found.take(rough), _STEEP_POWER, dimension)
    is_better = refitted.roughness(dimension) < _CLEAR_GAIN * roughness[rough]
    for array, refitted_array in zip(residuals, refitted):
        array[rough[is_better]] = refitted_array[is_better]
    return residuals


def _fit_robust_planes(gram: Array, found: Neighbors, power: int, dimension: int) -> Residuals:
    """Fit the planes, discount the neighbours that stand off them, and fit again.

    ``gram`` holds the inner products of the offsets from each query to its neighbours.
    """
    closeness = closeness_weights(found, power)
    heights = fit_planes(gram, closeness, dimension).heights
    median_height = np.median(heights, axis=1, keepdims=True).clip(1e-150)
    ratios = (heights / (_HALF_WEIGHT_HEIGHT * median_height)).clip(max=_GREATEST_HEIGHT_RATIO)
    weights = closeness / (1 + ratios**_HEIGHT_POWER)
    return Residuals(*found, weights, *fit_planes(gram, weights, dimension))
