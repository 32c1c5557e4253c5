"""Add, correct and erase a stream's rows, and bring its map up to date.

Each public function takes a ``Stream`` and returns a new one. Users know a row by its key, which is
turned here into its arrival number. The anchors are the rows whose coordinates the map stores.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.data.blocks import take_rows
from lsde.data.categories import CategoryNames
from lsde.data.far_groups import refuse_far_groups
from lsde.data.imputation import FilledPoints, warn_of_vague_rows
from lsde.data.point_factory import copy_as_float64
from lsde.data.points import scale_to_unit_length
from lsde.outliers.reference import warn_if_many
from lsde.runtime.arrays import Array, Rows, dense, slices
from lsde.sample.layout_rows import SAMPLE_ROWS
from lsde.stream import erasure, reservoir, schedule, window
from lsde.stream.drift import record_drift
from lsde.stream.keys import checksums
from lsde.stream.refit import Refit
from lsde.stream.sampling import fair_sample
from lsde.stream.scales import record_category_names, update_scaling
from lsde.stream.settings import Settings
from lsde.stream.state import Stream
from lsde.stream.store import Block, Store

# The share of its anchors that a map at true scale may lose in one erasure without a new solve.
# A solve is slow and moves the other rows, but too few anchors place them badly.
_MAX_LOST_ANCHOR_SHARE = 0.25

_NO_NUMBERS = np.zeros(0, int)


def add_rows(
    stream: Stream,
    X: Rows,
    keys: Array | None,
    times: Array,
    names: CategoryNames,
    settings: Settings,
) -> Stream:
    """Add the rows of X. A known key replaces its row, unless its values and time are the same.

    ``keys`` and ``times`` have an entry for each row. With no keys, the arrival numbers serve.
    ``names`` says what the codes in any categorical columns stand for.
    """
    positions = _positions_to_add(stream, X, keys, times, settings)
    before = stream
    # A bounded stream reads a large batch in parts, so that it stays bounded meanwhile.
    is_bounded = not settings.keep_history or settings.window is not None
    part_size = SAMPLE_ROWS if is_bounded else len(positions)
    for part in slices(len(positions), part_size):
        chosen = positions[part]
        rows = take_rows(X, chosen, settings.search.workers)
        chosen_keys = None if keys is None else keys[chosen]
        stream = _add_batch(stream, rows, chosen_keys, times[chosen], names, settings)
    return record_drift(stream, before)


def forget(stream: Stream, keys: Array, settings: Settings) -> Stream:
    """Erase the rows with these keys. Unknown keys are passed over."""
    if stream.last_chart is None or not len(keys):
        return stream
    stream.store.refuse_misleading_keys(keys)
    numbers = stream.store.find(keys).numbers
    # An earlier release may have kept traces of a row for longer than its key.
    may_have_traces = bool(stream.as_saved) and stream.store.complete_from > 0
    if (numbers < 0).all() and not may_have_traces:
        return stream
    return _erase(stream, numbers, settings)


def refine(stream: Stream, settings: Settings) -> Stream:
    """Fit all the kept rows afresh, and align the new map with the last."""
    prepared = _recalibrate(_prepare_for_change(stream, settings))
    refined = Refit(prepared, stream, settings, _NO_NUMBERS).refine()
    return record_drift(refined, stream)


def needs_purge(stream: Stream, span: window.Window) -> bool:
    """Return whether the stream holds anything that ``purge`` would remove under this window."""
    if stream.as_saved.get("has_traces"):
        return True
    return len(window.expired_numbers(stream.store, span)) > 0


def purge(stream: Stream, settings: Settings) -> Stream:
    """Remove the rows outside the window, and any traces of lost rows from an earlier release."""
    return _erase(stream, window.expired_numbers(stream.store, settings.window), settings)


def _positions_to_add(
    stream: Stream, X: Rows, keys: Array | None, times: Array, settings: Settings
) -> Array:
    """Return the positions in X of the last row with each key, if the window would keep it."""
    positions = np.arange(X.shape[0])
    if keys is not None:
        last_of_each_key = dict(zip(keys.tolist(), positions.tolist()))
        positions = np.sort(list(last_of_each_key.values()))
        if _is_long_replay(stream, X, keys, times, positions, settings):
            return positions[:0]
    is_too_old = window.are_too_old(stream.store, times[positions], settings.window)
    return positions[~is_too_old]


def _is_long_replay(
    stream: Stream, X: Rows, keys: Array, times: Array, positions: Array, settings: Settings
) -> bool:
    """Return whether the rows of X at these positions overflow the window, and came before.

    The first keys of such a batch have expired, and would pass for new ones. So it is recognised by
    its latest rows, which fill the window.
    """
    window_size = settings.window
    if not isinstance(window_size, int) or len(positions) <= window_size:
        return False
    if stream.last_chart is None:
        return False
    by_time = positions[np.argsort(times[positions], kind="stable")]
    latest = np.sort(by_time[-window_size:])
    rows = take_rows(X, latest, settings.search.workers)
    is_changed, _ = _compare_with_store(stream.store, keys[latest], rows, times[latest], settings)
    return not is_changed.any()


def _add_batch(
    stream: Stream,
    rows: Rows,
    keys: Array | None,
    times: Array,
    names: CategoryNames,
    settings: Settings,
) -> Stream:
    """Store a batch of distinct keys, drop the rows that it displaces, and refit if that is due."""
    store = stream.store
    if keys is None:
        keys = _arrival_keys(stream, len(times))
        replaced = _NO_NUMBERS
    else:
        is_changed, old_numbers = _compare_with_store(store, keys, rows, times, settings)
        if not is_changed.any():
            return stream
        changed = np.flatnonzero(is_changed)
        rows = rows[changed]
        keys = keys[changed]
        times = times[changed]
        replaced = old_numbers[is_changed & (old_numbers >= 0)]
        store = replace(store, has_given_keys=True)

    rows = _copy_for_store(rows, store, settings)
    store = store.append(Block.of_batch(stream.counters.seen, keys, times, rows))
    if len(replaced):
        store = store.without(replaced)
    expired = window.expired_numbers(store, settings.window)
    if len(expired):
        store = store.without(expired)

    before = None if stream.last_chart is None else stream
    counters = replace(stream.counters, seen=int(stream.counters.seen) + len(keys))
    stream = replace(_prepare_for_change(stream, settings), store=store, counters=counters)
    stream = record_category_names(stream, rows, names)
    if len(replaced) or len(expired):
        stream = _drop_traces_of_lost_rows(stream)
    stream = _update_map(stream, before, rows, settings)
    if reservoir.is_full(stream, settings):
        stream = replace(stream, store=reservoir.thin_store(stream, settings))
        stream = _drop_traces_of_lost_rows(stream)
    return stream


def _arrival_keys(stream: Stream, count: int) -> Array:
    """Return the next ``count`` arrival numbers as keys. Raise if the user has taken one."""
    keys = stream.counters.seen + np.arange(count)
    if stream.store.has_given_keys:
        is_taken = stream.store.find(keys).numbers >= 0
        if is_taken.any():
            raise ValueError(
                f"Rows without ids are known by their arrival numbers, but {keys[is_taken][0]} is "
                "already the key of another row. Pass ids for this batch too."
            )
    return keys


def _compare_with_store(
    store: Store, keys: Array, rows: Rows, times: Array, settings: Settings
) -> tuple[Array, Array]:
    """Compare arriving rows with the entries that have their keys.

    Return the mask of the rows that are new or have other values or another time, and the arrival
    number that each key has in the store, or -1 for a new key.
    """
    found = store.find(keys)
    is_known = found.numbers >= 0
    differs = is_known & (found.checksums != checksums(rows))
    metric = settings.stored_settings.metric
    if differs.any() and metric in ("cosine", "correlation"):
        # Files of earlier releases have the checksums of the rows' directions.
        centred = metric == "correlation"
        if centred:
            rows = dense(rows)
        rows = scale_to_unit_length(rows.astype(np.float64), centred)
        differs &= found.checksums != checksums(rows)
    differs |= ~np.isnat(times) & (times != found.times)
    return ~is_known | differs, found.numbers


def _copy_for_store(rows: Rows, store: Store, settings: Settings) -> Rows:
    """Copy a batch, as dense or sparse rows to match those in the store.

    A store is sparse if its first batch was sparse, and too large to be made dense.
    """
    like = (
        store.blocks[0].rows
        if store.blocks
        else copy_as_float64(rows, settings.stored_settings.metric)
    )
    if not sparse.issparse(like):
        return np.array(dense(rows), np.result_type(rows.dtype, np.float32), order="C")
    rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
    if np.isnan(rows.data).any():
        raise ValueError(
            "The stream began with sparse rows, which have no missing values. Begin it with dense "
            "ones, or impute the values."
        )
    return rows


def _update_map(stream: Stream, before: Stream | None, batch: Rows, settings: Settings) -> Stream:
    """Refit the map if the schedule says so, now that the store has this batch.

    ``before`` is the stream as it was without the batch, or None if it had no map.
    """
    if stream.last_chart is None:  # this is the first batch, or it displaced every anchor
        stream = _recalibrate(stream)
        if (
            before is None
            and stream.stored_settings.robust
            and stream.stored_settings.contamination is None
        ):
            warn_if_many(stream.scores(fair_sample(stream.store.numbers, SAMPLE_ROWS)))
        return Refit(stream, before, settings, _NO_NUMBERS).solve_again()

    _check_batch_against_stream(stream, batch)
    due = schedule.due_after(stream, batch.shape[0], settings)
    if due.solve or len(due.novel_numbers):
        stream = _recalibrate(stream)
    # The last solve lacks this batch, so its certificate can no longer claim to cover all rows.
    chart = replace(stream.chart, solve=stream.chart.solve.with_scope("landmarks"))
    stream = replace(stream, last_chart=chart)
    if not due.refit:
        return stream
    refit = Refit(stream, before, settings, due.novel_numbers)
    return refit.solve_again() if due.solve else refit.update_layout()


def _check_batch_against_stream(stream: Stream, batch: Rows) -> None:
    """Refuse a stored batch that no later fit could take, and warn of rows that none can place."""
    anchors = stream.points()
    # A robust stream may yet find a far group to be outliers, and new scales may bring it near.
    if not stream.stored_settings.robust and stream.scaling is None:
        batch_numbers = stream.store.numbers_from(stream.counters.seen - batch.shape[0])
        earlier = stream.store.without(batch_numbers)
        refuse_far_groups(anchors, batch, [block.rows for block in earlier.blocks])
    if isinstance(anchors, FilledPoints):
        warn_of_vague_rows(int(anchors.are_vague(stream.scaled(batch)).sum()))


def _erase(before: Stream, numbers: Array, settings: Settings) -> Stream:
    """Remove these rows. The map is refitted only if too little of it is left to place the rest."""
    stream = _prepare_for_change(before, settings)
    stream = replace(stream, store=stream.store.without(numbers))
    stream = _drop_traces_of_lost_rows(stream)
    if not stream.store.n_rows:
        return replace(stream, store=Store(), drift=0.0)
    if _has_too_few_anchors(stream, before):
        stream = Refit(stream, before, settings, _NO_NUMBERS).solve_again()
    return record_drift(stream, before)


def _has_too_few_anchors(stream: Stream, before: Stream) -> bool:
    """Return whether an erasure has left too few anchors to place the other rows from."""
    if stream.last_chart is None:
        return True
    if stream.chart.laid_out:
        return False
    n_anchors = len(stream.chart.numbers)
    has_lost_many = n_anchors < (1 - _MAX_LOST_ANCHOR_SHARE) * len(before.chart.numbers)
    return has_lost_many and n_anchors < len(stream.kept)


def _drop_traces_of_lost_rows(stream: Stream) -> Stream:
    """Take the rows that the store has lost off the chart, and drop every derived value."""
    chart = stream.last_chart
    if chart is not None:
        chart = erasure.restrict_chart(chart, stream.store.numbers)
    return _recalibrate(replace(stream, last_chart=chart, cache={}))


def _recalibrate(stream: Stream) -> Stream:
    """Let outlier scores and any scales be measured from the rows that the stream has now."""
    counters = replace(stream.counters, seen_at_calibration=stream.counters.seen)
    cache = {name: value for name, value in stream.cache.items() if name != "calibration"}
    return update_scaling(replace(stream, counters=counters, cache=cache))


def _prepare_for_change(stream: Stream, settings: Settings) -> Stream:
    """Adopt the current settings, and drop whatever an earlier release measured."""
    if not stream.as_saved and stream.stored_settings == settings.stored_settings:
        return stream
    chart = stream.last_chart
    if chart is not None and stream.as_saved:
        chart = erasure.blur_old_frame(chart)
        chart = erasure.restrict_chart(chart, stream.store.numbers)
    return replace(
        stream, stored_settings=settings.stored_settings, last_chart=chart, as_saved={}, cache={}
    )
