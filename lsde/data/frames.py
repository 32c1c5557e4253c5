"""Data frames of pandas, polars, Arrow and Dask, as tables of numbers."""

import datetime
from typing import Any

import numpy as np

from lsde.data.containers import computed
from lsde.data.passes import growing_slices
from lsde.runtime.arrays import Array, Rows

_TEXT = str, bytes
_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_VECTORS = np.ndarray, list, tuple
_EXAMPLES = 100  # rows that show what a column of objects holds


def as_table(X: Any) -> Any:
    """Return a frame or a column of any library in pandas, with its vectors spread over columns.

    A lone column of vectors becomes an array. Whatever is no frame is returned as it is.
    """
    if not hasattr(X, "iloc") and hasattr(X, "to_pandas") and _is_arrow(X):
        X = X.to_pandas()
    if isinstance(X, np.ndarray) and X.ndim == 1 and _holds_vectors(X):
        return _stacked(X, "X")
    if not hasattr(X, "iloc"):
        return X
    frame = X.to_frame() if X.ndim == 1 else X
    spread = {
        place: _stacked(column.to_numpy(), f"X's column {column.name!r}")
        for place, column in _columns_of_objects(frame)
        if _holds_vectors(column)
    }
    if not spread:
        return X
    if frame.shape[1] == 1:
        return spread[0]
    import pandas as pd

    parts = [
        pd.DataFrame(spread[place], frame.index).add_prefix(f"{name}[").add_suffix("]")
        if place in spread
        else frame.iloc[:, [place]]
        for place, name in enumerate(frame.columns)
    ]
    return pd.concat(parts, axis=1)


def example_of(table: Any) -> Any:
    """Return a few rows like those of a Dask frame or series, as ``as_table`` would give them.

    Dask's own example says nothing of what a column of objects holds, so then real rows are read.
    """
    example = table._meta_nonempty
    columns = _columns_of_objects(example.to_frame() if example.ndim == 1 else example)
    if any(_may_hold_vectors(column.dtype) for _, column in columns):
        example = _first_rows(table)
    return as_table(example)


def numbers_of(frame: Any) -> Rows:
    """Return the values of a pandas frame, or refuse by name the columns that are no numbers."""
    types = {place: _types_in(column) for place, column in _columns_of_objects(frame)}
    if timed := [frame.columns[place] for place in types if _has_times(types[place])]:
        raise ValueError(
            f"X's columns {timed} hold dates or durations. Drop them, or convert them to numbers "
            "in a chosen unit."
        )
    fills = [getattr(kind, "fill_value", None) for kind in frame.dtypes]
    if not types and fills and all(np.isscalar(fill) and fill == 0 for fill in fills):
        return frame.sparse.to_coo()
    if not types:
        return frame.to_numpy(np.float64, na_value=np.nan)
    if others := [frame.columns[place] for place in types if not _are_numbers(types[place])]:
        raise ValueError(
            f"X's columns {others} are not all numbers. Drop or encode them, pass "
            "standardize=True to take them as categories, or convert text that spells a quantity "
            "with pandas.to_numeric."
        )
    return np.column_stack([_floats(column) for _, column in frame.items()])


def holds_text(column: Any) -> bool:
    """Whether a pandas column has any text."""
    return column.dtype.kind not in "biuf" and any(issubclass(t, _TEXT) for t in _types_in(column))


def refuse_text_and_times(values: Array) -> None:
    """numpy would read the text "02134" as a number, and a date as a count of some unit."""
    types = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
    if _has_times(types):
        raise ValueError("X holds dates or durations. Convert them to numbers in a chosen unit.")
    if any(issubclass(kind, _TEXT) for kind in types):
        raise ValueError(
            "X holds text. Drop or encode it, or convert strings that spell quantities with "
            "astype(float)."
        )


def _first_rows(table: Any) -> Any:
    """Return the first rows of a Dask frame or series, or none if it is empty."""
    heads = table.map_partitions(_head, meta=table._meta, enforce_metadata=False).optimize()
    for some in growing_slices(heads.npartitions):
        if len(rows := computed(heads.partitions[some])):
            break
    return rows


def _head(part: Any) -> Any:
    return part.iloc[:_EXAMPLES]


def _is_arrow(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__")


def _columns_of_objects(frame: Any) -> list[tuple[int, Any]]:
    """The columns whose type is not one of real numbers, each with its position."""
    kinds = enumerate(frame.dtypes)
    return [(place, frame.iloc[:, place]) for place, kind in kinds if kind.kind not in "biuf"]


def _may_hold_vectors(dtype: Any) -> bool:
    return dtype.type in (np.object_, list)


def _holds_vectors(column: Any) -> bool:
    return _may_hold_vectors(column.dtype) and any(isinstance(cell, _VECTORS) for cell in column)


def _stacked(cells: Array, name: str) -> Array:
    """Stack a column of vectors. A missing vector becomes a row of NaN."""
    import pandas as pd

    present = ~pd.isna(cells)
    shapes = sorted({np.shape(cell) for cell in cells[present]})
    if len(shapes) > 1 or len(shapes[0]) != 1:
        raise ValueError(
            f"{name} holds values of the shapes {shapes[:4]}. Give every row a flat vector of one "
            "length."
        )
    vectors = np.stack(list(cells[present]))
    if present.all():
        return vectors
    rows = np.full((len(cells), *shapes[0]), np.nan, float if vectors.dtype.kind in "biuf" else "O")
    rows[present] = vectors
    return rows


def _types_in(column: Any) -> set[type]:
    """The types of a column's values, those that are missing aside."""
    if column.dtype.kind in "mM":
        return {np.datetime64}
    if column.dtype.type is str:
        return {str}
    return set(map(type, column.dropna()))


def _has_times(types: set[type]) -> bool:
    return any(issubclass(kind, _TIMES) or kind.__name__ == "Period" for kind in types)


def _are_numbers(types: set[type]) -> bool:
    excluded = *_TEXT, *_VECTORS, np.complexfloating
    return all(hasattr(kind, "__float__") and not issubclass(kind, excluded) for kind in types)


def _floats(column: Any) -> Array:
    values = column if column.dtype.kind in "biuf" else column.astype(object)
    return values.to_numpy(np.float64, na_value=np.nan)
