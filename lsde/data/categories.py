"""Categorical columns as numbers. Each value is coded by a hash, which needs no first pass."""

import hashlib
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from lsde.data.containers import computed, is_dask_table
from lsde.data.frames import as_table, example_of, holds_text

NUMBER, BOOLEAN, CATEGORY = "number", "boolean", "category"
MOST_CATEGORIES = 1000  # in a column, each of which becomes a column of its own
Kinds = tuple[str, ...]  # of each column of a frame; none for other input
Names = dict[float, Any]  # the value that each code stands for


def kinds_of(X: Any) -> Kinds:
    """Tell what each column of a data frame holds. Text and pandas' categoricals are categories."""
    table = example_of(X) if is_dask_table(X) else as_table(X)
    if not hasattr(table, "iloc") or table.ndim != 2:
        return ()
    return tuple(_kind_of(column) for _, column in table.items())


def _kind_of(column: Any) -> str:
    if column.dtype.name == "category" or holds_text(column):
        return CATEGORY
    return BOOLEAN if column.dtype.kind == "b" else NUMBER


def categorical(kinds: Kinds) -> list[int]:
    """Return the positions of the categorical columns."""
    return [place for place, kind in enumerate(kinds) if kind == CATEGORY]


def coded(X: Any, kinds: Kinds) -> Any:
    """Return X with codes in its categorical columns. A Dask frame stays lazy."""
    if CATEGORY not in kinds:
        return X
    if is_dask_table(X):
        meta = coded(example_of(X), kinds).iloc[:0]
        return X.map_partitions(coded, kinds, meta=meta, enforce_metadata=False)
    return coded_with_names(computed(X), kinds)[0]


def coded_with_names(X: Any, kinds: Kinds) -> tuple[Any, Names]:
    """Return rows in memory with codes in their categorical columns, and what those stand for."""
    if CATEGORY not in kinds:
        return X, {}
    import pandas as pd

    table, names = as_table(X), Names()
    if not hasattr(table, "iloc") and np.ndim(table) == 2:
        table = pd.DataFrame(table).infer_objects()
    if np.shape(table)[1:] != (len(kinds),):
        return table, names  # the check of its columns will say what is wrong
    table = table.copy(deep=False)
    for place in categorical(kinds):
        levels, values = pd.factorize(table.iloc[:, place])
        plain = [*map(_plain, values), None]  # a missing value has the level -1
        codes = np.array([code_of(value) for value in plain])
        table.isetitem(place, codes[levels])
        names |= {codes[level]: plain[level] for level in np.unique(levels)}
    return table, names


def code_of(value: Any) -> float:
    """Hash a category to a whole number that a float holds exactly. None is the missing one."""
    digest = hashlib.blake2b(ascii(value).encode(), digest_size=6).digest()
    return float(1 + int.from_bytes(digest))


def _plain(value: Any) -> Any:
    """Bring a category into a form that a file can hold, and that is the same in any frame."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and value.is_integer():  # as integers beside a NaN are
        return int(value)
    return value if type(value) in (int, float, bool) else str(value)


def refuse_too_many(counts: Mapping[int, Sized], columns: Any) -> None:
    """Raise if a column, by its position among the ``columns``, has too many distinct codes."""
    for place, codes in counts.items():
        if len(codes) > MOST_CATEGORIES:
            name = place if columns is None else columns[place]
            raise ValueError(
                f"X's column {name!r} has over {MOST_CATEGORIES:,} distinct values, too many for "
                "categories. Drop it if it holds keys or free text, or group its rare values."
            )
