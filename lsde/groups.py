"""Find the columns that set each group of rows apart from the others.

Each column is judged alone, by the area under the ROC curve (AUC) of its values as a test for the
group. That is the Mann-Whitney statistic, and is worked out from ranks.
"""

from typing import Any

import numpy as np
from scipy import sparse

from lsde.data import categories
from lsde.data.blocks import split_into_blocks, take_rows
from lsde.data.containers import is_dask_table
from lsde.data.frames import as_table, example_of
from lsde.data.labels import refuse_another_index
from lsde.data.pairing import compute_paired
from lsde.data.scaling import learn_scaling
from lsde.data.validation import check_rows_for_metric
from lsde.runtime.arrays import Array, Rows, dense, offsets, row_width
from lsde.runtime.workers import Workers

# The most groups. Each gets a figure for every column, and labels with more distinct values than
# this are more likely a quantity or keys.
_MOST_GROUPS = 1000
# The most stored values that are sorted for the scores. Past this, the rows are sampled, which
# trades the precision of the scores for time and memory.
_RANKED_VALUES = 4_000_000
# The rows that such a sample takes from each group even if that passes the limit above, so that
# every score rests on enough rows. A smaller group is taken whole.
_FEWEST_RANKED_PER_GROUP = 200
# The first rows, from which the number of stored values in a typical row is estimated.
_ROWS_FOR_WIDTH = 200


def explain(X: Any, groups: Any, *, names: Any = None, top: int | None = None) -> Any:
    """Rank the columns that set each group of rows apart from all the others.

    Parameters
    ----------
    X : array, data frame, sparse matrix, or Dask array or frame
        The rows. Missing values are passed over. Each category of a categorical or text column
        counts as a column of its own, named like "carrier=AA", whose means are shares.
    groups : array of shape (n_samples,)
        A label for each row, or a mask for one group. A row with no label is among the others.
    names : sequence or None, default=None
        The names of the columns, such as a vectoriser's ``get_feature_names_out()``. None takes a
        data frame's own, or else the columns' positions.
    top : int or None, default=None
        The most columns to list for each group. None lists them all.

    Returns
    -------
    pandas.DataFrame
        A row for each group and column, indexed by both, with the most telling column first.

        - "mean" is the column's mean in the group.
        - "others" is its mean in all the other rows.
        - "score" is |2 AUC - 1|, where AUC is the area under the ROC curve. It is 0 if a row of the
          group is as likely to lie above another row as below it, and 1 if a threshold parts them.
          Past four million values, it is estimated from a sample of each group.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from lsde import explain
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> explain(X, y, top=1).index.get_level_values("column").tolist()
    ['proline', 'color_intensity', 'flavanoids']
    """
    import pandas as pd

    if top is not None and (not isinstance(top, int | np.integer) or top < 1):
        raise ValueError(f"top must be None or a whole number of at least 1, not {top!r}.")
    groups = compute_paired(X, groups, "groups")
    refuse_another_index(X, groups, "groups")
    rows, column_names, reported_columns = _numeric_rows(X, names)
    group_of_row, labels = _number_groups(groups, rows.shape[0])

    # The rows with no label form one more group, the last, which is not reported.
    figures = _figures(rows, group_of_row, len(labels) + 1)
    scores = figures["score"][:-1, reported_columns]
    best_columns = reported_columns[np.argsort(-scores, axis=1, kind="stable")[:, :top]]

    # The group and the column of each row of the result.
    group = np.arange(len(labels)).repeat(best_columns.shape[1])
    column = best_columns.ravel()
    index = pd.MultiIndex.from_arrays([labels[group], column_names[column]])
    values = {name: figure[group, column] for name, figure in figures.items()}
    return pd.DataFrame(values, index.set_names(["group", "column"]))


