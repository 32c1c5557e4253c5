"""The one place where values in memory, in any form, become floats that are safe to measure."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from lsde.data.containers import opened
from lsde.data.frames import as_table, numbers_of, refuse_text_and_times
from lsde.exceptions import warn
from lsde.runtime.arrays import Array, Rows, dense

LARGEST = 1e75  # squared distances are squared again
_FLOATS = [np.float64, np.float32]
_BLANK = {
    "cosine": "is all zero, so metric='cosine' is undefined for it",
    "correlation": "is constant, so metric='correlation' is undefined for it",
    "precomputed": "stores no distance",
}


def check_block(
    X: Any, metric: Any = "euclidean", *, alone: bool = False, name_row: Callable[[int], str] = str
) -> Rows:
    """Return X as an array or a canonical CSR matrix, whose every row the metric can measure.

    If each row is to be judged ``alone``, a blank one harms no other, and only brings a warning.
    ``name_row`` turns a row's position into what messages call it, if X is part of a larger input.
    """
    X = as_table(opened(X))
    if metric == "precomputed" and not sparse.issparse(X) and _dimensions(X) == 1:
        raise ValueError(
            "metric='precomputed' needs a matrix of distances. Reshape your data to (1, -1) if it "
            "is one row's, or pass a condensed vector through scipy.spatial.distance.squareform."
        )
    rows = as_floats(X)
    values = rows.data if sparse.issparse(rows) else rows
    if np.isnan(size := max(float(values.max(initial=0)), -float(values.min(initial=0)))):
        if metric != "nan_euclidean" and not callable(metric):
            where = f"first in row {name_row(_first_row_with(rows, np.isnan(values)))}"
            raise ValueError(
                f"Input X contains NaN or masked values, {where}. {_for_missing(metric)}"
            )
        size = float(np.fmax.reduce(np.abs(values), axis=None, initial=0))
        rows = dense(rows)
    if np.isinf(size):
        remedy = _for_missing(metric) if metric == "precomputed" else "Drop or clip those values."
        infinite = np.isinf(rows.data if sparse.issparse(rows) else rows)
        row = name_row(_first_row_with(rows, infinite))
        raise ValueError(f"Input X contains infinity, first in row {row}. {remedy}")
    if size > LARGEST:
        raise ValueError(f"Input X holds {size:.1e}, past the limit of {LARGEST:g}. Rescale it.")
    if (alone or metric != "precomputed") and (blank := blank_rows(rows, metric)).any():
        _report(name_row(int(blank.argmax())), int(blank.sum()), metric, alone)
    return rows


def blank_rows(rows: Rows, metric: Any) -> Array:
    """The mask of the rows that have no distance to any other under this metric."""
    if metric in ("cosine", "correlation"):
        low, high = (np.ravel(dense(ends)) for ends in (rows.min(axis=1), rows.max(axis=1)))
        return (low == high) & ((high == 0) | (metric == "correlation"))
    if sparse.issparse(rows):
        return (np.diff(rows.indptr) == 0) & (metric == "precomputed")
    if metric == "nan_euclidean" or callable(metric):
        return np.isnan(rows).all(axis=1)
    return np.zeros(len(rows), bool)


def _first_row_with(rows: Rows, found: Array) -> int:
    """``found`` is a mask of the stored values."""
    if sparse.issparse(rows):
        return int(np.searchsorted(rows.indptr, found.argmax(), "right")) - 1
    return int(found.any(axis=1).argmax())


def _dimensions(X: Any) -> int:
    return X.ndim if hasattr(X, "ndim") else np.asarray(X).ndim


def _for_missing(metric: Any) -> str:
    if metric == "precomputed":
        return "Pass a sparse matrix that stores only the distances that were measured."
    return "Drop those rows, impute the values, or fit with metric='nan_euclidean'."


def _report(first: str, count: int, metric: Any, alone: bool) -> None:
    fault = _BLANK.get(metric if isinstance(metric, str) else "", "has no measured value")
    more = f", and {count - 1} more like it" * (count > 1)
    if not alone:
        raise ValueError(f"X's row {first} {fault}. Remove that row{more}.")
    warn(f"X's row {first} {fault}. The result is NaN for that row{more}.")


def as_floats(X: Any) -> Rows:
    """Return X as a matrix of floats, in which every way of writing a missing value is NaN."""
    if type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size:
        return X
    if hasattr(X, "iloc") and X.ndim == 2:
        X = numbers_of(X)
    elif isinstance(X, list | tuple) and any(map(np.ma.isMaskedArray, X)):
        X = np.ma.array(X)
    if np.ma.is_masked(X):
        refuse_text_and_times(X.compressed())
        X = np.where(X.mask, np.nan, X.data)
    if not hasattr(X, "__array__") and not sparse.issparse(X):
        kind, X = type(X).__name__, np.asarray(X)
        if X.ndim == 0:
            raise ValueError(
                f"X is a {kind}, not a table of numbers. Load or compute its values, and pass them "
                "as an array, a data frame, a sparse matrix or a Dask array."
            )
    if not sparse.issparse(X):
        refuse_text_and_times(X := np.asanyarray(X))
    pandas = sys.modules.get("pandas")  # its NA does not convert to a float
    if pandas and isinstance(X, np.ndarray) and X.dtype == object:
        X = np.where(pandas.isna(X), np.nan, X)
    # Single precision holds any integer of two bytes exactly.
    small = isinstance(X, np.ndarray) and X.dtype.kind in "biu" and X.dtype.itemsize <= 2
    rows = check_array(X, "csr", dtype=np.float32 if small else _FLOATS, ensure_all_finite=False)
    if sparse.issparse(rows) and not rows.has_canonical_format:
        (rows := rows.copy()).sum_duplicates()
    return rows
