"""Turn what users pass into rows: an array of floats, a CSR array, or a Dask array of those."""

import sys
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from lsde.arrays import Rows, offsets

LARGEST = 1e75  # squared distances are squared again
_SMALL_CHUNK = 2000  # rows; with fewer, a task costs more to schedule than to run
_SMALL_BYTES = 1e8


def is_dask_array(X: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def is_dask_frame(X: Any) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame)


def check_rows(estimator: Any, X: Any, reset: bool) -> Rows:
    """Check X against the estimator's columns, or note them. Dask blocks are checked when read."""
    if is_dask_frame(X):
        validate_data(estimator, X._meta_nonempty, reset=reset, skip_check_array=True)
        return X.map_partitions(_partition_rows, meta=np.empty((0, len(X.columns))))
    if not is_dask_array(X):
        rows = check_block(X, estimator)
        validate_data(
            estimator, X if hasattr(X, "columns") else rows, reset=reset, skip_check_array=True
        )
        return rows
    if X.ndim != 2 or X.dtype.kind not in "biuf" or 0 in X.shape:
        raise ValueError(
            f"X must be a non-empty 2-D array of real numbers, not {X.dtype} of shape "
            f"{X.shape}. Reshape or convert it."
        )
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    if X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def _partition_rows(part: Any) -> Rows:
    return check_block(part) if len(part) else np.empty(part.shape)


def for_several_passes(X: Rows) -> Rows:
    """A Dask array gets known sizes, and its small chunks are joined."""
    if not is_dask_array(X):
        return X
    if np.isnan(X.shape[0]):
        X = X.copy().compute_chunk_sizes()
    if X.shape[0] == 0:
        raise ValueError("X has no rows. Check the filter or the files that it comes from.")
    if X.numblocks[0] < 16 or X.shape[0] > _SMALL_CHUNK * X.numblocks[0]:
        return X
    if X.nbytes < _SMALL_BYTES:  # every pass would pay for each chunk again
        return check_block(X.compute(optimize_graph=False))
    ends = offsets(np.array(X.chunks[0]))
    ends = np.union1d(ends[np.unique(ends // (8 * _SMALL_CHUNK), return_index=True)[1]], ends[-1])
    return X.rechunk({0: tuple(np.diff(ends))})


def check_block(X: Any, estimator: Any = None, missing: bool = False) -> Rows:
    """Rows in memory, in any form, as floats that are safe to measure."""
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    floats = [np.float64, np.float32]
    rows = X
    if type(X) is not np.ndarray or X.dtype not in floats or X.ndim != 2 or not X.size:
        rows = check_array(X, "csr", dtype=floats, ensure_all_finite=False, estimator=estimator)
    values = rows.data if sparse.issparse(rows) else rows
    size = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if np.isnan(size):
        raise ValueError("Input X contains NaN. Drop those rows or impute the missing values.")
    if np.isinf(size):
        raise ValueError("Input X contains infinity. Drop those rows or clip the values.")
    if size > LARGEST:
        raise ValueError(f"Input X holds {size:.1e}, past the limit of {LARGEST:g}. Rescale it.")
    return rows
