"""The cells of the search by cells, which is an inverted-file index with exact re-ranking.

Dense rows are *reduced*: centred, scaled and projected on their principal axes, in single
precision. k-means then splits them into *cells*. A query *probes*, or scans, the few cells whose
means are nearest to it, and its best candidates are measured again in all columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from lsde.runtime.arrays import Array, slices
from lsde.runtime.threads import serial_blas

if TYPE_CHECKING:
    from lsde.neighbors.scan import Panels

# The rows in each matrix product with the axes. BLAS rounds a row according to the shape of the
# product and its position there, so every product has this shape. A lone query is padded to it.
PRODUCT_ROWS = 192
# Rows of fewer columns than this are reduced several products at a time, so that a block has about
# as many entries as one product of this width. That spends less time in Python.
_BLOCK_COLUMNS = 1000
# The largest offset from the centre, in units of the data's spread, that is kept in single
# precision. Sums of squares of such values stay below that type's limit of 3e38.
LARGEST_SINGLE = 1e15

# The rows of the random sample that gives the centre, the unit and the axes. More cost time, and
# the axes need not be exact, as candidates are measured again.
_SAMPLE_ROWS = 2000
# The most rows of that sample whose median is the centre. It needs only to lie among the data.
_CENTRING_ROWS = 100
# The largest offset, in the cells' units, that counts when the axes are found. It limits the pull
# of a far row on them.
_LARGEST_FOR_AXES = 100
# The rounds of subspace iteration. The last few axes may stay mixed with the next, harmlessly.
_AXIS_ROUNDS = 3

# The least mean number of rows in a cell. Smaller cells are quicker to scan, but more of them must
# be ranked for each query, and more must be probed.
_CELL_ROWS = 256
# The mean number of rows in a cell over the square root of n, where that is more. Among very many
# rows, choosing which cells to probe would otherwise cost most.
_CELL_ROWS_PER_ROOT = 0.5
# The random rows for each cell that k-means sees, and its rounds. More of either would make tighter
# cells and a slower start. Loose cells cost only time, as the number of probes is set by a check.
_TRAINING_ROWS_PER_CELL = 32
_KMEANS_ROUNDS = 4


@dataclass(frozen=True)
class Cells:
    """The reduction of the rows, the cells' means and the width of the search.

    This is all that a search needs besides the rows, so a saved model answers as it did.
    """

    centre: Array
    unit: float  # that offsets from the centre are divided by
    axes: Array | None  # (columns, width), or None if the columns themselves are few enough
    means: Array  # (cells, width), in reduced coordinates
    probes: int  # the number of cells that a query scans
    surplus: int  # about how many candidates it measures in all columns, for each neighbour wanted

    @classmethod
    @serial_blas()  # so that threads cannot change a digit
    def of(cls, rows: Array, width: int, seed: int) -> "Cells":
        """Find at most ``width`` axes for the rows, and cells on those by k-means.

        ``probes`` and ``surplus`` are left at 1, for the caller to set.
        """
        n = len(rows)
        rng = np.random.default_rng(seed)
        sample = rows[np.sort(rng.permutation(n)[:_SAMPLE_ROWS])].astype(np.float64)
        centre, unit = _centre_and_unit(sample)
        cells = cls(centre, unit, axes=None, means=np.zeros((0, 0)), probes=1, surplus=1)
        if rows.shape[1] > width:
            offsets = cells.reduce(sample).clip(-_LARGEST_FOR_AXES, _LARGEST_FOR_AXES)
            cells = replace(cells, axes=_leading_axes(offsets - offsets.mean(axis=0), width, rng))

        cell_rows = max(_CELL_ROWS, int(_CELL_ROWS_PER_ROOT * np.sqrt(n)))
        count = max(1, n // cell_rows)
        training = cells.reduce(rows[rng.permutation(n)[: _TRAINING_ROWS_PER_CELL * count]])
        cells = replace(cells, means=training[:count])
        for _ in range(_KMEANS_ROUNDS):
            cells = replace(cells, means=_group_means(training, cells.assign(training)))
        return cells

    def reduce(self, rows: Array) -> Array:
        """Return the rows centred, scaled and projected on the axes, in single precision."""
        width = rows.shape[1] if self.axes is None else self.axes.shape[1]
        reduced = np.empty((len(rows), width), np.float32)
        block_rows = PRODUCT_ROWS * max(1, _BLOCK_COLUMNS // rows.shape[1])
        for block in slices(len(rows), block_rows):
            offsets = _scaled_offsets(rows[block], self.centre, self.unit)
            reduced[block] = offsets if self.axes is None else _project(offsets, self.axes)
        return reduced

    def nearest(self, reduced: Array, count: int) -> Array:
        """Return the ``count`` nearest cells of each reduced row. Only the first is in order."""
        only_cell = np.zeros((len(reduced), 1), int)
        return self._panels_of_means.nearest(reduced, only_cell, count)

    def assign(self, reduced: Array) -> Array:
        """Return the cell that each reduced row belongs to, which is the nearest."""
        return self.nearest(reduced, 1)[:, 0]

    @cached_property
    def _panels_of_means(self) -> "Panels":
        """The means, laid out for scanning as if they were the rows of one cell at the origin."""
        from lsde.neighbors.scan import Panels

        return Panels.of(self.means, np.zeros(len(self.means), int), np.zeros_like(self.means[:1]))


def _centre_and_unit(sample: Array) -> tuple[Array, float]:
    """Return the centre of some rows, and a typical row's greatest offset from it in any column.

    Both are medians, which one far row cannot drag away.
    """
    stride = len(sample) // _CENTRING_ROWS + 1
    centre = np.median(sample[::stride], axis=0)
    sizes = np.abs(sample - centre).max(axis=1)
    return centre, float(np.median(sizes)) or float(sizes.max()) or 1.0


def _scaled_offsets(rows: Array, centre: Array, unit: float) -> Array:
    """Return ``(rows - centre) / unit`` in single precision.

    Rows of a narrow type never pass through double precision, which would take most of the time.
    """
    dtype = np.result_type(rows.dtype, np.float32)
    with np.errstate(over="ignore"):
        offsets = np.subtract(rows, centre.astype(dtype), dtype=dtype)
        offsets /= dtype.type(unit)
    if rows.dtype != np.uint8:
        offsets.clip(-LARGEST_SINGLE, LARGEST_SINGLE, out=offsets)
    return offsets.astype(np.float32, copy=False)


def _project(rows: Array, axes: Array) -> Array:
    """Return ``rows @ axes``, computed in products of exactly ``PRODUCT_ROWS`` rows."""
    padding = -len(rows) % PRODUCT_ROWS
    batches = np.pad(rows, ((0, padding), (0, 0))).reshape(-1, PRODUCT_ROWS, rows.shape[1])
    return np.vstack(batches @ axes)[: len(rows)]


def _leading_axes(rows: Array, width: int, rng: np.random.Generator) -> Array:
    """Return ``width`` rough principal axes of centred rows, as columns, by subspace iteration."""
    axes = rng.standard_normal((rows.shape[1], width), np.float32)
    for _ in range(_AXIS_ROUNDS):
        axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
    return axes


def _group_means(rows: Array, labels: Array) -> Array:
    """Return the mean of the rows with each label. A label that no row has is left out."""
    groups = np.unique(labels, return_inverse=True)[1]
    weights = (1 / np.bincount(groups)[groups]).astype(np.float32)
    return sparse.csr_array((weights, (groups, np.arange(len(groups))))) @ rows
