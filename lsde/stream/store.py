"""The one table of a stream: each row's arrival number, key, time and values.

A row's *entry* is all of that but its values. A stream without history drops the values of most
rows, but keeps their entries for a while, to recognise a replay and to fill its window. A row whose
values are still there is *held*.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array, Rows, row_width, stack
from lsde.stream.keys import checksums, key_array

NO_TIME = np.datetime64("NaT", "us")

# The fields of a block that have an item for each entry.
_ENTRY_COLUMNS = "numbers", "keys", "times", "checksums", "is_held"

# A block with more entries than this is not merged with later ones. Every look-up visits each
# block, but a window or an erasure copies the blocks that it touches.
_MAX_MERGED_ROWS = 4096
# That limit in stored values, which is the tighter one for wide rows.
_MAX_MERGED_VALUES = 200_000


@dataclass(frozen=True)
class Block:
    """Consecutive entries of the table, with the values of the rows that are held."""

    numbers: Array  # arrival numbers, ascending
    keys: Array
    times: Array  # NO_TIME for a row that came without one
    checksums: Array  # of the values, by which a replay is recognised
    is_held: Array
    rows: Rows  # the values of the held rows only, as they were given

    @classmethod
    def of_batch(cls, first_number: int, keys: Array, times: Array, rows: Rows) -> "Block":
        """Make a block that holds these rows, and numbers them from ``first_number`` on."""
        numbers = first_number + np.arange(len(keys))
        return cls(numbers, keys, times, checksums(rows), np.ones(len(keys), bool), rows)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def position_of_key(self) -> dict[int | str, int]:
        """The position of each key's entry in this block."""
        return dict(zip(self.keys.tolist(), range(len(self))))

    @cached_property
    def key_types(self) -> set[type]:
        return set(map(type, self.position_of_key))

    def select(self, keeps_entry: Array, keeps_values: Array) -> "Block":
        """Keep the entries in the first mask, and of those the values in the second."""
        is_held = self.is_held & keeps_entry & keeps_values
        return Block(
            numbers=self.numbers[keeps_entry],
            keys=self.keys[keeps_entry],
            times=self.times[keeps_entry],
            checksums=self.checksums[keeps_entry],
            is_held=is_held[keeps_entry],
            rows=self.rows[np.flatnonzero(is_held[self.is_held])],
        )


def join_blocks(*blocks: Block) -> Block:
    """Make one block of consecutive ones."""
    columns = {
        name: np.concatenate([getattr(block, name) for block in blocks]) for name in _ENTRY_COLUMNS
    }
    return Block(rows=stack([block.rows for block in blocks]), **columns)


class Entries(NamedTuple):
    """What a store has for each of some keys. An unknown key has the arrival number -1."""

    numbers: Array
    times: Array
    checksums: Array


