"""Add anchors to a map by solving only the regions around them."""

from typing import NamedTuple

import numpy as np

from lsde.arrays import Array, edge_lengths
from lsde.extension import Extension
from lsde.fitting.result import FittedMap
from lsde.fitting.settings import Settings
from lsde.graph.components import label_components
from lsde.graph.edges import unique_edges, within_hops
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.polish.refinement import distortion, moving_dimensions, solve_regions
from lsde.sdp.problem import local_scale

_TORN = 2.5  # a near pair this many times farther apart on the map joins two distant places
_STRAINED = 0.1  # distortion around the new points, beyond twice the map's own
_TASKS = 4


class Growth(NamedTuple):
    coordinates: Array
    torn: bool  # whether the new points contradict the map


def grow(
    points: Points, neighbors: Neighbors, old: Array, fitted: FittedMap, settings: Settings
) -> Growth | None:
    """Place all points, given principal coordinates ``old`` for the first ones.

    New points are placed in waves outwards from known ground. None if some cannot be reached.
    """
    n, variances = len(points), old.var(axis=0)
    coordinates = np.pad(old, ((0, n - len(old)), (0, 0)))
    moving = coordinates[:, : moving_dimensions(variances / variances.sum(), fitted.width)]
    new = np.arange(n) >= len(old)
    affected, edges = _surroundings(neighbors, new)
    lengths, placed = points.between(*edges.T) ** 2, ~new
    while not placed.all():
        support = placed[neighbors.indices[:, :8]].sum(axis=1) * ~placed
        if not support.any():
            return None
        wave = np.flatnonzero(support >= min(3, support.max()))
        found = neighbors.take(wave).without(~placed[neighbors.indices[wave]])
        weights = Extension(points, coordinates).weights_over(
            points.rows[wave], found, 2 * found.reach()
        )
        coordinates[wave], placed[wave] = weights @ coordinates, True
        live = placed[edges].all(axis=1)
        regions = _independent(affected if placed.all() else new & placed, edges[live])
        solve_regions(
            moving,
            regions,
            edges[live],
            lengths[live],
            local_scale(edges[live], lengths[live]),
            fitted.unfolding,
            settings,
        )
    usual = fitted.refinement.after if fitted.refinement else 0.0
    strained = distortion(coordinates, edges, lengths) > _STRAINED + 2 * usual
    return Growth(coordinates, strained or _joins_distant_places(coordinates, neighbors, new))


def _surroundings(neighbors: Neighbors, new: Array) -> tuple[Array, Array]:
    """The new points with their neighbours, and the pairs within two steps that touch those."""
    near, affected = neighbors.first(6).pairs()[0], new.copy()
    affected[near[new[near].any(axis=1)]] = True
    start, end = within_hops(len(new), near, 2)[affected].nonzero()
    return affected, unique_edges(len(new), np.column_stack([np.flatnonzero(affected)[start], end]))


def _independent(free: Array, edges: Array) -> list[Array]:
    """Split the free points into a few sets that share no edge, and so can move in parallel."""
    points = np.intersect1d(np.flatnonzero(free), edges)
    labels = label_components(len(free), edges[free[edges].all(axis=1)])[points]
    tasks = np.unique(labels, return_inverse=True)[1] % _TASKS
    return [points[tasks == task] for task in np.unique(tasks)]


def _joins_distant_places(coordinates: Array, neighbors: Neighbors, new: Array) -> bool:
    near, reach = neighbors.first(6).pairs()[0], neighbors.first(6).reach()
    near = near[new[near].any(axis=1)]
    return bool((edge_lengths(coordinates, near) > (_TORN * reach[near].max(axis=1)) ** 2).any())
