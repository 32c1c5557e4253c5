"""Add anchors to a map by solving only the regions around them."""

from dataclasses import replace

import numpy as np

from lsde.fitting.result import FittedMap
from lsde.fitting.settings import Settings
from lsde.graph.components import label_components
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.numerics.arrays import Array, squared_edge_lengths
from lsde.placement.extension import Extension
from lsde.polish.misfit import FITS, misfit
from lsde.polish.refinement import distortion, moving_dimensions, solve_regions, without_noise
from lsde.sdp.problem import local_scale
from lsde.stream.linking import Links

_STRAINED = 0.1  # distortion around the new points, beyond twice the map's own
_STEPS = 5  # rods span two edges, move the points they reach, and hold those by further rods


def grow(present: FittedMap, links: Links, rows: Array, settings: Settings) -> FittedMap | None:
    """Place new anchors in waves outwards from the others, and let their surroundings give.

    ``rows`` are the numbers of the linked anchors. None if the new ones contradict the map.
    """
    points = links.points
    _, known, earlier = np.intersect1d(rows, present.rows, return_indices=True)
    if len(known) <= 2 * NEIGHBORS:
        return None
    new, start = (
        ~np.isin(rows, present.rows),
        np.zeros((len(rows), present.extension.coordinates.shape[1])),
    )
    start[known] = present.extension.coordinates[earlier]
    fitted = replace(
        present, extension=replace(present.extension, points=points, coordinates=start), rows=rows
    )
    if not new.any():
        return fitted
    rods = links.graph.around(new, _STEPS).pruned().two_steps(points)
    near = rods.nearest(NEIGHBORS)  # within two steps, so never on another layer
    coordinates = fitted.extension.coordinates - fitted.extension.coordinates[~new].mean(axis=0)
    variances = coordinates[~new].var(axis=0)
    # A view: solving for it moves the coordinates.
    moving = coordinates[:, : moving_dimensions(variances / (variances.sum() or 1), fitted.width)]
    affected = new.copy()
    affected[rods.edges[new[rods.edges[:, 0]] | new[rods.edges[:, 1]]]] = True
    touching = affected[rods.edges[:, 0]] | affected[rods.edges[:, 1]]
    edges, lengths = rods.edges[touching], rods.distances[touching] ** 2
    scale, placed, last = local_scale(edges, lengths), ~new, np.zeros(len(new), bool)

    def relax(free: Array, lengths: Array) -> None:
        i, j = edges.T
        live = placed[i] & placed[j] & (free[i] | free[j])
        regions = [np.flatnonzero(free)] if free.any() else []
        solve_regions(
            moving, regions, edges[live], lengths[live], scale[live], fitted.unfolding, settings
        )

    while (wave := _place_wave(points, near, coordinates, placed)).any():
        placed |= wave
        if not placed.all():
            relax(wave | last, lengths)
        last = wave
    lengths = without_noise(lengths, squared_edge_lengths(moving, edges))
    relax(_pinned(affected & placed, edges[placed[edges].all(axis=1)]), lengths)
    usual = fitted.refinement.after if fitted.refinement else 0.0
    strained = distortion(coordinates, edges, lengths) > _STRAINED + 2 * usual
    if strained or not placed.all():
        return None
    # The new anchors may show that the old ones were joined wrongly, far from where they lie.
    shown = coordinates[:, : max(fitted.width, 2)]
    if fitted.refinement and misfit(points, links.graph, shown) > FITS:
        return None
    return fitted.at(coordinates)


def _place_wave(points: Points, near: Neighbors, coordinates: Array, placed: Array) -> Array:
    """Give coordinates to the points that have most placed neighbours, and return their mask."""
    near, wave = near.take(~placed), ~placed
    known = placed[near.indices] & np.isfinite(near.distances)
    support = known.sum(axis=1)
    wave[~placed] = ready = support >= np.clip(support.max(initial=0), 1, 4)
    if ready.any():
        found = near.take(ready).without(~known[ready])
        extension = Extension(points, coordinates)
        coordinates[wave] = (
            extension.weights_over(points.rows[wave], found, 2 * found.reach()) @ coordinates
        )
    return wave


def _pinned(free: Array, edges: Array) -> Array:
    """The free points whose piece of the graph has a pin."""
    labels = label_components(len(free), edges)
    return free & np.isin(labels, labels[~free])
