"""Convert values in memory, in any form, to a matrix of floats, and check that a metric takes them.

Two kinds of row cannot be measured. A *non-finite* row holds infinity, or NaN under a metric that
takes no missing values. A *blank* row has no distance to any other, as a row of zeros has none
under the cosine metric.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from lsde.data.containers import load_matrix
from lsde.data.frames import as_table, frame_values, refuse_text_and_times
from lsde.exceptions import warn
from lsde.runtime.arrays import Array, Rows, dense, offsets

# The largest absolute value that input may hold. Squared distances are squared again, and the
# fourth power must stay below 1e308, where double precision overflows.
LARGEST_VALUE = 1e75
# A batch of new rows is refused if this share of them or more are non-finite. So many point to a
# missing column or the wrong metric, and not to a stray cell. scikit-learn's contract for an
# estimator asks for an error there too.
_REFUSED_NON_FINITE_SHARE = 0.1

_FLOAT_TYPES = [np.float64, np.float32]  # these are kept, and others are converted to the first
_WHY_BLANK = {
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
    """Return X as an array of floats or a canonical CSR matrix, checked for the metric.

    A row that cannot be measured is an error. But ``alone`` says that each row will be processed by
    itself, as in ``transform``. Such a row then harms no other, so it stays and brings a warning.

    ``name_row`` is given if X is a block of a larger input. It turns a row's position in the block
    into what messages call that row.
    """
    X = as_table(load_matrix(X))
    if metric == "precomputed" and not sparse.issparse(X) and _ndim(X) == 1:
        raise ValueError(
            "metric='precomputed' needs a matrix of distances. Reshape your data to (1, -1) if it "
            "is one row's, or pass a condensed vector through scipy.spatial.distance.squareform."
        )
    rows = as_floats(X)
    largest = _largest_magnitude(rows)
    if np.isnan(largest) and _takes_missing_values(metric):
        rows = dense(rows)
    if not np.isfinite(largest):
        _check_non_finite_rows(rows, metric, alone, name_row)
        values = _stored_values(rows)
        largest = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    if largest > LARGEST_VALUE:
        raise ValueError(
            f"Input X holds {largest:.1e}, past the limit of {LARGEST_VALUE:g}. Rescale it."
        )
    # In a graph that is to be fitted, an empty row may still have edges, stored by other rows.
    if alone or metric != "precomputed":
        _check_blank_rows(rows, metric, alone, name_row or str)
    return rows


def unmeasurable_rows(rows: Rows, metric: Any) -> Array:
    """Return the mask of the rows that are blank or non-finite under this metric."""
    is_blank = _blank_rows(rows, metric)
    if np.isfinite(_largest_magnitude(rows)):
        return is_blank
    return is_blank | _non_finite_rows(rows, metric)


def _non_finite_rows(rows: Rows, metric: Any) -> Array:
    """Return the mask of the rows that hold infinity, or NaN if the metric does not take that."""
    values = _stored_values(rows)
    is_bad = np.isinf(values) if _takes_missing_values(metric) else ~np.isfinite(values)
    if sparse.issparse(rows):
        count_before_each_row = offsets(is_bad)[rows.indptr]
        return np.diff(count_before_each_row) > 0
    return np.asarray(is_bad.any(axis=1))


def _check_non_finite_rows(
    rows: Rows, metric: Any, alone: bool, name_row: Callable[[int], str] | None
) -> None:
    """Raise if any row is non-finite, or only warn if rows go ``alone`` and few of them are."""
    is_bad = _non_finite_rows(rows, metric)
    if not is_bad.any():
        return
    first = int(is_bad.argmax())
    holds_nan = np.isnan(_largest_magnitude(rows[first : first + 1]))
    if holds_nan and not _takes_missing_values(metric):
        fault = "NaN or masked values"
        remedy = "Drop those rows, impute the values, or fit with metric='nan_euclidean'."
    else:
        fault = "infinity"
        remedy = "Drop or clip those values."
    if metric == "precomputed":
        remedy = "Pass a sparse matrix that stores only the distances that were measured."
    name = str(first) if name_row is None else name_row(first)
    finding = f"Input X contains {fault}, first in row {name}."

    # The share in one block of a larger input does not count, as chunks must not change a result.
    is_whole_batch = name_row is None
    if not alone or (is_whole_batch and is_bad.mean() >= _REFUSED_NON_FINITE_SHARE):
        raise ValueError(f"{finding} {remedy}")
    more = _mention_others(is_bad)
    warn("non_finite_rows", f"{finding} The result is NaN for that row{more}. {remedy}")


def _blank_rows(rows: Rows, metric: Any) -> Array:
    """Return the mask of the rows that have no distance to any other under this metric."""
    if metric in ("cosine", "correlation"):
        low = np.ravel(dense(rows.min(axis=1)))
        high = np.ravel(dense(rows.max(axis=1)))
        is_constant = (low == high) & np.isfinite(high)
        return is_constant if metric == "correlation" else is_constant & (high == 0)
    if sparse.issparse(rows):
        if metric == "precomputed":
            return np.diff(rows.indptr) == 0
    elif _takes_missing_values(metric):
        return np.isnan(rows).all(axis=1)
    return np.zeros(rows.shape[0], bool)


def _check_blank_rows(rows: Rows, metric: Any, alone: bool, name_row: Callable[[int], str]) -> None:
    """Raise if any row is blank, or only warn if rows go ``alone``."""
    is_blank = _blank_rows(rows, metric)
    if not is_blank.any():
        return
    fault = "has no measured value"
    if isinstance(metric, str):  # a callable may not be hashable
        fault = _WHY_BLANK.get(metric, fault)
    finding = f"X's row {name_row(int(is_blank.argmax()))} {fault}."
    more = _mention_others(is_blank)
    if not alone:
        raise ValueError(f"{finding} Remove that row{more}.")
    warn("blank_rows", f"{finding} The result is NaN for that row{more}.")


def _mention_others(is_bad: Array) -> str:
    """Return the clause of a message that counts the bad rows after the first, if there are any."""
    others = int(is_bad.sum()) - 1
    return f", and {others} more like it" if others else ""


def _takes_missing_values(metric: Any) -> bool:
    return metric == "nan_euclidean" or callable(metric)


def _stored_values(rows: Rows) -> Array:
    return rows.data if sparse.issparse(rows) else rows


def _largest_magnitude(rows: Rows) -> float:
    """Return the largest absolute value, or NaN if any value is NaN, without copying the rows."""
    values = _stored_values(rows)
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def _ndim(X: Any) -> int:
    """Return the number of X's axes, converting it to an array only if it does not tell."""
    return X.ndim if hasattr(X, "ndim") else np.asarray(X).ndim


