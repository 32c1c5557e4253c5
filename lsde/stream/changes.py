"""Add, correct and erase a stream's rows, and bring its map up to date."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.data.blocks import take_rows
from lsde.data.categories import Names
from lsde.data.far_groups import refuse_far_groups
from lsde.data.filled import FilledPoints, warn_of_vague_rows
from lsde.data.points import directions
from lsde.data.sources import own_copy
from lsde.outliers.reference import warn_if_many
from lsde.runtime.arrays import Array, Rows, dense, slices
from lsde.sample.layout_limit import SAMPLE_ROWS
from lsde.stream import erasure, reservoir, schedule, window
from lsde.stream.keys import checksums
from lsde.stream.refit import Refit
from lsde.stream.sampling import fair_sample
from lsde.stream.scales import rescaled, with_names
from lsde.stream.settings import Settings
from lsde.stream.state import Stream
from lsde.stream.store import Block, Store

_PROBES = 200  # placed rows that stand for all the placed ones, in the drift
_LOST_ANCHORS = 0.25  # the share of a sheet's anchors that one erasure may take without a refit
_NO_NUMBERS = np.zeros(0, int)


def take_in(
    stream: Stream, X: Rows, keys: Array | None, times: Array, names: Names, settings: Settings
) -> Stream:
    """Add rows. A known key replaces its row, unless its values and time are the same.

    ``names`` has what the codes in any categorical columns stand for.
    """
    places = np.arange(X.shape[0])
    if keys is not None:
        last_of_each_key = dict(zip(keys.tolist(), places.tolist()))
        places = np.sort(list(last_of_each_key.values()))
        if _is_a_long_replay(stream, X, keys, times, places, settings):
            places = places[:0]
    places = places[~window.are_too_old(stream.store, times[places], settings.window)]
    before = stream
    # A bounded stream reads a large batch in parts, so that it stays bounded meanwhile.
    is_bounded = not settings.keep_history or settings.window is not None
    for part in slices(len(places), SAMPLE_ROWS if is_bounded else len(places)):
        some = places[part]
        rows = take_rows(X, some, settings.search.workers)
        stream = _with_batch(
            stream, rows, None if keys is None else keys[some], times[some], names, settings
        )
    return _with_drift(stream, before)


def forget(stream: Stream, keys: Array, settings: Settings) -> Stream:
    """Erase the rows with these keys. The other anchors stay where they are."""
    if stream.last_chart is None or not len(keys):
        return stream
    stream.store.refuse_misleading(keys)
    numbers = stream.store.find(keys).numbers
    # An earlier release may have kept traces of a row after its key.
    may_have_traces = stream.as_saved and stream.store.complete_from > 0
    if (numbers < 0).all() and not may_have_traces:
        return stream
    return _erased(stream, numbers, settings)


def refine(stream: Stream, settings: Settings) -> Stream:
    """Fit all the kept rows afresh."""
    current = _recalibrated(_current(stream, settings))
    return _with_drift(Refit(current, stream, settings, _NO_NUMBERS).refined(), stream)


def is_overdue(stream: Stream, span: window.Window) -> bool:
    """Whether the stream has rows outside this window, or traces that an earlier release left."""
    return bool(stream.as_saved.get("has_traces")) or len(window.expired(stream.store, span)) > 0


def purge(stream: Stream, settings: Settings) -> Stream:
    """Remove what ``is_overdue`` finds."""
    return _erased(stream, window.expired(stream.store, settings.window), settings)


def _with_batch(
    stream: Stream, rows: Rows, keys: Array | None, times: Array, names: Names, settings: Settings
) -> Stream:
    """Store a batch of distinct keys, drop the rows that it displaces, and refit if that is due."""
    store, counters, replaced = stream.store, stream.counters, _NO_NUMBERS
    if keys is None:
        keys = _arrival_keys(stream, len(times))
    else:
        is_changed, numbers = _changed(store, keys, rows, times, settings)
        if not is_changed.any():
            return stream
        rows, keys, times = (column[np.flatnonzero(is_changed)] for column in (rows, keys, times))
        replaced = numbers[is_changed & (numbers >= 0)]
        store = replace(store, has_given_keys=True)
    before = stream if stream.last_chart else None
    numbers = counters.seen + np.arange(len(keys))
    rows = _in_stored_form(rows, store, settings)
    store = store.appended(Block(numbers, keys, times, checksums(rows), numbers >= 0, rows))
    store = store.without(replaced) if len(replaced) else store
    expired = window.expired(store, settings.window)
    store = store.without(expired) if len(expired) else store
    stream = _current(stream, settings)
    stream = replace(stream, store=store, counters=replace(counters, seen=int(numbers[-1]) + 1))
    stream = with_names(stream, rows, names)
    if len(replaced) or len(expired):
        stream = _after_a_loss(stream)
    stream = _caught_up(stream, before, rows, settings)
    if reservoir.is_full(stream, settings):
        stream = _after_a_loss(replace(stream, store=reservoir.thinned(stream, settings)))
    return stream


def _caught_up(stream: Stream, before: Stream | None, batch: Rows, settings: Settings) -> Stream:
    """Refit the map if the schedule says so, now that the store has this batch."""
    if stream.last_chart is None:
        stream = _recalibrated(stream)
        if before is None and stream.measuring.robust and stream.measuring.contamination is None:
            warn_if_many(stream.scores(fair_sample(stream.store.numbers, SAMPLE_ROWS)))
        return Refit(stream, before, settings, _NO_NUMBERS).solved()
    _check_beside_the_others(stream, batch)
    due = schedule.due_after(stream, batch.shape[0], settings)
    if due.solve or len(due.novel):
        stream = _recalibrated(stream)
    chart = replace(stream.chart, solve=stream.chart.solve.covering("landmarks"))
    stream = replace(stream, last_chart=chart)
    if not due.refit:
        return stream
    refit = Refit(stream, before, settings, due.novel)
    return refit.solved() if due.solve else refit.settled()


def _check_beside_the_others(stream: Stream, batch: Rows) -> None:
    """Refuse a batch that no later fit could take, and warn of rows that none can place."""
    anchors = stream.points()
    # A screen may yet find a far group to be outliers, and new scales may bring it near.
    if not stream.measuring.robust and stream.scaling is None:
        earlier = stream.store.without(
            stream.store.numbers_from(stream.counters.seen - batch.shape[0])
        )
        refuse_far_groups(anchors, batch, [block.rows for block in earlier.blocks])
    if isinstance(anchors, FilledPoints):
        warn_of_vague_rows(int(anchors.are_vague(stream.scaled(batch)).sum()))


def _erased(before: Stream, numbers: Array, settings: Settings) -> Stream:
    """Remove these rows. The map is refitted only if too little of it is left to place the rest."""
    stream = _current(before, settings)
    stream = _after_a_loss(replace(stream, store=stream.store.without(numbers)))
    if not stream.store.n_rows:
        return replace(stream, store=Store(), drift=0.0)
    is_too_sparse = stream.last_chart is None or (
        not stream.chart.laid_out
        and len(stream.chart.numbers) < (1 - _LOST_ANCHORS) * len(before.chart.numbers)
        and len(stream.chart.numbers) < len(stream.kept)
    )
    if is_too_sparse:
        stream = Refit(stream, before, settings, _NO_NUMBERS).solved()
    return _with_drift(stream, before)


def _after_a_loss(stream: Stream) -> Stream:
    """Drop all that was derived, and take the rows that the store has lost off the chart."""
    chart = stream.last_chart and erasure.among(stream.chart, stream.store.numbers)
    return _recalibrated(replace(stream, last_chart=chart, cache={}))


def _recalibrated(stream: Stream) -> Stream:
    """Let outlier scores and any scales be measured from the rows that the stream has now."""
    counters = replace(stream.counters, calibrated=stream.counters.seen)
    cache = {name: value for name, value in stream.cache.items() if name != "calibration"}
    return rescaled(replace(stream, counters=counters, cache=cache))


def _current(stream: Stream, settings: Settings) -> Stream:
    """Prepare a stream for a change: it takes today's parameters, and drops a release's answers."""
    if not stream.as_saved and stream.measuring == settings.measuring:
        return stream
    chart = stream.last_chart
    if chart and stream.as_saved:
        chart = erasure.among(erasure.with_old_frame_blurred(chart), stream.store.numbers)
    return replace(stream, measuring=settings.measuring, last_chart=chart, as_saved={}, cache={})


def _with_drift(stream: Stream, before: Stream) -> Stream:
    """Record the RMS distance by which the rows that both states keep have moved.

    If they have none in common, as when every row is corrected, the new rows stand in for them.
    """
    if stream.last_chart is None or before.last_chart is None:
        return replace(stream, drift=0.0)
    if stream.chart.coordinates is before.chart.coordinates:
        return replace(stream, drift=0.0)
    common = np.intersect1d(before.kept, stream.kept, assume_unique=True)
    is_laid_out = np.zeros(len(common), bool)
    if before.chart.laid_out and stream.chart.laid_out:
        is_laid_out = np.isin(common, before.chart.numbers) & np.isin(common, stream.chart.numbers)
    total = 0.0
    for numbers, most in (common[is_laid_out], len(common)), (common[~is_laid_out], _PROBES):
        if len(some := fair_sample(numbers, most)):
            moves = stream.places(some) - before.places(some)
            total += np.square(moves).sum() * len(numbers) / len(some)
    if len(common) < len(before.kept) / 2 and len(new := fair_sample(stream.kept, _PROBES)):
        common = new
        moves = stream.places(new) - before.map.place(before.scaled(stream.store.rows_of(new)))
        total = np.square(moves).sum()
    return replace(stream, drift=erasure.to_three_digits(np.sqrt(total / len(common))))


def _in_stored_form(rows: Rows, store: Store, settings: Settings) -> Rows:
    """Copy a batch. It is sparse if the stream's first was, and is too large to be dense."""
    like = store.blocks[0].rows if store.blocks else own_copy(rows, settings.measuring.metric)
    if not sparse.issparse(like):
        return np.array(dense(rows), np.result_type(rows.dtype, np.float32), order="C")
    rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
    if np.isnan(rows.data).any():
        raise ValueError(
            "The stream began with sparse rows, which have no missing values. Begin it with dense "
            "ones, or impute the values."
        )
    return rows


