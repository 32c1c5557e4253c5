"""Turn what users pass to an estimator into rows: in memory, or in the blocks of a Dask array."""

import sys
import zlib
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from lsde.data.conversion import check_block
from lsde.runtime.arrays import Array, Rows, offsets

_SMALL_CHUNK = 2000  # rows; with fewer, a task costs more to schedule than to run
_SMALL_BYTES = 1e8


def is_dask_array(X: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def is_dask_frame(X: Any) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame)


def check_rows(estimator: Any, X: Any, reset: bool, alone: bool = False) -> Rows:
    """Check X against the estimator's columns, or note them. Dask blocks are checked when read.

    Unless each row is to be judged ``alone``, a Dask array is also made ready for several passes.
    """
    metric = estimator.metric
    if is_dask_frame(X):
        check_frame_columns(estimator, X, reset)
        X = X.map_partitions(checked_part, metric, 0, alone, meta=np.empty((0, len(X.columns))))
    elif is_dask_array(X):
        X = validate_data(estimator, _in_row_blocks(X), reset=reset, skip_check_array=True)
    elif hasattr(X, "columns") and hasattr(X, "shape"):
        # Names come first: selecting columns that a frame lacks fills them with NaN.
        X = validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_block(X, metric, 0, alone)
    else:
        X = check_block(X, metric, 0, alone)
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not is_dask_array(X := X if alone else for_several_passes(X)):
        return check_block(X, metric)
    starts = np.nan_to_num(np.cumsum((0, *X.chunks[0]))).astype(int)
    return X.map_blocks(_checked_block, metric, starts, alone, meta=np.empty((0, 0)))


class CheckedRows(NamedTuple):
    """Rows that an estimator has checked already. To check Dask input again would cost a pass."""

    rows: Rows


def rows_of(X: Any, metric: Any) -> Rows:
    """``check_rows``, for a caller that is no estimator."""
    if isinstance(X, CheckedRows):
        return X.rows
    reader = BaseEstimator()
    reader.metric = metric
    return check_rows(reader, X, reset=True)


def check_frame_columns(estimator: Any, frame: Any, reset: bool) -> None:
    validate_data(estimator, frame._meta_nonempty, reset=reset, skip_check_array=True)


def checked_part(part: Any, metric: Any, first_row: int, alone: bool) -> Rows:
    return check_block(part, metric, first_row, alone) if part.shape[0] else np.empty(part.shape)


def _checked_block(block: Any, metric: Any, starts: Any, alone: bool, block_id: Any = None) -> Rows:
    return checked_part(block, metric, starts[block_id[0]], alone)


def _in_row_blocks(X: Any) -> Any:
    if X.ndim != 2 or X.dtype.kind not in "biuf" or 0 in X.shape:
        raise ValueError(
            f"X must be a non-empty 2-D array of real numbers, not {X.dtype} of shape "
            f"{X.shape}. Reshape or convert it."
        )
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def for_several_passes(X: Any) -> Rows:
    """Give a Dask array known sizes, see that it stays the same, and join its small chunks."""
    if np.isnan(X.shape[0]) or not _is_read_at_once(X):
        X = _held_to_first_pass(X)
    if X.shape[0] == 0:
        raise ValueError("X has no rows. Check the filter or the files that it comes from.")
    if _is_read_at_once(X):  # every pass would pay for each chunk again
        return X.compute(optimize_graph=False)
    if not _has_small_chunks(X):
        return X
    ends = offsets(np.array(X.chunks[0]))
    ends = np.union1d(ends[np.unique(ends // (8 * _SMALL_CHUNK), return_index=True)[1]], ends[-1])
    return X.rechunk({0: tuple(np.diff(ends))})


def _has_small_chunks(X: Any) -> bool:
    return X.numblocks[0] >= 16 and X.shape[0] <= _SMALL_CHUNK * X.numblocks[0]


def _is_read_at_once(X: Any) -> bool:
    return _has_small_chunks(X) and X.nbytes < _SMALL_BYTES


def _held_to_first_pass(X: Any) -> Any:
    """After a merge or a shuffle, Dask may give the rows in another order each time."""
    layout = {"chunks": (1, 2), "meta": np.empty((0, 0), np.int64)}
    expected = X.map_blocks(_fingerprint, **layout).compute()
    layout = {"chunks": (tuple(expected[:, 0].tolist()), X.chunks[1]), "meta": X._meta}
    return X.map_blocks(_unchanged, expected, **layout)


def _fingerprint(block: Any) -> Array:
    """The number of rows, and a checksum of their values."""
    parts = ((block := block.tocoo()).data, *block.coords) if sparse.issparse(block) else (block,)
    checksum = sum(zlib.crc32(np.ascontiguousarray(part).data) for part in parts)
    return np.array([[block.shape[0], checksum]])


def _unchanged(block: Any, expected: Array, block_id: Any = None) -> Any:
    if (_fingerprint(block) != expected[block_id[0]]).any():
        raise ValueError(
            "X gives other rows, or the same in another order, each time that Dask computes it, "
            "as it may after a merge or a shuffle. Call X.persist() first, or write X to disk and "
            "read it back."
        )
    return block
