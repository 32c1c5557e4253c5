"""Tell the points of a manifold from those off it, and its true edges from those that leave it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsde.arrays import Array, Rows, slices
from lsde.graph.components import label_components
from lsde.graph.duplicates import COINCIDENT
from lsde.graph.neighbors import Neighbors, Search
from lsde.graph.points import Points
from lsde.graph.tangents import Plane, fit_planes, local_dimension, step_from_plane

NEIGHBORS = 12
T=dict(vote=.15,cap=1e9,floor=.15,spread=4,gap=2.,slope=.5,edge=1.5,passes=4,keep=.65,cut=1.5,pw=1,small=.02)
_BLOCK_ROWS = 2048


class _Survey(NamedTuple):
    """Rows measured against their nearest trusted points."""

    indices: Array
    distances: Array
    weights: Array  # each neighbour's say in the plane
    height: Array
    heights: Array
    slopes: Array

    @property
    def neighbors(self) -> Neighbors:
        return Neighbors(self.indices, self.distances)

    @property
    def gap(self) -> Array:
        return self.neighbors.first(3).reach()

    def typical(self, values: Array) -> Array:
        """The median of a figure over each row's neighbours."""
        present = np.isfinite(self.distances)
        return np.median(values[np.where(present, self.indices, self.indices[:, :1])], axis=1)


def _nearest_others(points: Points, queries: Rows) -> Neighbors:
    """A query that is one of the points must not vouch for itself."""
    found = Neighbors(*points.nearest(queries, min(NEIGHBORS + 1, len(points))))
    itself = found.distances <= COINCIDENT * found.reach()[:, None]
    return found.without(itself & (np.arange(itself.shape[1]) == 0)).first(NEIGHBORS)


def _closeness(distances: Array) -> Array:
    """Near neighbours count more, as the far ones may belong to another layer."""
    scale = Neighbors(distances, distances).first(4).reach()[:, None].clip(1e-150)
    return 1 / (1 + (distances / scale).clip(max=1e3) ** (4*T['pw']))


def _survey_block(task: tuple[Points, int], queries: Rows) -> _Survey:
    points, dimension = task
    found = _nearest_others(points, queries)
    gram, weights = points.gram(queries, *found), _closeness(found.distances)
    plane: Plane = fit_planes(gram, weights, dimension)
    usual = np.median(plane.heights, axis=1, keepdims=True).clip(1e-150)
    weights = weights / (1 + (plane.heights / (T['cut'] * usual)).clip(max=1e2) ** 4)
    return _Survey(*found, weights, *fit_planes(gram, weights, dimension))


def _survey(points: Points, queries: Rows, dimension: int, search: Search) -> _Survey:
    blocks = [queries[block] for block in slices(queries.shape[0], _BLOCK_ROWS)]
    parts = search.workers.map(_survey_block, (points, dimension), blocks, "Screening")
    return _Survey(*map(np.concatenate, zip(*parts)))


@dataclass(frozen=True)
class Screen:
    """For each point of a set, how far from its plane and its neighbours a row nearby may lie."""

    dimension: int
    heights: Array
    gaps: Array

    @classmethod
    def calibrate(cls, points: Points, dimension: int, search: Search) -> "Screen":
        return cls._from_survey(_survey(points, points.rows, dimension, search), dimension)

    @classmethod
    def _from_survey(cls, own: _Survey, dimension: int) -> "Screen":
        reach = own.typical(own.neighbors.reach()).clip(1e-150)
        usual = np.maximum(own.typical(own.height), 1e-3 * reach)
        # Heights scatter widely where curvature makes them and narrowly where many noisy columns do.
        middle, upper = np.quantile(own.height / usual, [0.5, 0.84])
        heights = np.maximum(usual * (middle + T['spread'] * (upper - middle)), T['floor'] * reach)
        return cls(dimension, heights, T['gap'] * reach.clip(max=3 * np.median(reach)))

    def take(self, indices: Array) -> "Screen":
        return Screen(self.dimension, self.heights[indices], self.gaps[indices])

    def score(self, points: Points, queries: Rows) -> Array:
        """Above 1 for an outlier. ``points`` are those the screen was calibrated on."""
        return self._score(_survey_block((points, self.dimension), queries))

    def _score(self, survey: _Survey) -> Array:
        off_plane = survey.height / survey.typical(self.heights)
        return np.maximum(off_plane, survey.gap / survey.typical(self.gaps))


