"""The entries of a user's sparse graph, without the padding that indexes and formats add."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsde.graph.diffusion import diffused_noise
from lsde.runtime.arrays import Array

PADDING = float(np.finfo(np.float32).max) / 2  # vector indexes pad with the largest float32
_ROUNDING = 1e-3  # of the greatest value: how far below zero a distance in float32 may come out


class Entries(NamedTuple):
    """Row ``rows[e]`` of n lists ``columns[e]`` with ``values[e]``."""

    n: int
    rows: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, graph: Any) -> "Entries":
        """The entries between two different rows. A pair that is stored twice has its least value.

        An index marks a neighbour that it did not find by a column that does not exist, or by a
        value that is infinite or nearly so.
        """
        n = graph.shape[0]
        rows, columns, values = _stored(graph)
        real = np.flatnonzero((np.abs(values) < PADDING) & (rows != columns))
        real = real[np.argsort(values[real], kind="stable")]
        firsts = real[np.unique(rows[real] * n + columns[real], return_index=True)[1]]
        values = values[firsts]
        if values.min(initial=0) < -_ROUNDING * values.max(initial=0):
            raise ValueError(
                f"Negative values in neighbors, down to {values.min():.3g}, cannot be distances. "
                "Remove them if they are padding. If they are scores, replace all values by ones, "
                "and the distances will be measured on the rows."
            )
        return cls(n, rows[firsts], columns[firsts], values.clip(0))

    def take(self, kept: Array) -> "Entries":
        return Entries(self.n, self.rows[kept], self.columns[kept], self.values[kept])

    def nearest(self, k: int) -> "Entries":
        """The k entries of each row that have the least values."""
        ordered = self.take(np.lexsort((self.values, self.rows)))
        ranks = np.arange(len(ordered.rows)) - np.searchsorted(ordered.rows, ordered.rows)
        return ordered.take(ranks < k)

    def matrix(self) -> sparse.csr_array:
        """A matrix of the values, zeros included."""
        return sparse.csr_array((self.values, (self.rows, self.columns)), (self.n, self.n))

    def pattern(self) -> sparse.csr_array:
        return self._replace(values=np.ones(len(self.values))).matrix()

    def diffused(self, width: int, steps: int, seed: int) -> Array:
        """Return random vectors, averaged along the edges. Closely linked rows end up alike."""
        links = self.pattern()
        links = links + links.T
        walk = sparse.diags_array(1 / links.sum(axis=1).clip(1)) @ links
        return diffused_noise(walk, width, steps, seed)


def _stored(graph: Any) -> tuple[Array, Array, Array]:
    """The rows, columns and values that lie inside the matrix.

    scipy builds a CSR or CSC matrix with an index of -1, but cannot convert it safely.
    """
    if graph.format in ("csr", "csc"):
        major = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
        minor, values = graph.indices[: len(major)], graph.data[: len(major)]
        inside = (minor >= 0) & (minor < graph.shape[0])
        major, minor, values = major[inside], minor[inside], values[inside]
        rows, columns = (major, minor) if graph.format == "csr" else (minor, major)
    else:
        entries = graph.tocoo()
        rows, columns, values = entries.row, entries.col, entries.data
    return rows.astype(np.int64), columns.astype(np.int64), values.astype(np.float64)
