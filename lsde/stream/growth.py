"""Add anchors to a map by solving only the regions around them."""

from dataclasses import replace

import numpy as np

from lsde.data.averaged import as_measured
from lsde.data.points import Points
from lsde.embed.isometric.refinement import without_noise
from lsde.embed.isometric.regions import Restoring, moving_dimensions, solve_regions
from lsde.embed.misfit import FITS, misfit
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import interpolate
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, label_components, squared_edge_lengths
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sdp.problem import Rods, local_scale

_STEPS = 5  # rods span two edges, move the points they reach, and hold those by further rods


def grow(present: FittedMap, graph: AnchorGraph, asked: Rods) -> FittedMap | None:
    """Place new anchors in waves outwards from the others, and let their surroundings give.

    None if the new ones contradict the map.
    """
    points, rows, workers = graph.anchors.points, graph.rows, graph.anchors.search.workers
    how = Restoring(present.solve, asked, present.width, workers)
    _, known, earlier = np.intersect1d(rows, present.rows, return_indices=True)
    if len(known) <= 2 * NEIGHBORS:
        return None
    new, start = (
        ~np.isin(rows, present.rows),
        np.zeros((len(rows), present.extension.coordinates.shape[1])),
    )
    start[known] = present.extension.coordinates[earlier]
    extension = replace(present.extension, points=as_measured(points), coordinates=start)
    fitted = replace(present, extension=extension, rows=rows)
    if not new.any():
        return fitted
    rods = graph.links.around(new, _STEPS).pruned().two_steps(points)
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
        solve_regions(moving, regions, edges[live], np.sqrt(lengths[live]), 1 / scale[live], how)

    while (wave := _place_wave(points, near, coordinates, placed)).any():
        placed |= wave
        if not placed.all():
            relax(wave | last, lengths)
        last = wave
    lengths = without_noise(lengths, squared_edge_lengths(moving, edges))
    relax(_pinned(affected & placed, edges[placed[edges].all(axis=1)]), lengths)
    if not placed.all():
        return None
    # The new anchors may show that the old ones were joined wrongly, far from where they lie.
    did_fit = fitted.strain is not None and not fitted.misfit > FITS  # it is NaN in old files
    if did_fit and misfit(points, graph.links, coordinates[:, : how.shown]) > FITS:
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
        coordinates[wave] = interpolate(points, points.rows[wave], found, coordinates)
    return wave


def _pinned(free: Array, edges: Array) -> Array:
    """The free points whose piece of the graph has a pin."""
    labels = label_components(len(free), edges)
    return free & np.isin(labels, labels[~free])
