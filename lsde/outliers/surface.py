"""Grow a surface outwards from its flattest points.

Clutter and chains support each other, but never lie on that surface. Neither do rough or sparse
parts of real data, so whatever is left out is only a suspect.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import fit_planes, local_dimension
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.outliers.residuals import THIN, Residuals, closeness, measure_rows
from lsde.outliers.screen import Screen
from lsde.outliers.steep_edges import Edges, inspect_edges
from lsde.runtime.arrays import Array, label_components
from lsde.runtime.workers import Workers

_CROWDED = 0.65  # share of the points that may be seeds, being the densest of their surroundings
_FLATTEST = 0.7  # share of those that are
_MOST_PASSES = 12
_SETTLED = 0.005  # share of the points that a last pass may add
_STEEP_SHARE = 0.2  # share of a point's neighbours whose planes it may leave
_CREASED = 1  # false edges; a point with more lies on a crease
_RIM = 3  # points; so small a piece belongs to the one beside it
_SCRAP = 0.02  # share of the points below which a separate piece is suspect


class Surface(NamedTuple):
    members: Array
    edges: Edges  # among the members
    residuals: Residuals  # of all points
    scores: Array

    @property
    def thin(self) -> bool:
        """Whether it has layers to tie. On curves and in rough data, stray rows close its loops."""
        own = self.residuals.take(self.members)
        flat = np.median(own.height / own.neighbors.reach()) <= THIN
        return bool(flat) and self.edges.screen.dimension > 1

    @property
    def suspects(self) -> Array:
        return ~np.isin(np.arange(len(self.scores)), self.members)


def seeds_and_dimension(points: Points, neighbors: Neighbors) -> tuple[Array, int]:
    """Points that are surely inliers, and the dimension of their neighbourhoods."""
    near, reach = neighbors.first(NEIGHBORS), neighbors.first(6).reach()
    sparseness = reach / np.quantile(reach[near.indices], 0.25, axis=1)
    crowded = np.argsort(sparseness)[: int(_CROWDED * len(points))]
    near = near.take(crowded)
    gram = points.gram(points.rows[crowded], *near)
    # Evenly spaced ranks pick a sample that does not depend on the order of the rows.
    some = np.arange(len(crowded))[:: len(points) // 400 + 1]
    dimension = local_dimension(gram[some], closeness(near.take(some)))
    plane = fit_planes(gram, np.ones(near.indices.shape), dimension)
    roughness = (np.median(plane.heights, axis=1) + plane.height) / near.distances.mean(axis=1)
    count = max(NEIGHBORS + 1, int(_FLATTEST * len(crowded)))
    return np.sort(crowded[np.argsort(roughness, kind="stable")[:count]]), dimension


def grow_surface(points: Points, seeds: Array, dimension: int, workers: Workers) -> Surface:
    members = _pruned(points, seeds, dimension, workers)
    for _ in range(_MOST_PASSES):
        trusted = points.take(members)
        residuals = measure_rows(trusted, points.queries_for(members), dimension, workers)
        scores = Screen.from_residuals(trusted, residuals.take(members), dimension).judge(residuals)
        passed = np.flatnonzero(scores <= max(1, np.median(scores)))
        members = _pruned(points, passed, dimension, workers)
        if len(members) - len(trusted) <= _SETTLED * len(points):
            break
    edges = inspect_edges(points.take(members), dimension, workers)
    return Surface(members, edges, residuals, scores)


def _pruned(points: Points, members: Array, dimension: int, workers: Workers) -> Array:
    """Without those that leave their neighbours' planes, and without small pieces.

    Pieces end at creases, or a wall of chains between two layers would count as part of both.
    """
    edges = inspect_edges(points.take(members), dimension, workers)
    level, pairs = edges.steep_share <= _STEEP_SHARE, edges.true.pairs()[0]
    pairs = pairs[level[pairs].all(axis=1)]
    smooth = (edges.leaves | edges.arrives).sum(axis=1) <= _CREASED
    labels = label_components(len(members), pairs[smooth[pairs].all(axis=1)])
    sizes = np.bincount(labels)[labels]
    kept = sizes > max(NEIGHBORS, _SCRAP * len(members))
    kept[pairs[kept[pairs[:, 1]] & (sizes[pairs[:, 0]] <= _RIM), 0]] = True
    return members[kept] if kept.any() else members
