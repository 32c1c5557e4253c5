"""Turn what users pass to an estimator into checked rows, in memory or in a Dask array.

The number and the names of the columns are checked at once, by scikit-learn's ``validate_data``.
The values are checked by ``check_block``: at once if they are in memory, and otherwise as each
block is computed.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from lsde.data.containers import compute_if_lazy, is_dask_array, is_dask_table
from lsde.data.conversion import as_floats, check_block
from lsde.data.dask_passes import SizeCheck, guard_against_change, in_row_blocks, join_small_blocks
from lsde.data.frames import as_table, example_of, frame_values
from lsde.runtime.arrays import Array, Rows
from lsde.runtime.schedulers import forward_warnings


class NoRowsError(ValueError):
    """The error for Dask input that turns out to be empty when it is read."""

    def __str__(self) -> str:
        return "X has no rows. Check the filter or the files that it comes from."


class CheckedRows(NamedTuple):
    """Rows that an estimator has checked already. To check Dask input again would cost a pass."""

    rows: Rows


def check_rows(
    estimator: Any, X: Any, reset: bool, alone: bool = False, check_size: SizeCheck | None = None
) -> Rows:
    """Return X as rows of floats for the estimator's metric, in memory or as a Dask array.

    If ``reset``, X's columns are recorded on the estimator. Otherwise they must match its record.

    ``alone`` says that each row will be processed once and by itself, as in ``transform``. A row
    that cannot be measured then brings only a warning. Without it, Dask input is read once here to
    prepare it for several passes, and may come back in memory if it is small.

    ``check_size`` may refuse the number of rows, before all of them are read.
    """
    if not (is_dask_table(X) or is_dask_array(X)):
        rows = _check_in_memory(estimator, as_table(compute_if_lazy(X)), reset, alone)
        if check_size is not None:
            check_size(rows.shape[0])
        return rows

    metric = estimator.metric
    if is_dask_table(X):
        width = check_frame_columns(estimator, X, reset)
        if alone:
            return X.map_partitions(check_partition, metric, meta=np.empty((0, width)))
        X = frame_as_array(X, width)
    else:
        _check_shape_and_dtype(X)
        X = validate_data(estimator, in_row_blocks(X), reset=reset, skip_check_array=True)
    if not alone:
        X = guard_against_change(X, check_size)
        if X.shape[0] == 0:
            raise NoRowsError
        X = join_small_blocks(X)
        if not is_dask_array(X):
            return check_block(X, metric)
    starts = np.cumsum((0, *X.chunks[0]))
    return X.map_blocks(_check_dask_block, metric, starts, alone, meta=np.empty((0, 0)))


def check_rows_for_metric(X: Any, metric: Any, check_size: SizeCheck | None = None) -> Rows:
    """Return X as ``check_rows`` does for a fit, to a caller that has a metric but no estimator."""
    if isinstance(X, CheckedRows):
        return X.rows
    stand_in = BaseEstimator()
    stand_in.metric = metric
    return check_rows(stand_in, X, reset=True, check_size=check_size)


def _check_in_memory(estimator: Any, X: Any, reset: bool, alone: bool) -> Rows:
    """Check the columns and the values of input in memory, and return its rows."""
    if hasattr(X, "columns") and hasattr(X, "shape"):
        # A frame's names are checked first. Selecting columns that a frame lacks fills them with
        # NaN, and an error about NaN would hide the cause.
        X = validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_block(X, estimator.metric, alone=alone)
    X = check_block(X, estimator.metric, alone=alone)
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


# Dask arrays


def _check_shape_and_dtype(X: Any) -> None:
    """Raise unless a Dask array is a matrix of real numbers that is not known to be empty."""
    if X.ndim != 2 or X.dtype.kind not in "biuf" or 0 in X.shape:
        raise ValueError(
            f"X must be a non-empty 2-D array of real numbers, not {X.dtype} of shape "
            f"{X.shape}. Reshape or convert it."
        )


def _check_dask_block(
    block: Any, metric: Any, starts: Array, alone: bool, block_id: Any = None
) -> Rows:
    """Check the values in one block of a Dask array, and return its rows.

    ``starts`` holds the number of each block's first row, or NaN where that is not known. Dask
    supplies ``block_id``.
    """

    def name_row(row: int) -> str:
        start = starts[block_id[0]]
        return f"{row} of block {block_id[0]}" if np.isnan(start) else str(int(start) + row)

    if not block.shape[0]:
        return np.empty(block.shape)
    with forward_warnings():
        return check_block(block, metric, alone=alone, name_row=name_row)


# Dask data frames


def check_frame_columns(estimator: Any, frame: Any, reset: bool) -> int:
    """Check the names and types of a Dask frame's columns, and return the width of its rows.

    If ``reset``, the columns are recorded on the estimator. Otherwise they must match its record.
    """
    example = example_of(frame)
    if not len(example):  # there is a column of objects, and no row to show what it holds
        if reset:
            raise NoRowsError
        return estimator.n_features_in_
    if example.ndim == 1:
        raise ValueError(
            "X is a single Dask column that holds no vectors. Pass a frame, such as X.to_frame()."
        )
    validate_data(estimator, example, reset=reset, skip_check_array=True)
    if hasattr(example, "iloc"):
        frame_values(example)  # for its errors about columns that are not numbers
    return example.shape[1]


def frame_as_array(frame: Any, width: int) -> Any:
    """Return a Dask frame as a Dask array of ``width`` floats a row, in blocks of unknown sizes."""
    return frame.map_partitions(_partition_as_floats, width, meta=np.empty((0, width)))


def _partition_as_floats(part: Any, width: int) -> Rows:
    if not len(part):
        return np.empty((0, width))
    rows = as_floats(as_table(part))
    if rows.shape[1] != width:
        raise ValueError(
            f"Some of X's rows hold {width} values, and others {rows.shape[1]}. Give every row a "
            "vector of one length."
        )
    return rows


def check_partition(part: Any, metric: Any) -> Rows:
    """Check the values in one partition of new rows from a Dask frame, and return its rows.

    Messages name a row by its index, as its number among all the rows is not known.
    """

    def name_row(row: int) -> str:
        return f"{part.index[row]} (by its index)"

    if not len(part):
        return np.empty((0, 0))
    with forward_warnings():
        return check_block(part, metric, alone=True, name_row=name_row)
