"""Pair the rows of several inputs, of which some may be on Dask: X with its labels, keys or map.

Rows are paired by position. Dask computes each input by itself, even two columns of one frame, and
does not define the order of rows after a merge or a shuffle. So inputs are paired only if no such
step is left to run, and if each comes out the same twice. The second test alone would not do: a
merge often repeats its order for one selection of columns, and has another for the next.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, check_consistent_length

from lsde.data.blocks import take_rows
from lsde.data.containers import compute_if_lazy, is_dask_array, is_dask_table, is_lazy
from lsde.data.dask_passes import (
    ADVICE_TO_PERSIST,
    fingerprint,
    guard_against_change,
    in_row_blocks,
    with_known_length,
)
from lsde.data.frames import example_of
from lsde.data.validation import frame_as_array
from lsde.runtime.arrays import Array
from lsde.runtime.workers import Workers

# Dask has no public way to tell whether a graph reorders rows, but names each task after its work.
# These are the inner tasks of its shuffles (on disk, peer to peer, by tasks) and of its joins.
_PENDING_SHUFFLE = re.compile(
    r"shuffle-partition|shuffle-transfer|group-.*shuffle|hash-join-transfer|inter-broadcastjoin"
)
# A persisted partition keeps the names of the last operations that made it.
_FINISHED_SHUFFLE = re.compile(r"merge|hashjoin|broadcastjoin|(disk|task|simple|p2p)shuffle")


def compute_paired(X: Any, values: Any, name: str) -> Any:
    """Return ``values``, one for each row of X, in memory. Refuse them if they may not line up.

    Errors call them ``name``. None is returned as it is.
    """
    if values is None:
        return None
    _refuse_undefined_order([X, values], f"X and {name}")
    result = compute_if_lazy(values)
    if is_lazy(values) and fingerprint(result) != fingerprint(compute_if_lazy(values)):
        raise ValueError(
            f"{name} gives other values, or the same in another order, each time that Dask "
            f"computes it, so they cannot be paired with the rows of X. {ADVICE_TO_PERSIST}"
        )
    return result


def sample_if_lazy(most: int, *inputs: Any) -> tuple[Any, ...]:
    """Return the same random rows of every input, in memory, if any input is on Dask.

    At most ``most`` rows are taken. Inputs that are all in memory are returned whole.
    """
    if not any(map(is_lazy, inputs)):
        return inputs
    arrays = as_paired_arrays(*inputs)
    numbers = draw_row_numbers(count_rows(arrays[0]), most)
    return take_paired_rows(numbers, *arrays)


def draw_row_numbers(n: int, most: int) -> Array:
    """Return up to ``most`` of the row numbers below n, ascending, drawn with a fixed seed."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, most), replace=False))


def count_rows(values: Any) -> int:
    """Return the number of rows in an array, a sparse matrix, a frame or a list."""
    return values.shape[0] if hasattr(values, "shape") else len(values)


def as_paired_arrays(*inputs: Any) -> list[Any]:
    """Return the inputs with known and equal numbers of rows, or refuse them if they may not pair.

    Dask arrays, frames and series become Dask arrays that know the sizes of their blocks. Any other
    input is returned in memory.
    """
    are_several = len(inputs) > 1
    if are_several:
        _refuse_undefined_order(inputs, "the inputs")
    arrays = []
    for values in inputs:
        if not (is_dask_array(values) or is_dask_table(values)):
            arrays.append(compute_if_lazy(values))
        elif are_several:
            arrays.append(guard_against_change(_as_dask_array(values)))
        else:
            arrays.append(with_known_length(_as_dask_array(values)))
    check_consistent_length(*arrays)
    if not count_rows(arrays[0]):
        raise ValueError("The input has no rows. Check any filter that was applied to it.")
    return arrays


def take_paired_rows(numbers: Array, *arrays: Any) -> tuple[Any, ...]:
    """Return the rows with these ascending numbers from each result of ``as_paired_arrays``."""
    return tuple(
        take_rows(values, numbers, Workers(-1))
        if is_dask_array(values)
        else _safe_indexing(values, numbers)
        for values in arrays
    )


def _as_dask_array(values: Any) -> Any:
    """Return a Dask array, frame or series as a Dask array in blocks of whole rows."""
    if not is_dask_table(values):
        return in_row_blocks(values)
    example = example_of(values)
    if example.ndim == 1:  # a series may hold labels of any type, so it is not made into floats
        return values.map_partitions(np.asarray)
    return frame_as_array(values, example.shape[1])


def _refuse_undefined_order(inputs: Sequence[Any], names: str) -> None:
    """Raise if the inputs' task graphs show that their rows may come in different orders.

    ``names`` is what the error calls the inputs.
    """
    graphs = [dict(values.__dask_graph__()) for values in inputs if is_lazy(values)]
    if any(map(_has_pending_shuffle, graphs)):
        raise ValueError(
            f"The rows of {names} cannot be paired: Dask has yet to merge, sort or shuffle one of "
            f"them, and may put its rows in another order each time. {ADVICE_TO_PERSIST}"
        )
    persisted = [shuffles for shuffles in map(_persisted_shuffles, graphs) if shuffles]
    if len(persisted) > 1 and not set.intersection(*persisted):
        raise ValueError(
            f"The rows of {names} cannot be paired: they were persisted separately after a merge "
            f"or a shuffle, so each may have its own order. {ADVICE_TO_PERSIST}"
        )


def _has_pending_shuffle(graph: dict[Any, Any]) -> bool:
    """Tell whether a task graph has yet to merge, sort or shuffle rows."""
    names = set(map(_task_name, graph))
    return any(_PENDING_SHUFFLE.search(name) for name in names)


def _persisted_shuffles(graph: dict[Any, Any]) -> set[str]:
    """Return the names of the finished merges and shuffles that a task graph starts from."""
    from dask.core import get_dependencies

    keys = [key for key in graph if _FINISHED_SHUFFLE.search(_task_name(key))]
    # A persisted result depends on no other task.
    return {_task_name(key) for key in keys if get_dependencies(graph, key) <= {key}}


def _task_name(key: Any) -> str:
    """Return the name in a Dask key, without the number of its block."""
    return str(key[0] if isinstance(key, tuple) else key)
