"""Add anchors to a map by solving only the regions around them."""

import numpy as np

from lsde.arrays import Array, squared_edge_lengths, squared_norms
from lsde.extension import Extension
from lsde.fitting.alignment import align
from lsde.fitting.result import FittedMap
from lsde.fitting.settings import Settings
from lsde.graph.components import label_components
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.layout.outline import outline_of
from lsde.polish.refinement import distortion, moving_dimensions, solve_regions, without_noise
from lsde.sdp.problem import local_scale
from lsde.stream.linking import Links

_TORN = 2.5  # an edge this many times longer on the map than its neighbours joins distant places
_SWUNG = 2.5  # an old anchor's move, in widths of its neighbourhood, that no mere fitting explains
_STRAINED = 0.1  # distortion around the new points, beyond twice the map's own
_OUTGROWN = 0.45  # share of new anchors that are only placed, as a whole solve is sure to follow


def grow(fitted: FittedMap, links: Links, new: Array, settings: Settings) -> tuple[FittedMap, bool]:
    """Place the ``new`` anchors in waves outwards from the others, and let their surroundings give.

    Also returns whether they contradict the map.
    """
    points, near, rods = fitted.extension.points, links.near, links.rods
    if fitted.kernel is not None:
        return _grow_layout(fitted, fitted.kernel, links, settings), False
    if new.mean() > _OUTGROWN:
        return fitted.at(_placed(links, fitted.extension.coordinates, new)), False
    coordinates = fitted.extension.coordinates - fitted.extension.coordinates[~new].mean(axis=0)
    variances = coordinates[~new].var(axis=0)
    # A view: solving for it moves the coordinates.
    moving = coordinates[:, : moving_dimensions(variances / (variances.sum() or 1), fitted.width)]
    before, affected = moving[~new], new.copy()
    affected[rods.edges[new[rods.edges[:, 0]] | new[rods.edges[:, 1]]]] = True
    touching = affected[rods.edges[:, 0]] | affected[rods.edges[:, 1]]
    edges, lengths = rods.edges[touching], rods.distances[touching] ** 2
    scale, placed, last = local_scale(edges, lengths), ~new, np.zeros(len(new), bool)

    def relax(free: Array, lengths: Array) -> None:
        i, j = edges.T
        live = placed[i] & placed[j] & (free[i] | free[j])
        regions = _pinned_regions(free, edges[live])
        solve_regions(
            moving, regions, edges[live], lengths[live], scale[live], fitted.unfolding, settings
        )

    while (wave := _place_wave(points, near, coordinates, placed)).any():
        placed |= wave
        if not placed.all():
            relax(wave | last, lengths)
        last = wave
    lengths = without_noise(lengths, squared_edge_lengths(moving, edges))
    relax(affected & placed, lengths)
    usual = fitted.refinement.after if fitted.refinement else 0.0
    strained = distortion(coordinates, edges, lengths) > _STRAINED + 2 * usual
    stretched = squared_edge_lengths(coordinates, edges) > _TORN**2 * np.maximum(lengths, scale)
    # Where anchors are sparse, a whole flap may swing over to meet a rod and leave no strain.
    swung = squared_norms(moving[~new] - before) > (_SWUNG * near.reach()[~new]) ** 2
    grown = fitted.at(coordinates)
    return grown, bool(strained or stretched.any() or swung.any() or not placed.all())


def _grow_layout(fitted: FittedMap, kernel: Array, links: Links, settings: Settings) -> FittedMap:
    """New anchors were placed as they came. The layout goes on from there."""
    from lsde.layout.descent import settle_layout

    shown, outline = fitted.shown, outline_of(links.points, kernel, links.nearest, fitted.width)
    outline = align(outline, fitted.width, np.arange(len(shown)), shown)[0]
    return fitted.at(settle_layout(shown, outline, links.nearest, settings.separation))


def _placed(links: Links, coordinates: Array, new: Array) -> Array:
    coordinates, placed = coordinates.copy(), ~new
    while (wave := _place_wave(links.points, links.near, coordinates, placed)).any():
        placed |= wave
    return coordinates


def _place_wave(points: Points, near: Neighbors, coordinates: Array, placed: Array) -> Array:
    """Give coordinates to the points that have most placed neighbours, and return their mask."""
    known = placed[near.indices] & np.isfinite(near.distances)
    support = known.sum(axis=1) * ~placed
    wave = (support > 0) & (support >= min(4, support.max()))
    if wave.any():
        found = near.take(wave).without(~known[wave])
        extension = Extension(points, coordinates)
        coordinates[wave] = (
            extension.weights_over(points.rows[wave], found, 2 * found.reach()) @ coordinates
        )
    return wave


def _pinned_regions(free: Array, edges: Array) -> list[Array]:
    """The free points whose piece of the graph has a pin, as one region."""
    labels = label_components(len(free), edges)
    region = np.flatnonzero(free & np.isin(labels, labels[~free]))
    return [region] if len(region) else []
