"""Measure rows against the plane through their nearest trusted points."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import fit_planes
from lsde.neighbors.duplicates import COINCIDENT
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, Rows, slices
from lsde.runtime.workers import Workers

THIN = 0.15  # a height that does no harm, relative to the neighbourhood's radius
_ROUGH = 0.15
BLOCK_ROWS = 1024


class Residuals(NamedTuple):
    indices: Array
    distances: Array
    weights: Array  # each neighbour's say in the plane
    height: Array  # of the row over that plane
    heights: Array  # of each neighbour

    @property
    def neighbors(self) -> Neighbors:
        return Neighbors(self.indices, self.distances)

    def take(self, rows: Array) -> "Residuals":
        return Residuals(*(figures[rows] for figures in self))

    def roughness(self, dimension: int) -> Array:
        """How far the few nearest neighbours stand off the plane, relative to their distance."""
        few = dimension + 2
        return self.heights[:, :few].max(axis=1) / self.neighbors.first(few).reach().clip(1e-150)

    def typical(self, values: Array) -> Array:
        """The median, over each row's neighbours, of a figure that the trusted points have."""
        present = np.isfinite(self.distances)
        return np.median(values[np.where(present, self.indices, self.indices[:, :1])], axis=1)


def closeness(neighbors: Neighbors, power: int = 4) -> Array:
    """Weights that favour near neighbours, as the far ones may belong to another layer."""
    scale = neighbors.first(4).reach()[:, None].clip(1e-150)
    return 1 / (1 + (neighbors.distances / scale).clip(max=1e3) ** power)


def measure_rows(trusted: Points, queries: Rows, dimension: int, workers: Workers) -> Residuals:
    blocks = [queries[block] for block in slices(queries.shape[0], BLOCK_ROWS)]
    parts = workers.map(measure_block, (trusted, dimension), blocks, "Screening")
    return Residuals(*map(np.concatenate, zip(*parts)))


def nearest_others(trusted: Points, queries: Rows, k: int) -> tuple[Neighbors, Array]:
    """Find each query's k nearest, and the point that it is itself, or -1.

    That point is not among the k, as a row must not vouch for itself.
    """
    found = Neighbors(*trusted.nearest(queries, min(k + 1, len(trusted))))
    usual = np.median(found.first(NEIGHBORS + 1).distances, axis=1)
    is_trusted = found.distances[:, 0] <= COINCIDENT * np.where(np.isfinite(usual), usual, 0)
    own = np.where(is_trusted, found.indices[:, 0], -1)
    shifted = (np.roll(a, -1, axis=1) for a in found)
    found = Neighbors(*(np.where(is_trusted[:, None], b, a) for a, b in zip(found, shifted)))
    found.distances[is_trusted, -1] = np.inf
    return found.first(k), own


def measure_block(task: tuple[Points, int], queries: Rows) -> Residuals:
    trusted, dimension = task
    found = nearest_others(trusted, queries, NEIGHBORS)[0]
    return measure_against(trusted, queries, found, dimension)


def measure_against(trusted: Points, queries: Rows, found: Neighbors, dimension: int) -> Residuals:
    gram = trusted.gram(queries, *found)
    residuals = _fit(gram, found, 4, dimension)
    # Where sampling is thin the neighbours span two layers, and only the nearest share a plane.
    roughness = residuals.roughness(dimension)
    rough = np.flatnonzero(roughness > _ROUGH)
    narrow = _fit(gram[rough], residuals.take(rough).neighbors, 16, dimension)
    flatter = narrow.roughness(dimension) < roughness[rough] / 2
    for figures, narrow_figures in zip(residuals, narrow):
        figures[rough[flatter]] = narrow_figures[flatter]
    return residuals


def _fit(gram: Array, found: Neighbors, power: int, dimension: int) -> Residuals:
    """Fit, discount the neighbours that stand off the plane, and fit again."""
    prior = closeness(found, power)
    heights = fit_planes(gram, prior, dimension).heights
    usual = np.median(heights, axis=1, keepdims=True).clip(1e-150)
    weights = prior / (1 + (heights / (1.5 * usual)).clip(max=1e2) ** 4)
    return Residuals(*found, weights, *fit_planes(gram, weights, dimension))
