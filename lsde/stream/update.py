"""Take in a batch: note where its rows fall, give new ground anchors, and forget old ground."""

from dataclasses import replace

import numpy as np

from lsde.arrays import Array, Rows, dense
from lsde.extension import Extension
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import gather_points
from lsde.fitting.settings import Settings
from lsde.fitting.unfolding import single_point
from lsde.graph.duplicates import merge_duplicates
from lsde.graph.filled import warn_of_vague_rows
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Metric, Points
from lsde.graph.spreading import thin
from lsde.landmarks.census import three_nearest
from lsde.stream import history
from lsde.stream.admission import admit, open_window, screened_again
from lsde.stream.calibration import calibrated_on, note_strangeness, recalibrated
from lsde.stream.gaps import noting_gaps, refilled, with_gaps_filled
from lsde.stream.linking import merge_to_cap
from lsde.stream.memory import Memory
from lsde.stream.settling import settle
from lsde.stream.state import Stream

_KNOWN = 1.25  # known ground reaches this far past the anchors' spacing, or its gaps fill for ever
_LEAST_RADIUS = 0.02  # of the usual spacing
_ROOMY = 0.7  # share of the cap below which new anchors are spaced more finely again
_PENDING, _AROUND = 0.05, 7  # a share of the anchors, and a number
_OVERFLOW = 1.2  # anchors are merged back to their cap once they pass it by this factor
_REVIEW = 1.25  # the map is settled each time that the rows seen grow by this factor
_MOST_NEW = 3  # times the cap, from one batch


def begin(batch: Rows, metric: Metric, keep_history: bool, settings: Settings) -> Stream:
    seen = batch.shape[0]
    points, admitted = gather_points(batch, np.arange(seen), metric, settings)
    warn_of_vague_rows(seen - len(admitted))
    inliers, recent, screen = points, None, None
    if settings.robust:
        passed, recent, screen = open_window(points, admitted, settings)
        inliers, admitted = points.take(passed), admitted[passed]
    numbers = admitted[chosen := _spaced(inliers, 0.0, settings)]
    nowhere = Extension(inliers.take(chosen), np.zeros((len(numbers), settings.rank)))
    blank = FittedMap(single_point(numbers[:1], settings), nowhere, numbers, screen, 1)
    kept = history.appended((), _as_kept(batch, points), settings.window) if keep_history else ()
    stream = Stream(
        map=blank,
        memory=Memory.of(numbers),
        novelty=None,
        seen=seen,
        radius=0.0,
        history=kept,
        recent=recent,
        settled=np.zeros(len(numbers), bool),
        pending=len(numbers),
    )
    stream, found = noting_gaps(stream, batch, 0), three_nearest(stream.points, inliers.rows)
    stream = _learn(stream, inliers.rows, admitted, found, settings, due=True)
    stream = calibrated_on(stream, inliers, admitted)
    return replace(stream, radius=_radius(stream, 0, settings))


def absorb(stream: Stream, batch: Rows, settings: Settings) -> Stream:
    before, stream = stream.seen, with_gaps_filled(stream)
    stream, kept = noting_gaps(stream, batch, before), _as_kept(batch, stream.points)
    rows, vague = stream.points.adapt_together(batch)
    rows, numbers = rows[~vague], before + np.flatnonzero(~vague)
    warn_of_vague_rows(int(vague.sum()))
    stream = replace(
        stream,
        map=stream.map.on_landmarks(),
        seen=before + len(vague),
        radius=_radius(stream, len(numbers), settings),
        history=history.appended(stream.history, kept, settings.window) if stream.history else (),
        drift=0.0,
    )
    if vague.all():
        return stream
    # Rows on known ground may still refute an edge, or show the cap to be too small.
    due = before > len(stream.points) and _reviews(before) < _reviews(stream.seen)
    scores = stream.map.score(rows) if settings.robust else None
    stream = note_strangeness(stream, rows, scores)
    if scores is not None:
        stream, rows, numbers = admit(stream, rows, numbers, scores, settings)
    found = three_nearest(stream.points, rows)
    if len(novel := np.flatnonzero(found.distances[:, 0] > stream.radius)):
        candidates = replace(stream.points, rows=rows[novel])
        novel = novel[_spaced(candidates, stream.radius / _KNOWN, settings)]
        stream = stream.with_anchors(rows[novel], numbers[novel])
        found = _with_new_anchors(found, stream, len(novel), rows)
    return _learn(stream, rows, numbers, found, settings, due)