def as_floats(X: Any) -> Rows:
    """Return X as a matrix of floats, in which every way of writing a missing value is NaN.

    Sparse input becomes a CSR matrix in canonical format. Text and dates are refused.
    """
    if type(X) is np.ndarray and X.dtype in _FLOAT_TYPES and X.ndim == 2 and X.size:
        return X
    if hasattr(X, "iloc") and X.ndim == 2:
        X = frame_values(X)
    X = _masked_as_nan(X)
    if sparse.issparse(X):
        _check_sparse_indices(X)
        rows = check_array(X, "csr", dtype=_FLOAT_TYPES, ensure_all_finite=False)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return rows
    X = _as_dense_array(X)
    # Single precision holds any integer of two bytes exactly.
    fits_single = X.dtype.kind in "biu" and X.dtype.itemsize <= 2
    dtype = np.float32 if fits_single else _FLOAT_TYPES
    return check_array(X, dtype=dtype, ensure_all_finite=False)


def _masked_as_nan(X: Any) -> Any:
    """Return a masked array, or a list of them, with NaN where masked. Other input is unchanged."""
    if isinstance(X, list | tuple) and any(map(np.ma.isMaskedArray, X)):
        X = np.ma.array(X)
    if not np.ma.is_masked(X):
        return X
    refuse_text_and_times(X.compressed())
    return np.where(X.mask, np.nan, X.data)


def _as_dense_array(X: Any) -> Array:
    """Return X as an array that holds no text, no dates and none of pandas' missing values."""
    array = np.asanyarray(X)
    if array.ndim == 0 and not hasattr(X, "__array__"):
        raise ValueError(
            f"X is a {type(X).__name__}, not a table of numbers. Load or compute its values, and "
            "pass them as an array, a data frame, a sparse matrix or a Dask array."
        )
    refuse_text_and_times(array)
    pandas = sys.modules.get("pandas")
    if pandas and array.dtype == object:  # pandas.NA does not convert to a float
        return np.where(pandas.isna(array), np.nan, array)
    return array


def _check_sparse_indices(X: Rows) -> None:
    """Refuse indices out of range, which scipy accepts in a matrix and then reads out of bounds."""
    if X.format not in ("csr", "csc") or not X.nnz:
        return
    indices = X.indices[: X.nnz]
    count = X.shape[-1] if X.format == "csr" else X.shape[0]
    if indices.min() < 0 or indices.max() >= count:
        raise ValueError(
            f"X stores entries whose index is not from 0 to {count - 1}. Remove them, such as the "
            "-1 that a vector index gives for a neighbour that it did not find."
        )
