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
from lsde.runtime.arrays import Array, Rows, dense, offsets

LARGEST = 1e75  # squared distances are squared again
_FAULTY_SHARE = 0.1  # of a batch's rows, from which NaN or infinity in them is an error
_FLOATS = [np.float64, np.float32]
_BLANK = {
    "cosine": "is all zero, so metric='cosine' is undefined for it",
    "correlation": "is constant, so metric='correlation' is undefined for it",
    "precomputed": "stores no distance",
}


def check_block(
    X: Any,
    metric: Any = "euclidean",
    *,
    alone: bool = False,
    name_row: Callable[[int], str] | None = None,
) -> Rows:
    """Return X as an array or a canonical CSR matrix, whose rows the metric can measure.

    If each row is to be judged ``alone``, one that it cannot measure harms no other, and only
    brings a warning. ``name_row`` is given if X is a block of a larger input, and turns a row's
    position in the block into what messages call it.
    """
    X = as_table(opened(X))
    if metric == "precomputed" and not sparse.issparse(X) and _dimensions(X) == 1:
        raise ValueError(
            "metric='precomputed' needs a matrix of distances. Reshape your data to (1, -1) if it "
            "is one row's, or pass a condensed vector through scipy.spatial.distance.squareform."
        )
    rows, name = as_floats(X), name_row or str
    size = _largest(rows)
    if np.isnan(size) and _takes_gaps(metric):
        rows = dense(rows)
    if not np.isfinite(size):
        if (faulty := _non_finite_rows(rows, metric)).any():
            # In a tenth of a batch or more, this is a missing column or the wrong metric, and no
            # stray cell. scikit-learn's contract for an estimator asks for an error there too. A
            # block's share says nothing, as chunks must not change a result.
            spared = alone and (name_row is not None or faulty.mean() < _FAULTY_SHARE)
            _report_non_finite(rows, faulty, name, metric, spared)
        values = _values(rows)
        size = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    if size > LARGEST:
        raise ValueError(f"Input X holds {size:.1e}, past the limit of {LARGEST:g}. Rescale it.")
    if (alone or metric != "precomputed") and (blank := _blank_rows(rows, metric)).any():
        _report_blank(name(int(blank.argmax())), int(blank.sum()), metric, alone)
    return rows


def unmeasurable_rows(rows: Rows, metric: Any) -> Array:
    """Return the mask of the rows that have no distance to any other under this metric."""
    blank = _blank_rows(rows, metric)
    return blank if np.isfinite(_largest(rows)) else blank | _non_finite_rows(rows, metric)


def _blank_rows(rows: Rows, metric: Any) -> Array:
    if metric in ("cosine", "correlation"):
        low, high = (np.ravel(dense(ends)) for ends in (rows.min(axis=1), rows.max(axis=1)))
        return (low == high) & np.isfinite(high) & ((high == 0) | (metric == "correlation"))
    if sparse.issparse(rows):
        return (np.diff(rows.indptr) == 0) & (metric == "precomputed")
    if _takes_gaps(metric):
        return np.isnan(rows).all(axis=1)
    return np.zeros(len(rows), bool)


def _non_finite_rows(rows: Rows, metric: Any) -> Array:
    """The mask of the rows that hold infinity, or NaN where the metric takes no gaps."""
    values = _values(rows)
    found = np.isinf(values) if _takes_gaps(metric) else ~np.isfinite(values)
    if sparse.issparse(rows):
        return np.diff(offsets(found)[rows.indptr]) > 0
    return np.asarray(found.any(axis=1))


def _takes_gaps(metric: Any) -> bool:
    return metric == "nan_euclidean" or callable(metric)


def _values(rows: Rows) -> Array:
    return rows.data if sparse.issparse(rows) else rows


def _largest(rows: Rows) -> float:
    """The largest absolute value, or NaN if any is. No copy is made."""
    return max(float(_values(rows).max(initial=0)), -float(_values(rows).min(initial=0)))


def _dimensions(X: Any) -> int:
    return X.ndim if hasattr(X, "ndim") else np.asarray(X).ndim


def _report_non_finite(
    rows: Rows, faulty: Array, name: Callable[[int], str], metric: Any, spared: bool
) -> None:
    first = int(faulty.argmax())
    if np.isnan(_largest(rows[first : first + 1])) and not _takes_gaps(metric):
        fault = "NaN or masked values"
        remedy = "Drop those rows, impute the values, or fit with metric='nan_euclidean'."
    else:
        fault, remedy = "infinity", "Drop or clip those values."
    if metric == "precomputed":
        remedy = "Pass a sparse matrix that stores only the distances that were measured."
    found = f"Input X contains {fault}, first in row {name(first)}."
    if not spared:
        raise ValueError(f"{found} {remedy}")
    more = f", and {faulty.sum() - 1} more like it" if faulty.sum() > 1 else ""
    warn("non_finite_rows", f"{found} The result is NaN for that row{more}. {remedy}")


def _report_blank(first: str, count: int, metric: Any, alone: bool) -> None:
    fault = _BLANK.get(metric if isinstance(metric, str) else "", "has no measured value")
    more = f", and {count - 1} more like it" * (count > 1)
    if not alone:
        raise ValueError(f"X's row {first} {fault}. Remove that row{more}.")
    warn("blank_rows", f"X's row {first} {fault}. The result is NaN for that row{more}.")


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
    if sparse.issparse(X):
        _check_indices(X)
    else:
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


def _check_indices(X: Rows) -> None:
    """scipy builds a compressed matrix from any indices, and then reads out of bounds."""
    if X.format not in ("csr", "csc") or not X.nnz:
        return
    indices, count = X.indices[: X.nnz], X.shape[-1 if X.format == "csr" else 0]
    if indices.min() < 0 or indices.max() >= count:
        raise ValueError(
            f"X stores entries whose index is not from 0 to {count - 1}. Remove them, such as the "
            "-1 that a vector index gives for a neighbour that it did not find."
        )
