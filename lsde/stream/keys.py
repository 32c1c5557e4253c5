"""How a stream recognises a row: by the key that the user gave it, and a checksum of its values.

A key is an integer or a string. Only ``store`` and ``changes`` use keys. Everything else knows a
row by its arrival number.
"""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.containers import compute_if_lazy
from lsde.runtime.arrays import Array, Rows

# The constants of the hash. Files store its results, so they cannot change. The multiplier is 2^64
# over the golden ratio. It is odd, so that multiplying by it modulo 2^64 loses nothing.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# A product carries bits only upwards. This shift, of about half a word, brings them back down.
_HASH_SHIFT = 31


def checked_keys(ids: Any, count: int | None = None) -> Array:
    """Return the user's ``ids`` as an array of keys, or raise ValueError.

    With a ``count`` of rows there must be a key for each, in order. With none, a single key or a
    set of keys will also do.
    """
    if count is None and isinstance(ids, str | Integral):
        ids = [ids]
    _refuse_wrong_container(ids, needs_order=count is not None)
    keys = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    for kind in set(map(type, keys)):
        if not issubclass(kind, str | Integral) or kind is bool:
            raise ValueError(
                f"Keys must be integers or strings, not {kind.__name__}. Convert them."
            )
    if count is not None and len(keys) != count:
        raise ValueError(f"There are {len(keys):,} ids for {count:,} rows. Pass one for each row.")
    return key_array([str(key) if isinstance(key, str) else int(key) for key in keys])


def _refuse_wrong_container(ids: Any, needs_order: bool) -> None:
    """Raise ValueError unless iterating over ``ids`` gives the keys that the user means."""
    if hasattr(ids, "columns") or isinstance(ids, Mapping):  # iterating gives the columns' names
        raise ValueError(
            f"ids is a {type(ids).__name__}. Pass one sequence of keys, such as table['id']."
        )
    is_single_value = isinstance(ids, str | bytes) or not np.iterable(ids)
    lacks_order = needs_order and isinstance(ids, set | frozenset)
    if is_single_value or lacks_order:
        raise ValueError(
            f"ids is a {type(ids).__name__}. Pass a sequence of keys, one for each row."
        )
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "mM":  # tolist may turn times to integers
        raise ValueError(f"Keys must be integers or strings, not {ids.dtype}. Convert them.")


def key_array(keys: list[int | str]) -> Array:
    """Return an array of integers, or of objects if any key is a string or is too large."""
    fit_in_int64 = all(isinstance(key, int) and -(2**63) <= key < 2**63 for key in keys)
    return np.array(keys, np.int64 if fit_in_int64 else object)


def has_misleading_index(X: Any, first_number: int) -> bool:
    """Return whether X is a data frame whose index has numbers other than the arrival numbers.

    A user could mistake those for the rows' keys. ``first_number`` is the arrival number of the
    first row. An unnamed index that only counts rows from 0, however often it starts again, labels
    nothing. Dask counts the rows of each partition so.
    """
    if not hasattr(X, "iloc"):
        return False
    index = compute_if_lazy(X.index)
    for level in map(index.get_level_values, range(index.nlevels)):
        labels = level.infer_objects().to_numpy()
        if labels.dtype.kind not in "iuf":
            continue
        if np.array_equal(labels, first_number + np.arange(len(labels))):
            continue
        follows_on = np.diff(labels, prepend=labels[:1]) == 1
        only_counts = ((labels == 0) | follows_on).all()
        if level.name is not None or index.nlevels > 1 or not only_counts:
            return True
    return False


def checksums(rows: Rows) -> Array:
    """Hash each row to 64 bits. Equal values give equal hashes, in any dtype, dense or sparse."""
    if not sparse.issparse(rows):
        return _hash_entries(rows, np.arange(rows.shape[1])).sum(axis=1)
    running_sums = np.append(np.uint64(0), _hash_entries(rows.data, rows.indices).cumsum())
    return np.diff(running_sums[rows.indptr])


def _hash_entries(values: Array, columns: Array) -> Array:
    """Hash each value together with its column, by three rounds of xorshift and multiplication.

    A zero hashes to 0, so it makes no difference whether a sparse row stores it.
    """
    # Give all NaNs the same bits, and turn -0.0 into 0.0.
    bits = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).view(np.uint64)
    column_multipliers = (2 * columns.astype(np.uint64) + 1) * _HASH_MULTIPLIER
    for multiplier in _HASH_MULTIPLIER, column_multipliers, _HASH_MULTIPLIER:
        bits = (bits ^ (bits >> _HASH_SHIFT)) * multiplier
    return bits
