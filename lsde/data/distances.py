"""Exact Euclidean distances from dense rows to the rows that are listed for each."""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, inlined
from lsde.runtime.simd import prefetch

_AHEAD = 2  # listed rows that are fetched while one is measured
_LINE = 64  # bytes


def measure(queries: Array, rows: Array, found: Array) -> Array:
    """Return the distances to the rows ``found``, in double precision, or infinity for a -1."""
    distances = np.empty(found.shape)
    found = np.require(found, np.int32, ["C", "W"])
    if queries.dtype == rows.dtype == np.uint8 and rows.shape[1] * 255**2 < 2**31:
        _measure_bytes(np.require(queries, requirements=["C", "W"]), rows, found, distances)
    else:
        _measure(np.require(queries, np.float64, ["C", "W"]), rows, found, distances)
    return distances


@inlined
def _fetch_ahead(rows: Array, listed: Array, rank: int) -> None:
    """The rows lie all over memory, so waiting for each would take longer than measuring it."""
    if rank + _AHEAD < len(listed):
        first = listed[rank + _AHEAD] * rows.shape[1]
        for at in range(first, first + rows.shape[1], _LINE // rows.itemsize):
            prefetch(rows, at)


@compiled
def _measure_bytes(queries: Array, rows: Array, found: Array, distances: Array) -> None:
    """Bytes are summed exactly in integers, of which a vector holds more."""
    for q in range(len(found)):
        for rank in range(found.shape[1]):
            _fetch_ahead(rows, found[q], rank)
            row, total = found[q, rank], np.int32(0)
            for column in range(rows.shape[1]):
                offset = np.int32(np.int32(queries[q, column]) - np.int32(rows[row, column]))
                total = np.int32(total + np.int32(offset * offset))
            distances[q, rank] = np.sqrt(np.float64(total)) if row >= 0 else np.inf


@compiled
def _measure(queries: Array, rows: Array, found: Array, distances: Array) -> None:
    for q in range(len(found)):
        for rank in range(found.shape[1]):
            _fetch_ahead(rows, found[q], rank)
            row, total = found[q, rank], 0.0
            for column in range(rows.shape[1]):
                total += (queries[q, column] - rows[row, column]) ** 2
            distances[q, rank] = np.sqrt(total) if row >= 0 else np.inf
