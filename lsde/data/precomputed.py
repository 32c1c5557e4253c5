"""Points known only by their distances: a full table, or the edges of a graph."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_non_negative

from lsde.data.points import Points, gram_from_distances, nearest_in_table
from lsde.runtime.arrays import Array, Rows, adjacency, label_components, spans

_UNMEASURED = (
    "If 0 stands for a pair that was not measured, pass a sparse matrix: scipy.sparse.csr_array(D)."
)
_ROUNDING = 1e-3  # relative to the largest distance
_FEW = 0.05  # of a row's distances
_BELOW_ZERO = 1e-4  # the same; less, as -1 often stands for a pair that was not measured


@dataclass(frozen=True)
class DistanceTable(Points):
    """Rows of distances to all training points, of which ``columns`` are this set's."""

    columns: Array
    has_coordinates: ClassVar[bool] = False

    def take(self, indices: Array) -> Self:
        return replace(self, rows=self.rows[indices], columns=self.columns[indices])

    def join(self, other: Self) -> Self:
        return replace(self.extend(other.rows), columns=np.append(self.columns, other.columns))

    def of_rows(self, rows: Rows, numbers: Array) -> Self:
        return replace(self, rows=rows, columns=numbers)

    def adapt(self, rows: Rows) -> Rows:
        if sparse.issparse(rows):
            raise ValueError("The model was fitted on dense distances, so give it dense ones.")
        self.check_zeros(rows := super().adapt(_non_negative(rows)))
        return rows

    def check_zeros(self, queries: Array) -> None:
        """A row at distance 0 from a point is a copy of it, so their other distances must agree.

        A few may differ, as those do that were overruled.
        """
        zero = queries[:, self.columns] == 0
        some = np.flatnonzero(zero.any(axis=1))
        for twin in zero[some].argmax(axis=1), -1 - zero[some, ::-1].argmax(axis=1):
            theirs = self.rows[twin]
            # Distances that were rounded to a unit may differ by that unit.
            unit = theirs.min(initial=np.inf, where=theirs > 0)
            allowance = max(2 * unit, _ROUNDING * theirs.max(initial=0))
            if (wrong := (np.abs(queries[some] - theirs) > allowance).mean(axis=1) > _FEW).any():
                raise ValueError(
                    f"A row is at distance 0 from row {self.columns[twin[wrong.argmax()]]}, but "
                    f"their other distances differ. {_UNMEASURED}"
                )

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        return nearest_in_table(queries[:, self.columns], k)

    def between(self, i: Array, j: Array) -> Array:
        return self.rows[i, self.columns[j]]


@dataclass(frozen=True)
class DistanceGraph(Points):
    """A symmetric sparse matrix of distances. A pair that is not stored is infinitely far apart.

    ``nodes`` gives the point, or -1, for each column of the training matrix.
    """

    nodes: Array
    complete: ClassVar[bool] = False
    has_coordinates: ClassVar[bool] = False

    def label_identical(self) -> Array:
        pairs = np.column_stack(self.rows.tocoo().coords)
        return label_components(len(self), pairs[self.rows.data == 0])

    def sample(self, size: int, seed: int) -> Array:
        """A sample would have hardly any edges, so it takes them all."""
        return np.arange(len(self))

    def gram_on_map(self, queries: Rows, indices: Array, distances: Array, map_: Array) -> Array:
        placed = map_[indices]
        apart = np.linalg.norm(placed[:, :, None] - placed[:, None], axis=-1)
        return gram_from_distances(distances, apart)

    def known_pairs(self) -> Array:
        entries = self.rows.tocoo()
        return np.column_stack(entries.coords)[entries.row < entries.col].astype(np.intp)

    def take(self, indices: Array) -> Self:
        groups = np.full(len(self), -1)
        groups[indices] = np.arange(len(indices))
        return self.merge(indices, groups)

    def without(self, pairs: Array) -> Self:
        dropped = adjacency(len(self), pairs, np.ones(len(pairs)))
        return replace(self, rows=self.rows - self.rows * dropped)

    def merge(self, firsts: Array, groups: Array) -> Self:
        entries = self.rows.tocoo()
        rows = _symmetric(len(firsts), groups[entries.row], groups[entries.col], entries.data)
        return replace(self, rows=rows, nodes=np.append(groups, -1)[self.nodes])

    def adapt(self, rows: Rows) -> Rows:
        entries, n = _all_entries(_non_negative(rows)), len(self)
        i, j = entries.row.astype(np.int64), self.nodes[entries.col]
        i, j, values = _average(i[j >= 0], j[j >= 0], entries.data[j >= 0], n)
        return sparse.csr_array((values, (i, j)), shape=(rows.shape[0], n))

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        counts = np.diff(queries.indptr)
        owners = np.repeat(np.arange(len(counts)), counts)
        order = np.argsort(owners + 1j * queries.data, kind="stable")  # by row, then by distance
        chosen = order[spans(queries.indptr[:-1], counts.clip(max=k))]
        stored = np.arange(k) < counts[:, None]
        indices, distances = np.zeros(stored.shape, np.intp), np.full(stored.shape, np.inf)
        indices[stored], distances[stored] = queries.indices[chosen], queries.data[chosen]
        return indices, distances

    def queries_for(self, subset: Array) -> Rows:
        return self.rows[:, subset]

    def between(self, i: Array, j: Array) -> Array:
        if not i.size:
            return np.zeros(i.shape)
        found = self.rows[i.flatten(), j.flatten()].reshape(i.shape)
        return np.where((found == 0) & (i != j), np.inf, found)


