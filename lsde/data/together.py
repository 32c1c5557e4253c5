"""Pair the rows of several inputs, of which some may be on Dask: X with its labels, keys or map.

Rows are paired by position. Dask computes each input by itself, even two columns of one frame, and
does not define the order of rows after a merge or a shuffle. So inputs are paired only if no such
step is left to run, and if each comes out the same twice. The second test alone would not do: a
merge often repeats its order for one selection of columns, and has another for the next.
"""

import re
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, check_consistent_length

from lsde.data.blocks import take_rows
from lsde.data.containers import computed, is_dask_array, is_dask_table, is_lazy
from lsde.data.frames import example_of
from lsde.data.passes import (
    PERSIST,
    fingerprint,
    held_to_first_pass,
    in_row_blocks,
    with_known_length,
)
from lsde.data.validation import frame_as_array
from lsde.runtime.arrays import Array
from lsde.runtime.workers import Workers

# Dask has no public way to tell whether a graph reorders rows, but names each task after its work.
# These are the inner tasks of its shuffles (on disk, peer to peer, by tasks) and of its joins.
_MOVES_ROWS = re.compile(
    r"shuffle-partition|shuffle-transfer|group-.*shuffle|hash-join-transfer|inter-broadcastjoin"
)
# A persisted partition keeps the names of the last operations that made it.
_MOVED_ROWS = re.compile(r"merge|hashjoin|broadcastjoin|(disk|task|simple|p2p)shuffle")


def computed_with(X: Any, values: Any, name: str) -> Any:
    """Return ``values``, one for each row of X, in memory. Refuse them if they may not line up."""
    if values is None:
        return None
    _refuse_undefined_order([X, values], f"X and {name}")
    result = computed(values)
    if is_lazy(values) and fingerprint(result) != fingerprint(computed(values)):
        raise ValueError(
            f"{name} gives other values, or the same in another order, each time that Dask "
            f"computes it, so they cannot be paired with the rows of X. {PERSIST}"
        )
    return result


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
    """Turn the inputs that are on Dask into arrays of known length, whose rows line up."""
    paired = len(inputs) > 1
    if paired:
        _refuse_undefined_order(inputs, "the inputs")
    measure = held_to_first_pass if paired else with_known_length
    arrays = [
        measure(_as_array(values))
        if is_dask_array(values) or is_dask_table(values)
        else computed(values)
        for values in inputs
    ]
    check_consistent_length(*arrays)
    return arrays


def rows_at(numbers: Array, *arrays: Any) -> tuple[Any, ...]:
    return tuple(
        take_rows(values, numbers, Workers(-1))
        if is_dask_array(values)
        else _safe_indexing(values, numbers)
        for values in arrays
    )


def _as_array(values: Any) -> Any:
    if not is_dask_table(values):
        return in_row_blocks(values)
    example = example_of(values)
    if example.ndim == 1:  # it may hold labels of any type
        return values.map_partitions(np.asarray)
    return frame_as_array(values, example.shape[1])


def _refuse_undefined_order(inputs: Any, names: str) -> None:
    graphs = [dict(values.__dask_graph__()) for values in inputs if is_lazy(values)]
    if any(_MOVES_ROWS.search(name) for graph in graphs for name in set(map(_task_name, graph))):
        raise ValueError(
            f"The rows of {names} cannot be paired: Dask has yet to merge, sort or shuffle one of "
            f"them, and may put its rows in another order each time. {PERSIST}"
        )
    sources = [found for found in map(_persisted_shuffles, graphs) if found]
    if len(sources) > 1 and not set.intersection(*sources):
        raise ValueError(
            f"The rows of {names} cannot be paired: they were persisted separately after a merge "
            f"or a shuffle, so each may have its own order. {PERSIST}"
        )


def _persisted_shuffles(graph: dict[Any, Any]) -> set[str]:
    """The names of the finished merges and shuffles that a graph starts from."""
    from dask.core import get_dependencies

    keys = [key for key in graph if _MOVED_ROWS.search(_task_name(key))]
    return {_task_name(key) for key in keys if get_dependencies(graph, key) <= {key}}


def _task_name(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key)
