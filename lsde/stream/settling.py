"""Bring a stream's map up to date: grow it, or solve again."""

from dataclasses import replace
from functools import partial

import numpy as np

from lsde.arrays import Array
from lsde.exact import map_exactly
from lsde.exceptions import held_back, warn
from lsde.fitting.alignment import align, principal_axes
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import prepare_sample
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors, Skeleton
from lsde.fitting.trials import MARGIN
from lsde.graph.neighbors import NEIGHBORS
from lsde.landmarks.skeleton import EXACT_UP_TO, exact_up_to, flat_skeleton, unfold_skeleton
from lsde.metrics import procrustes_error
from lsde.outliers.false_edges import without_false_edges
from lsde.polish.finish import Crowd, finish
from lsde.polish.refinement import refine
from lsde.quality import fidelity
from lsde.stream.calibration import recalibrated
from lsde.stream.growth import grow
from lsde.stream.linking import Links, has_refuted_rod, link_anchors
from lsde.stream.state import Stream

_STALE_SMALL, _STALE = 0.1, 0.35  # share of new anchors that calls for a whole solve
_STALE_TORN = 0.05  # the same after a tear, if a tear also caused the last one
_LANDMARKS = 250  # fewer than a batch fit takes, which keeps the pauses short
_AGREED = 0.03  # Procrustes error up to which a solve confirms the grown map


def settle(stream: Stream, settings: Settings, review: bool = False) -> Stream:
    """In a ``review``, a map that was torn is solved again, as its graph may have healed."""
    links = link_anchors(stream, settings)
    points, rows = stream.points, stream.map.rows
    if flat := flat_skeleton(points, rows, links.graph, settings, links.linked):  # strays and all
        crowd = partial(Crowd.of, points, rows, None, settings)
        fitted = finish(Anchors(points, rows, links.graph), flat, crowd, settings)
        stream = with_map(stream, fitted, np.arange(len(points)))
        return recalibrated(replace(stream, solves=stream.solves + 1, added=0), settings)
    return recalibrated(_mapped(stream, links, settings, review), settings, links.closest)


def _mapped(stream: Stream, links: Links, settings: Settings, review: bool) -> Stream:
    linked, graph = links.linked, links.graph
    old, new = stream.map.take(linked), ~stream.settled[linked]
    added, pieces = stream.added + int(new.sum()), len(np.unique(graph.parts))
    grown, torn = None, False
    stale = added > graph.n * (_STALE if graph.n > EXACT_UP_TO else _STALE_SMALL)
    if (~new).sum() > 2 * NEIGHBORS:
        grown, torn = grow(old, links, new, settings) if new.any() else (old, False)
    if grown is not None and not stale and not (review and stream.torn):
        # Data that no map fits would otherwise be solved again for every batch.
        tolerated = stream.torn and added < _STALE_TORN * graph.n
        if tolerated or not (
            (torn := torn or has_refuted_rod(old, graph)) or pieces != stream.pieces
        ):
            return replace(with_map(stream, grown, linked), added=added)
    with held_back() as warnings:
        solved = solve_anchors(
            old, links, stream.memory.witnessed, settings, None if torn else grown
        )
    if grown is not None and _is_worse(solved, grown, links):
        solved, warnings = grown, []
    torn = solved is grown or (not stale and (torn or pieces != stream.pieces))
    for warning in warnings:
        warn(*warning)
    stream = replace(stream, solves=stream.solves + 1)
    return replace(with_map(stream, solved, linked), added=0, pieces=pieces, torn=torn)


def solve_anchors(
    old: FittedMap,
    links: Links,
    witnessed: bool,
    settings: Settings,
    grown: FittedMap | None = None,
) -> FittedMap:
    """A whole solve. If it confirms the ``grown`` map, that is only refined."""
    points, graph = old.extension.points, links.graph
    if not witnessed and len(points) <= exact_up_to(settings):
        sample = prepare_sample(points, replace(settings, robust=False), old.rows)
        if len(sample.points) == len(points):
            near = without_false_edges(points, sample.neighbors, old.screen, settings.workers)
            return map_exactly(sample._replace(neighbors=near), settings).on_landmarks()
    anchors = Anchors(points, old.rows, graph)
    skeleton = flat_skeleton(*anchors, settings) or unfold_skeleton(
        anchors, settings, _LANDMARKS, links.closest if links.many_dimensions else None
    )
    if grown is not None and _confirms(skeleton, grown):
        unfolding, coordinates = skeleton.unfolding, grown.extension.coordinates
        coordinates, refinement = refine(
            points, graph, links.rods, coordinates, unfolding, settings, thorough=False
        )
        return replace(grown.at(coordinates), unfolding=unfolding, refinement=refinement)
    return finish(anchors, skeleton, lambda: Crowd(points, old.rows, links.nearest), settings)


def _confirms(skeleton: Skeleton, grown: FittedMap) -> bool:
    both = skeleton.unfolding.coordinates[:, : grown.width], grown.shown[skeleton.solved]
    return grown.refinement is not None and procrustes_error(*both) < _AGREED


def _is_worse(solved: FittedMap, grown: FittedMap, links: Links) -> bool:
    """A layout is not comparable: it would win by fitting a sheet's noise."""
    if solved.kernel is not None or grown.kernel is not None:
        return False
    after, before = (fidelity(links.points, links.near, m.shown).loss for m in (solved, grown))
    return after > before + MARGIN


def with_map(stream: Stream, fitted: FittedMap, linked: Array) -> Stream:
    """Take a new map of the ``linked`` anchors, turned to lie on the old. The others go along."""
    before, known = stream.map.shown[linked], np.flatnonzero(stream.settled[linked])
    fitted, drift = aligned(fitted, known, before[known])
    settled = np.isin(np.arange(len(stream.points)), linked)
    if not settled.all():
        strays, order = np.flatnonzero(~settled), np.argsort(np.argsort(~settled, kind="stable"))
        fitted = fitted.with_anchors(stream.points.rows[strays], stream.map.rows[strays]).take(
            order
        )
    fitted = replace(fitted, screen=stream.map.screen)
    return replace(stream, map=fitted, settled=settled, pending=0, drift=drift)


def aligned(fitted: FittedMap, common: Array, before: Array) -> tuple[FittedMap, float]:
    """Update the kernel PCA, and turn the map so that the ``common`` anchors move least."""
    if not len(common):
        return fitted, 0.0
    coordinates = principal_axes(fitted.extension.coordinates)[1]
    coordinates, drift = align(coordinates, fitted.width, common, before)
    return fitted.at(coordinates), drift
