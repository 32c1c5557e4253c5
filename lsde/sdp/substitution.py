"""Sparse triangular solves with many right-hand sides, which SuperLU takes one at a time."""

import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled


def substitute(upper: sparse.csr_array, loads: Array, transposed: bool) -> Array:
    """Solve z = U z + loads, or z = U' z + loads, for strictly upper triangular U, in place."""
    z = np.ascontiguousarray(loads.reshape(len(loads), -1), np.float64)
    starts, columns = (a.astype(np.int64, copy=False) for a in (upper.indptr, upper.indices))
    _substitute(starts, columns, upper.data, z, transposed)
    return z.reshape(loads.shape)


@compiled
def _substitute(starts: Array, columns: Array, values: Array, z: Array, transposed: bool) -> None:
    n, width = z.shape
    for turn in range(n):
        i = turn if transposed else n - 1 - turn
        for entry in range(starts[i], starts[i + 1]):
            j, value = columns[entry], values[entry]
            source, target = (i, j) if transposed else (j, i)
            for c in range(width):
                z[target, c] += value * z[source, c]
