"""The keys of a stream's rows. Everything else knows a row by its arrival number."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.containers import computed
from lsde.runtime.arrays import Array, Rows

_ODD = np.uint64(0x9E3779B97F4A7C15)


def checked_keys(ids: Any, count: int | None = None) -> Array:
    """Return the user's ``ids`` as an array of keys. With no ``count``, a single key will do."""
    if count is None and isinstance(ids, str | Integral):
        ids = [ids]
    if hasattr(ids, "columns") or isinstance(ids, Mapping):  # iterating gives the columns' names
        raise ValueError(
            f"ids is a {type(ids).__name__}. Pass one sequence of keys, such as table['id']."
        )
    ordered = not isinstance(ids, set | frozenset) or count is None
    if isinstance(ids, str | bytes) or not np.iterable(ids) or not ordered:
        raise ValueError(
            f"ids is a {type(ids).__name__}. Pass a sequence of keys, one for each row."
        )
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "mM":  # tolist may give integers for them
        raise ValueError(f"Keys must be integers or strings, not {ids.dtype}. Convert them.")
    keys = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    for kind in set(map(type, keys)):
        if not issubclass(kind, str | Integral) or kind is bool:
            raise ValueError(
                f"Keys must be integers or strings, not {kind.__name__}. Convert them."
            )
    if count is not None and len(keys) != count:
        raise ValueError(f"There are {len(keys):,} ids for {count:,} rows. Pass one for each row.")
    return key_array([str(key) if isinstance(key, str) else int(key) for key in keys])


def key_array(keys: list[int | str]) -> Array:
    """Return an array of integers, or of objects if any key is a string or is too large."""
    fits = all(isinstance(key, int) and -(2**63) <= key < 2**63 for key in keys)
    return np.array(keys, np.int64 if fits else object)


def is_indexed_otherwise(X: Any, first: int) -> bool:
    """Whether X is a data frame whose index has numbers other than its rows' arrival numbers.

    ``first`` is that of its first row. An index with no name that only counts rows from 0, as
    often as it likes, labels nothing. Dask counts each partition so.
    """
    if not hasattr(X, "iloc"):
        return False
    index = computed(X.index)
    for level in map(index.get_level_values, range(index.nlevels)):
        labels = level.infer_objects().to_numpy()
        if labels.dtype.kind not in "iuf" or np.array_equal(labels, first + np.arange(len(labels))):
            continue
        counting = (labels == 0) | (np.diff(labels, prepend=labels[:1]) == 1)
        if level.name is not None or index.nlevels > 1 or not counting.all():
            return True
    return False


def checksums(rows: Rows) -> Array:
    """Hash each row. Equal values give equal hashes, whatever their type, dense or sparse."""
    if not sparse.issparse(rows):
        return _mixed(rows, np.arange(rows.shape[1])).sum(axis=1)
    sums = np.append(np.uint64(0), _mixed(rows.data, rows.indices).cumsum())
    return np.diff(sums[rows.indptr])


def _mixed(values: Array, columns: Array) -> Array:
    """Bits that depend on all those of a value and its column, but none for a zero."""
    bits = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).view(np.uint64)
    for factor in _ODD, (2 * columns.astype(np.uint64) + 1) * _ODD, _ODD:
        bits = (bits ^ (bits >> 31)) * factor
    return bits