def _non_negative(distances: Rows) -> Rows:
    """With zero for what only rounding has made negative."""
    if distances.min() >= 0:
        return distances
    if _is_non_negative(distances):
        distances = distances.copy()
        values = distances.data if sparse.issparse(distances) else distances
        values.clip(0, out=values)
    check_non_negative(distances, "precomputed distances")
    return distances


def _is_non_negative(distances: Rows) -> bool:
    return distances.min() >= -_BELOW_ZERO * distances.max()


def _all_entries(rows: Rows) -> sparse.coo_array:
    if sparse.issparse(rows):
        return sparse.coo_array(rows, dtype=np.float64)
    return sparse.coo_array((rows.ravel(), np.indices(rows.shape).reshape(2, -1)), dtype=np.float64)


def _average(i: Array, j: Array, values: Array, n: int) -> tuple[Array, Array, Array]:
    """One value for each pair. Sparse arithmetic would drop the stored zeros."""
    keys, pair = np.unique(i * n + j, return_inverse=True)
    return keys // n, keys % n, np.bincount(pair, values) / np.bincount(pair)


def _symmetric(n: int, i: Array, j: Array, values: Array) -> sparse.csr_array:
    low, high = np.sort([i, j], axis=0).astype(np.int64)
    real = (low >= 0) & (low != high)
    low, high, values = _average(low[real], high[real], values[real], n)
    return adjacency(n, np.column_stack([low, high]), values)


def looks_like_distances(matrix: Rows) -> bool:
    n, columns = matrix.shape
    return bool(
        n == columns > 4
        and _is_non_negative(matrix)
        and _has_zero_diagonal(matrix)
        and (sparse.issparse(matrix) or _is_symmetric(matrix))
    )


def _has_zero_diagonal(matrix: Rows) -> bool:
    """Distances from inner products keep only half their digits, so much rounding is forgiven."""
    return matrix.diagonal().max() <= 0.1 * matrix.sum() / max(1, matrix.size)


def _is_symmetric(table: Array) -> bool:
    return (table - table.T).max() <= _ROUNDING * table.max()


def points_from_distances(matrix: Rows) -> Points:
    n = (matrix := _non_negative(matrix)).shape[0]
    if matrix.shape != (n, n):
        raise ValueError(
            f"metric='precomputed' needs a square matrix of distances, not shape {matrix.shape}."
        )
    if not _has_zero_diagonal(matrix):
        raise ValueError(
            "Precomputed distances must be zero on the diagonal. Convert similarities or kernel "
            "values to distances first."
        )
    if sparse.issparse(matrix):
        entries = _all_entries(matrix)
        return DistanceGraph(_symmetric(n, entries.row, entries.col, entries.data), np.arange(n))
    if not (np.tril(matrix, -1).any() and np.triu(matrix, 1).any()) and not _is_symmetric(matrix):
        raise ValueError("The distances must be symmetric, not one triangle. Pass D + D.T.")
    if not _is_symmetric(matrix):
        remedy = _UNMEASURED if ((matrix == 0) != (matrix.T == 0)).any() else "Pass (D + D.T) / 2."
        raise ValueError(f"Precomputed distances must be symmetric. {remedy}")
    table = (matrix.astype(np.float64, copy=False) + matrix.T) / 2
    np.fill_diagonal(table, 0)
    points = DistanceTable(table, np.arange(n))
    points.check_zeros(table)
    return points
