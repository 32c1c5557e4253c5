"""Encode the categorical columns of a data frame as numbers, for ``standardize=True``.

A category's *code* is a hash of its value, held in a float. So any partition or batch can be
encoded by itself, with no first pass to list the categories. A code is no quantity: ``scaling``
turns the codes into indicator columns before anything is measured.
"""

import hashlib
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from lsde.data.containers import compute_if_lazy, is_dask_table
from lsde.data.frames import as_table, example_of, holds_text

# The kinds of column. Saved models hold these strings.
NUMBER = "number"
BOOLEAN = "boolean"
CATEGORY = "category"

# The most categories in one column. Each becomes a dense column of its own, and a column with more
# probably holds keys or free text.
MOST_CATEGORIES = 1000
# The size of a hash. A double holds 53 bits exactly, so six is the most whole bytes that fit.
_CODE_BYTES = 6

ColumnKinds = tuple[str, ...]  # the kind of each column of a frame; empty for any other input
CategoryNames = dict[float, Any]  # the value that each code stands for


def find_column_kinds(X: Any) -> ColumnKinds:
    """Return the kind of each column of a data frame. Text and categoricals are categories."""
    table = example_of(X) if is_dask_table(X) else as_table(X)
    if not hasattr(table, "iloc") or table.ndim != 2:
        return ()
    return tuple(_column_kind(column) for _, column in table.items())


def _column_kind(column: Any) -> str:
    if column.dtype.name == "category" or holds_text(column):
        return CATEGORY
    return BOOLEAN if column.dtype.kind == "b" else NUMBER


def find_categorical_columns(kinds: ColumnKinds) -> list[int]:
    """Return the positions of the categorical columns."""
    return [position for position, kind in enumerate(kinds) if kind == CATEGORY]


def encode_categories(X: Any, kinds: ColumnKinds) -> Any:
    """Return X with codes in its categorical columns. A Dask frame stays lazy."""
    if CATEGORY not in kinds:
        return X
    if is_dask_table(X):
        meta = encode_categories(example_of(X), kinds).iloc[:0]
        return X.map_partitions(encode_categories, kinds, meta=meta, enforce_metadata=False)
    table, _ = encode_with_names(compute_if_lazy(X), kinds)
    return table


def encode_with_names(X: Any, kinds: ColumnKinds) -> tuple[Any, CategoryNames]:
    """Return X, which is in memory, with codes in its categorical columns, and their values."""
    if CATEGORY not in kinds:
        return X, {}
    import pandas as pd

    table = as_table(X)
    if not hasattr(table, "iloc") and np.ndim(table) == 2:
        table = pd.DataFrame(table).infer_objects()
    if np.shape(table)[1:] != (len(kinds),):
        return table, {}  # the check of its columns will say what is wrong
    table = table.copy(deep=False)
    names: CategoryNames = {}
    for position in find_categorical_columns(kinds):
        levels, distinct = pd.factorize(table.iloc[:, position])
        # A missing value has the level -1, and so reads the None at the end.
        values = [*map(_as_plain_value, distinct), None]
        codes = np.array([hash_category(value) for value in values])
        table.isetitem(position, codes[levels])
        names |= {codes[level]: values[level] for level in np.unique(levels)}
    return table, names


def hash_category(value: Any) -> float:
    """Hash a category to a positive whole number that a float holds exactly.

    None stands for the category of missing values.
    """
    digest = hashlib.blake2b(ascii(value).encode(), digest_size=_CODE_BYTES).digest()
    return float(1 + int.from_bytes(digest))


def _as_plain_value(value: Any) -> Any:
    """Return a category as an int, float, bool or str, which is the same from any kind of frame."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and value.is_integer():  # integers beside a NaN become floats
        return int(value)
    return value if type(value) in (int, float, bool) else str(value)


def refuse_too_many_categories(codes_by_column: Mapping[int, Sized], columns: Any) -> None:
    """Raise if a column has too many categories.

    ``codes_by_column`` maps a column's position to its distinct codes. ``columns`` holds the names
    of all the columns, for the message, or is None.
    """
    for position, codes in codes_by_column.items():
        if len(codes) > MOST_CATEGORIES:
            name = position if columns is None else columns[position]
            raise ValueError(
                f"X's column {name!r} has over {MOST_CATEGORIES:,} distinct values, too many for "
                "categories. Drop it if it holds keys or free text, or group its rare values."
            )
