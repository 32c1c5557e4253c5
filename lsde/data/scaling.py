"""Give every column of a table the same variance, for ``standardize=True``.

A column of numbers is divided by its standard deviation. It is not centred, as that changes no
distance, and so sparse rows stay sparse.

A categorical column arrives as *codes*, which are the hashes that ``categories`` gives its values.
It is set to zero, and a one-hot *indicator* for each of its categories is added after the table's
own columns. Together, its indicators vary as much as one column of numbers.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.blocks import BlockFunction
from lsde.data.categories import (
    BOOLEAN,
    CategoryNames,
    ColumnKinds,
    encode_with_names,
    find_categorical_columns,
    find_column_kinds,
    refuse_too_many_categories,
)
from lsde.data.containers import compute_if_lazy, is_dask_array, is_dask_table
from lsde.data.conversion import as_floats
from lsde.data.dask_passes import in_row_blocks
from lsde.data.frames import as_table
from lsde.exceptions import FarGroupsError
from lsde.runtime.arrays import Array, Rows, dense, row_width, slices
from lsde.runtime.workers import Workers

# A column is constant if its standard deviation is at most this share of its mean. So little is
# only rounding, which scaling would magnify into a column of noise.
_CONSTANT_DEVIATION = 1e-13
# The stored values whose moments are taken at a time, which bounds the temporary arrays.
_BLOCK_ENTRIES = 1_000_000


class Moments(NamedTuple):
    """The count, the mean and the scatter of the finite values in each column."""

    counts: Array
    means: Array
    squares: Array  # the sum of the squared offsets from the mean


class ColumnSummary(NamedTuple):
    """What a scaling needs to know about some rows. The summaries of two blocks can be merged."""

    moments: Moments
    # The number of rows with each code, for each categorical column, by that column's position.
    levels: dict[int, Counter[float]]
    names: CategoryNames

    @classmethod
    def of(cls, rows: Rows, kinds: ColumnKinds, names: CategoryNames) -> "ColumnSummary":
        """Summarise rows in memory whose categories are already codes."""
        parts = slices(rows.shape[0], _BLOCK_ENTRIES // row_width(rows))
        moments = reduce(_pool_moments, (_column_moments(rows[part]) for part in parts))
        levels = {}
        for position in find_categorical_columns(kinds):
            codes, frequencies = np.unique(rows[:, position], return_counts=True)
            levels[position] = Counter(dict(zip(codes.tolist(), frequencies.tolist())))
        return cls(moments, levels, names)


def summarise_columns(X: Any, kinds: ColumnKinds, columns: Any) -> ColumnSummary | None:
    """Summarise any input in one pass, or return None if it has no rows.

    ``columns`` holds the names of its columns, for errors, or is None.
    """
    shared = kinds, columns
    if is_dask_table(X):
        blocks = X.to_delayed()
    elif is_dask_array(X):
        blocks = in_row_blocks(X).to_delayed().ravel()
    else:
        return _summary_of_block(shared, compute_if_lazy(X))
    return Workers(-1).reduce(_summary_of_block, _merge_summaries, shared, list(blocks), "Scaling")


def _summary_of_block(shared: tuple[ColumnKinds, Any], block: Any) -> ColumnSummary | None:
    """Encode and summarise one block of the input, or return None if it has no rows."""
    if not np.shape(block)[0]:
        return None
    kinds, columns = shared
    table, names = encode_with_names(block, kinds)
    summary = ColumnSummary.of(as_floats(as_table(table)), kinds, names)
    refuse_too_many_categories(summary.levels, columns)  # before so many are sent to another worker
    return summary


def _merge_summaries(
    one: ColumnSummary | None, other: ColumnSummary | None
) -> ColumnSummary | None:
    if one is None:
        return other
    if other is None:
        return one
    levels = {position: counts + other.levels[position] for position, counts in one.levels.items()}
    return ColumnSummary(_pool_moments(one.moments, other.moments), levels, one.names | other.names)


def _column_moments(rows: Rows) -> Moments:
    if sparse.issparse(rows):
        return _sparse_column_moments(rows)
    is_finite = np.isfinite(rows)
    counts = is_finite.sum(axis=0)
    means = rows.sum(axis=0, where=is_finite, dtype=np.float64) / counts.clip(1)
    squares = np.square(rows - means).sum(axis=0, where=is_finite)
    return Moments(counts, means, squares)


def _sparse_column_moments(rows: sparse.csr_array) -> Moments:
    """Return the moments of sparse rows, in which the zeros that are not stored count too."""
    n, width = rows.shape
    is_finite = np.isfinite(rows.data)
    columns = rows.indices[is_finite]
    values = rows.data[is_finite].astype(np.float64)
    counts = n - np.bincount(rows.indices[~is_finite], minlength=width)
    means = np.bincount(columns, values, width) / counts.clip(1)
    n_unstored = counts - np.bincount(columns, minlength=width)
    stored_squares = np.bincount(columns, (values - means[columns]) ** 2, width)
    return Moments(counts, means, stored_squares + n_unstored * means**2)


def _pool_moments(one: Moments, other: Moments) -> Moments:
    """Combine the moments of two sets of rows (Chan, Golub and LeVeque, 1979)."""
    counts = one.counts + other.counts
    shift = other.means - one.means
    share_of_other = other.counts / counts.clip(1)
    means = one.means + share_of_other * shift
    squares = one.squares + other.squares + one.counts * share_of_other * shift**2
    return Moments(counts, means, squares)


@dataclass(frozen=True)
class Scaling:
    """The function that takes a table's encoded rows to the columns that a model measures."""

    kinds: ColumnKinds
    # The divisor of each of the table's columns, or of its indicators if it is categorical.
    deviations: Array
    # The ascending codes that have an indicator, for each categorical column, by its position.
    codes: dict[int, Array]
    names: CategoryNames

    @classmethod
    def of(cls, summary: ColumnSummary, kinds: ColumnKinds) -> "Scaling":
        """Return the scaling for the summarised rows. A constant column keeps its units."""
        moments = summary.moments
        deviations = np.sqrt(moments.squares / moments.counts.clip(1))
        deviations[deviations <= _CONSTANT_DEVIATION * np.abs(moments.means)] = 1
        codes = {}
        for position, counts in summary.levels.items():
            # Sorting keeps the order of the blocks from changing a digit of the sum.
            shares = np.array(sorted(counts.values())) / counts.total()
            variance_of_indicators = 1 - (shares**2).sum()
            deviations[position] = np.sqrt(variance_of_indicators) or 1
            codes[position] = np.array(sorted(counts))
        names = {code: summary.names[code] for own in codes.values() for code in own.tolist()}
        return cls(kinds, deviations, codes, names)

    @classmethod
    def before_any_rows(cls, kinds: ColumnKinds) -> "Scaling":
        """Return the scaling of an empty stream, which knows only the kinds of its columns."""
        return cls(
            kinds, np.zeros(0), dict.fromkeys(find_categorical_columns(kinds), np.zeros(0)), {}
        )

    @property
    def origins(self) -> Array:
        """For each scaled column, the position of the table's column that it comes from."""
        of_indicators = (np.full(len(codes), position) for position, codes in self.codes.items())
        return np.concatenate([np.arange(len(self.deviations)), *of_indicators])

    def __call__(self, rows: Rows) -> Rows:
        """Scale encoded rows, in memory or lazily. An unseen category sets no indicator."""
        if is_dask_array(rows):
            chunks = rows.chunks[0], (len(self.origins),)
            return rows.map_blocks(self.__call__, chunks=chunks, meta=np.empty((0, 0)))
        if sparse.issparse(rows):
            scaled = sparse.csr_array(rows, dtype=np.float64, copy=True)
            scaled.data /= self.deviations[scaled.indices]
            return scaled
        scaled = np.zeros((len(rows), len(self.origins)))
        np.divide(rows, self.deviations, out=scaled[:, : rows.shape[1]])
        for position, codes, indicators in self._indicators(scaled):
            scaled[:, position] = 0
            one_hot = rows[:, position, None] == codes
            indicators[:] = one_hot / self.deviations[position]
        return scaled

    def unscale(self, scaled: Rows, columns: Any) -> Any:
        """Return scaled rows in the table's own units.

        The result is an array, or a frame with these ``columns`` if any column holds categories or
        booleans. A blend of such values becomes the one that has most weight.
        """
        scaled = dense(scaled)
        rows = scaled[:, : len(self.deviations)] * self.deviations
        if not self.codes and BOOLEAN not in self.kinds:
            return rows
        import pandas as pd

        table = pd.DataFrame(rows, columns=columns)
        for position, kind in enumerate(self.kinds):
            if kind == BOOLEAN:
                table.isetitem(position, rows[:, position] > 0.5)
        for position, codes, indicators in self._indicators(scaled):
            heaviest = codes[indicators.argmax(axis=1)]
            table.isetitem(position, [self.names[code] for code in heaviest.tolist()])
        return table

    def unweighted(self) -> "Scaling":
        """Return a copy that makes the indicators but divides no column."""
        return replace(self, deviations=np.ones_like(self.deviations))

    def _indicators(self, scaled: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield each categorical column's position and codes, and a view of its indicators."""
        first = len(self.deviations)
        for position, codes in self.codes.items():
            yield position, codes, scaled[:, first : first + len(codes)]
            first += len(codes)


def learn_scaling(X: Any, columns: Any) -> Scaling:
    """Learn the scaling of an input, which must have rows.

    ``columns`` holds the names of its columns, for errors, or is None.
    """
    kinds = find_column_kinds(X)
    summary = summarise_columns(X, kinds, columns)
    assert summary is not None
    refuse_too_many_categories(summary.levels, columns)
    return Scaling.of(summary, kinds)


def with_scaled_input(function: BlockFunction, scaling: Scaling) -> BlockFunction:
    """Wrap a block function so that each block is scaled before the function sees it."""

    def wrapper(shared: Any, block: Rows) -> Array:
        return function(shared, scaling(block))

    wrapper.__name__ = function.__name__  # Dask tasks are named after it
    return wrapper


@contextmanager
def errors_in_input_units(scaling: Scaling | None) -> Iterator[None]:
    """Make an error about the scaled columns speak of the table's own column and units."""
    try:
        yield
    except FarGroupsError as error:
        if scaling is not None and isinstance(error.column, int):
            error.column = int(scaling.origins[error.column])
            error.usual *= scaling.deviations[error.column]
            error.far *= scaling.deviations[error.column]
        raise