def _numeric_rows(X: Any, names: Any) -> tuple[Rows, Any, Array]:
    """Return X as numbers, an index of their columns' names, and the positions of those to report.

    Each category gets an indicator column, after the table's own. The categorical column itself is
    left as zeros, and is not reported.
    """
    import pandas as pd

    kinds = categories.find_column_kinds(X)
    rows = check_rows_for_metric(categories.encode_categories(X, kinds), "nan_euclidean")
    width = rows.shape[1]
    if names is None:
        table = example_of(X) if is_dask_table(X) else as_table(X)
        names = getattr(table, "columns", range(width))
    names = list(names)
    if len(names) != width:
        raise ValueError(
            f"There are {len(names):,} names for {width:,} columns. Pass one for each."
        )
    if categories.CATEGORY in kinds:
        scaling = learn_scaling(X, names).unweighted()
        rows = scaling(rows)
        for column, codes in scaling.codes.items():
            for code in codes.tolist():
                category = scaling.names[code]
                names.append(f"{names[column]}={'missing' if category is None else category}")
    reported_columns = np.delete(np.arange(len(names)), categories.find_categorical_columns(kinds))
    return rows, pd.Index(names, tupleize_cols=False), reported_columns


def _number_groups(groups: Any, n_rows: int) -> tuple[Array, Any]:
    """Return each row's group as a position among the labels, and the sorted distinct labels.

    A row with no label gets the position after the last.
    """
    import pandas as pd

    if np.ndim(groups) != 1 or len(groups) != n_rows:
        raise ValueError(
            f"groups has shape {np.shape(groups)}. Pass a label or a boolean for each of X's "
            f"{n_rows:,} rows."
        )
    values = pd.Series(groups)
    if values.dtype.kind == "b":  # a mask is one group, so False becomes no label
        values = values.astype(object).where(values.fillna(False).astype(bool))
    group_of_row, labels = pd.factorize(values, sort=True)
    if len(labels) > _MOST_GROUPS:
        raise ValueError(
            f"groups has {len(labels):,} distinct values, and the limit is {_MOST_GROUPS:,}. Bin "
            "them, or pass a mask of the rows to explain."
        )
    if np.ptp(group_of_row) == 0:
        raise ValueError("groups parts no rows from the others. Give some rows another label.")
    return np.where(group_of_row < 0, len(labels), group_of_row), labels


def _figures(rows: Rows, group_of_row: Array, n_groups: int) -> dict[str, Array]:
    """Return the "mean", "others" and "score" of ``explain``, each as (n_groups, n_columns)."""
    workers = Workers(-1)
    sums, counts = workers.reduce(
        _sums_and_counts, np.add, n_groups, split_into_blocks(rows, group_of_row), "Summing"
    )
    with np.errstate(invalid="ignore", divide="ignore"):  # a group may lack a column altogether
        auc = _sampled_auc(rows, group_of_row, n_groups, workers)
        return {
            "mean": sums / counts,
            "others": (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts),
            "score": np.nan_to_num(np.abs(2 * auc - 1)),
        }


def _membership(group_of_row: Array, n_groups: int, weights: Array) -> sparse.csr_array:
    """Return the (n_groups, n_rows) matrix that sums each group's rows with these weights."""
    n_rows = len(group_of_row)
    return sparse.csr_array((weights, (group_of_row, np.arange(n_rows))), (n_groups, n_rows))


def _sums_and_counts(n_groups: int, item: tuple[Rows, tuple[int, Array]]) -> Array:
    """Sum and count each group's known values in a block, as a (2, n_groups, n_columns) array.

    ``item`` holds the block, with its first row's number and its rows' groups.
    """
    block, (_, group_of_row) = item
    membership = _membership(group_of_row, n_groups, np.ones(len(group_of_row)))
    if sparse.issparse(block):  # it has no missing values
        group_sizes = membership.sum(axis=1)[:, None]
        return np.array(np.broadcast_arrays(dense(membership @ block), group_sizes))
    return np.array([membership @ np.nan_to_num(block), membership @ ~np.isnan(block)])


