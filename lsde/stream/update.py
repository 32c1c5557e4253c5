"""Take in a batch: count its rows in the cover, and update the map if that is due."""

from dataclasses import replace

import numpy as np

from lsde.fitting.result import FittedMap
from lsde.fitting.sample import gather_points
from lsde.fitting.settings import Settings
from lsde.fitting.unfolding import single_point
from lsde.graph.filled import warn_of_vague_rows
from lsde.graph.points import Metric, Points
from lsde.numerics.arrays import Rows, dense
from lsde.placement.extension import Extension
from lsde.stream import history, mapping, schedule
from lsde.stream.admission import admit, open_window
from lsde.stream.calibration import calibrated_on, note_strangeness, recalibrated
from lsde.stream.cover import Cover
from lsde.stream.gaps import noting_gaps, refilled, with_gaps_filled
from lsde.stream.layout_rows import caught_up
from lsde.stream.state import Stream


def begin(batch: Rows, metric: Metric, keep_history: bool, settings: Settings) -> Stream:
    seen = batch.shape[0]
    points, admitted = gather_points(batch, np.arange(seen), metric, settings)
    warn_of_vague_rows(seen - len(admitted))
    inliers, recent, screen = points, None, None
    if settings.robust:
        passed, recent, screen = open_window(points, admitted, settings)
        inliers, admitted = points.take(passed), admitted[passed]
    cover = Cover.of(inliers, admitted, settings)
    nowhere = Extension(cover.points, np.zeros((len(cover.rows), settings.rank)))
    blank = FittedMap(single_point(cover.rows[:1], settings), nowhere, cover.rows, screen, 1)
    kept = history.appended((), _as_kept(batch, points), settings.window) if keep_history else ()
    stream = noting_gaps(Stream(blank, cover, None, seen, kept, recent, admitted[:0]), batch, 0)
    stream = calibrated_on(
        recalibrated(mapping.solve(stream, settings), settings), inliers, admitted
    )
    return replace(stream, cover=_spaced_for(stream, 0, settings))


def absorb(stream: Stream, batch: Rows, settings: Settings) -> Stream:
    first, stream = stream.seen, with_gaps_filled(stream)
    stream, kept = noting_gaps(stream, batch, first), _as_kept(batch, stream.points)
    rows, vague = stream.points.adapt_together(batch)
    rows, numbers = rows[~vague], first + np.flatnonzero(~vague)
    warn_of_vague_rows(int(vague.sum()))
    stream = replace(
        stream,
        map=stream.map.on_landmarks(),
        cover=_spaced_for(stream, len(numbers), settings),
        seen=first + len(vague),
        history=history.appended(stream.history, kept, settings.window) if stream.history else (),
        drift=0.0,
    )
    if vague.all():
        return stream
    scores = stream.map.score(rows) if settings.robust else None
    stream = note_strangeness(stream, rows, scores)
    if scores is not None:
        stream = admit(stream, rows, numbers, scores, settings)
    elif not stream.lays_out_history:
        stream = replace(stream, cover=stream.cover.with_rows(rows, numbers, settings))
    solving = schedule.is_due_a_solve(stream, settings)
    if not solving and not schedule.is_due_an_update(stream, first):
        return stream
    stream = refilled(stream if stream.many_dimensions else caught_up(stream, settings))
    stream = mapping.solve(stream, settings) if solving else mapping.update(stream, settings)
    if stream.many_dimensions and not solving and not settings.robust:
        return stream  # the search would cost more than the update, and change little
    return recalibrated(stream, settings)


def _as_kept(batch: Rows, points: Points) -> Rows:
    """Gaps stay open in the history, and are filled from the anchors of the day."""
    return np.array(dense(batch), np.float64) if points.fills_gaps else points.adapt(batch).copy()


def _spaced_for(stream: Stream, arriving: int, settings: Settings) -> Cover:
    usual = 0.0 if stream.novelty is None else float(np.median(stream.novelty.spacing))
    return stream.cover.spaced_for(arriving, usual, settings)
