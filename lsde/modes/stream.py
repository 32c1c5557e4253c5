"""Incremental mode: a capped set of anchors that grows with the stream and is re-solved at times.

States are immutable. Each step returns a new one, so a failed step changes nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from lsde.arrays import Array, Rows, stack
from lsde.extension import NEIGHBORS, Chart
from lsde.graph.components import label_components
from lsde.graph.duplicates import COINCIDENT
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.graph.thinning import thin
from lsde.modes.admission import Window, admit
from lsde.modes.atlas import Atlas
from lsde.modes.exact import plan_ground, unfold_planned
from lsde.modes.frame import align, principal_axes
from lsde.modes.ground import Ground, clear_ground
from lsde.modes.growth import grow
from lsde.modes.settings import Settings
from lsde.modes.skeleton import EXACT_UP_TO, FEWEST_ANCHORS, draw_sample, unfold_sample

_ROWS_PER_ANCHOR = 4
_OVERFLOW = 1.2  # anchors are thinned back to their quota once they pass it by this factor
_STALE_SMALL, _STALE = 0.1, 0.35  # share of new anchors that calls for a whole solve
_STALE_TORN = 0.05  # the same after a tear, if a tear also caused the last one
_EXACT_EFFORT = 1e11  # per iteration: what refine() will spend on an exact solve


@dataclass(frozen=True)
class Stream:
    atlas: Atlas
    seen: int
    radius: float  # a row this close to an anchor is on known ground
    pieces: int  # components of the anchors' graph
    added: int  # anchors since the last whole solve
    torn: bool  # whether a tear caused that solve
    solves: int
    drift: float
    history: tuple[Rows, ...] | None
    window: Window | None


def begin(points: Points, keep_history: bool, settings: Settings) -> Stream:
    n, ground = len(points), clear_ground(points, settings)
    kept, radius = thin(ground.points, settings.search, _quota(n, settings), known=ground.neighbors)
    if len(kept) < len(ground.points):
        ground = _clear(ground.points.take(kept), ground.rows[kept], settings)
    atlas, pieces = _solve(ground, settings), _count_pieces(ground.neighbors)
    history = (points.rows,) if keep_history else None
    window = Window(points.rows, np.arange(n)) if settings.robust else None
    return Stream(atlas, n, radius, pieces, 0, False, 1, 0.0, history, window)


def absorb(stream: Stream, batch: Rows, settings: Settings) -> Stream:
    """Take in one batch."""
    atlas, rows = stream.atlas, stream.atlas.chart.points.adapt(batch).copy()
    numbers, seen = stream.seen + np.arange(rows.shape[0]), stream.seen + rows.shape[0]
    radius = stream.radius
    if len(atlas.rows) < _quota(seen, settings):  # room to spare, so cover the ground more finely
        radius *= np.sqrt(stream.seen / seen)
    window = stream.window and stream.window.push(rows, numbers)
    history = stream.history and _append(stream.history, rows)
    stream = replace(stream, seen=seen, radius=radius, drift=0.0, history=history, window=window)
    if len(atlas.rows) > 1:
        radius = max(radius, COINCIDENT * np.sqrt(atlas.unfolding.solution.unit))
    novel = np.flatnonzero(atlas.distance(rows) > radius)
    if len(novel) and window:
        novel = admit(atlas, window, novel + len(window.numbers) - len(numbers), radius, settings)
        rows, numbers = window.rows, window.numbers
    if not len(novel):
        return stream
    novel = novel[
        thin(replace(atlas.chart.points, rows=rows[novel]), settings.search, radius=radius)[0]
    ]
    return _add_anchors(stream, rows[novel], numbers[novel], settings)


def refine(stream: Stream, settings: Settings) -> Stream:
    """Solve over all kept rows: exactly if that fits the budget, and by landmarks otherwise."""
    points, numbers = stream.atlas.chart.points, stream.atlas.rows
    whole = True
    if stream.history is not None:
        numbers = draw_sample(stream.seen, settings)
        whole = len(numbers) == stream.seen
        points = replace(points, rows=stack(list(stream.history))[numbers])
    ground = _clear(points, numbers, settings)
    planned = plan_ground(ground, settings, _EXACT_EFFORT) if whole else None
    if planned and planned[1].effort <= _EXACT_EFFORT:
        atlas = unfold_planned(ground, *planned, settings)
    else:
        atlas = unfold_sample(ground, settings)
    return _after_solve(stream, atlas, _count_pieces(ground.neighbors), torn=False)


def _add_anchors(stream: Stream, rows: Rows, numbers: Array, settings: Settings) -> Stream:
    atlas, quota = stream.atlas, _quota(stream.seen, settings)
    points, numbers = atlas.chart.points.extend(rows), np.append(atlas.rows, numbers)
    kept = np.arange(len(points))
    if len(points) > _OVERFLOW * quota:
        kept, spacing = thin(points, settings.search, quota)
        points, numbers = points.take(kept), numbers[kept]
        stream = replace(stream, radius=max(stream.radius, spacing))
    old = kept[kept < len(atlas.rows)]
    added = stream.added + len(kept) - len(old)
    neighbors = settings.search.neighbors(points, NEIGHBORS)
    pieces, torn = _count_pieces(neighbors), False
    stale = added > len(points) * (_STALE if len(points) > EXACT_UP_TO else _STALE_SMALL)
    if not stale and pieces == stream.pieces and len(old) > 2 * NEIGHBORS:
        known = principal_axes(atlas.chart.coordinates[old])[1]
        if grown := grow(points, neighbors, known, atlas, settings):
            coordinates, torn = grown
            if not torn or (stream.torn and added < _STALE_TORN * len(points)):
                atlas = _extended(atlas, points, numbers, principal_axes(coordinates)[1])
                return _reframe(replace(stream, added=added), atlas)
    return _after_solve(stream, _solve(_clear(points, numbers, settings), settings), pieces, torn)


def _extended(atlas: Atlas, points: Points, numbers: Array, coordinates: Array) -> Atlas:
    screen = atlas.screen and atlas.screen.take(atlas.chart.points.nearest(points.rows, 1)[0][:, 0])
    return replace(atlas, chart=Chart(points, coordinates), rows=numbers, screen=screen)


def _after_solve(stream: Stream, atlas: Atlas, pieces: int, torn: bool) -> Stream:
    solved = replace(stream, pieces=pieces, added=0, torn=torn, solves=stream.solves + 1)
    coordinates = principal_axes(atlas.chart.coordinates)[1]
    return _reframe(solved, replace(atlas, chart=Chart(atlas.chart.points, coordinates)))


def _reframe(stream: Stream, atlas: Atlas) -> Stream:
    _, common, earlier = np.intersect1d(atlas.rows, stream.atlas.rows, return_indices=True)
    before = stream.atlas.chart.coordinates[earlier, : stream.atlas.width]
    coordinates, drift = align(atlas.chart.coordinates, atlas.width, common, before)
    chart = Chart(atlas.chart.points, coordinates)
    return replace(stream, atlas=replace(atlas, chart=chart), drift=drift)


def _quota(seen: int, settings: Settings) -> int:
    return min(settings.max_anchors, max(FEWEST_ANCHORS, seen // _ROWS_PER_ANCHOR))


def _clear(points: Points, numbers: Array, settings: Settings) -> Ground:
    ground = clear_ground(points, settings)
    return ground._replace(rows=numbers[ground.rows])


def _solve(ground: Ground, settings: Settings) -> Atlas:
    atlas = unfold_sample(ground, settings, thinned=True)
    return replace(atlas, unfolding=atlas.unfolding.covering("landmarks"))


def _count_pieces(neighbors: Neighbors) -> int:
    return int(label_components(len(neighbors.indices), neighbors.first(8).pairs()[0]).max()) + 1


def _append(history: tuple[Rows, ...], rows: Rows) -> tuple[Rows, ...]:
    """Merge small blocks like a binary counter, so that single rows do not pile up as objects."""
    while history and history[-1].shape[0] <= min(rows.shape[0], 4096):
        history, rows = history[:-1], stack([history[-1], rows])
    return (*history, rows)