def _sampled_auc(rows: Rows, group_of_row: Array, n_groups: int, workers: Workers) -> Array:
    """Return each group's AUC in each column: from all rows if they are few, or from a sample.

    The sample takes equally many rows of each group, so that a small one is not missed. Each is
    weighted by the number of its group's rows that it stands for.
    """
    n_rows = len(group_of_row)
    group_sizes = np.bincount(group_of_row, minlength=n_groups)
    values_per_row = row_width(take_rows(rows, np.arange(min(n_rows, _ROWS_FOR_WIDTH)), workers))
    affordable_rows = _RANKED_VALUES // values_per_row
    if n_rows <= affordable_rows:
        sample_sizes = group_sizes
    else:
        most_per_group = max(_FEWEST_RANKED_PER_GROUP, affordable_rows // n_groups)
        sample_sizes = np.minimum(group_sizes, most_per_group)

    # Order the rows by group, and at random within each. Then take the first of each group.
    shuffled = np.random.default_rng(0).permutation(n_rows)
    by_group = shuffled[np.argsort(group_of_row[shuffled], kind="stable")]
    position_in_group = np.arange(n_rows) - offsets(group_sizes)[:-1].repeat(group_sizes)
    chosen = np.sort(by_group[position_in_group < sample_sizes.repeat(group_sizes)])

    weights = (group_sizes / sample_sizes.clip(1))[group_of_row[chosen]]
    membership = _membership(group_of_row[chosen], n_groups, weights)
    return _auc(take_rows(rows, chosen, workers), membership)


def _auc(rows: Rows, membership: sparse.csr_array) -> Array:
    """Return for each group and column the chance that a row of the group lies above another row.

    This is the Mann-Whitney statistic, with the rows weighted as in ``membership``. A value's
    *rank* is the weight of the lesser values in its column, plus half that of the equal ones. If
    the group has the weight g and all rows the weight w, the AUC is (mean rank - g / 2) / (w - g).
    Missing values count in neither.
    """
    entries = sparse.coo_array(rows)
    entries.eliminate_zeros()
    missing = sparse.csr_array((np.isnan(entries.data).astype(float), entries.coords), rows.shape)
    group_weights = membership.sum(axis=1)[:, None] - dense(membership @ missing)
    total_weights = group_weights.sum(axis=0)

    relative_ranks, rank_of_zero = _sparse_ranks(entries, membership.sum(axis=0), total_weights)
    mean_ranks = dense(membership @ relative_ranks) / group_weights + rank_of_zero
    return (mean_ranks - group_weights / 2) / (total_weights - group_weights)


def _sparse_ranks(
    entries: sparse.coo_array, row_weights: Array, total_weights: Array
) -> tuple[sparse.csr_array, Array]:
    """Return each value's rank less that of a zero in its column, and each column's rank of zero.

    Ranks are as in ``_auc``. Taken relative to zero's they are as sparse as the values, so zeros
    are only counted and never sorted. ``entries`` stores no zeros, and ``total_weights`` has the
    weight of each column's known values, zeros included.
    """
    width = entries.shape[1]
    order = np.flatnonzero(~np.isnan(entries.data))
    order = order[np.lexsort((entries.data[order], entries.col[order]))]
    row = entries.row[order]
    column = entries.col[order]
    value = entries.data[order]
    weight = row_weights[row]

    # Rank the nonzero values among themselves. A run is the equal values of one column.
    starts_a_run = (np.diff(column, prepend=-1) != 0) | (np.diff(value, prepend=np.nan) != 0)
    run = np.cumsum(starts_a_run) - 1
    run_weights = np.bincount(run, weight)
    nonzero_weights = np.bincount(column, weight, width)
    weight_before_column = nonzero_weights.cumsum() - nonzero_weights
    weight_to_middle_of_run = run_weights.cumsum() - run_weights / 2
    rank_among_nonzero = weight_to_middle_of_run[run] - weight_before_column[column]

    # The zeros lie above the negative values and below the positive ones.
    zero_weights = total_weights - nonzero_weights
    rank_of_zero = np.bincount(column, np.where(value < 0, weight, 0), width) + zero_weights / 2
    rank = rank_among_nonzero + np.where(value > 0, zero_weights[column], 0)
    relative_ranks = sparse.csr_array((rank - rank_of_zero[column], (row, column)), entries.shape)
    return relative_ranks, rank_of_zero
