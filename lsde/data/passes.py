"""Make a Dask array fit to be read several times: of known size, and the same in every pass."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from lsde import limits
from lsde.exceptions import ProblemTooLargeError
from lsde.runtime.arrays import Array, Rows, offsets
from lsde.runtime.workers import Workers

_SMALL_CHUNK = 2000  # rows; with fewer, a task costs more to schedule than to run
_SMALL_BYTES = 1e8

SizeCheck = Callable[[int], None]  # raises ProblemTooLargeError if so many rows are too many
PERSIST = (
    "Persist the whole table once, as in table = table.persist(), and take X and all that comes "
    "with it (labels, ids, a map) from that table. Or write the table to disk and read it back."
)


def in_row_blocks(X: Any) -> Any:
    """Return the Dask array X in blocks of whole rows."""
    if np.isnan(X.shape[1:]).any():
        X = _with_known_chunks(X)
    return X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if X.npartitions > X.numblocks[0] else X


def with_known_length(X: Any) -> Any:
    """Return the Dask array X with the sizes of its blocks, which may take a pass over it."""
    return _with_known_chunks(X) if np.isnan(X.shape[0]) else X


def held_to_first_pass(X: Any, check_size: SizeCheck | None = None) -> Any:
    """Read the row blocks of X, and return an array that raises if one later comes out otherwise.

    The result knows the sizes of its blocks. ``check_size`` is called as early as possible.
    """
    prints = X.map_blocks(_fingerprint_of_block, **_one_value_a_block(X, width=2))
    if check_size is not None and np.isnan(X.shape[0]):
        expected = _read_until_too_many(prints, check_size)
    else:
        if check_size is not None:
            check_size(X.shape[0])
        expected = Workers(-1).compute(prints)
    sizes, checksums = expected.reshape(-1, 2).T
    chunks = tuple(sizes.tolist()), *X.chunks[1:]
    return X.map_blocks(_unchanged, sizes, checksums, chunks=chunks, meta=X._meta)


def in_large_blocks(X: Any) -> Rows:
    """Join the small blocks of X, as every pass would pay for each. A small X is read outright."""
    n = X.shape[0]
    if X.numblocks[0] < 16 or n > _SMALL_CHUNK * X.numblocks[0]:
        return X
    # Past TILE_ROWS, rows in memory would get another map than rows on Dask.
    if X.nbytes < _SMALL_BYTES and n <= limits.TILE_ROWS:
        return Workers(-1).compute(X)
    ends = offsets(np.array(X.chunks[0]))
    ends = np.union1d(ends[np.unique(ends // (8 * _SMALL_CHUNK), return_index=True)[1]], ends[-1])
    return X.rechunk({0: tuple(np.diff(ends))})


def growing_slices(count: int) -> Iterator[slice]:
    """Cut ``range(count)`` into slices that each are four times as long as the last."""
    start, length = 0, 1
    while start < count:
        yield slice(start, start + length)
        start, length = start + length, 4 * length


def fingerprint(values: Any) -> tuple[int, int]:
    """Return the number of rows, and a checksum that depends on their values and their order."""
    if sparse.issparse(values):
        entries = values.tocoo()
        parts = [entries.data, *entries.coords]
    else:
        parts = [np.asarray(values)]
    return np.shape(values)[0], sum(map(_checksum, parts))


def _checksum(values: Array) -> int:
    if values.dtype.hasobject:  # whose bytes are addresses
        return zlib.crc32(repr(values.tolist()).encode())
    return zlib.crc32(np.ascontiguousarray(values).ravel().view(np.uint8).data)


def _one_value_a_block(X: Any, width: int) -> dict[str, Any]:
    """Options of ``map_blocks`` for a function that returns so many integers for each row block."""
    return {"chunks": (width,), "drop_axis": [*range(1, X.ndim)], "meta": np.empty(0, np.int64)}


def _fingerprint_of_block(block: Any) -> Array:
    return np.array(fingerprint(block), np.int64)


def _read_until_too_many(prints: Any, check_size: SizeCheck) -> Array:
    found, n = [], 0
    for some in growing_slices(prints.npartitions):
        found.append(Workers(-1).compute(prints.blocks[some]))
        n += int(found[-1][::2].sum())
        try:
            check_size(n)
        except ProblemTooLargeError as error:
            if some.stop >= prints.npartitions:
                raise
            raise ProblemTooLargeError(f"{error} Only X's first blocks were counted.") from None
    return np.concatenate(found)


def _unchanged(block: Any, sizes: Array, checksums: Array, block_id: Any = None) -> Any:
    if fingerprint(block) != (sizes[block_id[0]], checksums[block_id[0]]):
        raise ValueError(
            "An input gives other rows, or the same in another order, each time that Dask computes "
            f"it, as it may after a merge or a shuffle. {PERSIST}"
        )
    return block


def _with_known_chunks(X: Any) -> Any:
    """Do what Dask's ``compute_chunk_sizes`` does, but on threads that a forked child can use."""
    layout = {"chunks": (1,) * X.ndim + (X.ndim,), "new_axis": X.ndim}
    shapes = Workers(-1).compute(X.map_blocks(_shape, **layout, meta=np.empty(0, np.int64)))
    chunks = tuple(
        tuple(np.moveaxis(shapes[..., axis], axis, 0).reshape(count, -1)[:, 0].tolist())
        for axis, count in enumerate(X.numblocks)
    )
    return X.map_blocks(_itself, chunks=chunks, meta=X._meta)


def _shape(block: Any) -> Array:
    return np.array(block.shape, ndmin=block.ndim + 1)


def _itself(block: Any) -> Any:
    return block
