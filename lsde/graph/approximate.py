"""Neighbour proposals from pynndescent, whose import alone can take half a minute."""

import numpy as np
from pynndescent import NNDescent
from scipy import sparse

from lsde.arrays import Array, Rows


def propose_neighbors(rows: Rows, k: int, seed: int) -> tuple[Array, Array]:
    """More than k candidates for each row. They may be missing, repeated or the row itself."""
    # pynndescent works in single precision, so remove the offset and the unit first.
    rows = sparse.csr_matrix(rows) if sparse.issparse(rows) else rows - rows.mean(axis=0)
    rows = (rows / (abs(rows).max() or 1)).astype(np.float32)
    count = min(max(2 * k, 20), rows.shape[0] - 1)
    # Its graph depends on the thread count, and lsde's results must not.
    return NNDescent(rows, n_neighbors=count, random_state=seed, n_jobs=1).neighbor_graph
