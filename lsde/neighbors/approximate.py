"""Neighbour proposals from pynndescent, which runs in a process of its own.

Even on one thread it starts numba's threading layer, which aborts a process that forks or that
calls it from two threads. Its import also fails where no cache folder is writable.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array, Rows

_SEARCH = """
import inspect, os, sys
os.environ.pop("NUMBA_DISABLE_JIT", None)  # pynndescent cannot run without
import joblib, numba
folder = sys.argv[1]
try:
    from pynndescent import NNDescent
except RuntimeError:
    numba.config.CACHE_DIR = folder
    from pynndescent import NNDescent
rows, count, seed = joblib.load(f"{folder}/task")
# The 8-bit codes that newer versions build on lose all detail beside a few large rows.
options = dict.fromkeys({"progressive_build"} & {*inspect.signature(NNDescent).parameters}, False)
# Its graph depends on the thread count, and lsde's results must not.
index = NNDescent(rows, n_neighbors=count, random_state=seed, n_jobs=1, **options)
joblib.dump(index.neighbor_graph, f"{folder}/graph")
"""


def propose_neighbors(rows: Rows, k: int, seed: int) -> tuple[Array, Array]:
    """More than k candidates for each row. They may be missing, repeated or the row itself."""
    count = min(max(2 * k, 20), rows.shape[0] - 1)
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump((_in_single_precision(rows), count, seed), Path(folder, "task"))
        done = subprocess.run(
            [sys.executable, "-P", "-c", _SEARCH, folder], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(
                f"pynndescent failed. Use neighbor_search='exact' to do without it.\n{done.stderr}"
            )
        return joblib.load(Path(folder, "graph"))


def _in_single_precision(rows: Rows) -> Rows:
    """Remove the offset and the unit first, by medians, which one far row cannot drag away."""
    if sparse.issparse(rows):
        rows = sparse.csr_matrix(rows)
        return (rows / (abs(rows).max() or 1)).astype(np.float32)
    rows = rows - np.median(rows[:: len(rows) // 500 + 1], axis=0)
    unit = np.median(np.abs(rows).max(axis=1)) or 1
    return (rows / unit).clip(-1e15, 1e15).astype(np.float32)
