"""Work through the rows of an input block by block, whether it is in memory or a Dask array."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from lsde.data.containers import computed, is_dask_array
from lsde.data.conversion import unmeasurable_rows
from lsde.data.validation import checked_partition
from lsde.runtime.arrays import Array, Rows, offsets, row_width, slices, split_indices, stack
from lsde.runtime.schedulers import for_lazy_tasks, opened, run_task, warning_the_client
from lsde.runtime.workers import Workers

_BLOCK_ROWS, _BLOCK_ENTRIES = 16_384, 4_000_000  # of a block in memory

BlockFunction = Callable[[Any, Rows], Array]


def _blocks(X: Rows) -> tuple[list[Any], list[int]]:
    """The blocks that hold any rows, and their sizes."""
    if is_dask_array(X):
        found = [pair for pair in zip(X.to_delayed().ravel(), X.chunks[0]) if pair[1]]
        return [block for block, _ in found], [size for _, size in found]
    parts = slices(X.shape[0], min(_BLOCK_ROWS, _BLOCK_ENTRIES // row_width(X)))
    return [X[part] for part in parts], [part.stop - part.start for part in parts]


def blocks_with(X: Rows, *details: Array | None) -> list[tuple[Any, tuple[Any, ...]]]:
    """Each block, with its first row's number and its part of these arrays over all rows."""
    blocks, sizes = _blocks(X)
    return [
        (block, (first, *(None if detail is None else detail[first:end] for detail in details)))
        for block, (first, end) in zip(blocks, pairwise(offsets(np.array(sizes)).tolist()))
    ]


def skipping_blanks(function: BlockFunction, metric: Any, shape: tuple[int, ...]) -> BlockFunction:
    """The same function, but NaN for a row that the metric cannot measure."""

    def skipping(shared: Any, block: Rows) -> Array:
        if not (blank := unmeasurable_rows(block, metric)).any():
            return function(shared, block)
        results = np.full((len(blank), *shape), np.nan)
        if not blank.all():
            results[~blank] = function(shared, block[~blank])
        return results

    skipping.__name__ = function.__name__  # of its Dask tasks
    return skipping


def map_rows(function: BlockFunction, shared: Any, X: Rows, workers: Workers, label: str) -> Array:
    """``function(shared, block)`` over all blocks, joined."""
    return np.concatenate(workers.map(function, shared, _blocks(X)[0], label))


def map_rows_lazily(function: BlockFunction, shared: Any, X: Any, shape: tuple[int, ...]) -> Any:
    """The same as a lazy Dask array, whose rows each have this shape."""
    return X.map_blocks(
        _lazy_block,
        for_lazy_tasks((function, shared, shape)),
        chunks=(X.chunks[0], *((size,) for size in shape)),
        drop_axis=[] if shape else [1],
        meta=np.empty((0, *shape)),
    )


def map_frame_lazily(
    function: BlockFunction, shared: Any, frame: Any, metric: Any, names: Array | None
) -> Any:
    """The same from a Dask data frame to one with its index and these columns, or to a series."""
    import pandas as pd

    index = frame._meta.index
    if names is None:
        task, meta = for_lazy_tasks((function, shared, ())), pd.Series(index=index, dtype=float)
        return frame.map_partitions(_lazy_partition, task, metric, None, meta=meta)
    meta = pd.DataFrame(index=index, columns=names, dtype=float)
    task = for_lazy_tasks((function, shared, (len(names),)))
    return frame.map_partitions(_lazy_partition, task, metric, list(names), meta=meta)


def frame_like(frame: Any, values: Array, names: Array) -> Any:
    """Values for all the rows of a Dask data frame, as another with its index and partitions."""
    import dask
    import dask.dataframe as dd

    bare = frame.map_partitions(_without_columns).optimize()  # which may join partitions
    indexes, meta = bare.to_delayed(), bare._meta.assign(**dict.fromkeys(names, np.nan))
    bounds = offsets(np.array(computed(bare.map_partitions(len))))
    parts = [
        dask.delayed(_framed)(index, for_lazy_tasks(values[start:end], values.nbytes), list(names))
        for (start, end), index in zip(pairwise(bounds), indexes, strict=True)
    ]
    return dd.from_delayed(parts, meta, bare.divisions)


def _without_columns(part: Any) -> Any:
    return (part.to_frame() if part.ndim == 1 else part).iloc[:, :0]


def _framed(part: Any, values: Any, names: list[str]) -> Any:
    return type(part)(opened(values), index=part.index, columns=names)


def summarise_rows(
    function: Callable[[Any, Rows, Array], Any],
    merge: Callable[[Any, Any], Any],
    shared: Any,
    X: Rows,
    counted: Array | None,
    workers: Workers,
    label: str,
) -> Any:
    """Merge ``function(shared, block, row numbers)`` over the rows that the mask ``counted`` keeps.

    ``merge`` gets its arguments in the order of the rows, and must be exact however they are
    grouped, so that chunks cannot change the result.
    """
    return workers.reduce(_summarise, merge, (function, shared), blocks_with(X, counted), label)


def take_rows(X: Rows, indices: Array, workers: Workers) -> Rows:
    """The rows at these ascending indices, in memory."""
    if not is_dask_array(X):
        return X if len(indices) == X.shape[0] else X[indices]
    blocks, sizes = _blocks(X)
    wanted = [pair for pair in zip(blocks, split_indices(indices, sizes)) if len(pair[1])]
    return stack(workers.map(_pick, None, wanted, "Sampling"))


def _pick(_: None, task: tuple[Rows, Array]) -> Rows:
    block, rows = task
    return block[rows]


def _summarise(task: tuple[Callable[..., Any], Any], item: tuple[Rows, tuple[int, Any]]) -> Any:
    (function, shared), (block, (start, mask)) = task, item
    numbers = start + np.arange(block.shape[0])
    return function(shared, *((block, numbers) if mask is None else (block[mask], numbers[mask])))


def _lazy_block(block: Rows, task: Any) -> Array:
    function, shared, shape = opened(task)
    with warning_the_client():
        return run_task(function, shared, block) if block.shape[0] else np.empty((0, *shape))


def _lazy_partition(part: Any, task: Any, metric: Any, names: list[str] | None) -> Any:
    import pandas as pd

    values = _lazy_block(checked_partition(part, metric), task)
    return pd.DataFrame(values, part.index, names) if names else pd.Series(values, part.index)
