"""The one table of a stream: each row's arrival number, key, time and values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lsde.runtime.arrays import Array, Rows, row_width, stack
from lsde.stream.keys import key_array

NO_TIME = np.datetime64("NaT", "us")
COLUMNS = "numbers", "keys", "times", "sums", "held"
# Blocks merge only up to this size, as a window or an erasure copies the blocks that it touches.
_BLOCK_ROWS, _BLOCK_VALUES = 4096, 200_000


@dataclass(frozen=True)
class Block:
    """Consecutive entries of the table. Without history, an entry may outlast its row's values."""

    numbers: Array  # in order of arrival
    keys: Array
    times: Array
    sums: Array  # checksums of the values, by which a replay is known
    held: Array  # whether ``rows`` has the values
    rows: Rows  # as they were given

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def places(self) -> dict[int | str, int]:
        """The place of each key."""
        return dict(zip(self.keys.tolist(), range(len(self))))

    @cached_property
    def key_types(self) -> set[type]:
        return set(map(type, self.places))

    def where(self, listed: Array, held: Array) -> "Block":
        """Keep the entries in the mask ``listed``, and of those the values in the mask ``held``."""
        held = held & listed & self.held
        columns = {name: getattr(self, name)[listed] for name in COLUMNS} | {"held": held[listed]}
        return Block(rows=self.rows[np.flatnonzero(held[self.held])], **columns)


def joined(*blocks: Block) -> Block:
    """Make one block of consecutive ones."""
    columns = {name: np.concatenate([getattr(block, name) for block in blocks]) for name in COLUMNS}
    return Block(rows=stack([block.rows for block in blocks]), **columns)


class Found(NamedTuple):
    """The entries of some keys. An unknown key has the number -1."""

    numbers: Array
    times: Array
    sums: Array


@dataclass(frozen=True)
class Store:
    """The table, in blocks that successive states share, so that a batch copies few other rows."""

    blocks: tuple[Block, ...] = ()
    complete_from: int = 0  # rows before this number have entries only if their values are held
    has_given_keys: bool = False  # whether any keys were the user's
    # The number after the last row that came without ids from a frame with numbers of its own.
    indexed_until: int = 0

    def column(self, name: str) -> Array:
        """Return one of the ``COLUMNS``, for every entry."""
        return np.concatenate([getattr(block, name) for block in self.blocks] or [np.zeros(0, int)])

    @cached_property
    def numbers(self) -> Array:
        """The arrival numbers of the rows whose values are held, ascending."""
        return self.column("numbers")[self.column("held").astype(bool)]

    def numbers_from(self, first: int) -> Array:
        """Return the ``numbers`` from this one on, at no cost for the earlier blocks."""
        later = [b.numbers[b.held] for b in self.blocks if b.numbers[-1] >= first]
        numbers = np.concatenate([np.zeros(0, int), *later])
        return numbers[numbers >= first]

    @property
    def n_rows(self) -> int:
        """The number of rows whose values are held."""
        return sum(block.rows.shape[0] for block in self.blocks)

    def rows_of(self, numbers: Array) -> Rows:
        """Copy the values of the rows with these arrival numbers, in that order."""
        order = np.argsort(numbers, kind="stable")
        cuts = np.searchsorted(numbers[order], [block.numbers[0] for block in self.blocks[1:]])
        parts = [
            block.rows[np.searchsorted(block.numbers[block.held], wanted)]
            for block, wanted in zip(self.blocks, np.split(numbers[order], cuts))
            if len(wanted)
        ]
        rows = parts[0] if len(parts) == 1 else stack([self.blocks[0].rows[:0], *parts])
        return rows if (np.diff(order) == 1).all() else rows[np.argsort(order)]

    def keys_of(self, numbers: Array) -> Array:
        """Look up the keys of the rows with these arrival numbers."""
        keys = self.column("keys")[np.searchsorted(self.column("numbers"), numbers)]
        return key_array(keys.tolist()) if keys.dtype == object else keys

    def find(self, keys: Array) -> Found:
        """Look up the entries of these distinct keys."""
        count = len(keys)
        found = Found(np.full(count, -1), np.full(count, NO_TIME), np.zeros(count, np.uint64))
        sought = dict(zip(keys.tolist(), range(count)))
        for block in self.blocks:
            if common := block.places.keys() & sought.keys():
                here = [sought[key] for key in common]
                there = [block.places[key] for key in common]
                for ours, theirs in zip(found, (block.numbers, block.times, block.sums)):
                    ours[here] = theirs[there]
        return found

    def appended(self, block: Block) -> "Store":
        """Add later entries. Small blocks merge like a binary counter, so they do not pile up."""
        blocks = self.blocks
        largest = min(_BLOCK_ROWS, _BLOCK_VALUES // row_width(block.rows))
        while blocks and len(blocks[-1]) <= min(len(block), largest):
            block = joined(blocks[-1], block)
            blocks = blocks[:-1]
        return replace(self, blocks=(*blocks, block))

    def without(self, numbers: Array) -> "Store":
        """Remove the entries with these arrival numbers."""
        blocks = []
        for block in self.blocks:
            if (staying := ~np.isin(block.numbers, numbers)).all():
                blocks.append(block)
            elif staying.any():
                blocks.append(block.where(staying, staying))
        return replace(self, blocks=tuple(blocks))

    def holding_only(self, numbers: Array, complete_from: int) -> "Store":
        """Drop the values of all other rows, and their entries too before ``complete_from``."""
        whole = joined(*self.blocks)
        held = np.isin(whole.numbers, numbers)
        block = whole.where(held | (whole.numbers >= complete_from), held)
        return replace(self, blocks=(block,), complete_from=max(complete_from, self.complete_from))

    def refuse_misleading(self, keys: Array) -> None:
        """Raise if erasing these keys would probably leave the rows that are meant."""
        given = keys.tolist()
        types = set[type]().union(*(block.key_types for block in self.blocks))
        if types and (strange := [key for key in given if type(key) not in types]):
            # Among keys of the right type they are passed over, unless one spells a known key.
            known = {str(key) for block in self.blocks for key in block.places}
            if len(strange) == len(given) or known.intersection(map(str, strange)):
                kind = "strings" if str in types else "integers"
                if not self.has_given_keys:
                    kind += ", the arrival numbers of rows that came without ids="
                raise ValueError(
                    f"{strange[0]!r} is no key of this stream, whose keys are {kind}. "
                    "Pass keys as ids_ lists them. Nothing was erased."
                )
        in_doubt = self.blocks and self.blocks[0].numbers[0] < self.indexed_until
        if in_doubt and (numbers := [key for key in given if isinstance(key, int)]):
            raise ValueError(
                f"{numbers[0]} is ambiguous, so nothing was erased. Rows came without ids= from a "
                "data frame, so their keys are arrival numbers, but its index had other numbers. "
                "Fit again, passing ids=X.index with each batch to erase by the index, or "
                "X.reset_index(drop=True) to erase by arrival number."
            )
