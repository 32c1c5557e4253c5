"""Sets of points under a metric. Every later stage sees the data only through ``Points``."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from lsde.data.exact_index import EuclideanIndex, least
from lsde.runtime.arrays import (
    Array,
    Rows,
    dense,
    row_keys,
    row_width,
    slices,
    squared_norms,
    stack,
)

Metric: TypeAlias = str | Callable[..., float]
_BLOCK_ROWS, _BLOCK_ENTRIES = 2048, 4_000_000
_TELLING = 24  # columns
_COMPILED_COLUMNS = 8  # from which measuring distances repays the loading of compiled code


@dataclass(frozen=True)
class Points(ABC):
    """``rows`` holds the points in the form that queries take after ``adapt``."""

    rows: Rows
    complete: ClassVar[bool] = True  # whether the distance between any two points is known
    has_coordinates: ClassVar[bool] = True
    euclidean: ClassVar[bool] = False  # whether the distances surely fit a configuration
    fills_gaps: ClassVar[bool] = False  # whether ``adapt`` fills in missing values

    def __len__(self) -> int:
        return self.rows.shape[0]

    @property
    def grows_with_columns(self) -> bool:
        """Whether a great difference in one column of ``rows`` makes a great distance."""
        return self.complete

    def take(self, indices: Array) -> Self:
        return replace(self, rows=self.rows[indices])

    def narrowed(self, kept: Array) -> Self:
        """The same for most of the points, which keep whatever speeds up their search."""
        return self.take(kept)

    def merge(self, firsts: Array, groups: Array) -> Self:
        """Keep the first point of each group of duplicates."""
        return self.take(firsts)

    def extend(self, rows: Rows) -> Self:
        return replace(self, rows=stack([self.rows, rows]))

    def join(self, other: Self) -> Self:
        return self.extend(other.rows)

    def of_rows(self, rows: Rows, numbers: Array) -> Self:
        """Other points of the same kind, from adapted rows of the input and their numbers."""
        return replace(self, rows=rows)

    def adapt(self, rows: Rows) -> Rows:
        """Bring input rows into the form of ``self.rows``."""
        rows = sparse.csr_array(rows) if sparse.issparse(self.rows) else dense(rows)
        return rows.astype(np.float64, copy=False)

    def in_blocks(self, function: Callable[[Rows], Array], rows: Rows) -> Array:
        """Apply a function to input rows, adapted a few at a time."""
        blocks = slices(rows.shape[0], min(_BLOCK_ROWS, _BLOCK_ENTRIES // row_width(self.rows)))
        return np.concatenate([function(self.adapt(rows[block])) for block in blocks])

    @abstractmethod
    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        """Indices and distances of the k <= n nearest points, nearest first."""

    def distance_from(self, rows: Rows) -> Array:
        """How far each input row lies from the nearest point."""
        return self.in_blocks(lambda block: self.nearest(block, 1)[1][:, 0], rows)

    def blend(self, weights: sparse.csr_array) -> Array:
        """Affine combinations of the rows. A missing value counts as the others' mean."""
        if sparse.issparse(self.rows) or not (missing := np.isnan(self.rows)).any():
            return dense(weights @ self.rows)
        values, votes = np.nan_to_num(self.rows), abs(weights)
        with np.errstate(invalid="ignore"):  # NaN if no row nearby has the column
            return weights @ values + (weights @ missing) * (votes @ values) / (votes @ ~missing)

    def label_identical(self) -> Array:
        """The same number for points that are exact copies."""
        # A few columns tell most rows apart, and only the others are compared in full.
        rows, labels = self.rows, np.arange(len(self))
        brief = rows if sparse.issparse(rows) else rows[:, :: rows.shape[1] // _TELLING + 1]
        _, alike, counts = np.unique(row_keys(brief), return_inverse=True, return_counts=True)
        seen: dict[bytes, int] = {}
        for i in np.flatnonzero(counts[alike] > 1).tolist():
            labels[i] = seen.setdefault(_row_bytes(rows, i), i)
        return np.unique(labels, return_inverse=True)[1]

    def sample(self, size: int, seed: int) -> Array:
        """The places of at most so many points that can stand for all, ascending."""
        return np.sort(np.random.default_rng(seed).permutation(len(self))[:size])

    def known_pairs(self) -> Array:
        return np.column_stack(np.triu_indices(len(self), 1))

    def queries_for(self, subset: Array) -> Rows:
        """All the points, as queries to ``self.take(subset)``."""
        return self.rows

    @abstractmethod
    def between(self, i: Array, j: Array) -> Array:
        """Distances between points i and j, which have one shape."""

    def to_listed(self, indices: Array) -> Array:
        """Measure from each of the first points to those in its row of ``indices``."""
        return self.between(*np.broadcast_arrays(np.arange(len(indices))[:, None], indices))

    def distances_to(self, queries: Rows, indices: Array) -> Array:
        """From each query to the points in its row of ``indices``."""
        both = self.take(used := np.unique(indices)).extend(queries)
        own = len(used) + np.arange(len(indices))[:, None]
        return both.between(*np.broadcast_arrays(own, np.searchsorted(used, indices)))

    def in_brief(self) -> "Points":
        """The same points in fewer columns, if they have been put on some for searching."""
        return self

    def table(self) -> Array:
        """The distances between all the points."""
        return self.between(*np.indices((len(self), len(self))))

    def gram(self, queries: Rows, indices: Array, distances: Array) -> Array:
        """For each query, the inner products of the offsets from it to the points named."""
        apart = self.between(*np.broadcast_arrays(indices[:, :, None], indices[:, None, :]))
        return gram_from_distances(distances, apart)

    def gram_on_map(self, queries: Rows, indices: Array, distances: Array, map_: Array) -> Array:
        """The same where the points have coordinates, which may supply distances that they lack."""
        return self.gram(queries, indices, distances)


def _row_bytes(rows: Rows, i: int) -> bytes:
    if not sparse.issparse(rows):
        return rows[i].tobytes()
    stored = slice(*rows.indptr[i : i + 2])
    return rows.indices[stored].tobytes() + rows.data[stored].tobytes()


def gram_from_distances(distances: Array, apart: Array) -> Array:
    """The nearest true Gram matrices of offsets that have these lengths and separations."""
    r = np.where(np.isfinite(distances), distances, 0)
    products = r[:, :, None] * r[:, None, :]
    gram = (r[:, :, None] ** 2 + r[:, None, :] ** 2 - apart**2) / 2
    # Repairing the cosines, not the products, leaves a zero offset exactly zero.
    cosines = (gram / np.where(products > 0, products, np.inf)).clip(-1, 1)
    values, vectors = np.linalg.eigh(cosines)
    return (vectors * values.clip(0)[:, None, :]) @ vectors.mT * products


def in_order(indices: Array, distances: Array) -> tuple[Array, Array]:
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1)


