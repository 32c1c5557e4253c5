"""The lenient half of screening: many rows that agree with each other are data."""

import numpy as np
from scipy.sparse import csgraph

from lsde.arrays import Array, adjacency, squared_norms
from lsde.graph.components import label_components
from lsde.graph.edges import unique_edges
from lsde.graph.neighbors import NEIGHBORS, Search
from lsde.graph.points import Points
from lsde.outliers.residuals import Residuals
from lsde.outliers.screen import THIN
from lsde.outliers.surface import Surface

_AS_SMOOTH, _AS_DENSE = 0.99, 0.9  # quantiles of the surface that a suspect's company must match
_CHAIN = 2 * NEIGHBORS  # rows; a larger group is data wherever it leads
_DETOUR = 3


def in_good_company(points: Points, own: Residuals, surface: Surface) -> Array:
    """Which suspects lie among others as smooth or as dense as the surface, or apart from it.

    ``own`` measures each point against all the others. Clutter is rough and sparse, and mingles
    with the surface.
    """
    n, members = len(points), surface.members
    suspect = ~np.isin(np.arange(n), members)
    company, thickness = suspect[own.indices], _thickness(own)
    thickness = (thickness + (thickness[own.indices] * company).sum(axis=1)) / (
        1 + company.sum(axis=1)
    )
    good = thickness <= np.quantile(_thickness(surface.residuals)[members], _AS_SMOOTH)
    if suspect.sum() > NEIGHBORS:
        reach = Search("exact").neighbors(points.take(np.flatnonzero(suspect)), NEIGHBORS).reach()
        good[suspect] |= reach <= np.quantile(surface.edges.neighbors.reach(), _AS_DENSE)
    parts = label_components(n, own.neighbors.pairs()[0])
    return suspect & (good | ~np.isin(parts, parts[members]))


def _thickness(residuals: Residuals) -> Array:
    off_plane = squared_norms(residuals.heights) + residuals.height**2
    return np.sqrt(off_plane / squared_norms(residuals.distances).clip(1e-300))


def on_bridges(points: Points, own: Residuals, surface: Surface, doubtful: Array) -> Array:
    """Which of the doubtful points form small groups that tie distant places of a thin surface.

    In rough data such groups are common, and are what closes its loops.
    """
    n, members, settled = len(points), surface.members, surface.residuals.take(surface.members)
    if np.median(settled.height / settled.neighbors.reach()) > THIN:
        return np.zeros(n, bool)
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
