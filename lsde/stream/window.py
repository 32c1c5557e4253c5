"""Which rows a stream's window keeps: so many of the latest, or those within a span of time."""

from typing import Any, TypeAlias

import numpy as np

from lsde.runtime.arrays import Array
from lsde.stream.store import NO_TIME, Store

Window: TypeAlias = int | np.timedelta64 | None


def checked_times(times: Any, count: int, window: Window) -> Array:
    """Return a time in UTC for each of ``count`` rows, or NaT for each if none are given."""
    if times is None:
        if isinstance(window, np.timedelta64):
            raise ValueError("The window is a span of time, so pass times= with each batch.")
        return np.full(count, NO_TIME)
    import pandas as pd  # only streams with times need it

    if np.ndim(times) > 1:
        raise ValueError("times is a table. Pass one sequence of times, such as table['time'].")
    given = pd.Index([times] * count if np.ndim(times) == 0 else times)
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
    """Whether the window is a span of time, and some rows have none to be judged by."""
    is_a_span = isinstance(window, np.timedelta64)
    return is_a_span and any(np.isnat(block.times).any() for block in store.blocks)


def are_too_old(store: Store, times: Array, window: Window) -> Array:
    """Return the mask of the arriving rows that are older than all that the window will keep."""
    if window is None or not len(times):
        return np.zeros(len(times), bool)
    everyone = np.concatenate([*(block.times for block in store.blocks), times])
    if isinstance(window, np.timedelta64):
        return times < everyone.max() - window
    known = everyone[: -len(times)]
    if len(known) < window or np.isnat(everyone).any():
        return np.zeros(len(times), bool)
    return times < known.min()


def expired(store: Store, window: Window) -> Array:
    """Return the arrival numbers of the entries that lie outside the window.

    A number of rows goes by their times if all have one, and otherwise by their arrival. Rows that
    were erased do not count.
    """
    if window is None or not store.blocks:
        return np.zeros(0, int)
    numbers, times = store.column("numbers"), store.column("times")
    if isinstance(window, np.timedelta64):
        return numbers[times < times.max() - window]
    room = window - np.count_nonzero(numbers >= store.complete_from)
    if room > 0:  # the rest of the window reaches back among rows that may have no entries
        return numbers[numbers < store.complete_from - room]
    if not np.isnat(times).any():
        numbers = numbers[np.argsort(times, kind="stable")]
    return numbers[:-window]
