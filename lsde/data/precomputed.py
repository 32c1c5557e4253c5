"""Points that are known only by their distances, for ``metric="precomputed"``.

A dense matrix becomes a ``DistanceTable``, and a sparse one a ``DistanceGraph``. In both, an input
row holds the distances from one point to the rows of the training matrix, and a zero marks a copy.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_non_negative

from lsde.data.points import Points, gram_from_distances, nearest_in_table
from lsde.runtime.arrays import Array, Rows, adjacency, concatenated_ranges, label_components

# Two entries that should be equal, as d(i, j) and d(j, i) should, may differ by this share of the
# largest distance. That forgives rounding; a greater difference is taken for a mistake.
_ROUNDING = 1e-3
# A distance may be below zero by this share of the largest, and then counts as zero. It is stricter
# than the above, as -1 often stands for a pair that was not measured.
_NEGATIVE_ROUNDING = 1e-4
# An entry on the diagonal may be this share of the mean stored entry. It is so generous because
# distances from inner products keep only half their digits. Similarities are still far above it.
_DIAGONAL_ROUNDING = 0.1
# The distances of two copies may differ by this many times the least positive one. Distances that
# were rounded to a unit may differ by that unit, and the least positive distance stands in for it.
_COPY_ROUNDING_UNITS = 2
# The share of their distances in which two copies may differ by more. A fit replaces impossible
# entries, and the row that they came from must still pass as a copy when it is transformed.
_COPY_MISMATCH_SHARE = 0.05
# A square matrix with fewer rows is never suspected of holding distances, as so few values may look
# like them by chance.
_FEWEST_SUSPECT_ROWS = 5

_ADVICE_ON_ZEROS = (
    "If 0 stands for a pair that was not measured, pass a sparse matrix: scipy.sparse.csr_array(D)."
)


@dataclass(frozen=True)
class DistanceTable(Points):
    """Points that are each given by their distances to all the training rows.

    ``columns`` holds each point's training row number, which is its column in such a row.
    """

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
        queries = super().adapt(_clip_rounding_below_zero(rows))
        self.refuse_false_zeros(queries)
        return queries

    def refuse_false_zeros(self, queries: Array) -> None:
        """Raise if a query is at distance 0 from a point, but their other distances disagree.

        Such a zero marks no copy, and probably stands for a pair that was not measured. Each query
        is compared with the first and the last of the points that it has a zero for.
        """
        is_zero = queries[:, self.columns] == 0
        with_zero = np.flatnonzero(is_zero.any(axis=1))
        first_copies = is_zero[with_zero].argmax(axis=1)
        last_copies = -1 - is_zero[with_zero, ::-1].argmax(axis=1)  # counted from the end
        for copies in first_copies, last_copies:
            expected = self.rows[copies]
            unit = expected.min(initial=np.inf, where=expected > 0)
            allowance = max(_COPY_ROUNDING_UNITS * unit, _ROUNDING * expected.max(initial=0))
            mismatch_share = (np.abs(queries[with_zero] - expected) > allowance).mean(axis=1)
            is_false = mismatch_share > _COPY_MISMATCH_SHARE
            if is_false.any():
                number = self.columns[copies[is_false.argmax()]]
                raise ValueError(
                    f"A row is at distance 0 from row {number}, but "
                    f"their other distances differ. {_ADVICE_ON_ZEROS}"
                )

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        return nearest_in_table(queries[:, self.columns], k)

    def between(self, i: Array, j: Array) -> Array:
        return self.rows[i, self.columns[j]]


@dataclass(frozen=True)
class DistanceGraph(Points):
    """Points whose distances are the stored entries of the symmetric sparse matrix ``rows``.

    A pair that is not stored is infinitely far apart. ``nodes`` gives, for each column of the
    training matrix, the index of its point, or -1 if that is not in this set.
    """

    nodes: Array
    complete: ClassVar[bool] = False
    has_coordinates: ClassVar[bool] = False

    def take(self, indices: Array) -> Self:
        groups = np.full(len(self), -1)
        groups[indices] = np.arange(len(indices))
        return self.merge(indices, groups)

    def merge(self, firsts: Array, groups: Array) -> Self:
        """Contract each group to a point, and average its edges. The group -1 is dropped."""
        entries = self.rows.tocoo()
        rows = _symmetric_graph(len(firsts), groups[entries.row], groups[entries.col], entries.data)
        nodes = np.append(groups, -1)[self.nodes]  # the last entry keeps a node of -1 at -1
        return replace(self, rows=rows, nodes=nodes)

    def without(self, pairs: Array) -> Self:
        """Return the graph without the edges between these pairs of indices."""
        dropped = adjacency(len(self), pairs, np.ones(len(pairs)))
        return replace(self, rows=self.rows - self.rows * dropped)

    def sample(self, size: int, seed: int) -> Array:
        """Return every index, whatever the ``size``, as a sample would keep hardly any edges."""
        return np.arange(len(self))

    def adapt(self, rows: Rows) -> Rows:
        """Turn distances to the training rows into distances to the points, averaging copies."""
        n = len(self)
        entries = _all_entries(_clip_rounding_below_zero(rows))
        owners = entries.row.astype(np.int64)
        targets = self.nodes[entries.col]
        is_kept = targets >= 0
        i, j, values = _average_repeats(owners[is_kept], targets[is_kept], entries.data[is_kept], n)
        return sparse.csr_array((values, (i, j)), shape=(rows.shape[0], n))

    def queries_for(self, subset: Array) -> Rows:
        return self.rows[:, subset]

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        """Return each query's k least stored distances, as indices and distances.

        A list with fewer is padded with the index 0, at an infinite distance.
        """
        counts = np.diff(queries.indptr)
        owners = np.repeat(np.arange(len(counts)), counts)
        # Complex numbers sort by their real parts first: so by query, and then by distance.
        order = np.argsort(owners + 1j * queries.data, kind="stable")
        chosen = order[concatenated_ranges(queries.indptr[:-1], counts.clip(max=k))]
        is_stored = np.arange(k) < counts[:, None]
        indices = np.zeros(is_stored.shape, np.intp)
        indices[is_stored] = queries.indices[chosen]
        distances = np.full(is_stored.shape, np.inf)
        distances[is_stored] = queries.data[chosen]
        return indices, distances

    def gram_on_map(self, queries: Rows, indices: Array, distances: Array, map_: Array) -> Array:
        coordinates = map_[indices]
        separations = np.linalg.norm(coordinates[:, :, None] - coordinates[:, None], axis=-1)
        return gram_from_distances(distances, separations)

    def between(self, i: Array, j: Array) -> Array:
        """Return the stored distances. A zero between two different points reads as infinite."""
        if not i.size:
            return np.zeros(i.shape)
        stored = self.rows[i.flatten(), j.flatten()].reshape(i.shape)
        return np.where((stored == 0) & (i != j), np.inf, stored)

    def known_pairs(self) -> Array:
        entries = self.rows.tocoo()
        return np.column_stack(entries.coords)[entries.row < entries.col].astype(np.intp)

    def label_identical(self) -> Array:
        """Return a label for each point, which those share that stored zeros connect."""
        pairs = np.column_stack(self.rows.tocoo().coords)
        return label_components(len(self), pairs[self.rows.data == 0])


def points_from_distances(matrix: Rows) -> Points:
    """Check a square matrix of distances, and return its table if dense or its graph if sparse."""
    matrix = _clip_rounding_below_zero(matrix)
    n = matrix.shape[0]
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
        graph = _symmetric_graph(n, entries.row, entries.col, entries.data)
        return DistanceGraph(graph, np.arange(n))
    _refuse_asymmetry(matrix)
    table = (matrix.astype(np.float64, copy=False) + matrix.T) / 2
    np.fill_diagonal(table, 0)
    points = DistanceTable(table, np.arange(n))
    points.refuse_false_zeros(table)
    return points


def looks_like_distances(matrix: Rows) -> bool:
    """Tell whether a matrix is square, non-negative, zero on its diagonal and symmetric.

    A sparse one need not be symmetric, as a graph of nearest neighbours is not.
    """
    n, columns = matrix.shape
    if n != columns or n < _FEWEST_SUSPECT_ROWS:
        return False
    return bool(
        _is_non_negative(matrix)
        and _has_zero_diagonal(matrix)
        and (sparse.issparse(matrix) or _is_symmetric(matrix))
    )


def _is_non_negative(distances: Rows) -> bool:
    """Tell whether no distance is below zero by more than rounding."""
    return distances.min() >= -_NEGATIVE_ROUNDING * distances.max()


def _has_zero_diagonal(matrix: Rows) -> bool:
    """Tell whether no entry on the diagonal is above zero by more than rounding."""
    return matrix.diagonal().max() <= _DIAGONAL_ROUNDING * matrix.sum() / max(1, matrix.size)


def _is_symmetric(table: Array) -> bool:
    """Tell whether a dense table differs from its transpose by no more than rounding."""
    return (table - table.T).max() <= _ROUNDING * table.max()


def _refuse_asymmetry(table: Array) -> None:
    """Raise if a dense table is not symmetric, with the remedy that suits the likely cause."""
    if _is_symmetric(table):
        return
    has_both_triangles = np.tril(table, -1).any() and np.triu(table, 1).any()
    if not has_both_triangles:
        raise ValueError("The distances must be symmetric, not one triangle. Pass D + D.T.")
    has_one_sided_zeros = ((table == 0) != (table.T == 0)).any()
    remedy = _ADVICE_ON_ZEROS if has_one_sided_zeros else "Pass (D + D.T) / 2."
    raise ValueError(f"Precomputed distances must be symmetric. {remedy}")


def _clip_rounding_below_zero(distances: Rows) -> Rows:
    """Return the distances with zero for those that rounding made negative. Refuse lower ones."""
    if distances.min() >= 0:
        return distances
    if _is_non_negative(distances):
        distances = distances.copy()
        values = distances.data if sparse.issparse(distances) else distances
        values.clip(0, out=values)
    check_non_negative(distances, "precomputed distances")
    return distances


def _all_entries(rows: Rows) -> sparse.coo_array:
    """Return the stored entries of a sparse matrix, or every entry of a dense one, zeros too."""
    if sparse.issparse(rows):
        return sparse.coo_array(rows, dtype=np.float64)
    positions = np.indices(rows.shape).reshape(2, -1)
    return sparse.coo_array((rows.ravel(), positions), dtype=np.float64)


def _average_repeats(i: Array, j: Array, values: Array, n: int) -> tuple[Array, Array, Array]:
    """Return the distinct pairs (i, j), where j < n, as two arrays, and the mean value of each.

    Sparse arithmetic would do this too, but would drop the stored zeros.
    """
    keys, pair_of_entry = np.unique(i * n + j, return_inverse=True)
    means = np.bincount(pair_of_entry, values) / np.bincount(pair_of_entry)
    return keys // n, keys % n, means


def _symmetric_graph(n: int, i: Array, j: Array, values: Array) -> sparse.csr_array:
    """Return the symmetric n x n matrix of the mean value that is given for each pair, either way.

    Entries on the diagonal, and those with an index of -1, are left out.
    """
    low, high = np.sort([i, j], axis=0).astype(np.int64)
    is_edge = (low >= 0) & (low != high)
    low, high, values = _average_repeats(low[is_edge], high[is_edge], values[is_edge], n)
    return adjacency(n, np.column_stack([low, high]), values)
