"""Tell the points of a manifold from those off it, and its true edges from those that leave it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsde.arrays import Array, Rows, slices
from lsde.graph.components import label_components
from lsde.graph.neighbors import NEIGHBORS, Neighbors, Search
from lsde.graph.points import Points
from lsde.graph.tangents import STEEP, local_dimension, step_from_plane
from lsde.outliers.residuals import Residuals, closeness, measure_block, measure_rows
from lsde.parallel.workers import Workers

CONFIDENT = 0.7  # a score low enough for a row to carry the map
_CROWDED = 0.65  # share of the points that is trusted at first for being crowded
_FLAT = 0.2  # others are trusted at first if they are this close to a plane, relative to its size
_PASSES = 3
_DEVIATIONS = 4  # how far above the usual height a point may lie
_HARMLESS = 0.15  # a height that is always allowed, relative to the neighbourhood's radius
_DISOWNED = 0.2  # share of a point's neighbours whose planes it may leave
_SCRAP = 0.02  # share of the points below which a separate component is not part of the manifold


@dataclass(frozen=True)
class Screen:
    """For each point of a set, how far from its plane and its neighbours a row nearby may lie."""

    dimension: int
    heights: Array
    gaps: Array

    @classmethod
    def calibrate(cls, points: Points, dimension: int, workers: Workers) -> "Screen":
        return cls.from_residuals(measure_rows(points, points.rows, dimension, workers), dimension)

    @classmethod
    def from_residuals(cls, own: Residuals, dimension: int) -> "Screen":
        reach = own.typical(own.neighbors.reach()).clip(1e-150)
        usual = np.maximum(own.typical(own.height), 1e-3 * reach)
        # Heights scatter widely where curvature makes them, narrowly where many noisy columns do.
        middle, upper = np.quantile(own.height / usual, [0.5, 0.84])
        heights = np.maximum(usual * (middle + _DEVIATIONS * (upper - middle)), _HARMLESS * reach)
        # Without the ceiling, scattered far points would pass as a thinly sampled surface.
        return cls(dimension, heights, 2 * reach.clip(max=3 * np.median(reach)))

    def take(self, indices: Array) -> "Screen":
        return Screen(self.dimension, self.heights[indices], self.gaps[indices])

    def score(self, points: Points, queries: Rows) -> Array:
        """Above 1 for an outlier. ``points`` are those the screen was calibrated on."""
        blocks = (queries[block] for block in slices(queries.shape[0], 2048))
        return np.concatenate(
            [self.judge(measure_block((points, self.dimension), b)) for b in blocks]
        )

    def judge(self, residuals: Residuals) -> Array:
        off_plane = residuals.height / residuals.typical(self.heights)
        return np.maximum(
            off_plane, residuals.neighbors.first(3).reach() / residuals.typical(self.gaps)
        )


class Verdict(NamedTuple):
    inliers: Array  # indices
    neighbors: Neighbors  # among the inliers, without false edges
    scores: Array  # of all points; above 1 exactly for the outliers
    screen: Screen  # for the inliers


def screen_points(points: Points, neighbors: Neighbors, workers: Workers) -> Verdict:
    """Start from points that are surely inliers, and let the planes through them judge all."""
    n, k = neighbors.indices.shape
    if n <= 2 * NEIGHBORS:
        return _screen_few(neighbors)
    trusted, dimension = _sure_inliers(points, neighbors, workers)
    for _ in range(_PASSES):
        residuals = measure_rows(
            points.take(trusted), points.queries_for(trusted), dimension, workers
        )
        scores = Screen.from_residuals(residuals.take(trusted), dimension).judge(residuals)
        trusted = np.flatnonzero(scores <= max(1, np.median(scores)))
    edges = _inspect_edges(points.take(trusted), dimension, workers)
    votes = closeness(edges.neighbors)
    owned = (votes * edges.disowned).sum(axis=1) <= _DISOWNED * votes.sum(axis=1)
    if NEIGHBORS < owned.sum() < len(owned):
        trusted = trusted[owned]
        edges = _inspect_edges(points.take(trusted), dimension, workers)
    kept, neighbors = _drop_scraps(edges.neighbors.without(edges.leaves | edges.disowned))
    if k > NEIGHBORS:
        neighbors = _widen(
            points.take(trusted[kept]), neighbors, edges.screen.take(kept), k, workers
        )
    inlier = np.isin(np.arange(n), trusted[kept])
    scores = np.where(inlier, scores.clip(max=1), scores.clip(1 + 1e-6))
    return Verdict(trusted[kept], neighbors, scores, edges.screen.take(kept))


def _screen_few(neighbors: Neighbors) -> Verdict:
    """So few points show no surface. All are kept, and new rows are judged by distance alone."""
    n, reach = len(neighbors.indices), neighbors.first(3).reach()
    allowed = np.full(n, 2 * neighbors.reach().max() or 1.0)
    return Verdict(np.arange(n), neighbors, reach / allowed, Screen(1, allowed, allowed))


def _sure_inliers(points: Points, neighbors: Neighbors, workers: Workers) -> tuple[Array, int]:
    """The points that are crowded or lie flat, and the dimension of their neighbourhoods."""
    reach = neighbors.first(6).reach()
    sparseness = reach / np.quantile(reach[neighbors.indices], 0.25, axis=1)
    crowded = sparseness <= np.quantile(sparseness, _CROWDED)
    # Evenly spaced ranks pick a sample that does not depend on the order of the rows.
    some = np.argsort(sparseness)[: crowded.sum() : len(points) // 400 + 1]
    sample = neighbors.take(some)
    dimension = local_dimension(points.gram(points.rows[some], *sample), closeness(sample))
    residuals = measure_rows(points, points.rows, dimension, workers)
    flat = np.maximum(residuals.roughness(dimension), residuals.height / reach) < _FLAT
    return np.flatnonzero(crowded | flat), dimension


class _Edges(NamedTuple):
    neighbors: Neighbors
    leaves: Array  # whether each edge rises steeply from the plane at its own end
    disowned: Array  # and at its far end
    screen: Screen


def _inspect_edges(points: Points, dimension: int, workers: Workers) -> _Edges:
    residuals = measure_rows(points, points.rows, dimension, workers)
    screen, own = Screen.from_residuals(residuals, dimension), np.arange(len(points))[:, None]

    def steep(start: Array, heights: Array, slopes: Array) -> Array:
        return (heights > 1.5 * screen.heights[start]) & (slopes > STEEP)

    leaves = steep(own, residuals.heights, residuals.slopes)
    reverse = residuals.indices[residuals.indices] == own[:, :, None]
    disowned = (reverse & leaves[residuals.indices]).any(axis=2)
    i, column = np.nonzero(~reverse.any(axis=2) & np.isfinite(residuals.distances))
    if len(i):
        pairs = np.column_stack([residuals.indices[i, column], i])
        step = step_from_plane(points, residuals.neighbors, residuals.weights, dimension, pairs)
        disowned[i, column] = steep(pairs[:, 0], *step)
    return _Edges(residuals.neighbors, leaves, disowned, screen)


def _widen(points: Points, near: Neighbors, screen: Screen, k: int, workers: Workers) -> Neighbors:
    """Add the neighbours beyond those that the planes were fitted to, if they stay in the plane."""
    wide = Search(workers=workers).neighbors(points, k)
    far = Neighbors(wide.indices[:, NEIGHBORS:], wide.distances[:, NEIGHBORS:])
    pairs, weights = far.pairs()[0], closeness(near)
    if not len(pairs):
        return near
    heights, slopes = step_from_plane(points, near, weights, screen.dimension, pairs)
    leaves = (heights > 1.5 * screen.heights[pairs[:, 0]]) & (slopes > STEEP)
    both = Neighbors(*map(np.hstack, zip(near, far.without(leaves.reshape(far.indices.shape)))))
    return both.without(np.isinf(both.distances))


def _drop_scraps(neighbors: Neighbors) -> tuple[Array, Neighbors]:
    """Remove the small components that are left once false edges are gone."""
    n = len(neighbors.indices)
    labels = label_components(n, neighbors.pairs()[0])
    sizes = np.bincount(labels)
    keep = sizes[labels] >= min(sizes.max(), max(NEIGHBORS, _SCRAP * n))
    renumbered = (keep.cumsum() - 1).clip(0)[neighbors.indices[keep]]
    return np.flatnonzero(keep), Neighbors(renumbered, neighbors.distances[keep])
