"""Take in a batch: count its rows in the cover, and update the map if that is due."""

from dataclasses import replace

import numpy as np

from lsde.data.far_groups import refuse_far_groups
from lsde.data.filled import warn_of_vague_rows
from lsde.data.points import Points
from lsde.outliers.reference import warn_if_many
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows, dense
from lsde.sample.screening import screen_among_themselves
from lsde.sample.source import gather
from lsde.solve.solve import single_point
from lsde.stream import forgetting, history, mapping, schedule
from lsde.stream.admission import admit, opened
from lsde.stream.calibration import keeps_its_novelty, recalibrated, with_novelty
from lsde.stream.gaps import noting_gaps, refilled
from lsde.stream.keys import Ledger
from lsde.stream.layout_rows import caught_up, lays_out_as_a_batch
from lsde.stream.sampling import cover_with, first_cover
from lsde.stream.settings import Settings
from lsde.stream.state import LATEST, Empty, Stream
from lsde.stream.traces import with_frame_blurred, without_traces


def begin(batch: Rows, arrived: Array, before: Empty, settings: Settings) -> Stream:
    """From rows with these arrival numbers, which the ledger has already."""
    ledger, seen = _in_window(before.ledger, settings), max(before.seen, int(arrived[-1]) + 1)
    first, metric = (
        int(np.searchsorted(arrived, ledger.oldest(settings.window))),
        settings.parameters["metric"],
    )
    batch, arrived = batch[first:], arrived[first:]
    everyone = np.arange(len(arrived))
    points, places = gather(batch, everyone, metric, settings.search, settings.screening)
    warn_of_vague_rows(len(arrived) - len(numbers := arrived[places]))
    inliers, admitted, admission, screen = points, numbers, None, None
    if settings.screening:
        screen, scores = screen_among_themselves(points, settings.contamination, settings.search)
        if settings.contamination is None:
            warn_if_many(scores)
        admission, passed = opened(numbers, scores), np.flatnonzero(scores <= 1)
        inliers, admitted = points.take(passed), numbers[passed]
        refuse_far_groups(inliers, inliers.rows)
    cover, geometry = first_cover(inliers, admitted, seen, settings)
    nowhere = Extension(cover.points, np.zeros((len(cover.rows), 1)))
    blank = FittedMap(single_point(cover.rows[:1], np.inf, 1), nowhere, cover.rows, screen, 1)
    kept, none = (_as_kept(batch, points),) if settings.keep_history else (), numbers[:0]
    stream = Stream(blank, cover, None, seen, ledger, kept, (), none, admission, none)
    stream = replace(stream, screened_from=int(arrived[0]), geometry=geometry, traces_removed=True)
    stream = _with_latest(stream, points.rows, numbers, settings)
    stream = recalibrated(mapping.solve(noting_gaps(stream, batch, arrived), settings), settings)
    stream = replace(stream, solves=before.solves + 1, warned=before.warned)
    return replace(stream, cover=stream.cover.spaced_for(0, stream.spacing, settings))


def absorb(stream: Stream, batch: Rows, settings: Settings) -> Stream:
    """The ledger has the batch already."""
    before = stream
    numbers = (first := stream.seen) + np.arange(batch.shape[0])
    oldest = stream.ledger.oldest(settings.window)
    stream, kept = noting_gaps(stream, batch, numbers), _as_kept(batch, stream.points)
    if not settings.screening:
        known = stream.history if stream.lays_out_history else (stream.points.rows,)
        refuse_far_groups(stream.points, kept, () if oldest >= first else known)
    rows, vague = stream.points.adapt_together(batch)
    warn_of_vague_rows(int(vague.sum()))
    stream = replace(
        stream,
        map=stream.map.on_landmarks(),
        cover=stream.cover.spaced_for(int((~vague).sum()), stream.spacing, settings),
        seen=first + len(vague),
        ledger=_in_window(stream.ledger, settings),
        history=history.appended(stream.history, kept, settings.window) if stream.history else (),
        drift=0.0,
        embedding=None,
        scores=None,
    )

    def expired(some: Array) -> Array:
        return some < oldest

    if oldest:
        stream = forgetting.from_cover(forgetting.from_latest(stream, expired), expired, settings)
    usable = (numbers >= oldest) & ~vague
    if not usable.any() and not len(stream.cover.rows):  # guesses are all that the window holds
        usable = numbers >= oldest
    if usable.any():
        stream = _counted(stream, rows[usable], numbers[usable], settings)
    stream = forgetting.with_heirs_mapped(stream, expired) if oldest else stream
    if not (solving := schedule.is_due_a_solve(stream, settings)) and stream.lays_out_a_sample:
        stream = forgetting.from_layout(stream, expired)
    changing = solving or (usable.any() and schedule.is_due_an_update(stream, first, settings))
    if changing:
        if not lays_out_as_a_batch(stream, settings) and (solving or not stream.is_a_cloud):
            stream = refilled(stream if stream.is_a_cloud else caught_up(stream, settings))
        stream = mapping.solve(stream, settings) if solving else mapping.update(stream, settings)
    if oldest:
        stream = without_traces(forgetting.from_fit(with_frame_blurred(stream), expired), settings)
    if not oldest and keeps_its_novelty(stream, before):
        return stream
    if changing or stream.screened_from < oldest:
        return recalibrated(stream, settings)
    return with_novelty(stream, settings) if oldest else stream


def _in_window(ledger: Ledger, settings: Settings) -> Ledger:
    oldest = ledger.oldest(settings.window)
    return ledger.since(oldest, np.zeros(0, int)) if oldest else ledger


def _counted(stream: Stream, rows: Rows, numbers: Array, settings: Settings) -> Stream:
    if settings.screening:
        stream = admit(stream, rows, numbers, settings)
    elif not stream.lays_out_history or not len(stream.cover.rows):
        stream = replace(stream, cover=cover_with(stream, rows, numbers, settings))
    return _with_latest(stream, rows, numbers, settings)


def _with_latest(stream: Stream, rows: Rows, numbers: Array, settings: Settings) -> Stream:
    if settings.window:
        stream = forgetting.with_visitors(stream, rows, numbers)
    latest = history.appended(stream.latest, rows[-LATEST:].copy(), LATEST)
    numbers = np.append(stream.latest_numbers, numbers)[-LATEST:]
    return replace(stream, latest=latest, latest_numbers=numbers)


def _as_kept(batch: Rows, points: Points) -> Rows:
    """Gaps stay open in the history, and are filled from the anchors of the day."""
    return np.array(dense(batch), np.float64) if points.fills_gaps else points.adapt(batch).copy()
