"""Give every column of a table the same variance, whether it holds numbers or categories.

Nothing is centred, which changes no distance, and so sparse rows stay sparse. A categorical column
becomes zero, and an indicator for each of its categories follows the table's own columns.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsde.data import categories
from lsde.data.blocks import BlockFunction
from lsde.data.categories import BOOLEAN, Kinds, Names, categorical
from lsde.data.containers import computed, is_dask_array, is_dask_table
from lsde.data.conversion import as_floats
from lsde.data.frames import as_table
from lsde.data.passes import in_row_blocks
from lsde.runtime.arrays import Array, Rows, dense, row_width, slices
from lsde.runtime.workers import Workers

_CONSTANT = 1e-13  # a deviation, relative to the mean, that is only rounding
_BLOCK_ENTRIES = 1_000_000


class Summary(NamedTuple):
    """The moments of each column's finite values, and the counts of the categories."""

    counts: Array
    means: Array
    squares: Array  # of the offsets from the mean, summed
    levels: dict[int, Counter[float]]  # for each categorical column, by its position
    names: Names

    @classmethod
    def of(cls, rows: Rows, kinds: Kinds, names: Names) -> "Summary":
        """Summarise coded rows in memory."""
        parts = slices(rows.shape[0], _BLOCK_ENTRIES // row_width(rows))
        counts, means, squares = reduce(_pooled, (_moments(rows[part]) for part in parts))
        levels = {}
        for place in categorical(kinds):
            codes, frequencies = np.unique(rows[:, place], return_counts=True)
            levels[place] = Counter(dict(zip(codes.tolist(), frequencies.tolist())))
        return cls(counts, means, squares, levels, names)


def summarise(X: Any, kinds: Kinds, columns: Any) -> Summary | None:
    """Summarise any input in one pass, or return None if it has no rows."""
    task = kinds, columns
    if not (is_dask_table(X) or is_dask_array(X)):
        return _summary_of_block(task, computed(X))
    blocks = X.to_delayed() if is_dask_table(X) else in_row_blocks(X).to_delayed().ravel()
    return Workers(-1).reduce(_summary_of_block, _merged, task, list(blocks), "Scaling")


def _summary_of_block(task: tuple[Kinds, Any], block: Any) -> Summary | None:
    if not np.shape(block)[0]:
        return None
    kinds, columns = task
    table, names = categories.coded_with_names(block, kinds)
    summary = Summary.of(as_floats(as_table(table)), kinds, names)
    categories.refuse_too_many(summary.levels, columns)  # before they are sent anywhere
    return summary


def _merged(one: Summary | None, other: Summary | None) -> Summary | None:
    if one is None or other is None:
        return one or other
    levels = {place: counts + other.levels[place] for place, counts in one.levels.items()}
    return Summary(*_pooled(one[:3], other[:3]), levels, one.names | other.names)


Moments = tuple[Array, Array, Array]


def _moments(rows: Rows) -> Moments:
    if not sparse.issparse(rows):
        known = np.isfinite(rows)
        counts = known.sum(axis=0)
        means = rows.sum(axis=0, where=known, dtype=np.float64) / counts.clip(1)
        return counts, means, np.square(rows - means).sum(axis=0, where=known)
    (n, width), known = rows.shape, np.isfinite(rows.data)
    columns, values = rows.indices[known], rows.data[known].astype(np.float64)
    counts = n - np.bincount(rows.indices[~known], minlength=width)
    means = np.bincount(columns, values, width) / counts.clip(1)
    zeros = counts - np.bincount(columns, minlength=width)
    squares = np.bincount(columns, (values - means[columns]) ** 2, width) + zeros * means**2
    return counts, means, squares


def _pooled(one: Moments, other: Moments) -> Moments:
    """Combine the moments of two sets of rows (Chan, Golub and LeVeque, 1979)."""
    counts, step = one[0] + other[0], other[1] - one[1]
    share = other[0] / counts.clip(1)
    return counts, one[1] + share * step, one[2] + other[2] + one[0] * share * step**2


@dataclass(frozen=True)
class Scaling:
    """Takes coded rows to the columns that a model measures, and back."""

    kinds: Kinds
    deviations: Array  # that divide each column, or its indicators
    codes: dict[int, Array]  # of each categorical column's indicators, ascending
    names: Names

    @classmethod
    def of(cls, summary: Summary, kinds: Kinds) -> "Scaling":
        """A constant column keeps its units."""
        deviations = np.sqrt(summary.squares / summary.counts.clip(1))
        deviations[deviations <= _CONSTANT * np.abs(summary.means)] = 1
        for place, counts in summary.levels.items():
            shares = np.array(sorted(counts.values())) / counts.total()
            deviations[place] = np.sqrt(1 - (shares**2).sum()) or 1
        codes = {place: np.array(sorted(counts)) for place, counts in summary.levels.items()}
        names = {code: summary.names[code] for some in codes.values() for code in some.tolist()}
        return cls(kinds, deviations, codes, names)

    @classmethod
    def before_any_rows(cls, kinds: Kinds) -> "Scaling":
        """Return the scaling of an empty stream, which knows only what its columns hold."""
        return cls(kinds, np.zeros(0), dict.fromkeys(categorical(kinds), np.zeros(0)), {})

    @property
    def origins(self) -> Array:
        """For each scaled column, the position of the table's column that it comes from."""
        repeated = (np.full(len(codes), place) for place, codes in self.codes.items())
        return np.concatenate([np.arange(len(self.deviations)), *repeated])

    def __call__(self, rows: Rows) -> Rows:
        """Scale coded rows, in memory or lazily. An unseen category sets no indicator."""
        if is_dask_array(rows):
            chunks = rows.chunks[0], (len(self.origins),)
            return rows.map_blocks(self.__call__, chunks=chunks, meta=np.empty((0, 0)))
        if sparse.issparse(rows):
            scaled = sparse.csr_array(rows, dtype=np.float64, copy=True)
            scaled.data /= self.deviations[scaled.indices]
            return scaled
        scaled = np.zeros((len(rows), len(self.origins)))
        np.divide(rows, self.deviations, out=scaled[:, : rows.shape[1]])
        for place, codes, indicators in self._indicators(scaled):
            scaled[:, place] = 0
            indicators[:] = (rows[:, place, None] == codes) / self.deviations[place]
        return scaled

    def undone(self, scaled: Rows, columns: Any) -> Any:
        """Return scaled rows in the table's units: a frame, if any column is not of numbers.

        A blend of categories or of booleans becomes the one that has most weight.
        """
        scaled = dense(scaled)
        rows = scaled[:, : len(self.deviations)] * self.deviations
        if not self.codes and BOOLEAN not in self.kinds:
            return rows
        import pandas as pd

        table = pd.DataFrame(rows, columns=columns)
        for place in np.flatnonzero(np.equal(self.kinds, BOOLEAN)).tolist():
            table.isetitem(place, rows[:, place] > 0.5)
        for place, codes, indicators in self._indicators(scaled):
            values = [self.names[code] for code in codes[indicators.argmax(axis=1)].tolist()]
            table.isetitem(place, values)
        return table

    def unweighted(self) -> "Scaling":
        """Return a copy that only makes the indicators."""
        return replace(self, deviations=np.ones_like(self.deviations))

    def _indicators(self, scaled: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield each categorical column's position and codes, and a view of its indicators."""
        first = len(self.deviations)
        for place, codes in self.codes.items():
            yield place, codes, scaled[:, first : first + len(codes)]
            first += len(codes)


def learn_scaling(X: Any, columns: Any) -> Scaling:
    """Learn the scaling of input that has rows. Messages name its ``columns``, if it has any."""
    kinds = categories.kinds_of(X)
    summary = summarise(X, kinds, columns)
    assert summary is not None
    categories.refuse_too_many(summary.levels, columns)
    return Scaling.of(summary, kinds)


def of_scaled_rows(function: BlockFunction, scaling: Scaling) -> BlockFunction:
    """Return a function that scales each block before it passes it to this one."""

    def scaled(shared: Any, block: Rows) -> Array:
        return function(shared, scaling(block))

    scaled.__name__ = function.__name__  # of its Dask tasks
    return scaled
