"""Add anchors to a map by solving only the minors around them."""

import numpy as np

from lsde.arrays import Array, edge_lengths
from lsde.extension import Chart
from lsde.graph.components import label_components
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.landmarks import within_hops
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.modes.atlas import Atlas
from lsde.modes.refinement import distortion, moving_dimensions, solve_patches
from lsde.modes.settings import Settings
from lsde.modes.unfolding import Unfolding

_TORN = 2.5  # a near pair this many times farther apart on the map joins two distant places
_STRAINED = 0.1  # distortion around the new points, beyond twice the map's own
_TASKS = 4


def grow(
    points: Points, neighbors: Neighbors, old: Array, atlas: Atlas, settings: Settings
) -> tuple[Array, bool] | None:
    """Coordinates for all points, given principal coordinates ``old`` for the first ones.

    New points are placed in waves outwards from known ground. Also says whether they tore the
    map. Returns None if some cannot be reached.
    """
    n, unfolding, variances = len(points), atlas.unfolding, old.var(axis=0)
    dimension = moving_dimensions(variances / variances.sum(), atlas.width)
    coordinates = np.pad(old, ((0, n - len(old)), (0, 0)))
    new, near = np.arange(n) >= len(old), neighbors.first(6).pairs()[0]
    affected = new.copy()
    affected[near[new[near].any(axis=1)]] = True
    reachable = within_hops(Graph(n, near, np.ones(len(near))), 2)[affected].tocoo()
    edges = unique_edges(
        n, np.column_stack([np.flatnonzero(affected)[reachable.row], reachable.col])
    )
    lengths = points.between(*edges.T) ** 2
    placed = ~new
    while not placed.all():
        support = (placed[neighbors.indices[:, :8]].sum(axis=1)) * ~placed
        if not support.any():
            return None
        wave = np.flatnonzero(support >= min(3, support.max()))
        found = Neighbors(*(a[wave] for a in neighbors)).without(~placed[neighbors.indices[wave]])
        weights = Chart(points, coordinates).weights_over(
            points.rows[wave], found, 2 * found.reach()
        )
        coordinates[wave], placed[wave] = weights @ coordinates, True
        free = np.flatnonzero(affected if placed.all() else new & placed)
        live = placed[edges].all(axis=1)
        _relax(coordinates[:, :dimension], free, edges[live], lengths[live], unfolding, settings)
    near = near[new[near].any(axis=1)]
    torn = (
        edge_lengths(coordinates, near)
        > (_TORN * neighbors.first(6).reach()[near].max(axis=1)) ** 2
    )
    usual = atlas.refinement.after if atlas.refinement else 0.0
    strained = distortion(coordinates, edges, lengths) > _STRAINED + 2 * usual
    return coordinates, bool(strained or torn.any())


def _relax(
    moving: Array,
    free: Array,
    edges: Array,
    lengths: Array,
    unfolding: Unfolding,
    settings: Settings,
) -> None:
    """Solve in place. Free points that share no edge are independent, so they run in parallel."""
    free = free[np.isin(free, edges)]
    labels = label_components(len(moving), edges[np.isin(edges, free).all(axis=1)])[free]
    tasks = np.unique(labels, return_inverse=True)[1] % _TASKS
    groups = [free[tasks == task] for task in np.unique(tasks)]
    solve_patches(moving, groups, edges, lengths, unfolding, settings)