@dataclass(frozen=True)
class Store:
    """The table, which is immutable: the methods that change it return a new store.

    It is kept in blocks that successive stores share, so that a batch copies few other rows.
    """

    blocks: tuple[Block, ...] = ()
    complete_from: int = 0  # rows before this arrival number have entries only if they are held
    has_given_keys: bool = False  # whether any keys were the user's
    # The arrival number after the last row that came without ids from a data frame whose index had
    # numbers of its own. While there is an entry before it, an integer key is ambiguous.
    ambiguous_until: int = 0

    def column(self, name: str) -> Array:
        """Return the field of ``Block`` that has this name, for every entry."""
        if not self.blocks:
            return np.zeros(0, int)
        return np.concatenate([getattr(block, name) for block in self.blocks])

    @cached_property
    def numbers(self) -> Array:
        """The arrival numbers of the held rows, ascending."""
        return self.column("numbers")[self.column("is_held").astype(bool)]

    def numbers_from(self, first: int) -> Array:
        """Return the held rows' arrival numbers from ``first`` on, reading no earlier block."""
        later_blocks = [block for block in self.blocks if block.numbers[-1] >= first]
        parts = [block.numbers[block.is_held] for block in later_blocks]
        numbers = np.concatenate([np.zeros(0, int), *parts])
        return numbers[numbers >= first]

    @property
    def n_rows(self) -> int:
        """The number of held rows."""
        return sum(block.rows.shape[0] for block in self.blocks)

    def rows_of(self, numbers: Array) -> Rows:
        """Copy the values of the held rows with these arrival numbers, in that order."""
        order = np.argsort(numbers, kind="stable")
        ascending = numbers[order]
        block_starts = [block.numbers[0] for block in self.blocks[1:]]
        wanted_by_block = np.split(ascending, np.searchsorted(ascending, block_starts))
        parts = [
            block.rows[np.searchsorted(block.numbers[block.is_held], wanted)]
            for block, wanted in zip(self.blocks, wanted_by_block)
            if len(wanted)
        ]
        # The empty first part gives the result its form even if no rows are wanted.
        rows = parts[0] if len(parts) == 1 else stack([self.blocks[0].rows[:0], *parts])
        was_ascending = (np.diff(order) == 1).all()
        return rows if was_ascending else rows[np.argsort(order)]

    def keys_of(self, numbers: Array) -> Array:
        """Look up the keys of the rows with these arrival numbers."""
        positions = np.searchsorted(self.column("numbers"), numbers)
        keys = self.column("keys")[positions]
        if keys.dtype == object:  # these particular keys may all be integers
            return key_array(keys.tolist())
        return keys

    def find(self, keys: Array) -> Entries:
        """Look up the entries of these distinct keys."""
        count = len(keys)
        found = Entries(np.full(count, -1), np.full(count, NO_TIME), np.zeros(count, np.uint64))
        position_of_sought = dict(zip(keys.tolist(), range(count)))
        for block in self.blocks:
            common = block.position_of_key.keys() & position_of_sought.keys()
            if not common:
                continue
            in_sought = [position_of_sought[key] for key in common]
            in_block = [block.position_of_key[key] for key in common]
            found.numbers[in_sought] = block.numbers[in_block]
            found.times[in_sought] = block.times[in_block]
            found.checksums[in_sought] = block.checksums[in_block]
        return found

    def append(self, block: Block) -> "Store":
        """Add later entries. Small blocks merge like a binary counter, so they do not pile up."""
        blocks = self.blocks
        max_merged = min(_MAX_MERGED_ROWS, _MAX_MERGED_VALUES // row_width(block.rows))
        while blocks and len(blocks[-1]) <= min(len(block), max_merged):
            block = join_blocks(blocks[-1], block)
            blocks = blocks[:-1]
        return replace(self, blocks=(*blocks, block))

    def without(self, numbers: Array) -> "Store":
        """Remove the entries and the values of the rows with these arrival numbers."""
        blocks = []
        for block in self.blocks:
            is_staying = ~np.isin(block.numbers, numbers)
            if is_staying.all():
                blocks.append(block)
            elif is_staying.any():
                blocks.append(block.select(is_staying, is_staying))
        return replace(self, blocks=tuple(blocks))

    def keep_values(self, numbers: Array, complete_from: int) -> "Store":
        """Hold only these rows. The others keep their entries from ``complete_from`` on."""
        whole = join_blocks(*self.blocks)
        keeps_values = np.isin(whole.numbers, numbers)
        keeps_entry = keeps_values | (whole.numbers >= complete_from)
        block = whole.select(keeps_entry, keeps_values)
        return replace(self, blocks=(block,), complete_from=max(complete_from, self.complete_from))

    def refuse_misleading_keys(self, keys: Array) -> None:
        """Raise ValueError if erasing these keys would probably leave the rows that are meant."""
        given = keys.tolist()
        self._refuse_keys_of_wrong_type(given)
        self._refuse_ambiguous_integers(given)

    def _refuse_keys_of_wrong_type(self, given: list[int | str]) -> None:
        """Raise if no key has a type that the store uses, or if one is a known key's other type.

        An example of the second is "17" for 17. Otherwise a key of the wrong type is just unknown.
        """
        types = {kind for block in self.blocks for kind in block.key_types}
        mistyped = [key for key in given if type(key) not in types]
        if not types or not mistyped:
            return
        known_as_text = {str(key) for block in self.blocks for key in block.position_of_key}
        if len(mistyped) == len(given) or known_as_text.intersection(map(str, mistyped)):
            expected = "strings" if str in types else "integers"
            if not self.has_given_keys:
                expected += ", the arrival numbers of rows that came without ids="
            raise ValueError(
                f"{mistyped[0]!r} is no key of this stream, whose keys are {expected}. "
                "Pass keys as ids_ lists them. Nothing was erased."
            )

    def _refuse_ambiguous_integers(self, given: list[int | str]) -> None:
        """Raise if an integer could be either an arrival number or a label in a frame's index."""
        if not self.blocks or self.blocks[0].numbers[0] >= self.ambiguous_until:
            return
        integers = [key for key in given if isinstance(key, int)]
        if integers:
            raise ValueError(
                f"{integers[0]} is ambiguous, so nothing was erased. Rows came without ids= from a "
                "data frame, so their keys are arrival numbers, but its index had other numbers. "
                "Fit again, passing ids=X.index with each batch to erase by the index, or "
                "X.reset_index(drop=True) to erase by arrival number."
            )
