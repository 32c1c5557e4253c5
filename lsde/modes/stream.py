"""Incremental mode: a capped set of anchors that grows with the stream and is re-solved at times.

States are immutable. Each step returns a new one, so a failed step changes nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from lsde.arrays import Array, Rows, split_indices, stack
from lsde.extension import Chart
from lsde.graph.components import label_components
from lsde.graph.duplicates import COINCIDENT
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.graph.thinning import thin
from lsde.modes.admission import Gate
from lsde.modes.anchors import FEWEST_ANCHORS, draw_sample
from lsde.modes.atlas import Atlas
from lsde.modes.exact import plan_ground, unfold_planned
from lsde.modes.frame import align, principal_axes
from lsde.modes.ground import Ground, clear_ground
from lsde.modes.growth import grow
from lsde.modes.settings import Settings
from lsde.modes.skeleton import EXACT_UP_TO, unfold_sample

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
    history: tuple[Rows, ...]  # all rows in blocks, or none
    gate: Gate | None  # if robust
    added: int = 0  # anchors since the last whole solve
    torn: bool = False  # whether a tear caused that solve
    solves: int = 1
    drift: float = 0.0


def begin(points: Points, keep_history: bool, settings: Settings) -> Stream:
    n, first = len(points), clear_ground(points, settings)
    kept, radius = thin(first.points, settings.search, _quota(n, settings), known=first.neighbors)
    ground = first
    if len(kept) < len(first.points):
        ground = clear_ground(first.points.take(kept), settings, first.rows[kept])
    atlas, gate = _solve_anchors(ground, settings), None
    if settings.robust:
        gate = Gate.open(points.rows).remember(atlas, points, np.arange(n), first)
    history = (points.rows,) if keep_history else ()
    return Stream(atlas, n, radius, _count_pieces(ground.neighbors), history, gate)


def absorb(stream: Stream, batch: Rows, settings: Settings) -> Stream:
    """Take in one batch."""
    atlas, rows = stream.atlas, stream.atlas.chart.points.adapt(batch).copy()
    numbers, seen = stream.seen + np.arange(rows.shape[0]), stream.seen + rows.shape[0]
    radius, gate = stream.radius, stream.gate
    if len(atlas.rows) < _quota(seen, settings):  # room to spare, so cover the ground more finely
        radius *= np.sqrt(stream.seen / seen)
    if len(atlas.rows) > 1:
        radius = max(radius, COINCIDENT * np.sqrt(atlas.unfolding.solution.unit))
    history = _append(stream.history, rows) if stream.history else ()
    novel = np.flatnonzero(atlas.distance(rows) > radius)
    if gate is not None:
        gate = gate.push(rows, numbers)
        novel = gate.admit(atlas, novel + len(gate.numbers) - len(numbers), radius, settings)
        rows, numbers = gate.rows, gate.numbers
    stream = replace(stream, seen=seen, radius=radius, drift=0.0, history=history, gate=gate)
    if not len(novel):
        return stream
    spaced = thin(replace(atlas.chart.points, rows=rows[novel]), settings.search, radius=radius)[0]
    return _add_anchors(stream, rows[novel[spaced]], numbers[novel[spaced]], settings)


def solve_kept_rows(stream: Stream, settings: Settings) -> Stream:
    """Solve exactly if that fits the budget, and by landmarks otherwise."""
    points, numbers = stream.atlas.chart.points, stream.atlas.rows
    if stream.history:
        numbers = draw_sample(stream.seen, settings)
        points = replace(points, rows=_recall(stream.history, numbers))
    ground, atlas = clear_ground(points, settings, numbers), None
    if len(numbers) == stream.seen or not stream.history:
        graph, chosen = plan_ground(ground, settings, _EXACT_EFFORT)
        if chosen.effort <= _EXACT_EFFORT:
            atlas = unfold_planned(ground, graph, chosen, settings)
    atlas = atlas or unfold_sample(ground, settings, thinned=not stream.history)
    if len(numbers) < stream.seen:
        atlas = _on_landmarks(atlas)
    solved = replace(stream, pieces=_count_pieces(ground.neighbors), torn=False)
    return _after_solve(solved, atlas, points, numbers, ground)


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
    pieces, growth = _count_pieces(neighbors), None
    stale = added > len(points) * (_STALE if len(points) > EXACT_UP_TO else _STALE_SMALL)
    if not stale and pieces == stream.pieces and len(old) > 2 * NEIGHBORS:
        growth = grow(
            points, neighbors, principal_axes(atlas.chart.coordinates[old])[1], atlas, settings
        )
    # Data that no map fits would otherwise be solved again for every batch.
    tolerant = stream.torn and added < _STALE_TORN * len(points)
    if growth is not None and (tolerant or not growth.torn):
        return _reframe(
            replace(stream, added=added), _grown(atlas, Chart(points, growth.coordinates), numbers)
        )
    ground = clear_ground(points, settings, numbers)
    solved = replace(stream, pieces=pieces, torn=growth is not None)
    return _after_solve(solved, _solve_anchors(ground, settings), points, numbers, ground)


def _grown(atlas: Atlas, chart: Chart, numbers: Array) -> Atlas:
    screen = atlas.screen
    if screen is not None:  # a new anchor takes the tolerances of the nearest old one
        screen = screen.take(atlas.chart.points.nearest(chart.points.rows, 1)[0][:, 0])
    return replace(atlas, chart=chart, rows=numbers, screen=screen)


def _after_solve(
    stream: Stream, atlas: Atlas, points: Points, numbers: Array, ground: Ground
) -> Stream:
    gate = None if stream.gate is None else stream.gate.remember(atlas, points, numbers, ground)
    return _reframe(replace(stream, added=0, solves=stream.solves + 1, gate=gate), atlas)


def _reframe(stream: Stream, atlas: Atlas) -> Stream:
    """Update the kernel PCA, and align the new map with the stream's present one."""
    _, common, earlier = np.intersect1d(atlas.rows, stream.atlas.rows, return_indices=True)
    before = stream.atlas.chart.coordinates[earlier, : stream.atlas.width]
    coordinates, drift = align(
        principal_axes(atlas.chart.coordinates)[1], atlas.width, common, before
    )
    chart = Chart(atlas.chart.points, coordinates)
    return replace(stream, atlas=replace(atlas, chart=chart), drift=drift)


def _quota(seen: int, settings: Settings) -> int:
    return min(
        settings.anchor_cap,
        max(FEWEST_ANCHORS, seen // _ROWS_PER_ANCHOR, 4 * (settings.n_landmarks or 0)),
    )


def _solve_anchors(ground: Ground, settings: Settings) -> Atlas:
    return _on_landmarks(unfold_sample(ground, settings, thinned=True))


def _on_landmarks(atlas: Atlas) -> Atlas:
    """Even an exact solve covers only some of a stream's rows."""
    return replace(atlas, unfolding=atlas.unfolding.covering("landmarks"))


def _count_pieces(neighbors: Neighbors) -> int:
    return int(label_components(len(neighbors.indices), neighbors.first(8).pairs()[0]).max()) + 1


def _append(history: tuple[Rows, ...], rows: Rows) -> tuple[Rows, ...]:
    """Merge small blocks like a binary counter, so that single rows do not pile up as objects."""
    while history and history[-1].shape[0] <= min(rows.shape[0], 4096):
        history, rows = history[:-1], stack([history[-1], rows])
    return (*history, rows)


def _recall(history: tuple[Rows, ...], numbers: Array) -> Rows:
    wanted = split_indices(numbers, [block.shape[0] for block in history])
    return stack([block[rows] for block, rows in zip(history, wanted)])
