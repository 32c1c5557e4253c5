"""Take in a batch: count its rows in the cover, and update the map if that is due."""

from dataclasses import replace

import numpy as np

from lsde.fitting.result import FittedMap
from lsde.fitting.sample import gather_points, screen_among_themselves
from lsde.fitting.settings import Settings
from lsde.fitting.unfolding import single_point
from lsde.graph.filled import warn_of_vague_rows
from lsde.graph.points import Metric, Points
from lsde.numerics.arrays import Rows, dense
from lsde.outliers.reference import warn_if_many
from lsde.placement.extension import Extension
from lsde.stream import history, mapping, schedule
from lsde.stream.admission import admit, opened
from lsde.stream.calibration import recalibrated
from lsde.stream.cover import Cover
from lsde.stream.gaps import noting_gaps, refilled, with_gaps_filled
from lsde.stream.layout_rows import caught_up
from lsde.stream.state import LATEST, Stream


def begin(batch: Rows, metric: Metric, keep_history: bool, settings: Settings) -> Stream:
    seen = batch.shape[0]
    points, admitted = gather_points(batch, np.arange(seen), metric, settings)
    warn_of_vague_rows(seen - len(admitted))
    inliers, admission, screen = points, None, None
    if settings.robust:
        screen, scores = screen_among_themselves(points, settings)
        if settings.contamination is None:
            warn_if_many(scores)
        admission, passed = opened(admitted, scores), np.flatnonzero(scores <= 1)
        inliers, admitted = points.take(passed), admitted[passed]
    cover = Cover.of(inliers, admitted, settings)
    nowhere = Extension(cover.points, np.zeros((len(cover.rows), settings.rank)))
    blank = FittedMap(single_point(cover.rows[:1], settings), nowhere, cover.rows, screen, 1)
    kept = history.appended((), _as_kept(batch, points), settings.window) if keep_history else ()
    stream = Stream(
        blank, cover, None, seen, kept, (points.rows[-LATEST:].copy(),), admission, admitted[:0]
    )
    stream = recalibrated(mapping.solve(noting_gaps(stream, batch, 0), settings), settings)
    return replace(stream, cover=stream.cover.spaced_for(0, stream.spacing, settings))


def absorb(stream: Stream, batch: Rows, settings: Settings) -> Stream:
    first, stream = stream.seen, with_gaps_filled(stream)
    stream, kept = noting_gaps(stream, batch, first), _as_kept(batch, stream.points)
    rows, vague = stream.points.adapt_together(batch)
    rows, numbers = rows[~vague], first + np.flatnonzero(~vague)
    warn_of_vague_rows(int(vague.sum()))
    stream = replace(
        stream,
        map=stream.map.on_landmarks(),
        cover=stream.cover.spaced_for(len(numbers), stream.spacing, settings),
        seen=first + len(vague),
        history=history.appended(stream.history, kept, settings.window) if stream.history else (),
        drift=0.0,
    )
    if vague.all():
        return stream
    if settings.robust:
        stream = admit(stream, rows, numbers, settings)
    elif not stream.lays_out_history:
        stream = replace(stream, cover=stream.cover.with_rows(rows, numbers, settings))
    stream = replace(stream, latest=history.appended(stream.latest, rows[-LATEST:].copy(), LATEST))
    solving = schedule.is_due_a_solve(stream, settings)
    if not solving and not schedule.is_due_an_update(stream, first, settings):
        return stream
    stream = refilled(stream if stream.many_dimensions else caught_up(stream, settings))
    stream = mapping.solve(stream, settings) if solving else mapping.update(stream, settings)
    return recalibrated(stream, settings)


def _as_kept(batch: Rows, points: Points) -> Rows:
    """Gaps stay open in the history, and are filled from the anchors of the day."""
    return np.array(dense(batch), np.float64) if points.fills_gaps else points.adapt(batch).copy()
