"""Bring a stream's map up to date: take in what is new, or run the batch pipeline again."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from lsde.exact.fit import map_exactly
from lsde.fitting.alignment import align, principal_axes
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import prepare_sample
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors
from lsde.graph.builder import has_many_dimensions, neighbor_graph
from lsde.graph.neighbors import NEIGHBORS
from lsde.landmarks.skeleton import flat_skeleton, unfold_skeleton
from lsde.polish.finish import LayoutRows, finish, settled
from lsde.stream.cover import Cover
from lsde.stream.growth import grow
from lsde.stream.layout_rows import all_kept_rows, caught_up, with_latest_rows
from lsde.stream.linking import Links, link_anchors
from lsde.stream.state import Stream

_LANDMARKS = 250  # fewer than a batch fit takes, which keeps the pauses short
_ROWS_PER_LANDMARK = 8
_YOUNG = 800  # rows; a layout of fewer is no start for a later one


def update(stream: Stream, settings: Settings) -> Stream:
    """Without a solve, unless the new anchors contradict the map or change its parts."""
    if stream.lays_out_history:
        if (laid := with_latest_rows(stream, settings)) is None:
            return replace(stream, mapped=stream.seen)
        parts = laid.near.parts()
        if not np.isin(parts, parts[np.isin(laid.rows, stream.map.rows)]).all():
            return solve(stream, settings)
        fitted, added = settled(stream.map, laid, settings), _new_anchors(stream)
        stream = replace(with_map(stream, fitted), near=laid.near, added=stream.added + added)
        return _with_sampled_cover(stream, laid, settings) if stream.many_dimensions else stream
    links = link_anchors(stream.points, stream.cover.memory, settings)
    rows, grown = stream.cover.rows[links.linked], None
    if stream.map.kernel is not None:
        grown = settled(stream.map, LayoutRows(links.points, rows, links.nearest), settings)
    elif links.pieces == stream.pieces and stream.map.unfolding.solution.solver != "flat":
        grown = grow(stream.map, links, rows, settings)
    if grown is None:
        return solve(stream, settings, links)
    strays, added = np.delete(stream.cover.rows, links.linked), stream.added + _new_anchors(stream)
    return replace(with_map(stream, grown), strays=strays, added=added, spacing=links.spacing)


def _new_anchors(stream: Stream) -> int:
    rows = stream.cover.rows
    return int((~np.isin(rows[rows >= stream.mapped], stream.map.rows)).sum())


def solve(stream: Stream, settings: Settings, links: Links | None = None) -> Stream:
    """The solve and the finish of a batch fit. A layout goes on from the present one."""
    present = stream.map if stream.mapped >= _YOUNG else None
    kept = cache(partial(all_kept_rows, stream, settings))
    laid = kept() if stream.many_dimensions and settings.polish else None
    if laid is not None and has_many_dimensions(laid.points, laid.near.first(NEIGHBORS)):
        stream = solved_as(stream, _in_many_dimensions(laid, present, settings), laid)
        return _with_sampled_cover(replace(stream, near=laid.near), laid, settings)
    cover = (stream := caught_up(stream, settings)).cover
    links = links or link_anchors(cover.points, cover.memory, settings)
    anchors = Anchors(links.points, cover.rows[links.linked], links.graph)

    def rows() -> LayoutRows:
        return kept() or LayoutRows(links.points, cover.rows[links.linked], links.nearest)

    if flat := flat_skeleton(cover.points, cover.rows, links.graph, settings, links.linked):
        anchors = Anchors(cover.points, cover.rows, links.graph)  # strays and all
        fitted = finish(anchors, flat, rows, settings, present)
    elif not cover.memory.witnessed and len(links.points) <= (settings.n_landmarks or _LANDMARKS):
        sample = prepare_sample(links.points, replace(settings, robust=False), anchors.rows)
        fitted = map_exactly(sample, settings, present=present).on_landmarks()
    elif links.many_dimensions and settings.polish:
        fitted = _in_many_dimensions(rows(), present, settings)
    else:
        near = links.nearest if links.many_dimensions else None
        skeleton = unfold_skeleton(anchors, settings, _LANDMARKS, near)
        fitted = finish(anchors, skeleton, rows, settings, present)
    laid = kept() if fitted.kernel is not None else None
    return replace(
        solved_as(stream, fitted, rows() if fitted.kernel is not None else None),
        strays=np.delete(cover.rows, links.linked),
        near=laid.near if laid is not None and laid.points is fitted.extension.points else None,
        pieces=links.pieces,
        spacing=links.spacing,
        many_dimensions=links.many_dimensions,
    )


def _with_sampled_cover(stream: Stream, laid: LayoutRows, settings: Settings) -> Stream:
    """A robust stream keeps its own, which holds the rows that it has admitted."""
    cover = stream.cover if settings.robust else Cover.sampling(laid, stream.seen, settings)
    return replace(stream, cover=cover, strays=laid.rows[:0])


def _in_many_dimensions(
    laid: LayoutRows, present: FittedMap | None, settings: Settings
) -> FittedMap:
    """As in a batch fit, the rows are their own anchors. Early solves are many, and so small."""
    anchors = Anchors(*laid[:2], neighbor_graph(laid.points, laid.near, settings.n_neighbors))
    landmarks = max(len(laid.rows), _YOUNG) // _ROWS_PER_LANDMARK
    skeleton = unfold_skeleton(anchors, settings, landmarks, laid.near)
    return finish(anchors, skeleton, lambda: laid, settings, present)


def solved_as(stream: Stream, fitted: FittedMap, laid: LayoutRows | None = None) -> Stream:
    stream = with_map(stream, fitted, laid is None or not laid.has_moved_on())
    return replace(stream, solved=stream.seen, added=0, near=None, solves=stream.solves + 1)


def with_map(stream: Stream, fitted: FittedMap, same_ground: bool = True) -> Stream:
    """Take a new map, moved so that the rows it shares with the old one move least.

    A layout of the same ground keeps its size too. At its own scale it would grow with its rows.
    """
    old, fitted, drift = stream.map, replace(fitted, screen=stream.map.screen), 0.0
    _, common, earlier = np.intersect1d(fitted.rows, old.rows, return_indices=True)
    if stream.solves and len(common):
        before, coordinates = old.shown[earlier], fitted.extension.coordinates
        if fitted.outline is None:
            coordinates, drift = align(principal_axes(coordinates)[1], fitted.width, common, before)
            fitted = fitted.at(coordinates)
        else:
            sizes = [np.linalg.norm(Y.std(axis=0)) for Y in (before, coordinates[common])]
            held = same_ground and old.kernel is not None and all(sizes)
            scale = float(sizes[0] / sizes[1]) if held else 1.0
            turned, drift = align(scale * coordinates, fitted.width, common, before)
            turn = np.linalg.lstsq(
                coordinates - coordinates.mean(axis=0), turned - turned.mean(axis=0)
            )[0]
            extension = replace(fitted.extension, coordinates=turned, scale=scale)
            fitted = replace(fitted, extension=extension, outline=fitted.outline @ turn / scale)
    return replace(stream, map=fitted, mapped=stream.seen, drift=drift)