def _as_kept(batch: Rows, points: Points) -> Rows:
    """Gaps stay open in the history, and are filled from the anchors of the day."""
    return np.array(dense(batch), np.float64) if points.fills_gaps else points.adapt(batch).copy()


def _reviews(rows: int) -> int:
    return int(np.emath.logn(_REVIEW, rows))


def _learn(
    stream: Stream, rows: Rows, numbers: Array, found: Neighbors, settings: Settings, due: bool
) -> Stream:
    """``found`` gives the rows' nearest anchors, the new ones included. ``due`` settles the map."""
    count = len(stream.points)
    stream = _forget(replace(stream, memory=stream.memory.with_rows(found, numbers)), settings)
    if overflows := len(stream.points) > (_OVERFLOW if stream.solves else 1) * settings.anchor_cap:
        stream, spacing = merge_to_cap(stream, settings)
        memory = stream.memory.witnessed_again(three_nearest(stream.points, rows), numbers)
        stream = replace(stream, memory=memory, radius=max(stream.radius, _KNOWN * spacing))
    if due or overflows or _must_grow(stream, numbers):
        return settle(screened_again(refilled(stream), settings), settings, due)
    return stream if len(stream.points) == count else recalibrated(stream, settings)


def _must_grow(stream: Stream, numbers: Array) -> bool:
    """Anchors may wait while they are few, and have older ones around them to be placed from."""
    count, first = len(stream.points), len(stream.points) - stream.pending
    if stream.pending > _PENDING * count:
        return True
    latest = first + np.flatnonzero(np.isin(stream.map.rows[first:], numbers))
    if not len(latest):
        return False
    near = stream.points.nearest(stream.points.rows[latest], min(_AROUND, count))[0]
    return bool((near >= first).all(axis=1).any())


def _forget(stream: Stream, settings: Settings) -> Stream:
    if settings.window is None:
        return stream
    visited = stream.memory.visited
    kept = np.flatnonzero(visited >= min(stream.seen - settings.window, visited.max()))
    return stream if len(kept) == len(visited) else stream.keeping(kept)


def _spaced(points: Points, radius: float, settings: Settings) -> Array:
    """Which of these points become anchors."""
    distinct = np.arange(len(points))
    if radius == 0:
        points, _, distinct, _ = merge_duplicates(points, NEIGHBORS, settings.search)
    return distinct[thin(points, _MOST_NEW * settings.anchor_cap, radius)]


def _with_new_anchors(found: Neighbors, stream: Stream, count: int, rows: Rows) -> Neighbors:
    first = len(stream.points) - count
    if first < 3:
        return three_nearest(stream.points, rows)
    near, r = stream.points.take(np.arange(first, first + count)).nearest(rows, min(3, count))
    both = Neighbors(np.hstack([found.indices, near + first]), np.hstack([found.distances, r]))
    return both.without(np.isinf(both.distances)).first(3)


def _radius(stream: Stream, arriving: int, settings: Settings) -> float:
    count, radius = len(stream.points), stream.radius
    if count < _ROOMY * settings.anchor_cap:  # as much finer as would fill the cap on a sheet
        radius *= (count / settings.anchor_cap) ** (min(1, arriving / count) / 2)
    usual = 0.0 if stream.novelty is None else float(np.median(stream.novelty.spacing))
    return max(radius, _LEAST_RADIUS * usual)
