"""The search of many dense rows, cell by cell.

The rows are put on their principal axes and split into cells by k-means. A query scans the few
cells nearest to it, and its best candidates are then measured in all columns.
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

PRODUCT_ROWS = 192
_SPANNING = 2000  # rows that find the axes
_CELL_ROWS = 256  # or more among very many rows, where choosing the cells would cost most
_TRAINING, _ROUNDS = 32, 4  # k-means sees this many rows for each cell, so many times


@dataclass(frozen=True)
class Cells:
    """All that a search needs besides the rows, so that a saved model answers as it did."""

    centre: Array
    unit: float
    axes: Array | None  # None if the columns themselves are few enough
    means: Array  # of the cells, on the axes
    probes: int  # cells that a query scans
    surplus: int  # candidates that it measures for each neighbour wanted

    @classmethod
    @serial_blas()  # so that threads cannot change a digit
    def of(cls, rows: Array, width: int, seed: int) -> "Cells":
        n, rng = len(rows), np.random.default_rng(seed)
        some = rows[np.sort(rng.permutation(n)[:_SPANNING])].astype(np.float64)
        # Medians, which one far row cannot drag away.
        centre = np.median(some[:: len(some) // 100 + 1], axis=0)
        sizes = np.abs(some - centre).max(axis=1)
        unit = float(np.median(sizes)) or float(sizes.max()) or 1.0
        cells = cls(centre, unit, None, np.zeros((0, 0)), 1, 1)
        if rows.shape[1] > width:
            offsets = cells.reduce(some).clip(-100, 100)
            cells = replace(cells, axes=_leading_axes(offsets - offsets.mean(axis=0), width, rng))
        count = max(1, n // max(_CELL_ROWS, int(np.sqrt(n) / 2)))
        training = cells.reduce(rows[rng.permutation(n)[: _TRAINING * count]])
        cells = replace(cells, means=training[:count])
        for _ in range(_ROUNDS):
            own = np.unique(cells.nearest(training, 1)[:, 0], return_inverse=True)[1]
            shares = (1 / np.bincount(own)[own]).astype(np.float32)
            cells = replace(
                cells, means=sparse.csr_array((shares, (own, np.arange(len(own))))) @ training
            )
        return cells

    def reduce(self, rows: Array) -> Array:
        """On the axes, in single precision."""
        width = rows.shape[1] if self.axes is None else self.axes.shape[1]
        reduced = np.empty((len(rows), width), np.float32)
        for block in slices(len(rows), PRODUCT_ROWS * max(1, 1000 // rows.shape[1])):
            single = single_offsets(rows[block], self.centre, self.unit)
            if self.axes is not None:
                # BLAS rounds a row by its place in the product, so products have one shape.
                whole = np.pad(single, ((0, -len(single) % PRODUCT_ROWS), (0, 0)))
                single = np.vstack(whole.reshape(-1, PRODUCT_ROWS, whole.shape[1]) @ self.axes)[
                    : len(single)
                ]
            reduced[block] = single
        return reduced

    def nearest(self, reduced: Array, count: int) -> Array:
        """The cells nearest to these rows, the very nearest first."""
        return self._panels.nearest(reduced, np.zeros((len(reduced), 1), int), count)

    @cached_property
    def _panels(self) -> "Panels":
        from lsde.neighbors.scan import Panels

        return Panels.of(self.means, np.zeros(len(self.means), int), np.zeros_like(self.means[:1]))


def single_offsets(rows: Array, centre: Array, unit: float) -> Array:
    """Narrow rows never pass through double precision, which would take most of the time."""
    kind = np.result_type(rows.dtype, np.float32)
    with np.errstate(over="ignore"):
        offsets = np.subtract(rows, centre.astype(kind), dtype=kind)
        offsets /= kind.type(unit)
    if rows.dtype != np.uint8:
        offsets.clip(-1e15, 1e15, out=offsets)
    return offsets.astype(np.float32, copy=False)


def _leading_axes(rows: Array, width: int, rng: np.random.Generator) -> Array:
    """By subspace iteration. The last few may be mixed with the next, which does no harm."""
    axes = rng.standard_normal((rows.shape[1], width), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(rows.T @ (rows @ axes))[0]
    return axes
