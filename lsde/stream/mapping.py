"""Bring a stream's map up to date: take in what is new, or run the fit again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsde import pipeline
from lsde.embed.alignment import align, principal_axes
from lsde.embed.layout.maps import has_moved_on, with_new_rows
from lsde.embed.layout.new_rows import lie_apart, new_ground
from lsde.graph.geometry import Geometry
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import NEAREST
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sample.anchors import Anchors
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.landmarks import CLOUD_LANDMARKS
from lsde.stream.averaging import averaged_graph, noise_of
from lsde.stream.cover import Cover
from lsde.stream.frame import with_shown_columns_moved
from lsde.stream.growth import grow
from lsde.stream.layout_rows import (
    all_kept_rows,
    caught_up,
    has_outgrown_its_anchors,
    lays_out_as_a_batch,
    with_latest_rows,
)
from lsde.stream.linking import link_anchors
from lsde.stream.refit import by_arrival, by_place, cover_of, kept_points
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

_LANDMARKS = 250  # fewer than a batch fit takes, which keeps the pauses short
_ROWS_PER_LANDMARK, _FEWEST = 8, 40  # of a cloud, whose early solves are many
_YOUNG = 800  # rows; a layout of fewer is no start for a later one


def update(stream: Stream, settings: Settings) -> Stream:
    """Without a solve, unless the new anchors contradict the map or change its parts."""
    k, separation = settings.n_neighbors, settings.separation
    added = stream.added + _new_anchors(stream)
    if stream.lays_out_a_sample:
        if (sample := with_latest_rows(stream, settings)) is None:
            return _with_the_rest_passed_over(replace(stream, mapped=stream.seen))
        apart = lie_apart(sample.near, new := ~np.isin(sample.rows, stream.map.rows))
        if apart and not np.isin(parts := sample.near.parts(), parts[~new]).all():
            return solve(stream, settings)
        streak = (stream.streak + 1) * apart
        if lays_out_as_a_batch(stream, settings):
            added = stream.added + round(len(new) * new_ground(sample.nearest(NEAREST), new))
        fitted = with_new_rows(stream.map, sample, k, separation)
        stream = replace(with_map(stream, fitted), near=sample.near, added=added, streak=streak)
        return _with_the_rest_passed_over(stream)
    graph, grown = graph_of(stream, settings), None
    if stream.map.laid_out:
        grown = with_new_rows(stream.map, graph.measured_sample, k, separation)
    elif _pieces(graph) == stream.pieces and stream.map.solve.solution.solver != "flat":
        grown = grow(stream.map, graph, settings.solving.rods)
    if grown is None:
        return solve(stream, settings, graph)
    return replace(_linked_as(with_map(stream, grown), graph), added=added)


def _with_the_rest_passed_over(stream: Stream) -> Stream:
    """Anchors that a layout did not take are hubs or copies, and need wait no longer."""
    if stream.history:
        return stream
    return replace(stream, strays=np.setdiff1d(stream.cover.rows, stream.map.rows))


def solve(
    stream: Stream,
    settings: Settings,
    graph: AnchorGraph | None = None,
    n_landmarks: int | None = None,
) -> Stream:
    """Run the fit: on the kept rows of a cloud, or else on the anchors and their ``graph``."""
    kept = all_kept_rows(stream, settings) if stream.is_a_cloud and settings.may_lay_out else None
    if (
        kept is not None
        and kept.geometry is Geometry.CLOUD
        and not noise_of(stream, kept, settings)
    ):
        return _with_sampled_cover(_fitted(stream, settings, kept), kept, settings)
    outgrown = has_outgrown_its_anchors(stream, settings)
    if outgrown and stream.lays_out_history:
        return _solve_kept_rows(stream, settings)
    stream = caught_up(stream, settings)
    solved = _solve_anchors(
        stream, settings, graph or graph_of(stream, settings), kept, n_landmarks
    )
    # A sheet that does not lie flat may be tied by anchors that are too far apart for its folds.
    tied = outgrown and solved.map.laid_out and not solved.is_a_cloud
    return _solve_kept_rows(stream, settings) if tied else solved


def _solve_kept_rows(stream: Stream, settings: Settings) -> Stream:
    stream, points, numbers = kept_points(stream)
    parameters = settings.for_a_fit(False, settings.parameters["n_landmarks"])
    result = pipeline.fit(points.rows, parameters, previous=by_place(stream.map, numbers))
    fitted, sample = by_arrival(result, numbers), result.sample
    stream = replace(stream, geometry=sample.geometry, strays=numbers[:0])
    if fitted.laid_out:
        stream = replace(solved_as(stream, fitted, not has_moved_on(sample)), near=sample.near)
        return _with_sampled_cover(stream, replace(sample, rows=fitted.rows), settings)
    cover = cover_of(result, points, numbers, 0.0, settings)
    stream = replace(solved_as(stream, fitted), cover=cover, room=len(cover.rows))
    graph = graph_of(stream, settings.with_room_for(stream.room))
    stream = replace(_linked_as(stream, graph), pieces=_pieces(graph))
    return replace(stream, cover=replace(cover, radius=stream.spacing))


def _solve_anchors(
    stream: Stream,
    settings: Settings,
    graph: AnchorGraph,
    kept: Neighborhoods | None,
    n_landmarks: int | None,
) -> Stream:
    """Should they need a layout, it takes all the kept rows. ``kept`` spares their search."""
    anchors = graph.measured_sample

    def kept_rows() -> Neighborhoods:
        found = kept or all_kept_rows(stream, settings, anchors.geometry) or anchors
        return replace(found, geometry=anchors.geometry)

    few = len(anchors.rows) <= (n_landmarks or settings.n_landmarks or _LANDMARKS)
    if few and not stream.cover.cells.witnessed and not graph.is_averaged:
        solved = _fitted(stream, settings, anchors, exact=True, to_lay_out=kept_rows)
    elif graph.anchors.geometry is Geometry.CLOUD:  # its anchors are the rows of its layout
        sample = kept_rows() if settings.may_lay_out else anchors
        solved = _fitted(stream, settings, sample, n_landmarks=n_landmarks)
    else:
        solved = _fitted(stream, settings, anchors, graph, False, n_landmarks, kept_rows)
    solved = replace(_linked_as(solved, graph), pieces=_pieces(graph))
    # Rejected anchors stay in the cover, as thin ground looks like clutter until it gains rows.
    rejected = np.setdiff1d(solved.map.solve.rejected, solved.map.rows)
    return replace(solved, strays=np.union1d(solved.strays, rejected))


def graph_of(stream: Stream, settings: Settings) -> AnchorGraph:
    graph = link_anchors(stream.points, stream.cover.rows, stream.cover.cells, settings)
    if noise := noise_of(stream, graph.anchors, settings):
        return averaged_graph(stream, graph.anchors, noise, settings)
    return graph


def _fitted(
    stream: Stream,
    settings: Settings,
    sample: Neighborhoods,
    graph: AnchorGraph | None = None,
    exact: bool = False,
    n_landmarks: int | None = None,
    to_lay_out: Callable[[], Neighborhoods] | None = None,
) -> Stream:
    """With the map that the fit makes of these rows. A layout goes on from the present one."""
    usual = _LANDMARKS
    if (graph.anchors if graph else sample).geometry is Geometry.CLOUD:
        usual = min(CLOUD_LANDMARKS, max(_FEWEST, len(sample.rows) // _ROWS_PER_LANDMARK))
    count = "auto" if exact else n_landmarks or settings.n_landmarks or usual
    previous = stream.map if stream.mapped >= _YOUNG else None
    parameters = settings.for_a_fit(exact, count)
    result = pipeline.fit(None, parameters, sample, graph, previous, to_lay_out=to_lay_out)
    fitted, strays = result.fitted, Anchors.of(sample).strays
    if strays is not None and not fitted.laid_out and fitted.solve.solution.solver != "flat":
        # They stay off the map until they are linked, or growth would take their places for true.
        fitted = fitted.take(np.flatnonzero(~np.isin(fitted.rows, strays[1])))
    solved = solved_as(stream, fitted, not fitted.laid_out or not has_moved_on(result.sample))
    solved = replace(solved, geometry=sample.geometry)
    return replace(solved, near=result.sample.near if solved.lays_out_a_sample else None)


def solved_as(stream: Stream, fitted: FittedMap, same_ground: bool = True) -> Stream:
    stream = with_map(stream, fitted, same_ground)
    return replace(stream, solved=stream.seen, added=0, near=None, solves=stream.solves + 1)


def _new_anchors(stream: Stream) -> int:
    rows = stream.cover.rows
    return int((~np.isin(rows[rows >= stream.mapped], stream.map.rows)).sum())


def _pieces(graph: AnchorGraph) -> int:
    return len(np.unique(graph.links.parts))


def _linked_as(stream: Stream, graph: AnchorGraph) -> Stream:
    strays = stream.cover.rows[~np.isin(stream.cover.rows, graph.rows)]
    spacing = float(np.median(graph.measured_sample.near.spacing(2)))
    return replace(stream, strays=strays, spacing=spacing)


def _with_sampled_cover(stream: Stream, sample: Neighborhoods, settings: Settings) -> Stream:
    """A robust stream keeps its own, which holds the rows that it has admitted."""
    cover = stream.cover if settings.screening else Cover.sampling(sample, stream.seen, settings)
    return replace(stream, cover=cover, strays=sample.rows[:0])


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
            held = same_ground and old.laid_out and all(sizes)
            scale = float(sizes[0] / sizes[1]) if held else 1.0
            turned, drift = align(scale * coordinates, fitted.width, common, before)
            turn = np.linalg.lstsq(
                coordinates - coordinates.mean(axis=0), turned - turned.mean(axis=0)
            )[0]
            extension = replace(fitted.extension, coordinates=turned, scale=scale)
            fitted = replace(fitted, extension=extension, outline=fitted.outline @ turn / scale)
    # A layout is centred, and a handful of rows are no better a frame to inherit than none.
    inherited = len(common) if stream.solves else 0
    if not fitted.laid_out and (old.laid_out or inherited <= fitted.width):
        count = inherited or len(fitted.solve.rows)
        fitted = with_shown_columns_moved(fitted, count, secret=fitted.extension.points.rows)
        if inherited:
            drift = float(np.linalg.norm(fitted.shown[common] - before) / np.sqrt(inherited))
    return replace(stream, map=fitted, mapped=stream.seen, drift=drift, frame_blurred=False)
