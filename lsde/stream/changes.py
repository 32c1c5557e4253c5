"""Add, correct and erase a stream's rows by their keys."""

from dataclasses import replace

import numpy as np

from lsde.data.blocks import take_rows
from lsde.data.points import directions
from lsde.runtime.arrays import Array, Rows, dense, slices
from lsde.sample.layout_rows import SAMPLE_ROWS
from lsde.stream import forgetting, history, update
from lsde.stream.calibration import recalibrated, with_novelty
from lsde.stream.keys import Entries, Ledger, checksums
from lsde.stream.settings import Settings
from lsde.stream.state import Empty, Stream


def take_in(state: Stream | Empty, X: Rows, keys: Array | None, settings: Settings) -> Stream:
    """A key that comes again replaces its row, unless the values are the same. The last counts."""
    places, window = np.arange(X.shape[0]), settings.window
    if keys is not None:
        places = np.sort(list(dict(zip(keys.tolist(), places.tolist())).values()))
        state = replace(state, ledger=replace(state.ledger, given=True))
        # If this batch has come before, the window has dropped the keys of its first rows.
        if window and len(places) > window and isinstance(state, Stream):
            sums = _sums(take_rows(X, last := places[-window:], settings.workers), settings)
            places = places[: len(places) * _changed(state.ledger, keys[last], sums)[0].any()]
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
    sums = _sums(batch, settings)
    if keys is None:
        keys = _arrival_keys(state, len(sums))
    else:
        changed, numbers = _changed(state.ledger, keys, sums)
        if not changed.any():
            return state
        if len(replaced := numbers[changed & (numbers >= 0)]):
            state = erase(state, replaced, settings)
        batch, keys, sums = (values[np.flatnonzero(changed)] for values in (batch, keys, sums))
    entries = Entries(state.seen + np.arange(len(keys)), keys, sums)
    state = replace(state, ledger=state.ledger.appended(entries))
    if isinstance(state, Empty):
        stream = update.begin(batch, entries.numbers, state, settings)
    else:
        stream = update.absorb(state, batch, settings.with_room_for(state.room))
    return stream if stream.history or settings.window else forgetting.with_keys_pruned(stream)


def _sums(batch: Rows, settings: Settings) -> Array:
    """Of the rows as a stream holds them."""
    if (metric := settings.parameters["metric"]) in ("cosine", "correlation"):
        centred = metric == "correlation"
        batch = directions((dense(batch) if centred else batch).astype(np.float64), centred)
    return checksums(batch)


def _changed(ledger: Ledger, keys: Array, sums: Array) -> tuple[Array, Array]:
    """The mask of the keys that are new or have other values, and their rows so far, or -1."""
    numbers, known = ledger.find(keys)
    return (numbers < 0) | (known != sums), numbers


def forget(state: Stream | Empty, keys: Array, settings: Settings) -> Stream | Empty:
    numbers = state.ledger.find(keys)[0]
    # Without history, a reference for outliers may hold a row whose key has been dropped.
    if (numbers >= 0).any() or (isinstance(state, Stream) and not state.history and len(keys)):
        return erase(state, numbers[numbers >= 0], settings)
    return state


def erase(stream: Stream | Empty, numbers: Array, settings: Settings) -> Stream | Empty:
    """The other rows of the map stay where they are."""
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
        stream = forgetting.from_fit(forgetting.with_heirs_mapped(stream, gone), gone)
        stream = stream if stream.latest else forgetting.with_latest_again(stream)
        if stream.map.screen is None:
            return with_novelty(stream, settings)
        return recalibrated(replace(stream, screened_from=-1), settings)
    rows, left = forgetting.held_rows(stream)  # nothing of the map is left
    if not len(left):
        return empty
    return update.begin(rows, left, replace(empty, ledger=stream.ledger), settings)


def _arrival_keys(state: Stream | Empty, count: int) -> Array:
    keys = state.seen + np.arange(count)
    if state.ledger.given and (taken := state.ledger.find(keys)[0] >= 0).any():
        raise ValueError(
            f"Rows without ids are known by their arrival numbers, but {keys[taken][0]} is already "
            "the key of another row. Pass ids for this batch too."
        )
    return keys