class Verdict(NamedTuple):
    inliers: Array  # indices
    neighbors: Neighbors  # among the inliers, without false edges
    scores: Array  # of all points; above 1 exactly for the outliers
    screen: Screen  # for the inliers


def screen_points(points: Points, neighbors: Neighbors, search: Search) -> Verdict:
    """Start from the crowded points, and let the planes through them admit or reject all others."""
    n = len(points)
    if n <= 2 * NEIGHBORS:  # too few to tell a surface from the rest
        lenient = np.full(n, 1 + 2 * neighbors.reach().max())
        return Verdict(np.arange(n), neighbors, np.zeros(n), Screen(1, lenient, lenient))
    reach = neighbors.first(6).reach()
    around = np.sort(reach[neighbors.indices], axis=1)[:, neighbors.indices.shape[1] // 4]
    sparseness = reach / around.clip(1e-150)
    trusted = np.flatnonzero(sparseness <= np.quantile(sparseness, T['keep']))
    some = trusted[:: len(trusted) // 300 + 1]
    sample = Neighbors(*(a[some] for a in neighbors))
    gram = points.gram(points.rows[some], *sample)
    dimension = local_dimension(gram, _closeness(sample.distances))
    for _ in range(T['passes']):
        core = points.take(trusted)
        survey = _survey(core, points.queries_for(trusted), dimension, search)
        screen = Screen._from_survey(_Survey(*(a[trusted] for a in survey)), dimension)
        scores = screen._score(survey)
        passed = np.flatnonzero(scores <= max(1, np.median(scores)))
        if np.array_equal(passed, trusted):
            break
        trusted = passed
    core = points.take(trusted)
    survey, screen, leaves, disowned = _inspect_edges(core, dimension, search)
    votes = _closeness(survey.distances)
    owned = (votes * disowned).sum(axis=1) <= T['vote'] * votes.sum(axis=1)
    if NEIGHBORS < owned.sum() < len(owned):
        trusted = trusted[owned]
        survey, screen, leaves, disowned = _inspect_edges(core.take(np.flatnonzero(owned)), dimension, search)
    kept, neighbors = _drop_scraps(survey.neighbors.without(leaves | disowned))
    inlier = np.isin(np.arange(n), trusted[kept])
    scores = np.where(inlier, scores.clip(max=1), scores.clip(1 + 1e-6))
    return Verdict(trusted[kept], neighbors, scores, screen.take(kept))


def _inspect_edges(
    points: Points, dimension: int, search: Search
) -> tuple[_Survey, Screen, Array, Array]:
    """Which edges rise steeply from the plane at their own end, and which at their far end."""
    survey = _survey(points, points.rows, dimension, search)
    screen, own = Screen._from_survey(survey, dimension), np.arange(len(points))[:, None]

    def steep(start: Array, heights: Array, slopes: Array) -> Array:
        return (heights > T['edge'] * screen.heights[start]) & (slopes > T['slope'])

    leaves = steep(own, survey.heights, survey.slopes)
    reverse = survey.indices[survey.indices] == own[:, :, None]
    disowned = (reverse & leaves[survey.indices]).any(axis=2)
    i, column = np.nonzero(~reverse.any(axis=2) & np.isfinite(survey.distances))
    if len(i):
        pairs = np.column_stack([survey.indices[i, column], i])
        step = step_from_plane(points, survey.neighbors, survey.weights, dimension, pairs)
        disowned[i, column] = steep(pairs[:, 0], *step)
    return survey, screen, leaves, disowned


def _drop_scraps(neighbors: Neighbors) -> tuple[Array, Neighbors]:
    """Remove the small components that are left once false edges are gone."""
    n = len(neighbors.indices)
    labels = label_components(n, neighbors.pairs()[0])
    sizes = np.bincount(labels)
    keep = sizes[labels] >= min(sizes.max(), max(NEIGHBORS, T['small'] * n))
    renumbered = (keep.cumsum() - 1).clip(0)[neighbors.indices[keep]]
    return np.flatnonzero(keep), Neighbors(renumbered, neighbors.distances[keep])
