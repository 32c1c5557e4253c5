"""Rough and sparse regions that a surface leaves out, although their rows agree."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.graph.edges import unique_edges
from lsde.neighbors.lists import NEIGHBORS
from lsde.outliers.residuals import Residuals, measure_rows
from lsde.outliers.surface import Surface
from lsde.runtime.arrays import Array, adjacency, label_components
from lsde.runtime.workers import Workers

_USUAL = 0.9  # the quantile of the surface's thickness and spacing that suspects are held to
THICKER = 1.6  # clutter stands at least this much farther off its own planes than the surface does
_NEAR_MISS = 3  # a strict score
_CHAIN = 4 * NEIGHBORS  # rows; a larger group is data wherever it leads
_DETOUR = 3  # a bridge's ends are this many times farther apart along the surface


def in_sound_groups(points: Points, own: Residuals, surface: Surface, workers: Workers) -> Array:
    """Which suspects belong to a region of them that is about as smooth as the surface.

    ``own`` measures each point against all the others. A region may be a little rougher if it is
    as dense. Clutter is both rough and sparse.
    """
    n, suspect, close = len(points), surface.suspects, own.neighbors.first(NEIGHBORS // 2)
    inside, pairs = suspect & (suspect[own.indices].mean(axis=1) >= 0.5), close.pairs()[0]
    groups = label_components(n, pairs[inside[pairs].all(axis=1)])
    if not len(large := np.flatnonzero(np.bincount(groups) > NEIGHBORS)):
        return np.zeros(n, bool)
    # Measured among themselves, or a thinly sampled layer would take its planes from the next.
    alone = points.take(np.flatnonzero(suspect))
    found = measure_rows(alone, alone.rows, surface.edges.screen.dimension, workers)
    rough, sparse = (
        ndimage.median(figure(found), groups[suspect], large) / _usual(figure, surface)
        for figure in (Residuals.thickness, lambda residuals: residuals.neighbors.reach())
    )
    sound = np.isin(groups, large[(rough <= 1) | (rough * sparse <= THICKER)])
    return suspect & (sound | sound[close.indices].any(axis=1))


def near_misses(own: Residuals, surface: Surface) -> Array:
    """Which suspects lie close to the surface, with the suspects around them, in a smooth place."""
    company, thickness = surface.suspects[own.indices], own.thickness()
    shared = (thickness + (thickness[own.indices] * company).sum(axis=1)) / (
        1 + company.sum(axis=1)
    )
    return (
        surface.suspects
        & (surface.scores <= _NEAR_MISS)
        & (shared <= _usual(Residuals.thickness, surface))
    )


def _usual(figure: Callable[[Residuals], Array], surface: Surface) -> float:
    return float(np.quantile(figure(surface.residuals)[surface.members], _USUAL)) or 1e-150


def on_bridges(points: Points, own: Residuals, surface: Surface, doubtful: Array) -> Array:
    """Which of the doubtful points form small groups that tie distant places of the surface."""
    n, members = len(points), surface.members
    pairs, close = own.neighbors.pairs()[0], own.neighbors.first(NEIGHBORS // 2).pairs()[0]
    groups = label_components(n, pairs[doubtful[pairs].all(axis=1)])
    small = doubtful & (np.bincount(groups)[groups] < _CHAIN)
    start, foot = close[small[close[:, 0]] & np.isin(close[:, 1], members)].T
    names, first, group = np.unique(groups[start], return_index=True, return_inverse=True)
    edges = unique_edges(n, members[surface.edges.true.pairs()[0]])
    along = csgraph.dijkstra(adjacency(n, edges, points.between(*edges.T)), indices=foot[first])
    straight = np.maximum(points.between(foot[first][group], foot), own.neighbors.reach()[foot])
    path = along[group, foot]
    return np.isin(groups, names[group[np.isfinite(path) & (path > _DETOUR * straight)]])
