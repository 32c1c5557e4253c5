"""Add, correct and erase a stream's rows by their keys."""

from dataclasses import replace

import numpy as np

from lsde.data.blocks import take_rows
from lsde.data.points import directions
from lsde.runtime.arrays import Array, Rows, dense, slices
from lsde.sample.layout_limit import SAMPLE_ROWS
from lsde.stream import forgetting, history, update
from lsde.stream.calibration import recalibrated, with_novelty
from lsde.stream.gaps import reopened
from lsde.stream.keys import Entries, Ledger, checksums
from lsde.stream.settings import Settings
from lsde.stream.state import Empty, Stream
from lsde.stream.traces import with_frame_blurred, without_traces


def take_in(state: Stream | Empty, X: Rows, keys: Array | None, settings: Settings) -> Stream:
    """A key that comes again replaces its row, unless the values are the same. The last counts."""
    places, window = np.arange(X.shape[0]), settings.window
    if keys is not None:
        places = np.sort(list(dict(zip(keys.tolist(), places.tolist())).values()))
        state = replace(state, ledger=replace(state.ledger, given=True))
        # If this batch has come before, the window has dropped the keys of its first rows.
        if window and len(places) > window and isinstance(state, Stream):
            last = take_rows(X, places[-window:], settings.workers)
            if not _changed(state.ledger, keys[places[-window:]], last, settings)[0].any():
                places = places[:0]
    drifts = list[float]()
    for part in slices(len(places), SAMPLE_ROWS):
        batch, before = take_rows(X, places[part], settings.workers), state
        state = _with_batch(state, batch, None if keys is None else keys[places[part]], settings)
        if state is not before and isinstance(state, Stream):
            settings, drifts = settings.as_wide_as(state.width), [*drifts, state.drift]
    assert isinstance(state, Stream)
    return replace(state, drift=max(drifts, default=0.0))


def _with_batch(
    state: Stream | Empty, batch: Rows, keys: Array | None, settings: Settings
) -> Stream | Empty:
    if keys is None:
        keys = _arrival_keys(state, batch.shape[0])
    else:
        changed, numbers = _changed(state.ledger, keys, batch, settings)
        if not changed.any():
            return state
        if len(replaced := numbers[changed & (numbers >= 0)]):
            state = erase(state, replaced, settings)
        batch, keys = (values[np.flatnonzero(changed)] for values in (batch, keys))
    entries = Entries(state.seen + np.arange(len(keys)), keys, checksums(batch))
    state = replace(state, ledger=state.ledger.appended(entries))
    if isinstance(state, Empty):
        stream = update.begin(batch, entries.numbers, state, settings)
    else:
        stream = update.absorb(state, batch, settings.with_room_for(state.room))
    return stream if stream.history or settings.window else forgetting.with_keys_pruned(stream)


def _changed(ledger: Ledger, keys: Array, batch: Rows, settings: Settings) -> tuple[Array, Array]:
    """The mask of the keys that are new or have other values, and their rows so far, or -1."""
    numbers, known = ledger.find(keys)
    differing, metric = (numbers >= 0) & (known != checksums(batch)), settings.parameters["metric"]
    if differing.any() and metric in ("cosine", "correlation"):
        # Files of earlier releases have the checksums of the directions, whose last digits depend
        # on the form of the batch.
        centred = metric == "correlation"
        batch = directions((dense(batch) if centred else batch).astype(np.float64), centred)
        differing &= known != checksums(batch)
    return (numbers < 0) | differing, numbers


def forget(state: Stream | Empty, keys: Array, settings: Settings) -> Stream | Empty:
    """Erase the rows with these keys."""
    if isinstance(state, Empty) or not len(keys):
        return state
    state.ledger.refuse_misleading(keys)
    numbers = state.ledger.find(keys)[0]
    # Without history, a row may have left traces after its key was dropped.
    has_dropped_keys = not state.history and state.ledger.complete_from > 0
    if (numbers >= 0).any() or has_dropped_keys:
        return erase(state, numbers[numbers >= 0], settings)
    return state


def is_overdue(state: Stream | Empty, window: int | None) -> bool:
    """Whether it has rows from before the window, or traces that an earlier release left in it."""
    if isinstance(state, Empty):
        return False
    ledger, oldest = state.ledger, state.ledger.oldest(window)
    if oldest and ledger.numbers_from(0)[0] < oldest:
        return True
    if state.traces_removed:
        return False
    first = 0 if state.history or window else ledger.complete_from
    return len(ledger.numbers_from(first)) < state.seen - first


def purged(stream: Stream, settings: Settings) -> Stream | Empty:
    """Return the stream without what ``is_overdue`` finds."""
    numbers, oldest = stream.ledger.numbers_from(0), stream.ledger.oldest(settings.window)
    state = erase(stream, numbers[numbers < oldest], settings)
    return replace(state, ledger=state.ledger.since(oldest, numbers[:0]))


def erase(stream: Stream | Empty, numbers: Array, settings: Settings) -> Stream | Empty:
    """Take out the rows with these arrival numbers. The other rows stay where they are."""
    if isinstance(stream, Empty):
        return stream

    settings = settings.with_room_for(stream.room)

    def gone(some: Array) -> Array:
        return np.isin(some, numbers)

    before = replace(stream, embedding=None, scores=None, drift=0.0)
    before = replace(before, cover=replace(before.cover, cells=before.cover.cells.counted()))
    kept = history.where(before.history, ~gone(before.kept_numbers)) if before.history else ()
    stream = replace(before, history=kept, ledger=before.ledger.without(numbers))
    empty = Empty(stream.seen, stream.solves, stream.width, warned=stream.warned)
    if before.history and not kept:
        return empty
    stream = forgetting.from_cover(forgetting.from_latest(stream, gone), gone, settings)
    if len(stream.linked) and not gone(stream.map.rows).all():
        stream = with_frame_blurred(forgetting.with_heirs_mapped(stream, gone))
        stream = forgetting.from_fit(stream, gone)
        stream = stream if stream.latest else forgetting.with_latest_again(stream)
        return _calibrated(without_traces(stream, settings), settings)
    rows, left = forgetting.held_rows(stream)  # nothing of the map is left
    if not len(left):
        return empty
    rows = reopened(rows, left, stream.gaps)
    return update.begin(rows, left, replace(empty, ledger=stream.ledger), settings)


def _calibrated(stream: Stream, settings: Settings) -> Stream:
    """Make the outlier reference afresh, from the rows that the stream holds now."""
    if stream.map.screen is None:
        return with_novelty(stream, settings)
    return recalibrated(replace(stream, screened_from=-1), settings)


def _arrival_keys(state: Stream | Empty, count: int) -> Array:
    keys = state.seen + np.arange(count)
    if state.ledger.given and (taken := state.ledger.find(keys)[0] >= 0).any():
        raise ValueError(
            f"Rows without ids are known by their arrival numbers, but {keys[taken][0]} is already "
            "the key of another row. Pass ids for this batch too."
        )
    return keys
