"""Points that are searched by cells, as widely as a check against exact search demands."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.points import EuclideanPoints
from lsde.exceptions import warn
from lsde.neighbors.cell_index import PRODUCT_ROWS, Cells
from lsde.runtime.arrays import Array, Rows, narrowest, slices
from lsde.runtime.workers import Workers

_WORTH_INDEXING = 3e9  # rows^2 x (columns + 50)
_FEW_COLUMNS = 4  # in which a k-d tree is quicker
_AXES = 96
_PROBES = 6  # the fewest cells that a query scans
_FREE = 1e9  # multiply-adds in all, up to which it scans more
CHECKED, _NEAREST, RECALL = 128, 15, 0.965  # rows, their neighbours, and the share to be found
# Candidates for each neighbour: the most in a search, and those in its check.
_MOST_SURPLUS, _CHECKED_SURPLUS = 8, 24
_MOST_WORK = 1e13  # multiply-adds, past which the search is widened no further
_BLOCK_ROWS = 21 * PRODUCT_ROWS
_WIDE_ANGLE = 0.1  # between directions, beside which the rounding of single precision is nothing
_SINGLE_DIGITS = 3  # units within so many powers of ten leave single precision room for squares


class _Index(NamedTuple):
    reduced: Array
    own: Array  # the cell of each row
    order: Array  # of the rows, by cell
    panels: Any


@dataclass(frozen=True)
class IndexedPoints(EuclideanPoints):
    """Points that are searched by cells. Any part of them is plain ``EuclideanPoints``.

    The rows are held in the narrowest type that loses nothing, and directions in single precision.
    """

    cells: Cells = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        # The panels are as large again as the reduced rows, and quick to make from them.
        built = {"_assigned": vars(self)["_filed"][:2]} if "_filed" in vars(self) else {}
        return IndexedPoints, (self.rows, self.spherical, self.centred, self.cells), built

    def index(self, workers: Workers | None = None) -> _Index:
        """It is built when first needed, and travels to workers, but is never saved."""
        if "_filed" not in vars(self) and "_assigned" in vars(self):
            self._file(*vars(self)["_assigned"])
        if "_filed" not in vars(self):
            blocks = [self.rows[block] for block in slices(len(self), _BLOCK_ROWS)]
            parts = (workers or Workers(1)).map(_file_block, self.cells, blocks, "Indexing")
            self._file(*map(np.concatenate, zip(*parts)))
        return vars(self)["_filed"]

    def _file(self, reduced: Array, own: Array) -> None:
        from lsde.neighbors.scan import Panels

        panels = Panels.of(reduced, own, self.cells.means)
        vars(self)["_filed"] = _Index(reduced, own, panels.members[panels.members >= 0], panels)

    def probing(self, probes: int, surplus: int) -> "IndexedPoints":
        points = replace(self, cells=replace(self.cells, probes=probes, surplus=surplus))
        vars(points)["_filed"] = self.index()
        return points

    def of_rows(self, rows: Rows, numbers: Array) -> Any:
        return EuclideanPoints(rows.astype(np.float64, copy=False), self.spherical, self.centred)

    def take(self, indices: Array) -> Any:
        return self.of_rows(self.rows[indices], indices)

    def narrowed(self, kept: Array) -> "IndexedPoints":
        """Return these points alone, in the cells that were made from all of them."""
        reduced, own = self._assignment()
        used, renumbered = np.unique(own[kept], return_inverse=True)
        cells = replace(self.cells, means=self.cells.means[used])
        points = replace(self, rows=self.rows[kept], cells=cells)
        vars(points)["_assigned"] = reduced[kept], renumbered.astype(own.dtype)
        return points

    def _assignment(self) -> tuple[Array, Array]:
        return vars(self).get("_assigned") or self.index()[:2]

    def extend(self, rows: Rows) -> "IndexedPoints":
        """The new rows join the same cells."""
        points = replace(self, rows=np.vstack([self.rows, narrowest(rows)]))
        # At the same places in their products as when the model is loaded, to the last digit.
        if "_assigned" in vars(self):  # they may have moved up
            return points
        before, ahead = self.index(), len(self) % PRODUCT_ROWS
        more = [part[ahead:] for part in _file_block(self.cells, points.rows[len(self) - ahead :])]
        points._file(np.vstack([before.reduced, more[0]]), np.append(before.own, more[1]))
        return points

    def merge(self, firsts: Array, groups: Array) -> "IndexedPoints":
        return replace(self, rows=self.rows[firsts])

    def blend(self, weights: sparse.csr_array) -> Array:
        return weights[:, used := np.unique(weights.indices)] @ self.rows[used]

    def in_brief(self) -> EuclideanPoints:
        kind = np.float32 if abs(np.log10(self.cells.unit)) < _SINGLE_DIGITS else np.float64
        return EuclideanPoints(self.index().reduced * kind(self.cells.unit))

    def search_cost(self) -> float:
        return 0.0

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        return self._nearest(queries, self.cells.reduce(queries), k)

    def nearest_to_own(self, which: Array, k: int) -> tuple[Array, Array]:
        return self._nearest(self.rows[which], self.index().reduced[which], k)

    def _nearest(self, queries: Array, reduced: Array, k: int) -> tuple[Array, Array]:
        from lsde.data.distances import measure
        from lsde.data.selection import least_excess

        cells, panels = self.cells, self.index().panels
        probes = min(cells.probes, len(cells.means))
        count = max(k, (_NEAREST + 1) * (cells.surplus - 1) + k)
        found = panels.nearest(reduced, cells.nearest(reduced, probes), count)
        if (short := found[:, k - 1] < 0).any():  # tiny cells
            everywhere = np.tile(np.arange(len(cells.means)), (short.sum(), 1))
            found[short] = panels.nearest(reduced[short], everywhere, count)
        found.sort(axis=1)  # so that ties go to the lower row
        places, distances = least_excess(np.zeros(count), -measure(queries, self.rows, found), k)
        return np.take_along_axis(found, places, 1).astype(np.intp), distances


def _file_block(cells: Cells, rows: Array) -> tuple[Array, Array]:
    return (reduced := cells.reduce(rows)), cells.nearest(reduced, 1)[:, 0]


def is_worth_indexing(n: int, columns: int) -> bool:
    return columns > _FEW_COLUMNS and n > 4 * CHECKED and n**2 * (columns + 50) > _WORTH_INDEXING


def indexed(
    rows: Array, spherical: bool, centred: bool, seed: int, workers: Workers
) -> IndexedPoints:
    """Copy rows into a point set whose search finds nearly all of their neighbours."""
    some = np.random.default_rng(seed).permutation(len(rows))[:CHECKED]
    if spherical and np.median(np.linalg.norm(np.diff(rows[some], axis=0), axis=1)) > _WIDE_ANGLE:
        rows = rows.astype(np.float32, order="C")  # which halves the model
    else:
        rows = narrowest(rows, workers.threads)
    width = _AXES
    while True:
        points = IndexedPoints(rows, spherical, centred, Cells.of(rows, width, seed))
        work = len(rows) * points.index(workers).reduced.size  # of a search in every cell
        by_axes, by_cells = _ranks_of_neighbors(points, some)
        # More candidates mend what the axes lose, up to a point.
        surplus = 1 + int(np.quantile(by_axes, (1 + RECALL) / 2)) // (_NEAREST + 1)
        if surplus <= _MOST_SURPLUS or width >= rows.shape[1]:
            break
        width *= 3
    count = len(points.cells.means)
    is_candidate = by_axes < surplus * (_NEAREST + 1)
    recalls = np.bincount(by_cells[is_candidate], minlength=count).cumsum() / by_cells.size
    needed = 1 + int((recalls < RECALL).sum())
    affordable = max(_PROBES, int(_MOST_WORK / work * count))
    probes = min(count, affordable, max(needed, _PROBES, int(_FREE / work * count)))
    if recalls[probes - 1] < RECALL:
        warn_of_recall(recalls[probes - 1])
    return points.probing(probes, surplus)


def _ranks_of_neighbors(points: IndexedPoints, some: Array) -> tuple[Array, Array]:
    """For the true neighbours of some points: their ranks on the axes, and those of their cells.

    They are taken to be the nearest of many candidates from every cell. If the axes hid any
    others, the ranks of these would be spread over all the candidates, and would show it.
    """
    from lsde.data.distances import measure

    (reduced, own, _, panels), means = points.index(), points.cells.means
    every_cell = np.tile(np.arange(len(means)), (len(some), 1))
    to_cells = measure(reduced[some], means.astype(np.float32, order="C"), every_cell)
    surplus = 2 if points.cells.axes is None else _CHECKED_SURPLUS
    found = panels.nearest(reduced[some], to_cells.argsort(axis=1), surplus * (_NEAREST + 1))
    on_the_axes = measure(reduced[some], reduced, found).argsort(axis=1, kind="stable")
    found = np.take_along_axis(found, on_the_axes, 1)
    in_all_columns = measure(points.rows[some], points.rows, found)
    by_axes = in_all_columns.argsort(axis=1, kind="stable")[:, 1 : _NEAREST + 1]
    cells = own[np.take_along_axis(found, by_axes, 1)]
    return by_axes, np.take_along_axis(to_cells.argsort(axis=1).argsort(axis=1), cells, 1)


def warn_of_recall(found: float) -> None:
    warn(
        "search_recall",
        f"The neighbour search finds only about {found:.0%} of the true neighbours, so the "
        "map may misplace some rows. Pass neighbor_search='exact' to find them all, slowly.",
    )
