"""Candidate neighbours by nearest-neighbour descent, from pynndescent in a process of its own.

Even on one thread, pynndescent starts numba's threading layer, which aborts a process that forks or
that calls it from two threads. Its import also fails where no cache folder is writable.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
from scipy import sparse

from lsde.neighbors.cell_index import LARGEST_SINGLE
from lsde.runtime.arrays import Array, Rows

# The candidates that pynndescent is asked for: so many for each neighbour wanted, and at least so
# many in all. The descent explores along its own lists, so longer ones miss less and take longer.
_CANDIDATES_PER_NEIGHBOR = 2
_FEWEST_CANDIDATES = 20
# The most rows whose median is taken as the centre. It needs only to lie among the data.
_CENTRING_ROWS = 500

# The child process's program. It reads the file "task" in the folder given, and writes "graph".
_SCRIPT = """
import inspect, os, sys

os.environ.pop("NUMBA_DISABLE_JIT", None)  # pynndescent cannot run as plain Python
import joblib, numba

folder = sys.argv[1]
try:
    from pynndescent import NNDescent
except RuntimeError:  # no cache folder is writable
    numba.config.CACHE_DIR = folder
    from pynndescent import NNDescent

rows, count, seed = joblib.load(f"{folder}/task")
options = {"n_jobs": 1}  # its graph depends on the thread count, and lsde's results must not
if "progressive_build" in inspect.signature(NNDescent).parameters:
    # The 8-bit codes that newer versions build on lose all detail beside a few large rows.
    options["progressive_build"] = False
index = NNDescent(rows, n_neighbors=count, random_state=seed, **options)
joblib.dump(index.neighbor_graph, f"{folder}/graph")
"""


def propose_neighbors(rows: Rows, k: int, seed: int) -> tuple[Array, Array]:
    """Return the indices and distances of more than k candidate neighbours for each row.

    A candidate may be repeated, or be the row itself. A missing one has a negative index or a
    distance that is not finite. The distances are in single precision and in an arbitrary unit.
    """
    count = min(max(_CANDIDATES_PER_NEIGHBOR * k, _FEWEST_CANDIDATES), rows.shape[0] - 1)
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump((_in_single_precision(rows), count, seed), Path(folder, "task"))
        done = subprocess.run(
            [sys.executable, "-P", "-c", _SCRIPT, folder], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(
                f"pynndescent failed. Use neighbor_search='exact' to do without it.\n{done.stderr}"
            )
        return joblib.load(Path(folder, "graph"))


def _in_single_precision(rows: Rows) -> Rows:
    """Return the rows in single precision, scaled so that their values are of the order of 1.

    Dense rows are centred too. Their centre and unit are medians, which one far row cannot move.
    """
    if sparse.issparse(rows):
        rows = sparse.csr_matrix(rows)
        unit = abs(rows).max() or 1
        return (rows / unit).astype(np.float32)
    stride = len(rows) // _CENTRING_ROWS + 1
    rows = rows - np.median(rows[::stride], axis=0)
    unit = np.median(np.abs(rows).max(axis=1)) or 1
    return (rows / unit).clip(-LARGEST_SINGLE, LARGEST_SINGLE).astype(np.float32)
