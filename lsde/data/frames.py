"""Read the data frames of pandas, polars, Arrow and Dask as tables of numbers.

A column may hold a vector in each cell, as Parquet stores embeddings, and is then expanded into so
many columns. Text and dates are refused by name, and never read as numbers.

pandas objects are recognised by their ``iloc``, so that pandas is not imported for other input.
"""

import datetime
from typing import Any

import numpy as np

from lsde.data.containers import compute_if_lazy
from lsde.data.dask_passes import growing_slices
from lsde.runtime.arrays import Array, Rows

_REAL_KINDS = "biuf"  # numpy's letters for booleans, signed and unsigned integers, and floats
_TEXT_TYPES = str, bytes
_TIME_TYPES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_VECTOR_TYPES = np.ndarray, list, tuple

# The rows that are read from a Dask partition to see what a column of objects holds. One would do,
# were it not that cells may be missing.
_EXAMPLE_ROWS = 100
# The most shapes that an error lists, to keep it short.
_SHAPES_SHOWN = 4


def as_table(X: Any) -> Any:
    """Return a frame or a column of any library in pandas, with its columns of vectors expanded.

    The vectors in the column ``name`` become the columns ``name[0]``, ``name[1]`` and so on. A lone
    column of vectors becomes an array. Any other input is returned as it is.
    """
    if not hasattr(X, "iloc") and hasattr(X, "to_pandas") and _exports_arrow(X):
        X = X.to_pandas()
    if isinstance(X, np.ndarray) and X.ndim == 1 and _holds_vectors(X):
        return _stack_vectors(X, "X")
    if not hasattr(X, "iloc"):
        return X
    frame = _as_frame(X)
    expanded = {
        position: _stack_vectors(column.to_numpy(), f"X's column {column.name!r}")
        for position, column in _columns_of_other_types(frame)
        if _holds_vectors(column)
    }
    if not expanded:
        return X
    if frame.shape[1] == 1:
        return expanded[0]
    return _replace_columns(frame, expanded)


def _replace_columns(frame: Any, expanded: dict[int, Array]) -> Any:
    """Return a frame in which the column at each of these positions gives way to an array's."""
    import pandas as pd

    parts = []
    for position, name in enumerate(frame.columns):
        if position in expanded:
            numbered = pd.DataFrame(expanded[position], frame.index)
            parts.append(numbered.add_prefix(f"{name}[").add_suffix("]"))
        else:
            parts.append(frame.iloc[:, [position]])
    return pd.concat(parts, axis=1)


def _stack_vectors(cells: Array, name: str) -> Array:
    """Stack a column of vectors, which errors call ``name``. A missing one becomes a row of NaN."""
    import pandas as pd

    present = ~pd.isna(cells)
    shapes = sorted({np.shape(cell) for cell in cells[present]})
    if len(shapes) > 1 or len(shapes[0]) != 1:
        raise ValueError(
            f"{name} holds values of the shapes {shapes[:_SHAPES_SHOWN]}. Give every row a flat "
            "vector of one length."
        )
    vectors = np.stack(list(cells[present]))
    if present.all():
        return vectors
    dtype = float if vectors.dtype.kind in _REAL_KINDS else object
    rows = np.full((len(cells), vectors.shape[1]), np.nan, dtype)
    rows[present] = vectors
    return rows


def example_of(table: Any) -> Any:
    """Return a few rows like those of a Dask frame or series, as ``as_table`` would give them.

    Dask's own example says nothing of what a column of objects holds, so then real rows are read.
    """
    example = table._meta_nonempty
    columns = _columns_of_other_types(_as_frame(example))
    if any(_may_hold_vectors(column.dtype) for _, column in columns):
        example = _first_rows(table)
    return as_table(example)


def _first_rows(table: Any) -> Any:
    """Return some of the first rows of a Dask frame or series, or no rows if it is empty."""
    heads = table.map_partitions(_head, meta=table._meta, enforce_metadata=False).optimize()
    for partitions in growing_slices(heads.npartitions):
        rows = compute_if_lazy(heads.partitions[partitions])
        if len(rows):
            break
    return rows


def _head(part: Any) -> Any:
    return part.iloc[:_EXAMPLE_ROWS]


