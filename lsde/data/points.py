"""``Points``, a set of points under a metric, and its Euclidean subclasses.

Every later stage sees the data only through ``Points``, and so need not know whether the rows are
dense, sparse, incomplete or distances. Three terms recur:

- An *input row* is as the user gave it, once checked. Its *number* is its position in the input.
- A *query* is an input row that ``Points.adapt`` has brought into the form of the set's own rows.
- An *index* is the position of a point in the set.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from lsde.data.exact_index import EuclideanIndex, build_index, least_columns
from lsde.runtime.arrays import (
    Array,
    Rows,
    dense,
    row_hashes,
    row_width,
    slices,
    squared_norms,
    stack,
)

Metric: TypeAlias = str | Callable[..., float]

# Input is adapted in blocks of at most this many rows ...
_BLOCK_ROWS = 2048
# ... and this many stored values. Larger blocks take more memory, and smaller ones more calls.
_BLOCK_ENTRIES = 4_000_000

# Offsets between rows are formed a block at a time, which trades the size of the temporary arrays
# against the number of calls. These are the values in a block: for distances between dense rows,
_DENSE_OFFSET_ENTRIES = 30_000
# ... for distances between sparse rows,
_SPARSE_OFFSET_ENTRIES = 100_000
# ... and for Gram matrices.
_GRAM_OFFSET_ENTRIES = 200_000

# The most columns that are hashed to find rows that may be copies. With fewer, more rows collide
# and must be compared in full.
_HASHED_COLUMNS = 24
# From this many columns on, measuring distances repays the loading of compiled code.
_COMPILED_FROM_COLUMNS = 8


@dataclass(frozen=True)
class Points(ABC):
    """An immutable set of points, which can be searched and measured.

    ``rows`` holds one row for each point, in the form that queries take. A subclass must define
    ``nearest`` and ``between``.
    """

    rows: Rows
    # Whether the distance between any two points is known. It is not in a sparse graph.
    complete: ClassVar[bool] = True
    # Whether ``rows`` holds coordinates, as opposed to distances.
    has_coordinates: ClassVar[bool] = True
    # Whether the distances are sure to be those of some points in a Euclidean space.
    euclidean: ClassVar[bool] = False
    # Whether ``adapt`` fills in missing values.
    fills_gaps: ClassVar[bool] = False

    def __len__(self) -> int:
        return self.rows.shape[0]

    @property
    def grows_with_columns(self) -> bool:
        """Whether a great difference in one column of ``rows`` makes a great distance."""
        return self.complete

    # Making other sets

    def take(self, indices: Array) -> Self:
        """Return the set of the points at these indices, in that order."""
        return replace(self, rows=self.rows[indices])

    def take_most(self, kept: Array) -> Self:
        """Return the set of the points at the indices ``kept``, which are most of them.

        Unlike ``take``, this lets a subclass keep whatever speeds up its search.
        """
        return self.take(kept)

    def merge(self, firsts: Array, groups: Array) -> Self:
        """Return a set with one point for each group of copies.

        ``firsts`` holds the index of each group's first point, and ``groups`` each point's group.
        """
        return self.take(firsts)

    def extend(self, rows: Rows) -> Self:
        """Return a set with these adapted rows as further points, after the present ones."""
        return replace(self, rows=stack([self.rows, rows]))

    def join(self, other: Self) -> Self:
        """Return a set of these points, followed by those of another set under the same metric."""
        return self.extend(other.rows)

    def of_rows(self, rows: Rows, numbers: Array) -> Self:
        """Return a new set under the same metric, from adapted rows and their input row numbers."""
        return replace(self, rows=rows)

    def on_search_axes(self) -> "Points":
        """Return the points on the few axes that their search uses, or as they are if none."""
        return self

    def sample(self, size: int, seed: int) -> Array:
        """Return the ascending indices of up to ``size`` random points, to stand for them all."""
        return np.sort(np.random.default_rng(seed).permutation(len(self))[:size])

    # Measuring from other rows

    def adapt(self, rows: Rows) -> Rows:
        """Return input rows as queries, which have the form of ``self.rows``."""
        rows = sparse.csr_array(rows) if sparse.issparse(self.rows) else dense(rows)
        return rows.astype(np.float64, copy=False)

    def in_blocks(self, function: Callable[[Rows], Array], rows: Rows) -> Array:
        """Adapt input rows a block at a time, apply ``function`` to each, and join the results."""
        block_rows = min(_BLOCK_ROWS, _BLOCK_ENTRIES // row_width(self.rows))
        blocks = slices(rows.shape[0], block_rows)
        return np.concatenate([function(self.adapt(rows[block])) for block in blocks])

    def queries_for(self, subset: Array) -> Rows:
        """Return all the points as queries to ``self.take(subset)``."""
        return self.rows

    @abstractmethod
    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        """Return the indices and the distances of each query's k nearest points, nearest first.

        Both have the shape (queries, k), and k may not exceed the number of points.
        """

    def distance_from(self, rows: Rows) -> Array:
        """Return the distance from each input row to its nearest point."""

        def distance_to_nearest(queries: Rows) -> Array:
            _, distances = self.nearest(queries, 1)
            return distances[:, 0]

        return self.in_blocks(distance_to_nearest, rows)

    def distances_to(self, queries: Rows, indices: Array) -> Array:
        """Return the distances from each query to the points in its row of ``indices``."""
        used = np.unique(indices)
        combined = self.take(used).extend(queries)
        query_positions = len(used) + np.arange(len(indices))[:, None]
        point_positions = np.searchsorted(used, indices)
        return combined.between(*np.broadcast_arrays(query_positions, point_positions))

    def gram(self, queries: Rows, indices: Array, distances: Array) -> Array:
        """Return the inner products of the offsets from each query to its listed points.

        ``indices`` and ``distances`` have the shape (queries, k), and the result (queries, k, k).
        """
        separations = self.between(*np.broadcast_arrays(indices[:, :, None], indices[:, None, :]))
        return gram_from_distances(distances, separations)

    def gram_on_map(self, queries: Rows, indices: Array, distances: Array, map_: Array) -> Array:
        """Return the matrices of ``gram``, for points that have the coordinates ``map_``.

        A set that lacks the distances between its points takes them from that map.
        """
        return self.gram(queries, indices, distances)

    # Measuring between the points

    @abstractmethod
    def between(self, i: Array, j: Array) -> Array:
        """Return the distances between the points at the indices i and j, which have one shape."""

    def distances_to_listed(self, indices: Array) -> Array:
        """Return the distances from point i to the points ``indices[i]``, for each row i."""
        owners = np.arange(len(indices))[:, None]
        return self.between(*np.broadcast_arrays(owners, indices))

    def table(self) -> Array:
        """Return the square matrix of the distances between all the points."""
        return self.between(*np.indices((len(self), len(self))))

    def known_pairs(self) -> Array:
        """Return the pairs of indices i < j whose distance is known, with the shape (pairs, 2)."""
        return np.column_stack(np.triu_indices(len(self), 1))

    def label_identical(self) -> Array:
        """Return a label from 0 for each point, which only its exact copies share."""
        rows = self.rows
        # A few columns tell most rows apart, and only the other rows are compared in full.
        hashed = rows if sparse.issparse(rows) else rows[:, :: rows.shape[1] // _HASHED_COLUMNS + 1]
        _, buckets, sizes = np.unique(row_hashes(hashed), return_inverse=True, return_counts=True)
        first_copy = np.arange(len(self))
        seen: dict[bytes, int] = {}
        for i in np.flatnonzero(sizes[buckets] > 1).tolist():
            first_copy[i] = seen.setdefault(_row_bytes(rows, i), i)
        return np.unique(first_copy, return_inverse=True)[1]

    def blend(self, weights: sparse.csr_array) -> Array:
        """Return an affine combination of the points' rows for each row of ``weights``.

        A missing value counts as the mean of its column over the other points of the combination,
        by the sizes of their weights. The result is NaN where none of them has that column.
        """
        if sparse.issparse(self.rows):
            return dense(weights @ self.rows)
        missing = np.isnan(self.rows)
        if not missing.any():
            return dense(weights @ self.rows)
        values = np.nan_to_num(self.rows)
        sizes = abs(weights)
        with np.errstate(invalid="ignore"):
            from_gaps = (weights @ missing) * (sizes @ values) / (sizes @ ~missing)
            return weights @ values + from_gaps


@dataclass(frozen=True)
class EuclideanPoints(Points):
    """Dense or sparse rows under the Euclidean metric.

    ``spherical`` rows have been scaled to unit length, which gives the cosine metric. If they were
    first ``centred``, each on its own mean, that gives the correlation metric.
    """

    spherical: bool = False
    centred: bool = False
    euclidean: ClassVar[bool] = True

    @property
    def grows_with_columns(self) -> bool:
        return not self.spherical

    @cached_property
    def _index(self) -> EuclideanIndex:
        return build_index(self.rows)

    def __reduce__(self) -> tuple[Any, ...]:
        # The index is rebuilt, never stored.
        return type(self), (self.rows, self.spherical, self.centred)

    def adapt(self, rows: Rows) -> Rows:
        rows = super().adapt(rows)
        if sparse.issparse(rows) and np.isnan(rows.data).any():
            raise ValueError(
                "The model was fitted on sparse rows, which have no missing values. Fit it on "
                "dense ones, or impute the values."
            )
        return scale_to_unit_length(rows, self.centred) if self.spherical else rows

    def search_cost(self) -> float:
        """Estimate the multiply-adds that it takes to find every point's neighbours exactly."""
        return self._index.query_cost * len(self)

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        indices = self._index.nearest(queries, k)
        return sort_by_distance(indices, self._measure_lists(queries, indices))

    def gram(self, queries: Rows, indices: Array, distances: Array) -> Array:
        if sparse.issparse(self.rows):
            return super().gram(queries, indices, distances)
        n, k = indices.shape
        gram = np.empty((n, k, k))
        for block in slices(n, _GRAM_OFFSET_ENTRIES // (k * self.rows.shape[1])):
            offsets = self.rows.take(indices[block], axis=0).astype(np.float64, copy=False)
            offsets -= queries[block, None]
            # The copy steers numpy from syrk, whose global lock stalls other threads, to gemm.
            np.matmul(offsets, offsets.mT.copy(), out=gram[block])
        return gram

    def between(self, i: Array, j: Array) -> Array:
        return _paired_distances(self.rows, i, self.rows, j)

    def distances_to_listed(self, indices: Array) -> Array:
        return self._measure_lists(self.rows[: len(indices)], indices)

    def table(self) -> Array:
        """Return all the distances from inner products, which keep only about half the digits.

        That is far quicker than subtraction. Dense rows are first centred on one of them, so that
        a far origin costs no further digits.
        """
        rows = self.rows if sparse.issparse(self.rows) else self.rows - self.rows[len(self) // 2]
        return euclidean_distances(rows)

    def _measure_lists(self, queries: Rows, indices: Array) -> Array:
        """Return the distances from each query to the points in its row of ``indices``."""
        if sparse.issparse(self.rows) or self.rows.shape[1] < _COMPILED_FROM_COLUMNS:
            owners = np.arange(len(indices))[:, None]
            return _paired_distances(queries, owners, self.rows, indices)
        from lsde.data.compiled_search import measure_listed_rows

        return measure_listed_rows(queries, self.rows, indices)


@dataclass(frozen=True)
class AveragedPoints(EuclideanPoints):
    """Rows whose noise has been averaged out, beside the ``measured`` rows that they come from.

    The averages serve only to give the lengths of rods, the edges that the solve tries to keep.
    A fitted model holds the measured rows, and never the averages.
    """

    measured: EuclideanPoints = field(kw_only=True)

    @classmethod
    def of(cls, points: Points, averages: Array) -> "AveragedPoints":
        """Pair Euclidean points with their ``averages``, which have one row for each point."""
        assert isinstance(points, EuclideanPoints)
        measured = EuclideanPoints(points.rows, points.spherical, points.centred)
        return cls(averages, measured=measured)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).of, (self.measured, self.rows)

    def take(self, indices: Array) -> Self:
        return replace(self, rows=self.rows[indices], measured=self.measured.take(indices))

    def join(self, other: Self) -> Self:
        return replace(self.extend(other.rows), measured=self.measured.join(other.measured))


def as_measured(points: Points) -> Points:
    """Return the measured rows behind averaged points, and any other points as they are."""
    return points.measured if isinstance(points, AveragedPoints) else points


def scale_to_unit_length(rows: Rows, centred: bool) -> Rows:
    """Scale rows to unit length, however small they are. If ``centred``, first centre each one."""
    if centred:
        rows = rows - rows.mean(axis=1, keepdims=True)
    # Each row is first brought near to 1, so that its squares cannot underflow. Scaling by a power
    # of two changes no digit.
    largest = np.ravel(dense(abs(rows).max(axis=1)))
    _, exponents = np.frexp(largest.clip(1e-300))
    powers_of_two = sparse.diags_array(np.ldexp(1.0, -exponents), format="csr")
    return normalize(powers_of_two @ rows)


def gram_from_distances(distances: Array, separations: Array) -> Array:
    """Return the Gram matrices of the offsets from each query to its k points, by the cosine rule.

    ``distances`` (queries, k) holds the lengths of the offsets, of which an infinite one counts as
    zero. ``separations`` (queries, k, k) holds the distances between the points. These need not be
    Euclidean, so negative eigenvalues are clipped to make each matrix positive semidefinite.
    """
    r = np.where(np.isfinite(distances), distances, 0)
    length_products = r[:, :, None] * r[:, None, :]
    gram = (r[:, :, None] ** 2 + r[:, None, :] ** 2 - separations**2) / 2
    # Repairing the cosines, not the inner products, leaves a zero offset exactly zero.
    cosines = (gram / np.where(length_products > 0, length_products, np.inf)).clip(-1, 1)
    values, vectors = np.linalg.eigh(cosines)
    return (vectors * values.clip(0)[:, None, :]) @ vectors.mT * length_products


def nearest_in_table(table: Array, k: int) -> tuple[Array, Array]:
    """Return the columns and the values of each row's k least distances, nearest first."""
    indices = least_columns(table, k)
    return sort_by_distance(indices, np.take_along_axis(table, indices, 1))


def sort_by_distance(indices: Array, distances: Array) -> tuple[Array, Array]:
    """Return neighbour lists and their distances, with each list nearest first. Ties keep order."""
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1)


