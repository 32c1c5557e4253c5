"""Work through the rows of an input block by block, whether it is in memory or on Dask.

A *block* is a run of whole rows: a chunk of a Dask array, a partition of a Dask data frame, or a
slice of rows in memory. A ``BlockFunction`` is called as ``function(shared, block)``, and returns a
result for each row of the block. ``shared`` is whatever all blocks need, such as a fitted map, and
is passed apart from the function so that it is sent to the workers only once.

A ``label`` names a pass in the display of progress.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from lsde.data.containers import compute_if_lazy, is_dask_array
from lsde.data.conversion import unmeasurable_rows
from lsde.data.validation import check_partition
from lsde.runtime.arrays import Array, Rows, offsets, row_width, slices, split_indices, stack
from lsde.runtime.schedulers import forward_warnings, run_task, send_to_lazy_tasks, unwrap_sent
from lsde.runtime.workers import Workers

# Rows in memory are cut into blocks of at most this many rows ...
_BLOCK_ROWS = 16_384
# ... and this many stored values. Each block is a task: larger ones take more memory and share out
# less evenly, and smaller ones cost more to schedule.
_BLOCK_ENTRIES = 4_000_000

BlockFunction = Callable[[Any, Rows], Array]


def _blocks_and_sizes(X: Rows) -> tuple[list[Any], list[int]]:
    """Return the blocks that hold any rows, and how many each holds. Dask's blocks stay delayed."""
    if is_dask_array(X):
        sizes = X.chunks[0]
        blocks = [block for block, size in zip(X.to_delayed().ravel(), sizes) if size]
        return blocks, [size for size in sizes if size]
    parts = slices(X.shape[0], min(_BLOCK_ROWS, _BLOCK_ENTRIES // row_width(X)))
    return [X[part] for part in parts], [part.stop - part.start for part in parts]


def split_into_blocks(X: Rows, *per_row: Array | None) -> list[tuple[Any, tuple[Any, ...]]]:
    """Return ``(block, (number of its first row, *parts))`` for each block, as items for tasks.

    Each of ``per_row`` is an array over all the rows of X, and gives the block's part of it. One
    that is None gives None.
    """
    blocks, sizes = _blocks_and_sizes(X)
    bounds = offsets(np.array(sizes)).tolist()
    items = []
    for block, (first, end) in zip(blocks, pairwise(bounds)):
        parts = [None if values is None else values[first:end] for values in per_row]
        items.append((block, (first, *parts)))
    return items


def skip_unmeasurable_rows(
    function: BlockFunction, metric: Any, shape: tuple[int, ...]
) -> BlockFunction:
    """Wrap a block function so that the rows that the metric cannot measure get NaN.

    ``function`` never sees those rows. ``shape`` is that of its result for one row.
    """

    def wrapper(shared: Any, block: Rows) -> Array:
        skipped = unmeasurable_rows(block, metric)
        if not skipped.any():
            return function(shared, block)
        results = np.full((len(skipped), *shape), np.nan)
        if not skipped.all():
            results[~skipped] = function(shared, block[~skipped])
        return results

    wrapper.__name__ = function.__name__  # Dask tasks are named after it
    return wrapper


# Passes that run at once


def map_rows(function: BlockFunction, shared: Any, X: Rows, workers: Workers, label: str) -> Array:
    """Return ``function(shared, block)`` for all the blocks of X, as one array in memory."""
    blocks, _ = _blocks_and_sizes(X)
    return np.concatenate(workers.map(function, shared, blocks, label))


def summarise_rows(
    function: Callable[[Any, Rows, Array], Any],
    merge: Callable[[Any, Any], Any],
    shared: Any,
    X: Rows,
    counted: Array | None,
    workers: Workers,
    label: str,
) -> Any:
    """Return the results of ``function(shared, block, row numbers)``, merged two at a time.

    The blocks hold only the rows that the mask ``counted`` keeps, or all if it is None. ``merge``
    gets its arguments in the order of the rows. It must be exactly associative, so that the chunks
    cannot change the result.
    """
    return workers.reduce(
        _summarise, merge, (function, shared), split_into_blocks(X, counted), label
    )


def _summarise(task: tuple[Callable[..., Any], Any], item: tuple[Rows, tuple[int, Any]]) -> Any:
    """Run the task of ``summarise_rows`` for one block."""
    function, shared = task
    block, (first, counted) = item
    numbers = first + np.arange(block.shape[0])
    if counted is None:
        return function(shared, block, numbers)
    return function(shared, block[counted], numbers[counted])


def take_rows(X: Rows, indices: Array, workers: Workers) -> Rows:
    """Return the rows with these distinct, ascending numbers, in memory: possibly X itself."""
    if not is_dask_array(X):
        return X if len(indices) == X.shape[0] else X[indices]
    blocks, sizes = _blocks_and_sizes(X)
    wanted = [
        (block, positions)
        for block, positions in zip(blocks, split_indices(indices, sizes))
        if len(positions)
    ]
    return stack(workers.map(_pick, None, wanted, "Sampling"))


def _pick(_: None, item: tuple[Rows, Array]) -> Rows:
    """Run the task of ``take_rows`` for one block."""
    block, positions = item
    return block[positions]


# Lazy results, which the user computes


def map_rows_lazily(function: BlockFunction, shared: Any, X: Any, shape: tuple[int, ...]) -> Any:
    """Return ``function(shared, block)`` for all the blocks of a Dask array, as a Dask array.

    ``shape`` is that of the result for one row.
    """
    return X.map_blocks(
        _lazy_block,
        send_to_lazy_tasks((function, shared, shape)),
        chunks=(X.chunks[0], *((size,) for size in shape)),
        drop_axis=[] if shape else [1],
        meta=np.empty((0, *shape)),
    )


def _lazy_block(block: Rows, task: Any) -> Array:
    """Apply a task, which is ``(function, shared, shape)``, to a block that may be empty."""
    function, shared, shape = unwrap_sent(task)
    if not block.shape[0]:
        return np.empty((0, *shape))
    with forward_warnings():
        return run_task(function, shared, block)


def map_frame_lazily(
    function: BlockFunction, shared: Any, frame: Any, metric: Any, names: Array | None
) -> Any:
    """Return ``function(shared, block)`` for the partitions of a Dask frame, with its index.

    The result is a Dask frame with the columns ``names``, or a Dask series if that is None. Each
    partition is checked for the ``metric`` when it is computed.
    """
    import pandas as pd

    index = frame._meta.index
    if names is None:
        task = send_to_lazy_tasks((function, shared, ()))
        meta = pd.Series(index=index, dtype=float)
        return frame.map_partitions(_lazy_partition, task, metric, None, meta=meta)
    task = send_to_lazy_tasks((function, shared, (len(names),)))
    meta = pd.DataFrame(index=index, columns=names, dtype=float)
    return frame.map_partitions(_lazy_partition, task, metric, list(names), meta=meta)


def _lazy_partition(part: Any, task: Any, metric: Any, names: list[str] | None) -> Any:
    """Check one partition and apply the task to it. Return a frame, or a series if no ``names``."""
    import pandas as pd

    values = _lazy_block(check_partition(part, metric), task)
    return pd.DataFrame(values, part.index, names) if names else pd.Series(values, part.index)


def frame_with_index_of(frame: Any, values: Array, names: Array) -> Any:
    """Return ``values`` as a Dask frame with the index of ``frame``, and the columns ``names``.

    ``values`` is in memory, and has one row for each row of the Dask ``frame``.
    """
    import dask
    import dask.dataframe as dd

    # Optimising may join partitions, so it comes before they are counted.
    index_only = frame.map_partitions(_without_columns).optimize()
    partitions = index_only.to_delayed()
    meta = index_only._meta.assign(**dict.fromkeys(names, np.nan))
    bounds = offsets(np.array(compute_if_lazy(index_only.map_partitions(len))))
    parts = []
    for (start, end), partition in zip(pairwise(bounds), partitions, strict=True):
        own_values = send_to_lazy_tasks(values[start:end], values.nbytes)
        parts.append(dask.delayed(_with_values)(partition, own_values, list(names)))
    return dd.from_delayed(parts, meta, index_only.divisions)


def _without_columns(part: Any) -> Any:
    """Return a frame with no columns, and the index of this partition of a frame or a series."""
    frame = part.to_frame() if part.ndim == 1 else part
    return frame.iloc[:, :0]


def _with_values(part: Any, values: Any, names: list[str]) -> Any:
    """Return a frame of these values, with the index of this partition."""
    return type(part)(unwrap_sent(values), index=part.index, columns=names)
