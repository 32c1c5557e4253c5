"""Prepare a Dask array to be read several times.

A fit makes several passes over its input, and knows a row only by its position. So the array must
come in blocks of whole rows, of known sizes, and must give the same rows in every pass. Dask does
not promise that after a merge or a shuffle, so the first pass takes a *fingerprint* of each block,
its length and a checksum, which the later passes compare.
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from lsde import limits
from lsde.exceptions import ProblemTooLargeError
from lsde.runtime.arrays import Array, Rows, offsets
from lsde.runtime.workers import Workers

# Blocks are small if they have at most this many rows on average. A task then costs more to
# schedule than to run.
_SMALL_BLOCK_ROWS = 2000
# Small blocks are left as they are if there are fewer than this many, as so few tasks cost little.
_FEWEST_BLOCKS_TO_JOIN = 16
# Otherwise they are joined into blocks of about this many rows, which are well past small ...
_JOINED_BLOCK_ROWS = 8 * _SMALL_BLOCK_ROWS
# ... or read into memory outright, if they have fewer bytes than this in all.
_IN_MEMORY_BYTES = 1e8

# When only the first blocks may be needed, each read takes this many times as many as the last.
# A higher factor makes fewer reads, but may go farther past what was needed.
_READ_GROWTH = 4

# A function that raises ProblemTooLargeError if the number of rows that it is given is too great.
SizeCheck = Callable[[int], None]

ADVICE_TO_PERSIST = (
    "Persist the whole table once, as in table = table.persist(), and take X and all that comes "
    "with it (labels, ids, a map) from that table. Or write the table to disk and read it back."
)


def in_row_blocks(X: Any) -> Any:
    """Return the Dask array X in blocks of whole rows."""
    if np.isnan(X.shape[1:]).any():
        X = _with_known_chunks(X)
    splits_rows = X.npartitions > X.numblocks[0]
    if splits_rows:
        return X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return X


def with_known_length(X: Any) -> Any:
    """Return the Dask array X with the sizes of its blocks, which may take a pass over it."""
    return _with_known_chunks(X) if np.isnan(X.shape[0]) else X


def _with_known_chunks(X: Any) -> Any:
    """Do what Dask's ``compute_chunk_sizes`` does, but on threads that a forked child can use."""
    lazy_shapes = X.map_blocks(
        _block_shape, chunks=(1,) * X.ndim + (X.ndim,), new_axis=X.ndim, meta=np.empty(0, np.int64)
    )
    shapes = Workers(-1).compute(lazy_shapes)  # the grid of blocks, with one more axis for a shape
    chunks = []
    for axis, count in enumerate(X.numblocks):
        # The blocks at one position along an axis have one size along it, so the first will do.
        sizes = np.moveaxis(shapes[..., axis], axis, 0).reshape(count, -1)[:, 0]
        chunks.append(tuple(sizes.tolist()))
    return X.map_blocks(_identity, chunks=tuple(chunks), meta=X._meta)


def _block_shape(block: Any) -> Array:
    return np.array(block.shape, ndmin=block.ndim + 1)


def _identity(block: Any) -> Any:
    return block


def guard_against_change(X: Any, check_size: SizeCheck | None = None) -> Any:
    """Read the row blocks of X once, and return an array that raises if one later differs.

    The result knows the sizes of its blocks. ``check_size`` is called as early as possible, so that
    too large an input is refused before all of it is read.
    """
    # This is flat: the length and the checksum of the first block, then of the second, and so on.
    lazy_fingerprints = X.map_blocks(
        _block_fingerprint, chunks=(2,), drop_axis=[*range(1, X.ndim)], meta=np.empty(0, np.int64)
    )
    if check_size is None:
        fingerprints = Workers(-1).compute(lazy_fingerprints)
    elif np.isnan(X.shape[0]):
        fingerprints = _compute_while_counting(lazy_fingerprints, check_size)
    else:
        check_size(X.shape[0])
        fingerprints = Workers(-1).compute(lazy_fingerprints)
    sizes, checksums = fingerprints.reshape(-1, 2).T
    chunks = tuple(sizes.tolist()), *X.chunks[1:]
    return X.map_blocks(_refuse_changed_block, sizes, checksums, chunks=chunks, meta=X._meta)


def _compute_while_counting(lazy_fingerprints: Any, check_size: SizeCheck) -> Array:
    """Compute the fingerprints some blocks at a time, and check the rows so far after each read."""
    n_blocks = lazy_fingerprints.npartitions
    parts = []
    n_rows = 0
    for blocks in growing_slices(n_blocks):
        fingerprints = Workers(-1).compute(lazy_fingerprints.blocks[blocks])
        parts.append(fingerprints)
        sizes = fingerprints[::2]
        n_rows += int(sizes.sum())
        try:
            check_size(n_rows)
        except ProblemTooLargeError as error:
            if blocks.stop >= n_blocks:
                raise
            raise ProblemTooLargeError(f"{error} Only X's first blocks were counted.") from None
    return np.concatenate(parts)


def _block_fingerprint(block: Any) -> Array:
    return np.array(fingerprint(block), np.int64)


def _refuse_changed_block(block: Any, sizes: Array, checksums: Array, block_id: Any = None) -> Any:
    """Return the block if its fingerprint is that of the first pass. Dask supplies ``block_id``."""
    position = block_id[0]
    if fingerprint(block) != (sizes[position], checksums[position]):
        raise ValueError(
            "An input gives other rows, or the same in another order, each time that Dask computes "
            f"it, as it may after a merge or a shuffle. {ADVICE_TO_PERSIST}"
        )
    return block


def fingerprint(values: Any) -> tuple[int, int]:
    """Return the number of rows, and a checksum that depends on their values and their order."""
    if sparse.issparse(values):
        entries = values.tocoo()
        parts = [entries.data, *entries.coords]
    else:
        parts = [np.asarray(values)]
    return np.shape(values)[0], sum(map(_checksum, parts))


def _checksum(values: Array) -> int:
    if values.dtype.hasobject:  # its bytes are addresses, which differ from pass to pass
        return zlib.crc32(repr(values.tolist()).encode())
    return zlib.crc32(np.ascontiguousarray(values).ravel().view(np.uint8).data)


def join_small_blocks(X: Any) -> Rows:
    """Return the Dask array X in larger blocks if it has many small ones, each a task in each pass.

    If such an array is small as a whole, return its rows in memory instead.
    """
    n_rows = X.shape[0]
    n_blocks = X.numblocks[0]
    if n_blocks < _FEWEST_BLOCKS_TO_JOIN or n_rows > _SMALL_BLOCK_ROWS * n_blocks:
        return X
    # Past TILE_ROWS, rows in memory would get another map than rows on Dask.
    if X.nbytes < _IN_MEMORY_BYTES and n_rows <= limits.TILE_ROWS:
        return Workers(-1).compute(X)
    # Keep the first boundary in each stretch of rows, so that no block is split.
    bounds = offsets(np.array(X.chunks[0]))
    _, first_in_stretch = np.unique(bounds // _JOINED_BLOCK_ROWS, return_index=True)
    kept_bounds = np.union1d(bounds[first_in_stretch], bounds[-1])
    return X.rechunk({0: tuple(np.diff(kept_bounds))})


def growing_slices(count: int) -> Iterator[slice]:
    """Cut ``range(count)`` into slices whose lengths grow geometrically from 1."""
    start = 0
    length = 1
    while start < count:
        yield slice(start, start + length)
        start += length
        length *= _READ_GROWTH
