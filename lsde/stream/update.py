"""A capped set of anchors that grows with the stream and is re-solved at times.

States are immutable. Each step returns a new one, so a failed step changes nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from lsde.arrays import Array, Rows, split_indices, stack
from lsde.exact import map_exactly
from lsde.extension import Extension
from lsde.fitting.alignment import align, principal_axes
from lsde.fitting.neighborhoods import plan_exact_solve
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import Sample, draw_sample, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.components import label_components
from lsde.graph.duplicates import COINCIDENT
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Metric, Points
from lsde.graph.spreading import thin
from lsde.landmarks.anchors import FEWEST_ANCHORS, Anchors
from lsde.landmarks.fit import fit_landmarks
from lsde.landmarks.levels import EXACT_UP_TO, exact_up_to, map_by_levels
from lsde.landmarks.witness import Testimony, anchor_graph
from lsde.stream.admission import RecentRows
from lsde.stream.growth import grow

_ROWS_PER_ANCHOR = 4
_OVERFLOW = 1.2  # anchors are thinned back to their quota once they pass it by this factor
_STALE_SMALL, _STALE = 0.1, 0.35  # share of new anchors that calls for a whole solve
_STALE_TORN = 0.05  # the same after a tear, if a tear also caused the last one
_EXACT_EFFORT = 2.5e12  # what refine() will spend on an exact solve


@dataclass(frozen=True)
class Stream:
    map: FittedMap
    seen: int
    radius: float  # a row this close to an anchor is on known ground
    pieces: int  # components of the anchors' graph
    history: tuple[Rows, ...]  # all rows in blocks, or none
    recent: RecentRows | None  # if robust
    added: int = 0  # anchors since the last whole solve
    torn: bool = False  # whether a tear caused that solve
    solves: int = 1
    drift: float = 0.0


def begin(points: Points, keep_history: bool, settings: Settings) -> Stream:
    n, first = len(points), prepare_sample(points, settings)
    kept, radius = thin(first.points, _quota(n, settings))
    sample = first
    if len(kept) < len(first.points):
        sample = prepare_sample(first.points.take(kept), settings, first.rows[kept])
    fitted, recent = _solve_anchors(sample, settings), None
    if settings.robust:
        recent = RecentRows.open(points.rows).remember(fitted, points, np.arange(n), first)
    history = (points.rows,) if keep_history else ()
    return Stream(fitted, n, radius, _count_pieces(sample.neighbors), history, recent)


def absorb(stream: Stream, batch: Rows, settings: Settings) -> Stream:
    """Take in one batch."""
    fitted, rows = stream.map, stream.map.extension.points.adapt(batch).copy()
    numbers, seen = stream.seen + np.arange(rows.shape[0]), stream.seen + rows.shape[0]
    radius, recent = stream.radius, stream.recent
    if len(fitted.rows) < _quota(seen, settings):  # room to spare, so cover the ground more finely
        radius *= np.sqrt(stream.seen / seen)
    if len(fitted.rows) > 1:
        radius = max(radius, COINCIDENT * np.sqrt(fitted.unfolding.solution.unit))
    history = _append(stream.history, rows) if stream.history else ()
    novel = np.flatnonzero(fitted.distance(rows) > radius)
    if recent is not None:
        recent = recent.push(rows, numbers)
        novel = recent.admit(fitted, novel + len(recent.numbers) - len(numbers), radius, settings)
        rows, numbers = recent.rows, recent.numbers
    stream = replace(stream, seen=seen, radius=radius, drift=0.0, history=history, recent=recent)
    if not len(novel):
        return stream
    spaced = thin(replace(fitted.extension.points, rows=rows[novel]), radius=radius)[0]
    return _add_anchors(stream, rows[novel[spaced]], numbers[novel[spaced]], settings)


def solve_kept_rows(stream: Stream, metric: Metric, settings: Settings) -> Stream:
    """Solve exactly if that fits the budget, and by landmarks otherwise."""
    points, numbers = stream.map.extension.points, stream.map.rows
    if stream.history:
        numbers = draw_sample(stream.seen, settings)
        points = replace(points, rows=_recall(stream.history, numbers))
    sample, fitted = prepare_sample(points, settings, numbers), None
    if len(numbers) == stream.seen or not stream.history:
        plan = plan_exact_solve(sample, settings)
        if plan.solver.effort <= _EXACT_EFFORT:
            fitted = map_exactly(sample, settings, plan)
    if fitted is None and stream.history:
        fitted = fit_landmarks(stack(list(stream.history)), metric, settings).map
    fitted = fitted or _solve_anchors(sample, settings)
    if len(numbers) < stream.seen:
        fitted = fitted.on_landmarks()
    solved = replace(stream, pieces=_count_pieces(sample.neighbors), torn=False)
    return _after_solve(solved, fitted, points, numbers, sample)


def _add_anchors(stream: Stream, rows: Rows, numbers: Array, settings: Settings) -> Stream:
    fitted, quota = stream.map, _quota(stream.seen, settings)
    points, numbers = fitted.extension.points.extend(rows), np.append(fitted.rows, numbers)
    kept = np.arange(len(points))
    if len(points) > _OVERFLOW * quota:
        kept, spacing = thin(points, quota)
        points, numbers = points.take(kept), numbers[kept]
        stream = replace(stream, radius=max(stream.radius, spacing))
    old = kept[kept < len(fitted.rows)]
    added = stream.added + len(kept) - len(old)
    neighbors = settings.exact_search.neighbors(points, NEIGHBORS)
    pieces, growth = _count_pieces(neighbors), None
    stale = added > len(points) * (_STALE if len(points) > EXACT_UP_TO else _STALE_SMALL)
    if not stale and pieces == stream.pieces and len(old) > 2 * NEIGHBORS:
        growth = grow(
            points,
            neighbors,
            principal_axes(fitted.extension.coordinates[old])[1],
            fitted,
            settings,
        )
    # Data that no map fits would otherwise be solved again for every batch.
    tolerant = stream.torn and added < _STALE_TORN * len(points)
    if growth is not None and (tolerant or not growth.torn):
        return _reframe(
            replace(stream, added=added),
            _grown(fitted, Extension(points, growth.coordinates), numbers),
        )
    sample = prepare_sample(points, settings, numbers)
    solved = replace(stream, pieces=pieces, torn=growth is not None)
    return _after_solve(solved, _solve_anchors(sample, settings), points, numbers, sample)


def _grown(fitted: FittedMap, extension: Extension, numbers: Array) -> FittedMap:
    screen = fitted.screen
    if screen is not None:  # a new anchor takes the tolerances of the nearest old one
        screen = screen.take(fitted.extension.points.nearest(extension.points.rows, 1)[0][:, 0])
    return replace(fitted, extension=extension, rows=numbers, screen=screen)


def _after_solve(
    stream: Stream, fitted: FittedMap, points: Points, numbers: Array, sample: Sample
) -> Stream:
    recent = (
        None if stream.recent is None else stream.recent.remember(fitted, points, numbers, sample)
    )
    return _reframe(replace(stream, added=0, solves=stream.solves + 1, recent=recent), fitted)


def _reframe(stream: Stream, fitted: FittedMap) -> Stream:
    """Update the kernel PCA, and align the new map with the stream's present one."""
    _, common, earlier = np.intersect1d(fitted.rows, stream.map.rows, return_indices=True)
    before = stream.map.extension.coordinates[earlier, : stream.map.width]
    coordinates, drift = align(
        principal_axes(fitted.extension.coordinates)[1], fitted.width, common, before
    )
    extension = Extension(fitted.extension.points, coordinates)
    return replace(stream, map=replace(fitted, extension=extension), drift=drift)


def _quota(seen: int, settings: Settings) -> int:
    return min(
        settings.anchor_cap,
        max(FEWEST_ANCHORS, seen // _ROWS_PER_ANCHOR, 4 * (settings.n_landmarks or 0)),
    )


def _solve_anchors(sample: Sample, settings: Settings) -> FittedMap:
    points = sample.points
    if len(points) <= exact_up_to(settings):
        return map_exactly(sample, settings).on_landmarks()
    none = np.zeros((0, 2), np.intp)
    nothing = Testimony(
        none, none, none, none, np.zeros(len(points), int), np.zeros(len(points), int)
    )
    graph = anchor_graph(points, nothing, settings.n_neighbors, settings.exact_search)
    return map_by_levels(Anchors(points, sample.rows, graph), sample.screen, settings)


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