def frame_values(frame: Any) -> Rows:
    """Return the values of a pandas frame, or refuse by name the columns that are not numbers.

    A frame of pandas' sparse columns, filled with zeros, gives a sparse matrix.
    """
    other_types = {
        position: _types_in(column) for position, column in _columns_of_other_types(frame)
    }
    if not other_types:
        if _is_sparse_frame(frame):
            return frame.sparse.to_coo()
        return frame.to_numpy(np.float64, na_value=np.nan)

    names_and_types = [(frame.columns[position], types) for position, types in other_types.items()]
    with_times = [name for name, types in names_and_types if _include_times(types)]
    if with_times:
        raise ValueError(
            f"X's columns {with_times} hold dates or durations. Drop them, or convert them to "
            "numbers in a chosen unit."
        )
    not_numbers = [name for name, types in names_and_types if not _are_numbers(types)]
    if not_numbers:
        raise ValueError(
            f"X's columns {not_numbers} are not all numbers. Drop or encode them, pass "
            "standardize=True to take them as categories, or convert text that spells a quantity "
            "with pandas.to_numeric."
        )
    return np.column_stack([_column_as_floats(column) for _, column in frame.items()])


def _is_sparse_frame(frame: Any) -> bool:
    """Tell whether a frame has columns, and all are sparse with zero as their fill value."""
    fill_values = [getattr(dtype, "fill_value", None) for dtype in frame.dtypes]
    return bool(fill_values) and all(np.isscalar(fill) and fill == 0 for fill in fill_values)


def _column_as_floats(column: Any) -> Array:
    """Return a pandas column of any kind of number as floats, with NaN for missing values."""
    if column.dtype.kind not in _REAL_KINDS:
        column = column.astype(object)
    return column.to_numpy(np.float64, na_value=np.nan)


def holds_text(column: Any) -> bool:
    """Tell whether a pandas column has any text."""
    return column.dtype.kind not in _REAL_KINDS and _include_text(_types_in(column))


def refuse_text_and_times(values: Array) -> None:
    """Raise if an array holds text, dates or durations.

    numpy would read the text "02134" as a number, and a date as a count of some unit.
    """
    types = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
    if _include_times(types):
        raise ValueError("X holds dates or durations. Convert them to numbers in a chosen unit.")
    if _include_text(types):
        raise ValueError(
            "X holds text. Drop or encode it, or convert strings that spell quantities with "
            "astype(float)."
        )


def _exports_arrow(X: Any) -> bool:
    """Tell whether X has Arrow's C interface, as the tables and columns of polars and Arrow do."""
    return hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__")


def _as_frame(table: Any) -> Any:
    """Return a pandas series as a frame of one column, and a frame as it is."""
    return table.to_frame() if table.ndim == 1 else table


def _columns_of_other_types(frame: Any) -> list[tuple[int, Any]]:
    """Return ``(position, column)`` for each column whose dtype is not one of real numbers."""
    return [
        (position, frame.iloc[:, position])
        for position, dtype in enumerate(frame.dtypes)
        if dtype.kind not in _REAL_KINDS
    ]


def _may_hold_vectors(dtype: Any) -> bool:
    """Tell whether a dtype is that of Python objects or of Arrow's lists."""
    return dtype.type in (np.object_, list)


def _holds_vectors(column: Any) -> bool:
    if not _may_hold_vectors(column.dtype):
        return False
    return any(isinstance(cell, _VECTOR_TYPES) for cell in column)


def _types_in(column: Any) -> set[type]:
    """Return the types of the values in a pandas column, apart from those that are missing."""
    if column.dtype.kind in "mM":  # durations or dates, which are refused alike
        return {np.datetime64}
    if column.dtype.type is str:
        return {str}
    return set(map(type, column.dropna()))


def _include_text(types: set[type]) -> bool:
    return any(issubclass(kind, _TEXT_TYPES) for kind in types)


def _include_times(types: set[type]) -> bool:
    return any(issubclass(kind, _TIME_TYPES) or kind.__name__ == "Period" for kind in types)


def _are_numbers(types: set[type]) -> bool:
    """Tell whether all these types are real numbers, as ``Decimal`` is."""
    excluded = *_TEXT_TYPES, *_VECTOR_TYPES, np.complexfloating  # numpy gives these a __float__ too
    return all(hasattr(kind, "__float__") and not issubclass(kind, excluded) for kind in types)
