"""Store each row of a model once, in the narrowest dtype that loses nothing.

Several parts of a model may hold the same rows, as its anchors and its outlier reference do. In a
plain tree, each part has its rows under the name "rows", as a tuple of blocks. Packing moves the
rows into tables, one for each *form* of row: dense or sparse, with so many columns. In each block's
stead it leaves a *reference*, ``{"table": form, "index": positions in it, "dtype": the block's}``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lsde.io.parts import Tree, omit
from lsde.runtime.arrays import Array, Rows, narrowest_rows, positions_in, row_hashes, slices, stack

Blocks = tuple[Rows, ...]

# The rows that unpacking may take from a table, over the rows that it has. No model has so many
# parts, and the limit keeps a small damaged file from asking for much memory.
_MAX_TABLE_USES = 12

# Rows that are hashed or compared at a time, which bounds the temporary arrays.
_CHUNK_ROWS = 4096

_ROW_DTYPES = "uint8", "float32", "float64"


def pack_rows(tree: Tree) -> Tree:
    """Return a plain tree with references in place of its rows, and with the "tables" of those."""
    # Parts that share their blocks are packed once, and share their references.
    parts: dict[tuple[int, ...], Blocks] = {}
    _transform_rows(tree, lambda blocks: parts.setdefault(_identity(blocks), blocks))

    tables: dict[str, list[Rows]] = {}  # each in blocks, as it grows
    references = {}
    # The largest part goes first and whole, so that the others are found in it.
    for blocks in sorted(parts.values(), key=_count_rows, reverse=True):
        references[_identity(blocks)] = _add_part(blocks, tables)

    packed = _transform_rows(tree, lambda blocks: references[_identity(blocks)])
    packed["tables"] = {
        form: table[0] if len(table) == 1 else stack(table) for form, table in tables.items()
    }
    return packed


def unpack_rows(tree: Tree) -> Tree:
    """Return a packed tree with its rows back in place. One with no tables has them already."""
    if "tables" not in tree:
        return tree
    tables = tree["tables"]
    rows_left = {form: _MAX_TABLE_USES * table.shape[0] for form, table in tables.items()}
    # Blocks that were shared have the same index array, and are shared again.
    blocks: dict[tuple[int, str], Rows] = {}

    def block_for(reference: Tree) -> Rows:
        form = reference["table"]
        index = reference["index"]
        dtype = reference["dtype"]
        key = (id(index), dtype)
        if key not in blocks:
            rows_left[form] -= len(index)
            if rows_left[form] < 0 or dtype not in _ROW_DTYPES:
                raise ValueError("it asks for more rows than it holds")
            table = tables[form]
            is_whole_table = np.array_equal(index, np.arange(table.shape[0]))
            rows = table if is_whole_table else table[index]
            blocks[key] = rows.astype(dtype, copy=False)
        return blocks[key]

    return _transform_rows(omit(tree, "tables"), lambda part: tuple(map(block_for, part)))


def _transform_rows(tree: Tree, function: Callable[[Any], Any]) -> Tree:
    """Return a copy of a tree in which ``function`` has been applied to every entry "rows"."""
    transformed = {}
    for name, value in tree.items():
        if name == "rows":
            transformed[name] = function(value)
        elif isinstance(value, dict):
            transformed[name] = _transform_rows(value, function)
        else:
            transformed[name] = value
    return transformed


def _identity(blocks: Blocks) -> tuple[int, ...]:
    """Return a key that is equal for tuples of the very same arrays."""
    return tuple(map(id, blocks))


def _count_rows(blocks: Blocks | list[Rows]) -> int:
    return sum(block.shape[0] for block in blocks)


def _add_part(blocks: Blocks, tables: dict[str, list[Rows]]) -> tuple[Tree, ...]:
    """Add a part's rows to the table for their form, and return a reference for each block."""
    if not blocks:
        return ()
    storage = "sparse" if sparse.issparse(blocks[0]) else "dense"
    form = f"{storage} {blocks[0].shape[1]}"
    table = tables.setdefault(form, [])
    known = stack(table) if table else None
    return tuple(
        {"table": form, "index": _add_block(block, table, known), "dtype": block.dtype.name}
        for block in blocks
    )


def _add_block(block: Rows, table: list[Rows], known: Rows | None) -> Array:
    """Append to the table those of the block's rows that are not among its first, ``known``, rows.

    Return the position in the table of each of the block's rows.
    """
    index = np.full(block.shape[0], -1) if known is None else _find_rows(block, known)
    new = np.flatnonzero(index < 0)
    index[new] = _count_rows(table) + np.arange(len(new))
    if len(new) or not table:
        table.append(narrowest_rows(block if len(new) == len(index) else block[new]))
    return index.astype(np.min_scalar_type(index.max(initial=0)))


def _find_rows(block: Rows, known: Rows) -> Array:
    """Return the position of each of the block's rows among the ``known`` rows, or -1."""
    if not known.shape[0] or not block.shape[0]:
        return np.full(block.shape[0], -1)
    # Every row gets a candidate by its hash, which is then compared with it.
    index = positions_in(_hash_rows(known), _hash_rows(block))
    for chunk in slices(len(index), _CHUNK_ROWS):
        differs = _rows_differ(block[chunk], known[index[chunk]])
        index[chunk][differs] = -1
    return index


def _rows_differ(rows: Rows, others: Rows) -> Array:
    """Return the mask of the rows that differ from their counterparts. NaN equals NaN."""
    if sparse.issparse(rows):
        has_other_values = (rows != others).sum(axis=1) > 0
        has_other_length = np.diff(rows.indptr) != np.diff(others.indptr)  # by stored zeros
        return has_other_values | has_other_length
    are_both_missing = np.isnan(rows) & np.isnan(others)
    return ((rows != others) & ~are_both_missing).any(axis=1)


def _hash_rows(rows: Rows) -> Array:
    """Return one number for each row, which is equal for equal rows."""
    return np.concatenate([row_hashes(rows[chunk]) for chunk in slices(rows.shape[0], _CHUNK_ROWS)])
