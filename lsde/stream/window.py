"""A stream's sliding window, which keeps so many latest rows or those within a span of time."""

from typing import Any, TypeAlias

import numpy as np

from lsde.runtime.arrays import Array
from lsde.stream.store import NO_TIME, Store

# A number of rows, a span of time back from the latest row, or no window.
Window: TypeAlias = int | np.timedelta64 | None


def checked_times(times: Any, count: int, window: Window) -> Array:
    """Return the user's ``times`` in UTC, one for each of ``count`` rows, or raise ValueError.

    A single time serves for all the rows. If none is given, each row gets ``NO_TIME``.
    """
    if times is None:
        if isinstance(window, np.timedelta64):
            raise ValueError("The window is a span of time, so pass times= with each batch.")
        return np.full(count, NO_TIME)
    import pandas as pd  # only streams with times need it

    if np.ndim(times) > 1:
        raise ValueError("times is a table. Pass one sequence of times, such as table['time'].")
    if np.ndim(times) == 0:
        times = [times] * count
    given = pd.Index(times)
    if len(given) != count:
        raise ValueError(f"There are {len(given):,} times for {count:,} rows. Pass one for each.")
    if given.hasnans:
        raise ValueError(f"Row {given.isna().argmax()} has no time. Drop it, or give it one.")
    if given.inferred_type not in ("datetime64", "datetime", "date"):
        raise ValueError(
            f"times must be dates and times, not {given.inferred_type} values. Convert them with "
            "pandas.to_datetime, which takes a unit for numbers and a format for text."
        )
    return pd.to_datetime(given, utc=True).tz_localize(None).to_numpy(NO_TIME.dtype)


def lacks_times(store: Store, window: Window) -> bool:
    """Return whether the window is a span of time, and some stored rows have no time."""
    is_a_span = isinstance(window, np.timedelta64)
    return is_a_span and any(np.isnat(block.times).any() for block in store.blocks)


def are_too_old(store: Store, times: Array, window: Window) -> Array:
    """Return the mask of the arriving rows, with these times, that the window has left behind."""
    if window is None or not len(times):
        return np.zeros(len(times), bool)
    all_times = np.concatenate([*(block.times for block in store.blocks), times])
    if isinstance(window, np.timedelta64):
        return times < all_times.max() - window
    stored_times = all_times[: -len(times)]
    has_room = len(stored_times) < window
    goes_by_arrival = np.isnat(all_times).any()
    if has_room or goes_by_arrival:
        return np.zeros(len(times), bool)
    return times < stored_times.min()


def expired_numbers(store: Store, window: Window) -> Array:
    """Return the arrival numbers of the entries that lie outside the window.

    A window of so many rows goes by their times if all have one, and otherwise by their arrival.
    Rows that were erased do not count.
    """
    if window is None or not store.blocks:
        return np.zeros(0, int)
    numbers = store.column("numbers")
    times = store.column("times")
    if isinstance(window, np.timedelta64):
        return numbers[times < times.max() - window]
    n_unfilled = window - np.count_nonzero(numbers >= store.complete_from)
    if n_unfilled > 0:
        # The window reaches back among rows that may have no entries, so count by arrival number.
        return numbers[numbers < store.complete_from - n_unfilled]
    if not np.isnat(times).any():
        numbers = numbers[np.argsort(times, kind="stable")]
    return numbers[:-window]