def _lengths(left: Rows, i: Array, right: Rows, j: Array) -> Array:
    """|left[i] - right[j]|, by subtraction, a block at a time."""
    i, j = np.broadcast_arrays(i, j)
    a, b, squared = i.ravel(), j.ravel(), np.empty(i.size)
    for block in slices(
        i.size, (100_000 if sparse.issparse(right) else 30_000) // row_width(right)
    ):
        if sparse.issparse(right):
            offsets = left[a[block]] - right[b[block]]
            squared[block] = (offsets * offsets).sum(axis=1)
        else:
            offsets = right.take(b[block], axis=0).astype(np.float64, copy=False)
            offsets -= left.take(a[block], axis=0)
            squared[block] = squared_norms(offsets)
    return np.sqrt(squared).reshape(i.shape)


@dataclass(frozen=True)
class EuclideanPoints(Points):
    """Dense or sparse rows. ``spherical`` ones have unit length, which gives the cosine metric.

    If they are also ``centred``, each on its own mean, it gives the correlation metric.
    """

    spherical: bool = False
    centred: bool = False
    euclidean: ClassVar[bool] = True

    @property
    def grows_with_columns(self) -> bool:
        return not self.spherical

    @cached_property
    def _index(self) -> EuclideanIndex:
        return EuclideanIndex(self.rows)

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
        return directions(rows, self.centred) if self.spherical else rows

    def search_cost(self) -> float:
        """Multiply-adds to find every point's neighbours exactly."""
        return self._index.query_cost * len(self)

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        indices = self._index.candidates(queries, k)
        return in_order(indices, self._lengths_to(queries, indices))

    def _lengths_to(self, queries: Rows, indices: Array) -> Array:
        if sparse.issparse(self.rows) or self.rows.shape[1] < _COMPILED_COLUMNS:
            return _lengths(queries, np.arange(len(indices))[:, None], self.rows, indices)
        from lsde.data.distances import measure

        return measure(queries, self.rows, indices)

    def between(self, i: Array, j: Array) -> Array:
        return _lengths(self.rows, i, self.rows, j)

    def to_listed(self, indices: Array) -> Array:
        return self._lengths_to(self.rows[: len(indices)], indices)

    def table(self) -> Array:
        """By products, which are far quicker and keep only about half the digits."""
        rows = self.rows if sparse.issparse(self.rows) else self.rows - self.rows[len(self) // 2]
        return euclidean_distances(rows)

    def gram(self, queries: Rows, indices: Array, distances: Array) -> Array:
        if sparse.issparse(self.rows):
            return super().gram(queries, indices, distances)
        n, k = indices.shape
        gram = np.empty((n, k, k))
        for block in slices(n, 200_000 // (k * self.rows.shape[1])):
            offsets = self.rows.take(indices[block], axis=0).astype(np.float64, copy=False)
            offsets -= queries[block, None]
            # The copy steers numpy from syrk, whose global lock stalls other threads, to gemm.
            np.matmul(offsets, offsets.mT.copy(), out=gram[block])
        return gram


def nearest_in_table(table: Array, k: int) -> tuple[Array, Array]:
    indices = least(table, k)
    return in_order(indices, np.take_along_axis(table, indices, 1))


def directions(rows: Rows, centred: bool) -> Rows:
    """Rows of unit length, however small they were."""
    if centred:
        rows = rows - rows.mean(axis=1, keepdims=True)
    # Scaling by a power of two changes no digit.
    exponents = np.frexp(np.ravel(dense(abs(rows).max(axis=1))).clip(1e-300))[1]
    return normalize(sparse.diags_array(np.ldexp(1.0, -exponents), format="csr") @ rows)
