"""Which columns set each group of rows apart from the others."""

from typing import Any

import numpy as np
from scipy import sparse

from lsde.data import categories
from lsde.data.blocks import blocks_with, take_rows
from lsde.data.containers import is_dask_table
from lsde.data.frames import as_table, example_of
from lsde.data.labels import refuse_another_index
from lsde.data.scaling import learn_scaling
from lsde.data.together import computed_with
from lsde.data.validation import rows_of
from lsde.runtime.arrays import Array, Rows, dense, offsets, row_width
from lsde.runtime.workers import Workers

_MOST_GROUPS = 1000
_RANKED_VALUES, _FEWEST_RANKED = 4_000_000, 200  # in all, and rows of each group


def explain(X: Any, groups: Any, *, names: Any = None, top: int | None = None) -> Any:
    """Rank the columns that set each group of rows apart from all the others.

    Parameters
    ----------
    X : array, data frame, sparse matrix, or Dask array or frame
        Missing values are passed over. Each category of a categorical or text column counts as a
        column of its own, named like "carrier=AA", whose means are shares.
    groups : array of shape (n_samples,)
        A label for each row, or a mask for one group. A row with no label is among the others.
    names : sequence or None, default=None
        Of the columns, such as a vectoriser's ``get_feature_names_out()``.
    top : int or None, default=None
        The most columns to list for each group.

    Returns
    -------
    pandas.DataFrame
        Indexed by group and column, the most telling column first. "mean" is the group's and
        "others" that of the other rows. "score" is |2 AUC - 1|: 0 if a row of the group is as
        likely to lie above another row as below it, and 1 if a threshold parts them. Past four
        million values, it is estimated from a sample of each group.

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
    groups = computed_with(X, groups, "groups")
    refuse_another_index(X, groups, "groups")
    rows, columns, listed = _rows_and_columns(X, names)
    members, labels = _members(groups, rows.shape[0])
    workers, count = Workers(-1), len(labels) + 1  # the last group has the rows with no label
    sums, counts = workers.reduce(_sums, np.add, count, blocks_with(rows, members), "Summing")
    with np.errstate(invalid="ignore", divide="ignore"):  # a group may lack a column altogether
        figures = {
            "mean": sums / counts,
            "others": (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts),
            "score": np.nan_to_num(np.abs(2 * _sampled_auc(rows, members, count, workers) - 1)),
        }
    order = listed[np.argsort(-figures["score"][:-1, listed], axis=1, kind="stable")[:, :top]]
    group = np.arange(len(labels)).repeat(order.shape[1])
    index = pd.MultiIndex.from_arrays([labels[group], columns[order.ravel()]])
    values = {name: figure[group, order.ravel()] for name, figure in figures.items()}
    return pd.DataFrame(values, index.set_names(["group", "column"]))


def _rows_and_columns(X: Any, names: Any) -> tuple[Rows, Any, Array]:
    """Return X as numbers, their columns' names, and the positions of those that mean something."""
    import pandas as pd

    kinds = categories.kinds_of(X)
    rows = rows_of(categories.coded(X, kinds), "nan_euclidean")
    width = rows.shape[1]
    if names is None:
        names = getattr(example_of(X) if is_dask_table(X) else as_table(X), "columns", range(width))
    if len(names := list(names)) != width:
        raise ValueError(
            f"There are {len(names):,} names for {width:,} columns. Pass one for each."
        )
    if categories.CATEGORY in kinds:
        scaling = learn_scaling(X, names).unweighted()
        rows = scaling(rows)
        for place, codes in scaling.codes.items():
            values = (scaling.names[code] for code in codes.tolist())
            names += [f"{names[place]}={'missing' if v is None else v}" for v in values]
    listed = np.delete(np.arange(len(names)), categories.categorical(kinds))
    return rows, pd.Index(names, tupleize_cols=False), listed


