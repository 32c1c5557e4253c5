"""Work through the rows of an input block by block, whether it is in memory or a Dask array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lsde.arrays import Array, Rows, slices, split_indices, stack
from lsde.parallel.workers import Workers, is_dask_array, opaque, run_task

LARGEST = 1e75  # squared distances are squared again
_BLOCK_ROWS = 4096


def check_values(rows: Rows) -> Rows:
    values = rows.data if sparse.issparse(rows) else rows
    size = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if np.isnan(size):
        raise ValueError("Input X contains NaN. Drop those rows or impute the missing values.")
    if np.isinf(size):
        raise ValueError("Input X contains infinity. Drop those rows or clip the values.")
    if size > LARGEST:
        raise ValueError(f"Input X holds {size:.1e}, past the limit of {LARGEST:g}. Rescale it.")
    return rows


def map_rows(
    function: Callable[[Any, Rows], Array], shared: Any, X: Rows, workers: Workers, label: str
) -> Array:
    """``function(shared, block)`` over all blocks, joined."""
    if is_dask_array(X):
        blocks = [block for block, size in zip(X.to_delayed().ravel(), X.chunks[0]) if size]
        return np.concatenate(workers.map(_checked, (function, shared), blocks, label))
    blocks = [X[block] for block in slices(X.shape[0], _BLOCK_ROWS)]
    return np.concatenate(workers.map(function, shared, blocks, label))


def map_rows_lazily(
    function: Callable[[Any, Rows], Array], shared: Any, X: Any, shape: tuple[int, ...]
) -> Any:
    """The same as a lazy Dask array, whose rows each have this shape."""
    return X.map_blocks(
        _lazy_block,
        opaque((function, shared, shape)),
        chunks=(X.chunks[0], *((size,) for size in shape)),
        drop_axis=[] if shape else [1],
        meta=np.empty((0, *shape)),
    )


def take_rows(X: Rows, indices: Array, workers: Workers) -> Rows:
    """The rows at these ascending indices, in memory."""
    if not is_dask_array(X):
        return X if len(indices) == X.shape[0] else X[indices]
    import dask

    parts = zip(X.to_delayed().ravel(), split_indices(indices, X.chunks[0]))
    picks = [dask.delayed((block, rows)) for block, rows in parts if len(rows)]
    return stack(workers.map(_pick, None, picks, "Sampling"))


def _pick(_: None, task: tuple[Rows, Array]) -> Rows:
    block, rows = task
    return check_values(block)[rows]


def _checked(task: tuple[Callable[[Any, Rows], Array], Any], block: Rows) -> Array:
    function, shared = task
    return function(shared, check_values(block))


def _lazy_block(
    block: Rows, task: tuple[Callable[[Any, Rows], Array], Any, tuple[int, ...]]
) -> Array:
    return run_task(_checked, task[:2], block) if block.shape[0] else np.empty((0, *task[2]))
