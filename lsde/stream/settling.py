"""Bring a stream's map up to date: merge anchors at the cap, grow the map or solve again."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph

from lsde.arrays import Array, adjacency
from lsde.exact import map_exactly
from lsde.exceptions import held_back, warn
from lsde.extension import Extension
from lsde.fitting.alignment import align, principal_axes
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import prepare_sample
from lsde.fitting.settings import Settings
from lsde.fitting.trials import MARGIN
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph, within_three_hops
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.landmarks.anchors import Anchors, warn_of_folds
from lsde.landmarks.levels import EXACT_UP_TO, exact_up_to, map_by_levels, unfold_skeleton
from lsde.landmarks.witness import anchor_graph, weigh_testimony
from lsde.metrics import procrustes_error
from lsde.outliers.false_edges import inspect_edges, true_neighbors
from lsde.outliers.screen import Screen
from lsde.outliers.verdict import FEW
from lsde.polish.choice import pressed, worth_pressing
from lsde.polish.refinement import refine
from lsde.quality import NEAREST, fidelity
from lsde.stream.growth import grow
from lsde.stream.memory import without_strays
from lsde.stream.state import Stream

OVERFLOW = 1.2  # anchors are merged back to their cap once they pass it by this factor
_STALE_SMALL, _STALE = 0.1, 0.35  # share of new anchors that calls for a whole solve
_STALE_TORN = 0.05  # the same after a tear, if a tear also caused the last one
_DETOUR = 3  # a rod with no path this many times its length has lost its support
_LANDMARKS = 250  # fewer than a batch fit takes, which keeps the pauses short
_AGREED = 0.03  # Procrustes error up to which a solve confirms the grown map


def linked_graph(stream: Stream, settings: Settings) -> tuple[Array, Graph]:
    """The anchors that are not strays, and their graph as the rows have borne it out."""
    points, census = stream.points, stream.memory.counted().census
    k = max(NEIGHBORS, settings.n_neighbors or 0)
    near = settings.exact_search.neighbors(points, k)
    linked = without_strays(near.first(NEIGHBORS), census.population)
    if len(linked) < len(points):
        points, census = points.take(linked), census.take(linked)
        near = settings.exact_search.neighbors(points, k)
    near = _without_false_edges(points, near, stream.map.screen, stream.memory.witnessed, settings)
    testimony = weigh_testimony(points, census)
    if testimony.folded and len(stream.points) >= settings.anchor_cap:
        warn_of_folds(testimony, settings)
    return linked, anchor_graph(points, testimony, settings.n_neighbors, near)


def _without_false_edges(
    points: Points, near: Neighbors, screen: Screen | None, witnessed: bool, settings: Settings
) -> Neighbors:
    """Until rows have witnessed the edges, a robust stream cuts those that leave the surface."""
    if screen is None or witnessed or len(points) <= FEW:
        return near
    edges = inspect_edges(points, screen.dimension, settings.workers)
    return true_neighbors(edges, near.indices.shape[1], settings.workers)


def merge_to_cap(stream: Stream, settings: Settings) -> tuple[Stream, float]:
    """Also returns the anchors' new spacing.

    Strays are dropped, or an endless stream would fill its cap with them.
    """
    linked, graph = linked_graph(stream, settings)
    stream = stream.keeping(linked)
    kept, memory, spacing = stream.memory.merged(stream.points, graph, settings.anchor_cap)
    return stream.keeping(kept, memory), spacing


def settle(stream: Stream, settings: Settings) -> Stream:
    linked, graph = linked_graph(stream, settings)
    old, new = stream.map.take(linked), ~stream.settled[linked]
    added, pieces = stream.added + int(new.sum()), len(np.unique(graph.parts))
    rods, grown, torn = graph.two_steps(old.extension.points), None, False
    if (~new).sum() > 2 * NEIGHBORS:
        grown, torn = grow(old, rods, new, settings) if new.any() else (old, False)
    stale = added > graph.n * (_STALE if graph.n > EXACT_UP_TO else _STALE_SMALL)
    # Data that no map fits would otherwise be solved again for every batch.
    tolerated = stream.torn and added < _STALE_TORN * graph.n
    torn = torn or (grown is not None and not stale and _has_refuted_rod(old, graph))
    if grown is not None and not stale and (tolerated or not (torn or pieces != stream.pieces)):
        return replace(with_map(stream, grown, linked), added=added)
    with held_back() as warnings:
        solved = solve_anchors(
            old, graph, rods, stream.memory.witnessed, settings, None if torn else grown
        )
    if grown is not None and _is_worse(solved, grown, rods.nearest(NEAREST), settings):
        solved, warnings = grown, []
    for warning in warnings:
        warn(*warning)
    stream = replace(stream, solves=stream.solves + 1)
    return replace(with_map(stream, solved, linked), added=0, pieces=pieces, torn=not stale)


def _has_refuted_rod(fitted: FittedMap, graph: Graph) -> bool:
    """Whether the last solve tied two places that later rows have shown to be far apart."""
    unfolding, points = fitted.unfolding, fitted.extension.points
    _, solved, anchors = np.intersect1d(unfolding.rows, fitted.rows, return_indices=True)
    rods = unfolding.edges[np.isin(unfolding.edges, solved).all(axis=1)]
    if not len(rods):
        return False
    place = np.zeros(len(unfolding.rows), np.intp)
    place[solved] = np.arange(len(solved))
    cells, rods = cell_graph(points, graph, anchors).inner(), place[rods]
    rods = rods[~within_three_hops(cells.n, cells.edges, rods)][:100]
    paths = csgraph.dijkstra(adjacency(cells.n, cells.edges, cells.distances), indices=rods[:, 0])
    detours = paths[np.arange(len(rods)), rods[:, 1]]
    return bool(
        (np.isfinite(detours) & (detours > _DETOUR * points.between(*anchors[rods].T))).any()
    )


def solve_anchors(
    old: FittedMap,
    graph: Graph,
    rods: Graph,
    witnessed: bool,
    settings: Settings,
    grown: FittedMap | None = None,
) -> FittedMap:
    """A whole solve. If it confirms the ``grown`` map, that is only refined."""
    points = old.extension.points
    if not witnessed and len(points) <= exact_up_to(settings):
        sample = prepare_sample(points, replace(settings, robust=False), old.rows)
        if len(sample.points) == len(points):
            near = _without_false_edges(points, sample.neighbors, old.screen, False, settings)
            return map_exactly(sample._replace(neighbors=near), settings).on_landmarks()
    anchors = Anchors(points, old.rows, graph)
    unfolding, _ = skeleton = unfold_skeleton(anchors, settings, _LANDMARKS)
    if grown is not None and grown.unpressed is None:
        coordinates = grown.extension.coordinates
        if procrustes_error(unfolding.coordinates, coordinates[skeleton.solved]) < _AGREED:
            coordinates, refinement = refine(
                points, graph, rods, coordinates, unfolding, settings, flattening=False
            )
            return replace(
                grown,
                unfolding=unfolding,
                extension=Extension(points, coordinates),
                refinement=refinement,
            )
    fitted = map_by_levels(anchors, skeleton, settings, quick=True)
    if not settings.polish or not worth_pressing(fitted, rods):
        return fitted
    near = settings.exact_search.neighbors(points, NEAREST)
    return pressed(fitted, fitted.extension.coordinates, near)


def _is_worse(solved: FittedMap, grown: FittedMap, near: Neighbors, settings: Settings) -> bool:
    points = grown.extension.points
    if grown.unpressed is not None:  # pressing serves the nearest rows, whatever the graph says
        near = settings.exact_search.neighbors(points, NEAREST)
    return (
        fidelity(points, near, solved.shown).loss
        > fidelity(points, near, grown.shown).loss + MARGIN
    )


def with_map(stream: Stream, fitted: FittedMap, linked: Array) -> Stream:
    """Take a new map of the ``linked`` anchors, turned to lie on the old. The others go along."""
    before, known = stream.map.shown[linked], np.flatnonzero(stream.settled[linked])
    fitted, drift = aligned(fitted, known, before[known])
    settled = np.isin(np.arange(len(stream.points)), linked)
    if not settled.all():
        strays, order = np.flatnonzero(~settled), np.argsort(np.argsort(~settled, kind="stable"))
        weights = fitted.extension.weights(stream.points.rows[strays])

        def extended(coordinates: Array) -> Array:
            return np.vstack([coordinates, weights @ coordinates])[order]

        extension = Extension(stream.points, extended(fitted.extension.coordinates))
        unpressed = None if fitted.unpressed is None else extended(fitted.unpressed)
        fitted = replace(fitted, extension=extension, unpressed=unpressed, rows=stream.map.rows)
    fitted = replace(fitted, screen=stream.map.screen)
    return replace(stream, map=fitted, settled=settled, pending=0, drift=drift)


def aligned(fitted: FittedMap, common: Array, before: Array) -> tuple[FittedMap, float]:
    """Update the kernel PCA, and turn the map so that the ``common`` anchors move least."""
    if not len(common):
        return fitted, 0.0
    coordinates = principal_axes(fitted.extension.coordinates)[1]
    coordinates, drift = align(coordinates, fitted.width, common, before)
    return replace(fitted, extension=Extension(fitted.extension.points, coordinates)), drift