def _members(groups: Any, n: int) -> tuple[Array, Any]:
    """Return each row's group as a number, and the groups' labels, in order."""
    import pandas as pd

    if np.ndim(groups) != 1 or len(groups) != n:
        raise ValueError(
            f"groups has shape {np.shape(groups)}. Pass a label or a boolean for each of X's "
            f"{n:,} rows."
        )
    values = pd.Series(groups)
    if values.dtype.kind == "b":
        values = values.astype(object).where(values.fillna(False).astype(bool))
    members, labels = pd.factorize(values, sort=True)
    if len(labels) > _MOST_GROUPS:
        raise ValueError(
            f"groups has {len(labels):,} distinct values, and the limit is {_MOST_GROUPS:,}. Bin "
            "them, or pass a mask of the rows to explain."
        )
    if not np.ptp(members):
        raise ValueError("groups parts no rows from the others. Give some rows another label.")
    return np.where(members < 0, len(labels), members), labels


def _indicator(members: Array, count: int, weights: Array) -> sparse.csr_array:
    """Return the matrix that sums each group's rows with these weights."""
    return sparse.csr_array((weights, (members, np.arange(len(members)))), (count, len(members)))


def _sums(count: int, item: tuple[Rows, tuple[int, Array]]) -> Array:
    """Sum and count each group's values in each column of a block. Sparse blocks have no gaps."""
    block, (_, members) = item
    by_group = _indicator(members, count, np.ones(len(members)))
    if not sparse.issparse(block):
        return np.array([by_group @ np.nan_to_num(block), by_group @ ~np.isnan(block)])
    return np.array(np.broadcast_arrays(dense(by_group @ block), by_group.sum(axis=1)[:, None]))


def _sampled_auc(rows: Rows, members: Array, count: int, workers: Workers) -> Array:
    """Rank all the rows if they are few, and otherwise some of each group, weighted to suit."""
    n, sizes = len(members), np.bincount(members, minlength=count)
    room = _RANKED_VALUES // row_width(take_rows(rows, np.arange(min(n, _FEWEST_RANKED)), workers))
    taken = np.minimum(sizes, n if n <= room else max(_FEWEST_RANKED, room // count))
    shuffled = np.random.default_rng(0).permutation(n)
    by_group = shuffled[np.argsort(members[shuffled], kind="stable")]
    ranks = np.arange(n) - offsets(sizes)[:-1].repeat(sizes)
    some = np.sort(by_group[ranks < taken.repeat(sizes)])
    weights = (sizes / taken.clip(1))[members[some]]
    return _auc(take_rows(rows, some, workers), _indicator(members[some], count, weights))


def _auc(rows: Rows, by_group: sparse.csr_array) -> Array:
    """For each group and column, the chance that a row of the group lies above another row.

    This is Mann and Whitney's statistic, with weights. Zeros are counted, and not sorted.
    """
    entries, weights, width = sparse.coo_array(rows), by_group.sum(axis=0), rows.shape[1]
    entries.eliminate_zeros()
    is_gap = np.isnan(entries.data)
    gaps = sparse.csr_array((is_gap * 1.0, entries.coords), rows.shape)
    in_group = by_group.sum(axis=1)[:, None] - dense(by_group @ gaps)
    in_all = in_group.sum(axis=0)

    order = np.flatnonzero(~is_gap)
    order = order[np.lexsort((entries.data[order], entries.col[order]))]
    row, column, value = entries.row[order], entries.col[order], entries.data[order]
    # A run holds the equal values of one column, whose rank is the weight below its middle.
    run = np.cumsum((np.diff(column, prepend=-1) != 0) | (np.diff(value, prepend=np.nan) != 0)) - 1
    of_runs, of_columns = np.bincount(run, weights[row]), np.bincount(column, weights[row], width)
    below = (of_runs.cumsum() - of_runs / 2)[run] - (of_columns.cumsum() - of_columns)[column]
    zeros = in_all - of_columns
    rank_of_zero = np.bincount(column, weights[row] * (value < 0), width) + zeros / 2
    above_zero = below + zeros[column] * (value > 0) - rank_of_zero[column]

    ranks = sparse.csr_array((above_zero, (row, column)), rows.shape)
    mean_ranks = dense(by_group @ ranks) / in_group + rank_of_zero
    return (mean_ranks - in_group / 2) / (in_all - in_group)