def _changed(
    store: Store, keys: Array, rows: Rows, times: Array, settings: Settings
) -> tuple[Array, Array]:
    """Return the mask of the keys that are new or differ, and their numbers so far, or -1."""
    found, metric = store.find(keys), settings.measuring.metric
    differs = (found.numbers >= 0) & (found.sums != checksums(rows))
    if differs.any() and metric in ("cosine", "correlation"):
        # Files of earlier releases have the checksums of the rows' directions.
        centred = metric == "correlation"
        rows = directions((dense(rows) if centred else rows).astype(np.float64), centred)
        differs &= found.sums != checksums(rows)
    differs |= ~np.isnat(times) & (times != found.times)
    return (found.numbers < 0) | differs, found.numbers


def _is_a_long_replay(
    stream: Stream, X: Rows, keys: Array, times: Array, places: Array, settings: Settings
) -> bool:
    """Whether a batch that is longer than the window came before. Its first keys have expired."""
    count = settings.window
    if not isinstance(count, int) or len(places) <= count or stream.last_chart is None:
        return False
    last = np.sort(places[np.argsort(times[places], kind="stable")][-count:])
    rows = take_rows(X, last, settings.search.workers)
    return not _changed(stream.store, keys[last], rows, times[last], settings)[0].any()


def _arrival_keys(stream: Stream, count: int) -> Array:
    keys, store = stream.counters.seen + np.arange(count), stream.store
    if store.has_given_keys and (taken := store.find(keys).numbers >= 0).any():
        raise ValueError(
            f"Rows without ids are known by their arrival numbers, but {keys[taken][0]} is already "
            "the key of another row. Pass ids for this batch too."
        )
    return keys
