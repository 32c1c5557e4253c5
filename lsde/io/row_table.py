"""Store each row of a model once, in the narrowest type that loses nothing.

Several parts of a model may hold the same rows, as its anchors and its outlier reference do. In a
plain tree, each has its rows under the key "rows", as a tuple of blocks. Here those become places
in tables, of which there is one for each form of row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array, Rows, narrowed, places_in, row_keys, slices, stack

Tree = dict[str, Any]
_MOST_USES = 12  # of a table's rows; a model has fewer parts, so a small file allocates little


def packed(tree: Tree) -> Tree:
    parts: dict[tuple[int, ...], tuple[Rows, ...]] = {}
    _with_rows(tree, lambda blocks: parts.setdefault(tuple(map(id, blocks)), blocks))
    tables, places = dict[str, list[Rows]](), dict[tuple[int, ...], tuple[Tree, ...]]()
    # The largest part goes first and whole, so that the others are found in it.
    for name, blocks in sorted(parts.items(), key=lambda part: -_length(part[1])):
        if not blocks:
            places[name] = ()
            continue
        table = tables.setdefault(form := _form(blocks[0]), [])
        known = stack(table) if table else None
        places[name] = tuple(
            {"table": form, "index": _added(block, table, known), "dtype": block.dtype.name}
            for block in blocks
        )
    tree = _with_rows(tree, lambda blocks: places[tuple(map(id, blocks))])
    return tree | {
        "tables": {form: t[0] if len(t) == 1 else stack(t) for form, t in tables.items()}
    }


def unpacked(tree: Tree) -> Tree:
    """The reverse. A tree with no tables has its rows in place."""
    if "tables" not in tree:
        return tree
    tables, made = (tree := dict(tree)).pop("tables"), dict[tuple[int, str], Rows]()
    room = {form: _MOST_USES * table.shape[0] for form, table in tables.items()}

    def rows(place: Tree) -> Rows:
        table, index = tables[place["table"]], place["index"]
        if (key := (id(index), place["dtype"])) not in made:
            room[place["table"]] -= len(index)
            if room[place["table"]] < 0 or place["dtype"] not in ("uint8", "float32", "float64"):
                raise ValueError("it asks for more rows than it holds")
            whole = np.array_equal(index, np.arange(table.shape[0]))
            made[key] = (table if whole else table[index]).astype(place["dtype"], copy=False)
        return made[key]

    return _with_rows(tree, lambda places: tuple(map(rows, places)))


def _with_rows(tree: Tree, change: Callable[[Any], Any]) -> Tree:
    def changed(name: str, value: Any) -> Any:
        if name == "rows":
            return change(value)
        return _with_rows(value, change) if isinstance(value, dict) else value

    return {name: changed(name, value) for name, value in tree.items()}


def _length(blocks: tuple[Rows, ...]) -> int:
    return sum(block.shape[0] for block in blocks)


def _form(block: Rows) -> str:
    return f"{'sparse' if sparse.issparse(block) else 'dense'} {block.shape[1]}"


def _added(block: Rows, table: list[Rows], known: Rows | None) -> Array:
    """The places of the block's rows in the table, after adding those that are not ``known``."""
    index = np.full(block.shape[0], -1) if known is None else _places(block, known)
    new = np.flatnonzero(index < 0)
    index[new] = _length(tuple(table)) + np.arange(len(new))
    if len(new) or not table:
        table.append(narrowed(block if len(new) == len(index) else block[new]))
    return index.astype(np.min_scalar_type(index.max(initial=0)))


def _places(block: Rows, known: Rows) -> Array:
    if not known.shape[0] or not block.shape[0]:
        return np.full(block.shape[0], -1)
    index = places_in(_keys(known), _keys(block))
    for part in slices(len(index), 4096):
        own, found = block[part], known[index[part]]
        if sparse.issparse(own):
            differing = (own != found).sum(axis=1) + (np.diff(own.indptr) != np.diff(found.indptr))
        else:
            differing = ((own != found) & ~(np.isnan(own) & np.isnan(found))).sum(axis=1)
        index[part][differing > 0] = -1
    return index


def _keys(rows: Rows) -> Array:
    return np.concatenate([row_keys(rows[part]) for part in slices(rows.shape[0], 4096)])
