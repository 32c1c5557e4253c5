"""Sets of points under a metric. Every later stage sees the data only through ``Points``."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize

from lsde.arrays import Array, Rows, dense, row_width, slices, squared_norms, stack
from lsde.graph.search import BLOCK_ENTRIES, EuclideanIndex, least

Metric: TypeAlias = str | Callable[..., float]
EUCLIDEAN_METRICS = ("euclidean", "l2", "minkowski", "nan_euclidean", "cosine")
_SPARSE_METRICS = ("cityblock", "l1", "manhattan")
_SPARSE_COLUMNS, _SPARSE_ENTRIES = 2000, 4e7  # sparse input past either stays sparse


@dataclass(frozen=True)
class Points(ABC):
    """``rows`` holds the points in the form that queries take after ``adapt``."""

    rows: Rows
    complete: ClassVar[bool] = True  # whether the distance between any two points is known
    has_coordinates: ClassVar[bool] = True
    euclidean: ClassVar[bool] = False  # whether the distances surely fit a configuration

    def __len__(self) -> int:
        return self.rows.shape[0]

    def take(self, indices: Array) -> Self:
        return replace(self, rows=self.rows[indices])

    def merge(self, firsts: Array, groups: Array) -> Self:
        """Keep the first point of each group of duplicates."""
        return self.take(firsts)

    def extend(self, rows: Rows) -> Self:
        return replace(self, rows=stack([self.rows, rows]))

    def join(self, other: Self) -> Self:
        return self.extend(other.rows)

    def adapt(self, rows: Rows) -> Rows:
        """Bring input rows into the form of ``self.rows``."""
        rows = sparse.csr_array(rows) if sparse.issparse(self.rows) else dense(rows)
        return rows.astype(np.float64, copy=False)

    @abstractmethod
    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        """Indices and distances of the k <= n nearest points, nearest first."""

    def vectors(self) -> Rows | None:
        """The points as rows of numbers, if they have any."""
        return self.rows if self.has_coordinates else None

    def known_pairs(self) -> Array:
        return np.column_stack(np.triu_indices(len(self), 1))

    def queries_for(self, subset: Array) -> Rows:
        """All the points, as queries to ``self.take(subset)``."""
        return self.rows

    @abstractmethod
    def between(self, i: Array, j: Array) -> Array:
        """Distances between points i and j, which have one shape."""

    def gram(self, queries: Rows, indices: Array, distances: Array) -> Array:
        """For each query, the inner products of the offsets from it to the points named."""
        apart = self.between(*np.broadcast_arrays(indices[:, :, None], indices[:, None, :]))
        return gram_from_distances(distances, apart)


def gram_from_distances(distances: Array, apart: Array) -> Array:
    """The nearest true Gram matrices of offsets that have these lengths and separations."""
    r = np.where(np.isfinite(distances), distances, 0)
    products = r[:, :, None] * r[:, None, :]
    gram = (r[:, :, None] ** 2 + r[:, None, :] ** 2 - apart**2) / 2
    # Repairing the cosines, not the products, leaves a zero offset exactly zero.
    cosines = (gram / np.where(products > 0, products, np.inf)).clip(-1, 1)
    values, vectors = np.linalg.eigh(cosines)
    return (vectors * values.clip(0)[:, None, :]) @ vectors.mT * products


def _in_order(indices: Array, distances: Array) -> tuple[Array, Array]:
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1)


def _lengths(left: Rows, i: Array, right: Rows, j: Array) -> Array:
    """|left[i] - right[j]|, by subtraction, a block at a time."""
    i, j = np.broadcast_arrays(i, j)
    a, b, squared = i.ravel(), j.ravel(), np.empty(i.size)
    for block in slices(i.size, 100_000 // row_width(right)):
        offsets = left[a[block]] - right[b[block]]
        is_sparse = sparse.issparse(offsets)
        squared[block] = (offsets * offsets).sum(axis=1) if is_sparse else squared_norms(offsets)
    return np.sqrt(squared).reshape(i.shape)


@dataclass(frozen=True)
class EuclideanPoints(Points):
    """Dense or sparse rows. ``spherical`` ones have unit length, which gives the cosine metric."""

    spherical: bool = False
    euclidean: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "_index", EuclideanIndex(self.rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return EuclideanPoints, (self.rows, self.spherical)  # the index is rebuilt, never stored

    def adapt(self, rows: Rows) -> Rows:
        rows = super().adapt(rows)
        return normalize(rows) if self.spherical else rows

    def search_cost(self) -> float:
        """Multiply-adds to find every point's neighbours exactly."""
        return vars(self)["_index"].query_cost * len(self)

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        indices = vars(self)["_index"].candidates(queries, k)
        each = np.arange(len(indices))[:, None]
        return _in_order(indices, _lengths(queries, each, self.rows, indices))

    def between(self, i: Array, j: Array) -> Array:
        return _lengths(self.rows, i, self.rows, j)

    def gram(self, queries: Rows, indices: Array, distances: Array) -> Array:
        if sparse.issparse(self.rows):
            return super().gram(queries, indices, distances)
        n, k = indices.shape
        gram = np.empty((n, k, k))
        for block in slices(n, 200_000 // (k * self.rows.shape[1])):
            offsets = self.rows.take(indices[block], axis=0)
            offsets -= queries[block, None]
            # The copy steers numpy from syrk, whose global lock stalls other threads, to gemm.
            np.matmul(offsets, offsets.mT.copy(), out=gram[block])
        return gram


@dataclass(frozen=True)
class MetricPoints(Points):
    """Rows under any other metric that scikit-learn knows."""

    metric: Metric

    def _table(self, left: Rows, right: Rows) -> Array:
        table = pairwise_distances(left, right, metric=self.metric)
        if not np.isfinite(table).all():
            raise ValueError(
                f"metric={self.metric!r} is undefined between some rows, such as constant or "
                "all-zero ones. Remove them or choose another metric."
            )
        return table

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        blocks = slices(queries.shape[0], BLOCK_ENTRIES // len(self))
        found = [nearest_in_table(self._table(queries[block], self.rows), k) for block in blocks]
        indices, distances = map(np.concatenate, zip(*found))
        return indices, distances

    def between(self, i: Array, j: Array) -> Array:
        keys, repeats = np.unique(i.astype(np.int64) * len(self) + j, return_inverse=True)
        distances = np.empty(len(keys))
        # A table has many entries that are not wanted, which only compiled metrics can afford.
        for block in slices(len(keys), 16 if callable(self.metric) else 256):
            (left, a), (right, b) = (
                np.unique(end, return_inverse=True) for end in np.divmod(keys[block], len(self))
            )
            distances[block] = self._table(self.rows[left], self.rows[right])[a, b]
        return distances[repeats].reshape(i.shape)


def nearest_in_table(table: Array, k: int) -> tuple[Array, Array]:
    indices = least(table, k)
    return _in_order(indices, np.take_along_axis(table, indices, 1))


def points_from_rows(rows: Rows, metric: Metric) -> Points:
    """Copy rows of coordinates into a point set. Only large sparse input stays sparse."""
    n, columns = rows.shape
    large = sparse.issparse(rows) and (columns > _SPARSE_COLUMNS or n * columns > _SPARSE_ENTRIES)
    if (
        large
        and metric not in EUCLIDEAN_METRICS + _SPARSE_METRICS
        and n * columns > _SPARSE_ENTRIES
    ):
        raise ValueError(
            f"metric={metric!r} needs dense rows, and this sparse input is too large to convert "
            "unasked. Pass X.toarray(), or use the Euclidean, cosine or Manhattan metric."
        )
    if large and metric in EUCLIDEAN_METRICS + _SPARSE_METRICS:
        rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
    else:
        rows = np.array(dense(rows), dtype=np.float64, order="C")
    if metric not in EUCLIDEAN_METRICS:
        return MetricPoints(rows, metric)
    return EuclideanPoints(normalize(rows) if metric == "cosine" else rows, metric == "cosine")