def _paired_distances(left: Rows, i: Array, right: Rows, j: Array) -> Array:
    """Return |left[i] - right[j]|, by subtraction. The indices i and j are broadcast together."""
    i, j = np.broadcast_arrays(i, j)
    flat_i, flat_j = i.ravel(), j.ravel()
    squared = np.empty(i.size)
    if sparse.issparse(right):
        for block in slices(i.size, _SPARSE_OFFSET_ENTRIES // row_width(right)):
            offsets = left[flat_i[block]] - right[flat_j[block]]
            squared[block] = (offsets * offsets).sum(axis=1)
    else:
        for block in slices(i.size, _DENSE_OFFSET_ENTRIES // row_width(right)):
            offsets = right.take(flat_j[block], axis=0).astype(np.float64, copy=False)
            offsets -= left.take(flat_i[block], axis=0)
            squared[block] = squared_norms(offsets)
    return np.sqrt(squared).reshape(i.shape)


def _row_bytes(rows: Rows, i: int) -> bytes:
    """Return the bytes that are stored for row i, as a key that only its exact copies share."""
    if not sparse.issparse(rows):
        return rows[i].tobytes()
    stored = slice(rows.indptr[i], rows.indptr[i + 1])
    return rows.indices[stored].tobytes() + rows.data[stored].tobytes()
