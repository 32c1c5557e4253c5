"""Bring the same rows of several inputs into memory, for a measure or a plot."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, check_consistent_length

from lsde.data.blocks import take_rows
from lsde.data.validation import is_dask_array
from lsde.runtime.arrays import Array
from lsde.runtime.workers import Workers


def is_lazy(values: Any) -> bool:
    return is_dask_array(values) or hasattr(values, "to_dask_array")


def sampled(most: int, *inputs: Any) -> tuple[Any, ...]:
    """The inputs as they are, or if any is on Dask, at most so many of their rows."""
    if not any(map(is_lazy, inputs)):
        return inputs
    arrays = with_lengths(*inputs)
    return rows_at(drawn(length(arrays[0]), most), *arrays)


def drawn(n: int, most: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(n, min(n, most), replace=False))


def length(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def with_lengths(*inputs: Any) -> list[Any]:
    """Those on Dask become arrays in blocks of whole rows. All must be equally long."""
    arrays = [_in_row_blocks(values) if is_lazy(values) else values for values in inputs]
    check_consistent_length(*arrays)
    return arrays


def rows_at(numbers: Array, *arrays: Any) -> tuple[Any, ...]:
    return tuple(
        take_rows(values, numbers, Workers(-1))
        if is_dask_array(values)
        else _safe_indexing(values, numbers)
        for values in arrays
    )


def _in_row_blocks(values: Any) -> Any:
    values = values.copy() if is_dask_array(values) else values.map_partitions(np.asarray)
    values = values.compute_chunk_sizes() if np.isnan(values.shape).any() else values
    return values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
