"""The keys of a stream's rows. Everything else knows a row by its arrival number."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.containers import computed
from lsde.runtime.arrays import Array, Rows

_ODD = np.uint64(0x9E3779B97F4A7C15)


def checked_keys(ids: Any, count: int | None = None) -> Array:
    """Integers, or objects if any is a string or too large. With no ``count``, one will do."""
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
    return _as_array([str(key) if isinstance(key, str) else int(key) for key in keys])


def _as_array(keys: list[int | str]) -> Array:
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
    """The same for the same values, whatever their type, and whether dense or sparse."""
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


@dataclass(frozen=True)
class Entries:
    numbers: Array  # ascending
    keys: Array
    sums: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, places: Array) -> "Entries":
        return Entries(self.numbers[places], self.keys[places], self.sums[places])

    @cached_property
    def places(self) -> dict[int | str, int]:
        return dict(zip(self.keys.tolist(), range(len(self))))

    @cached_property
    def kinds(self) -> set[type]:
        return set(map(type, self.places))

    @staticmethod
    def joined(*parts: "Entries") -> "Entries":
        empty = np.zeros(0, np.int64)
        return Entries(
            np.concatenate([empty, *(part.numbers for part in parts)]),
            np.concatenate([empty, *(part.keys for part in parts)]),
            np.concatenate([empty.astype(np.uint64), *(part.sums for part in parts)]),
        )


@dataclass(frozen=True)
class Ledger:
    """In blocks that merge like a binary counter, so that a batch costs the same at any length."""

    blocks: tuple[Entries, ...] = ()
    complete_from: int = 0  # of earlier rows, it lists only those whose values the stream holds
    given: bool = False  # whether any keys were the user's
    # The number after the last row that came without ids from a frame with numbers of its own.
    indexed_until: int = 0

    @property
    def entries(self) -> Entries:
        return Entries.joined(*self.blocks)

    def appended(self, entries: Entries) -> "Ledger":
        blocks = self.blocks
        while blocks and len(blocks[-1]) <= len(entries):
            blocks, entries = blocks[:-1], Entries.joined(blocks[-1], entries)
        return replace(self, blocks=(*blocks, entries))

    def find(self, keys: Array) -> tuple[Array, Array]:
        """Their rows' numbers, or -1, and checksums."""
        numbers, sums, sought = (
            np.full(len(keys), -1),
            np.zeros(len(keys), np.uint64),
            keys.tolist(),
        )
        for block in self.blocks:
            places = np.array([block.places.get(key, -1) for key in sought], int)
            known = places >= 0
            numbers[known], sums[known] = block.numbers[places[known]], block.sums[places[known]]
        return numbers, sums

    def refuse_misleading(self, keys: Array) -> None:
        """Raise if erasing these keys would probably leave the rows that are meant."""
        given = keys.tolist()
        kinds = set[type]().union(*(block.kinds for block in self.blocks))
        if kinds and (strange := [key for key in given if type(key) not in kinds]):
            # Among keys of the right type they are passed over, unless one spells a known key.
            known = {str(key) for block in self.blocks for key in block.places}
            if len(strange) == len(given) or known.intersection(map(str, strange)):
                kind = "strings" if str in kinds else "integers"
                origin = (
                    "" if self.given else ", the arrival numbers of rows that came without ids="
                )
                raise ValueError(
                    f"{strange[0]!r} is no key of this stream, whose keys are {kind}{origin}. "
                    "Pass keys as ids_ lists them. Nothing was erased."
                )
        in_doubt = any(block.numbers[0] < self.indexed_until for block in self.blocks)
        if in_doubt and (numbers := [key for key in given if isinstance(key, int)]):
            raise ValueError(
                f"{numbers[0]} is ambiguous, so nothing was erased. Rows came without ids= from a "
                "data frame, so their keys are arrival numbers, but its index had other numbers. "
                "Fit again, passing ids=X.index with each batch to erase by the index, or "
                "X.reset_index(drop=True) to erase by arrival number."
            )

    def keys_of(self, numbers: Array) -> Array:
        entries = self.entries
        keys = entries.keys[np.searchsorted(entries.numbers, numbers)]
        return _as_array(keys.tolist()) if keys.dtype == object else keys

    def numbers_from(self, first: int) -> Array:
        later = (block.numbers[np.searchsorted(block.numbers, first) :] for block in self.blocks)
        return np.concatenate([np.zeros(0, np.int64), *later])

    def oldest(self, window: int | None) -> int:
        """The number of the first row among so many latest. Rows that were erased do not count."""
        if window is None:
            return 0
        if len(numbers := self.numbers_from(self.complete_from)) >= window:
            return int(numbers[-window])
        return max(0, self.complete_from - window + len(numbers))

    def without(self, numbers: Array) -> "Ledger":
        return self._where([~np.isin(block.numbers, numbers) for block in self.blocks])

    def since(self, first: int, held: Array) -> "Ledger":
        """Only the rows from this one on, and those ``held``."""
        kept = [(block.numbers >= first) | np.isin(block.numbers, held) for block in self.blocks]
        return replace(self._where(kept), complete_from=max(first, self.complete_from))

    def _where(self, masks: list[Array]) -> "Ledger":
        blocks = (b if m.all() else b.take(m) for b, m in zip(self.blocks, masks) if m.any())
        return replace(self, blocks=tuple(blocks))
