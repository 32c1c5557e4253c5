"""Refuse groups of rows that lie too far apart for one map to show the shape of each.

The usual cause is a fill value, such as 2147483647, that stands for a missing one. Beside that
distance, all the rest would pass for rounding. Single far rows do no harm, and are let through.

No neighbours are searched. The rows are split into groups at the wide gaps in single columns, and
the widest gap is compared with the width of each group. Widths are in the Chebyshev distance, the
greatest difference in any column.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.exceptions import FarGroupsError
from lsde.runtime.arrays import Array, Rows, dense, stack

# Two groups are refused if the gap is over this many times the width of either. From about there,
# solves stall.
_MOST_GAP_TO_WIDTH = 300
# The fewest distinct rows that count as a group. Fewer are strays, with no shape to lose.
_FEWEST_GROUP_ROWS = 4
# A gap between a column's sorted values is wide if it is over this share of their range. So no
# column is split into more than ten parts.
_WIDE_GAP_SHARE = 0.1
# A difference below this share of a value is rounding, and rows that differ by no more are copies.
_ROUNDING = 1e-13
# A group's width is this quantile of the distances between random pairs of its rows. It is high,
# but not the greatest, which one odd row would decide.
_WIDTH_QUANTILE = 0.9
# The quick test takes this quantile of the distances between random pairs of all the rows. It is
# low, so that it comes from pairs within one group.
_SHORT_DISTANCE_QUANTILE = 0.1

# Three limits keep the check cheap, at the risk of missing a group: the widest columns to split,
_MOST_COLUMNS = 32
# ... the largest groups to measure,
_MOST_GROUPS = 10
# ... and the rows to sample for random pairs.
_SAMPLE_ROWS = 64


def refuse_far_groups(like: Points, rows: Rows, known: Sequence[Rows] = ()) -> None:
    """Raise ``FarGroupsError`` if the largest group of rows and another are too far apart.

    ``like`` is any point set under the rows' metric. ``known`` holds blocks of earlier rows, which
    ``rows`` are about to join.
    """
    if not like.grows_with_columns or not rows.shape[0]:
        return
    if not _may_hold_far_groups(stack([_sample(known[0]), rows]) if known else rows):
        return
    rows = stack([*known, rows])
    if rows.shape[0] < 2 * _FEWEST_GROUP_ROWS:
        return

    columns = np.argsort(-_column_ranges(rows), kind="stable")[:_MOST_COLUMNS]
    by_column = dense(rows[:, columns]).astype(np.float64).T
    groups, gap = _largest_groups(by_column)
    is_tight = [_group_width(rows[_sample(group)]) * _MOST_GAP_TO_WIDTH < gap for group in groups]
    tight_groups = np.flatnonzero(is_tight)
    if len(tight_groups) < 2 or not is_tight[0]:
        return

    usual_row = by_column[:, groups[0][0]]
    far_row = by_column[:, groups[tight_groups[1]][0]]
    worst = np.nanargmax(np.abs(far_row - usual_row))
    column = int(columns[worst]) if like.has_coordinates else None
    raise FarGroupsError(column, usual_row[worst], far_row[worst])


def _may_hold_far_groups(rows: Rows) -> bool:
    """Tell quickly whether any column's range is far beyond the short distances between rows."""
    distances = _consecutive_distances(_sample(rows))
    if not len(distances):
        return True
    short_distance = np.quantile(distances, _SHORT_DISTANCE_QUANTILE)
    return _column_ranges(rows).max() > _MOST_GAP_TO_WIDTH * short_distance


def _largest_groups(by_column: Array) -> tuple[list[Array], float]:
    """Return the row positions in each of the largest groups, largest first, and the widest gap.

    ``by_column`` has the shape (columns, rows). The column with the widest gap splits the rows, and
    so does any other with a fill value whose gap is not negligible beside that one. Rows that lack
    a value in the first are in no group.
    """
    parts, gaps = zip(*map(_split_at_wide_gaps, by_column))
    leading = int(np.argmax(gaps))
    widest_gap = gaps[leading]

    def splits_the_rows(column: int) -> bool:
        if column == leading:
            return True
        is_negligible = gaps[column] * _MOST_GAP_TO_WIDTH <= widest_gap
        return not is_negligible and _has_a_fill_value(by_column[column], parts[column])

    splits = [parts[column] for column in range(len(parts)) if splits_the_rows(column)]
    labels = np.unique(np.column_stack(splits), axis=0, return_inverse=True)[1].ravel()
    labels[parts[leading] < 0] = -1
    sizes = np.bincount(labels[labels >= 0])
    largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    return [np.flatnonzero(labels == label) for label in largest], widest_gap


def _split_at_wide_gaps(values: Array) -> tuple[Array, float]:
    """Split one column. Return the part that each value is in, or -1 for NaN, and the widest gap.

    The extreme values at each end, as far as they are too few for a group, make no gap. If no gap
    is wide, the widest is given as zero.
    """
    n_extreme = _FEWEST_GROUP_ROWS - 1
    ordered = np.sort(values[~np.isnan(values)])[n_extreme:-n_extreme]
    gaps = np.diff(ordered)
    is_wide = gaps > _WIDE_GAP_SHARE * gaps.sum()
    boundaries = (ordered[:-1] + gaps / 2)[is_wide]
    parts = np.searchsorted(boundaries, values)
    return np.where(np.isnan(values), -1, parts), float(gaps[is_wide].max(initial=0))


def _has_a_fill_value(values: Array, parts: Array) -> bool:
    """Tell whether a column is constant in some of its ``parts`` and varies in others."""
    is_constant = [np.ptp(values[parts == part]) == 0 for part in range(parts.max() + 1)]
    return any(is_constant) and not all(is_constant)


def _group_width(rows: Rows) -> float:
    """Return the width of a group, from a sample of its rows in a random order.

    It is infinite if too few of them are distinct, so that such a group is never refused.
    """
    distances = _consecutive_distances(rows)
    if len(distances) < _FEWEST_GROUP_ROWS - 1:
        return np.inf
    return float(np.quantile(distances, _WIDTH_QUANTILE))


def _sample(rows: Rows) -> Rows:
    """Return a few of the rows in a random order, so that consecutive ones are random pairs."""
    n = rows.shape[0]
    return rows[np.random.default_rng(0).choice(n, min(n, _SAMPLE_ROWS), replace=False)]


def _consecutive_distances(rows: Rows) -> Array:
    """Return the Chebyshev distance from each row to the next, leaving out pairs of copies."""
    if rows.shape[0] < 2:
        return np.zeros(0)
    rows = rows.astype(np.float64)
    differences = abs(rows[1:] - rows[:-1]) - _ROUNDING * abs(rows[1:])
    if sparse.issparse(rows):
        distances = np.ravel(dense(differences.max(axis=1)))
    else:
        distances = np.fmax.reduce(differences, axis=1)  # which skips NaN
    return distances[distances > 0]


def _column_ranges(rows: Rows) -> Array:
    """Return each column's greatest value less its least.

    For sparse rows, return its largest absolute value instead. That is far quicker, and within a
    factor of two if the column has any zeros.
    """
    if sparse.issparse(rows):
        ranges = np.zeros(rows.shape[1])
        np.maximum.at(ranges, rows.indices, np.abs(rows.data))
        return ranges
    return np.nan_to_num(np.fmax.reduce(rows).astype(np.float64) - np.fmin.reduce(rows))
