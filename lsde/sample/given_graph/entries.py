"""Read the entries of a user's sparse graph, without the padding that indexes and formats add."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsde.graph.diffusion import diffused_noise
from lsde.runtime.arrays import Array

# A value of this size or more is padding. Vector indexes pad short lists with the largest float32.
PADDING = float(np.finfo(np.float32).max) / 2
# How far below zero a distance in float32 may come out, as a share of the greatest value.
_NEGATIVE_TOLERANCE = 1e-3


class Entries(NamedTuple):
    """A graph of n rows in coordinate form: ``rows[e]`` lists ``columns[e]`` with ``values[e]``."""

    n: int
    rows: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, graph: Any) -> "Entries":
        """Read a sparse matrix, without its diagonal and its padding.

        An index marks a neighbour that it did not find by a column that does not exist, or by a
        value that is infinite or nearly so. An entry that is stored twice gets its least value.
        """
        n = graph.shape[0]
        rows, columns, values = _stored_entries(graph)
        usable = np.flatnonzero((np.abs(values) < PADDING) & (rows != columns))
        usable = usable[np.argsort(values[usable], kind="stable")]
        pair_keys = rows[usable] * n + columns[usable]
        kept = usable[np.unique(pair_keys, return_index=True)[1]]
        values = values[kept]
        if values.min(initial=0) < -_NEGATIVE_TOLERANCE * values.max(initial=0):
            raise ValueError(
                f"Negative values in neighbors, down to {values.min():.3g}, cannot be distances. "
                "Remove them if they are padding. If they are scores, replace all values by ones, "
                "and the distances will be measured on the rows."
            )
        return cls(n, rows[kept], columns[kept], values.clip(0))

    def take(self, kept: Array) -> "Entries":
        """Return the entries that this mask or these positions select."""
        return Entries(self.n, self.rows[kept], self.columns[kept], self.values[kept])

    def nearest(self, k: int) -> "Entries":
        """Return the k entries of each row that have the least values."""
        ordered = self.take(np.lexsort((self.values, self.rows)))
        row_starts = np.searchsorted(ordered.rows, ordered.rows)
        ranks = np.arange(len(ordered.rows)) - row_starts
        return ordered.take(ranks < k)

    def matrix(self) -> sparse.csr_array:
        """Return the matrix of the values, in which zeros stay stored."""
        return sparse.csr_array((self.values, (self.rows, self.columns)), (self.n, self.n))

    def pattern(self) -> sparse.csr_array:
        """Return the matrix that has a one for each entry."""
        return self._replace(values=np.ones(len(self.values))).matrix()

    def diffusion_coordinates(self, width: int, steps: int, seed: int) -> Array:
        """Return a random projection of the graph's diffusion map, of shape (n, width).

        Random vectors are averaged along the edges for so many steps, whatever the values are.
        Closely linked rows end up alike.
        """
        links = self.pattern()
        links = links + links.T
        transitions = sparse.diags_array(1 / links.sum(axis=1).clip(1)) @ links
        return diffused_noise(transitions, width, steps, seed)


def _stored_entries(graph: Any) -> tuple[Array, Array, Array]:
    """Return the rows, columns and values of the entries that lie inside a square matrix.

    scipy builds a CSR or CSC matrix with an index of -1, but cannot convert it safely. So those
    formats are read directly.
    """
    if graph.format in ("csr", "csc"):
        n = graph.shape[0]
        major = np.repeat(np.arange(n), np.diff(graph.indptr))
        minor = graph.indices[: len(major)]
        values = graph.data[: len(major)]
        is_inside = (minor >= 0) & (minor < n)
        major = major[is_inside]
        minor = minor[is_inside]
        values = values[is_inside]
        rows, columns = (major, minor) if graph.format == "csr" else (minor, major)
    else:
        entries = graph.tocoo()
        rows = entries.row
        columns = entries.col
        values = entries.data
    return rows.astype(np.int64), columns.astype(np.int64), values.astype(np.float64)
