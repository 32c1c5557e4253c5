"""Refuse groups of rows that lie too far apart for one map to show the shape of each.

The usual cause is a fill value, such as 2147483647, that stands for a missing one. Beside that
distance, all the rest would pass for rounding. Single far rows do no harm, and are let through.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.exceptions import FarGroupsError
from lsde.runtime.arrays import Array, Rows, dense, stack

_TOO_FAR = 300  # times a group's width; from about there, solves stall
_GROUP = 4  # rows; fewer are strays
_GAP = 0.1  # of a column's range
_ROUNDING = 1e-13  # of a value
_COLUMNS, _GROUPS, _PAIRS = 32, 10, 64  # the most that are looked at


def refuse_far_groups(like: Points, rows: Rows, known: Sequence[Rows] = ()) -> None:
    """``rows`` are measured as the points ``like`` are, and join any ``known`` blocks."""
    if not like.grows_with_columns or not rows.shape[0]:
        return
    if not _has_room(stack([_some(known[0]), rows]) if known else rows):
        return
    if (rows := stack([*known, rows])).shape[0] < 2 * _GROUP:
        return
    columns = np.argsort(-_ranges(rows), kind="stable")[:_COLUMNS]
    values = dense(rows[:, columns]).astype(np.float64).T
    bins, gaps = zip(*map(_split, values))
    gap = gaps[lead := int(np.argmax(gaps))]
    splitting = [
        bins[c]
        for c in range(len(columns))
        if c == lead or (gaps[c] * _TOO_FAR > gap and _has_a_fill_value(values[c], bins[c]))
    ]
    groups = np.unique(np.column_stack(splitting), axis=0, return_inverse=True)[1].ravel()
    groups = np.where(bins[lead] < 0, -1, groups) + 1
    largest = 1 + np.argsort(-np.bincount(groups)[1:], kind="stable")[:_GROUPS]
    members = [np.flatnonzero(groups == group) for group in largest]
    tight = [_width(rows[_some(own)]) * _TOO_FAR < gap for own in members]
    if tight and tight[0] and sum(tight) > 1:
        usual, far = members[0][0], members[tight.index(True, 1)]
        apart = np.nanargmax(np.abs(values[:, far[0]] - values[:, usual]))
        column = int(columns[apart]) if like.has_coordinates else None
        raise FarGroupsError(column, values[apart, usual], values[apart, far[0]])


def _some(rows: Rows) -> Rows:
    n = rows.shape[0]
    return rows[np.random.default_rng(0).choice(n, min(n, _PAIRS), replace=False)]


def _has_room(rows: Rows) -> bool:
    """Whether any column reaches far enough past the short steps between rows, which is quick."""
    steps = _steps(_some(rows))
    return not len(steps) or _ranges(rows).max() > _TOO_FAR * np.quantile(steps, 0.1)


def _ranges(rows: Rows) -> Array:
    if sparse.issparse(rows):  # within a factor of two, and far quicker
        ranges = np.zeros(rows.shape[1])
        np.maximum.at(ranges, rows.indices, np.abs(rows.data))
        return ranges
    return np.nan_to_num(np.fmax.reduce(rows).astype(np.float64) - np.fmin.reduce(rows))


def _split(values: Array) -> tuple[Array, float]:
    """Which stretch between wide gaps each value is in, or -1 if missing; and the widest gap."""
    ordered = np.sort(values[~np.isnan(values)])[_GROUP - 1 : 1 - _GROUP]
    gaps = np.diff(ordered)
    wide = gaps > _GAP * gaps.sum()
    bins = np.searchsorted((ordered[:-1] + gaps / 2)[wide], values)
    return np.where(np.isnan(values), -1, bins), float(gaps[wide].max(initial=0))


def _has_a_fill_value(values: Array, bins: Array) -> bool:
    constant = [np.ptp(values[bins == b]) == 0 for b in range(bins.max() + 1)]
    return any(constant) and not all(constant)


def _steps(rows: Rows) -> Array:
    """The greatest change in any column from each row to the next, where it is past rounding."""
    if rows.shape[0] < 2:
        return np.zeros(0)
    rows = rows.astype(np.float64)
    change = abs(rows[1:] - rows[:-1]) - _ROUNDING * abs(rows[1:])
    steps = np.ravel(
        dense(change.max(axis=1)) if sparse.issparse(rows) else np.fmax.reduce(change, 1)
    )
    return steps[steps > 0]


def _width(rows: Rows) -> float:
    """Infinite if they are too few, or copies, and so have no shape to lose."""
    steps = _steps(rows)
    return float(np.quantile(steps, 0.9)) if len(steps) >= _GROUP - 1 else np.inf
