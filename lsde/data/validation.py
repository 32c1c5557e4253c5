"""Turn what users pass to an estimator into rows: in memory, or in the blocks of a Dask array."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from lsde.data.containers import computed, is_dask_array, is_dask_table
from lsde.data.conversion import as_floats, check_block
from lsde.data.frames import as_table, example_of, numbers_of
from lsde.data.passes import SizeCheck, held_to_first_pass, in_large_blocks, in_row_blocks
from lsde.runtime.arrays import Rows
from lsde.runtime.schedulers import warning_the_client


class NoRowsError(ValueError):
    """Dask input turned out to be empty when it was read."""

    def __str__(self) -> str:
        return "X has no rows. Check the filter or the files that it comes from."


def check_rows(
    estimator: Any, X: Any, reset: bool, alone: bool = False, check_size: SizeCheck | None = None
) -> Rows:
    """Check X against the estimator's columns, or note them. Dask blocks are checked when read.

    Unless each row is to be judged ``alone``, Dask input is also made ready for several passes.
    ``check_size`` may refuse the number of rows, before all of them are read.
    """
    metric = estimator.metric
    if is_dask_table(X):
        width = check_frame_columns(estimator, X, reset)
        if alone:
            return X.map_partitions(checked_partition, metric, meta=np.empty((0, width)))
        X = frame_as_array(X, width)
    elif is_dask_array(X):
        _check_dask_array(X)
        X = validate_data(estimator, in_row_blocks(X), reset=reset, skip_check_array=True)
    else:
        rows = _checked_in_memory(estimator, as_table(computed(X)), reset, alone)
        if check_size is not None:
            check_size(rows.shape[0])
        return rows
    if not alone:
        X = held_to_first_pass(X, check_size)
        if X.shape[0] == 0:
            raise NoRowsError
        if not is_dask_array(X := in_large_blocks(X)):
            return check_block(X, metric)
    starts = np.cumsum((0, *X.chunks[0]))
    return X.map_blocks(_checked_block, metric, starts, alone, meta=np.empty((0, 0)))


class CheckedRows(NamedTuple):
    """Rows that an estimator has checked already. To check Dask input again would cost a pass."""

    rows: Rows


def rows_of(X: Any, metric: Any, check_size: SizeCheck | None = None) -> Rows:
    """``check_rows``, for a caller that is no estimator."""
    if isinstance(X, CheckedRows):
        return X.rows
    reader = BaseEstimator()
    reader.metric = metric
    return check_rows(reader, X, reset=True, check_size=check_size)


def check_frame_columns(estimator: Any, frame: Any, reset: bool) -> int:
    """Check the names and types of a Dask frame's columns, and return the width of its rows."""
    example = example_of(frame)
    if not len(example):  # a column of objects, and no row to show what it holds
        if reset:
            raise NoRowsError
        return estimator.n_features_in_
    if example.ndim == 1:
        raise ValueError(
            "X is a single Dask column that holds no vectors. Pass a frame, such as X.to_frame()."
        )
    validate_data(estimator, example, reset=reset, skip_check_array=True)
    if hasattr(example, "iloc"):
        numbers_of(example)
    return example.shape[1]


def frame_as_array(frame: Any, width: int) -> Any:
    """Return a Dask frame as a Dask array of floats, with blocks of unknown length."""
    return frame.map_partitions(_floats_of_partition, width, meta=np.empty((0, width)))


def checked_partition(part: Any, metric: Any) -> Rows:
    """Check a partition of a lazy frame. Its place among the rows is unknown, but not its index."""

    def name_row(row: int) -> str:
        return f"{part.index[row]} (by its index)"

    if not len(part):
        return np.empty((0, 0))
    with warning_the_client():
        return check_block(part, metric, alone=True, name_row=name_row)


def _checked_in_memory(estimator: Any, X: Any, reset: bool, alone: bool) -> Rows:
    if hasattr(X, "columns") and hasattr(X, "shape"):
        # Names come first: selecting columns that a frame lacks fills them with NaN.
        X = validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_block(X, estimator.metric, alone=alone)
    X = check_block(X, estimator.metric, alone=alone)
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def _check_dask_array(X: Any) -> None:
    if X.ndim != 2 or X.dtype.kind not in "biuf" or 0 in X.shape:
        raise ValueError(
            f"X must be a non-empty 2-D array of real numbers, not {X.dtype} of shape "
            f"{X.shape}. Reshape or convert it."
        )


def _floats_of_partition(part: Any, width: int) -> Rows:
    if not len(part):
        return np.empty((0, width))
    rows = as_floats(as_table(part))
    if rows.shape[1] != width:
        raise ValueError(
            f"Some of X's rows hold {width} values, and others {rows.shape[1]}. Give every row a "
            "vector of one length."
        )
    return rows


def _checked_block(block: Any, metric: Any, starts: Any, alone: bool, block_id: Any = None) -> Rows:
    def name_row(row: int) -> str:
        start = starts[block_id[0]]
        return f"{row} of block {block_id[0]}" if np.isnan(start) else str(int(start) + row)

    if not block.shape[0]:
        return np.empty(block.shape)
    with warning_the_client():
        return check_block(block, metric, alone=alone, name_row=name_row)
