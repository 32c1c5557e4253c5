"""Points that are searched by cells, as widely as a check against exact search demands.

``cell_index`` describes the method. It can lose a true neighbour in two ways: the axes may rank it
too low to be a candidate, or it may lie in a cell that is not probed. When an index is built, a few
rows are searched in every cell, with many more candidates. Axes, candidates and probes are then
added until the search would find nearly all of their neighbours. The share found is the *recall*.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.exact_index import SELECTION_COST
from lsde.data.points import EuclideanPoints
from lsde.exceptions import warn
from lsde.neighbors.cell_index import PRODUCT_ROWS, Cells
from lsde.runtime.arrays import Array, Rows, narrowest_array, slices
from lsde.runtime.workers import Workers

if TYPE_CHECKING:
    from lsde.neighbors.scan import Panels

# The recall that any inexact search must reach. A higher one costs more candidates and probes, and
# a lower one lets the map misplace more rows.
TARGET_RECALL = 0.965
# The rows on which that recall is checked. Each costs about as much as an exact query.
CHECKED_ROWS = 128
# The neighbours of each such row that the check of an index looks for, as many as a layout uses.
_CHECKED_NEIGHBORS = 15
# The candidates that a unit of ``Cells.surplus`` stands for: those neighbours and the row itself.
_SURPLUS_UNIT = _CHECKED_NEIGHBORS + 1
# The surplus with which the check searches. It is well above that of any search, so the check sees
# the neighbours that a search would miss.
_CHECKED_SURPLUS = 24
# The check's surplus if the rows keep all their columns. Then only rounding can misrank them.
_CHECKED_SURPLUS_WITHOUT_AXES = 2

# The multiply-adds of an exact search, by ``exact_search_cost``, past which an index is built.
# Below that, an exact search is quick enough that the index and its check gain little.
_WORTH_INDEXING = 3e9
# Rows of at most so many columns are never indexed, as a k-d tree is quicker there.
_FEW_COLUMNS = 4
# The largest share of the rows that the check may take, or it would be much of an exact search.
_MOST_CHECKED_SHARE = 0.25


# The principal axes that are tried first. The time of a scan is proportional to them, and with
# fewer, more candidates must be measured in all columns.
_FIRST_AXES = 96
# The largest surplus of candidates that may make up for what the axes lose. Past it, more axes are
# taken instead, since each candidate is measured in all columns.
_MOST_SURPLUS = 8
# The factor by which the axes then grow. Each try builds the whole index again.
_AXES_GROWTH = 3

# The fewest cells that a query scans, even if the few rows of the check would do with fewer.
_FEWEST_PROBES = 6
# The multiply-adds of a search of all rows, up to which more cells are probed than the check asks
# for. So little work is hardly noticed, and it finds more neighbours.
_CHEAP_WORK = 1e9
# The multiply-adds of a search of all rows, past which no more cells are probed, and a warning
# gives the recall. It bounds the time spent on data whose neighbours are scattered over all cells.
_MOST_WORK = 1e13

# The rows that one task reduces and assigns to cells, about 4,000. They make whole products, so the
# cut into tasks cannot change a digit.
_TASK_ROWS = 21 * PRODUCT_ROWS
# The median distance between two unit rows above which they are kept in single precision. Its
# rounding is nothing beside such an angle, but would swamp the angles of nearly parallel rows.
_WIDE_ANGLE = 0.1
# The powers of ten by which the cells' unit may differ from 1, if reduced rows in the data's units
# are to stay in single precision. That leaves the type room for their squares.
_SINGLE_DECADES = 3


class _Assignment(NamedTuple):
    """The part of an index that is slow to make."""

    reduced: Array  # the rows on the axes
    labels: Array  # the cell of each row


class _Index(NamedTuple):
    """The rows of a point set, filed under their cells."""

    reduced: Array  # the rows on the axes
    labels: Array  # the cell of each row
    order: Array  # the indices of the rows, cell by cell
    panels: "Panels"

    @classmethod
    def of(cls, assignment: _Assignment, cells: Cells) -> "_Index":
        from lsde.neighbors.scan import Panels

        reduced, labels = assignment
        panels = Panels.of(reduced, labels, cells.means)
        return cls(reduced, labels, panels.members[panels.members >= 0], panels)

    @property
    def assignment(self) -> _Assignment:
        return _Assignment(self.reduced, self.labels)


@dataclass(frozen=True)
class IndexedPoints(EuclideanPoints):
    """Dense points that are searched by cells. What ``take`` gives is plain ``EuclideanPoints``.

    The rows are held in the narrowest type that loses nothing, except that unit rows are usually
    rounded to single precision.

    The index is derived from the rows and the cells, so it is no field and is never saved. Two
    caches are kept in ``vars(self)``, which a frozen class leaves writable and ``replace`` does not
    copy: "_built_index", and "_given_assignment", from which that index can be built quickly.
    """

    cells: Cells = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        # The assignment travels to workers. The panels are as large again, and quick to make there.
        caches = {}
        if "_built_index" in vars(self):
            caches["_given_assignment"] = self.index().assignment
        return IndexedPoints, (self.rows, self.spherical, self.centred, self.cells), caches

    def index(self, workers: Workers | None = None) -> _Index:
        """Return the index, which is built on these ``workers`` if this is its first use."""
        caches = vars(self)
        if "_built_index" not in caches:
            assignment = caches.get("_given_assignment") or self._assign_all(workers or Workers(1))
            caches["_built_index"] = _Index.of(assignment, self.cells)
        return caches["_built_index"]

    def _assign_all(self, workers: Workers) -> _Assignment:
        """Reduce every row and find its cell, in parallel."""
        blocks = [self.rows[block] for block in slices(len(self), _TASK_ROWS)]
        parts = workers.map(_assign_block, self.cells, blocks, "Indexing")
        return _Assignment(
            np.concatenate([part.reduced for part in parts]),
            np.concatenate([part.labels for part in parts]),
        )

    def with_search_width(self, probes: int, surplus: int) -> "IndexedPoints":
        """Return points that share this index, with these values for the fields of ``Cells``."""
        points = replace(self, cells=replace(self.cells, probes=probes, surplus=surplus))
        vars(points)["_built_index"] = self.index()
        return points

    def of_rows(self, rows: Rows, numbers: Array) -> Any:
        """Return plain ``EuclideanPoints`` of these rows, in double precision."""
        return EuclideanPoints(rows.astype(np.float64, copy=False), self.spherical, self.centred)

    def take(self, indices: Array) -> Any:
        return self.of_rows(self.rows[indices], indices)

    def take_most(self, kept: Array) -> "IndexedPoints":
        """Return only the points ``kept``, in the cells that were made from all of them."""
        reduced, labels = vars(self).get("_given_assignment") or self.index().assignment
        occupied, new_labels = np.unique(labels[kept], return_inverse=True)
        cells = replace(self.cells, means=self.cells.means[occupied])
        points = replace(self, rows=self.rows[kept], cells=cells)
        assignment = _Assignment(reduced[kept], new_labels.astype(labels.dtype))
        vars(points)["_given_assignment"] = assignment
        return points

    def extend(self, rows: Rows) -> "IndexedPoints":
        """Return these points followed by new rows, which join the existing cells.

        The index must equal, to the last digit, the one that a loaded model would build. So each
        row must be reduced at the position in its product that its index gives it.
        """
        points = replace(self, rows=np.vstack([self.rows, narrowest_array(rows)]))
        if "_given_assignment" in vars(self):
            # Rows may have been removed since the others were reduced, so all are reduced anew.
            return points
        old = self.index()
        overlap = len(self) % PRODUCT_ROWS  # the old rows in the product that the new ones complete
        tail = _assign_block(self.cells, points.rows[len(self) - overlap :])
        assignment = _Assignment(
            np.vstack([old.reduced, tail.reduced[overlap:]]),
            np.append(old.labels, tail.labels[overlap:]),
        )
        vars(points)["_built_index"] = _Index.of(assignment, self.cells)
        return points

    def merge(self, firsts: Array, groups: Array) -> "IndexedPoints":
        """Return the first point of each group of duplicates, with the same cells."""
        return replace(self, rows=self.rows[firsts])

    def blend(self, weights: sparse.csr_array) -> Array:
        """Return ``weights @ rows``, converting to double precision only the rows that it uses."""
        used = np.unique(weights.indices)
        return weights[:, used] @ self.rows[used]

    def on_search_axes(self) -> EuclideanPoints:
        """Return the points on the axes of the search, in the data's units."""
        fits_single = abs(np.log10(self.cells.unit)) < _SINGLE_DECADES
        dtype = np.float32 if fits_single else np.float64
        return EuclideanPoints(self.index().reduced * dtype(self.cells.unit))

    def search_cost(self) -> float:
        """Return 0, as no other method of search need be weighed against the cells."""
        return 0.0

    def nearest(self, queries: Rows, k: int) -> tuple[Array, Array]:
        """Return the indices and distances of the k nearest that the search finds, in order."""
        return self._search(queries, self.cells.reduce(queries), k)

    def nearest_to_own(self, which: Array, k: int) -> tuple[Array, Array]:
        """Return the k nearest to the points ``which``, counting each point itself."""
        return self._search(self.rows[which], self.index().reduced[which], k)

    def _search(self, queries: Array, reduced: Array, k: int) -> tuple[Array, Array]:
        """Find candidates for the ``reduced`` queries, and keep the k nearest in all columns."""
        from lsde.data.compiled_search import measure_listed_rows, select_least_differences

        candidates = self._candidates(reduced, k)
        candidates.sort(axis=1)  # so that ties go to the lower index
        # The least of zero less the negated distances are the least distances.
        zeros = np.zeros(candidates.shape[1])
        best, distances = select_least_differences(
            zeros, -measure_listed_rows(queries, self.rows, candidates), k
        )
        return np.take_along_axis(candidates, best, 1).astype(np.intp), distances

    def _candidates(self, reduced: Array, k: int) -> Array:
        """Return at least k candidates for each reduced query. The list may be padded with -1."""
        cells = self.cells
        panels = self.index().panels
        count = k + _SURPLUS_UNIT * (cells.surplus - 1)
        probed = cells.nearest(reduced, min(cells.probes, len(cells.means)))
        candidates = panels.nearest(reduced, probed, count)
        has_too_few = candidates[:, k - 1] < 0  # the cells that it probed were tiny
        if has_too_few.any():
            every_cell = _every_cell(cells, has_too_few.sum())
            candidates[has_too_few] = panels.nearest(reduced[has_too_few], every_cell, count)
        return candidates


def _assign_block(cells: Cells, rows: Array) -> _Assignment:
    reduced = cells.reduce(rows)
    return _Assignment(reduced, cells.assign(reduced))


def _every_cell(cells: Cells, queries: int) -> Array:
    """Return a row that lists all the cells, for each of so many queries."""
    return np.tile(np.arange(len(cells.means)), (queries, 1))


def exact_search_cost(n: int, columns: int) -> int:
    """Return the cost, in multiply-adds, of finding the neighbours of n rows by brute force."""
    return n**2 * (columns + SELECTION_COST)


def is_worth_indexing(n: int, columns: int) -> bool:
    """Return whether so many dense rows are better searched by cells than exactly."""
    return (
        columns > _FEW_COLUMNS
        and _MOST_CHECKED_SHARE * n > CHECKED_ROWS
        and exact_search_cost(n, columns) > _WORTH_INDEXING
    )


def build_index(
    rows: Array, spherical: bool, centred: bool, seed: int, workers: Workers
) -> IndexedPoints:
    """Copy dense rows into a point set whose search finds nearly all of their neighbours.

    ``spherical`` and ``centred`` are the fields of ``EuclideanPoints``. If the recall that is
    wanted would cost too much, a warning gives the one that is reached.
    """
    checked = np.random.default_rng(seed).permutation(len(rows))[:CHECKED_ROWS]
    if spherical and _typical_distance(rows[checked]) > _WIDE_ANGLE:
        rows = rows.astype(np.float32, order="C")  # which halves the model
    else:
        rows = narrowest_array(rows, workers.threads)

    width = _FIRST_AXES
    while True:
        points = IndexedPoints(rows, spherical, centred, Cells.of(rows, width, seed))
        points.index(workers)
        candidate_ranks, cell_ranks = _ranks_of_true_neighbors(points, checked)
        surplus = _needed_surplus(candidate_ranks)
        if surplus <= _MOST_SURPLUS or width >= rows.shape[1]:
            break
        width *= _AXES_GROWTH

    # recalls[p - 1] is the share of the true neighbours that a search with p probes would find.
    is_candidate = candidate_ranks < surplus * _SURPLUS_UNIT
    found_by_rank = np.bincount(cell_ranks[is_candidate], minlength=len(points.cells.means))
    recalls = found_by_rank.cumsum() / cell_ranks.size
    probes = _choose_probes(recalls, full_work=len(rows) * points.index().reduced.size)
    if recalls[probes - 1] < TARGET_RECALL:
        warn_of_recall(recalls[probes - 1])
    return points.with_search_width(probes, surplus)


def _typical_distance(shuffled_rows: Array) -> float:
    """Return the median distance between consecutive rows, which are in random order."""
    return np.median(np.linalg.norm(np.diff(shuffled_rows, axis=0), axis=1))


def _ranks_of_true_neighbors(points: IndexedPoints, checked: Array) -> tuple[Array, Array]:
    """Return how far down a search must go to find each true neighbour of the ``checked`` points.

    Both arrays are (checked points, neighbours). The first has the neighbour's rank by distance on
    the axes, and the second the rank of its cell among all cells, both counted from 0.

    The true neighbours are taken to be the nearest of many candidates from every cell. If the axes
    hid any others, the ranks of these would be spread over all the candidates, and would show it.
    """
    from lsde.data.compiled_search import measure_listed_rows

    index = points.index()
    cells = points.cells
    queries = index.reduced[checked]
    means = cells.means.astype(np.float32, order="C")
    cells_in_order = measure_listed_rows(queries, means, _every_cell(cells, len(checked))).argsort(
        axis=1
    )

    surplus = _CHECKED_SURPLUS_WITHOUT_AXES if cells.axes is None else _CHECKED_SURPLUS
    candidates = index.panels.nearest(queries, cells_in_order, surplus * _SURPLUS_UNIT)
    order_on_axes = measure_listed_rows(queries, index.reduced, candidates).argsort(
        axis=1, kind="stable"
    )
    candidates = np.take_along_axis(candidates, order_on_axes, 1)

    true_distances = measure_listed_rows(points.rows[checked], points.rows, candidates)
    true_order = true_distances.argsort(axis=1, kind="stable")
    candidate_ranks = true_order[:, 1 : _CHECKED_NEIGHBORS + 1]  # the nearest is the point itself
    true_neighbors = np.take_along_axis(candidates, candidate_ranks, 1)
    rank_of_cell = cells_in_order.argsort(axis=1)
    return candidate_ranks, np.take_along_axis(rank_of_cell, index.labels[true_neighbors], 1)


def _needed_surplus(candidate_ranks: Array) -> int:
    """Return the surplus at which the axes cause at most half of the misses that are allowed.

    The other half is left for the cells that are not probed.
    """
    deepest_rank = int(np.quantile(candidate_ranks, (1 + TARGET_RECALL) / 2))
    return 1 + deepest_rank // _SURPLUS_UNIT


def _choose_probes(recalls: Array, full_work: int) -> int:
    """Return how many cells a query is to scan, given the recall with 1, 2, ... of them.

    ``full_work`` is the multiply-adds of a search in which every row scans every cell.
    """
    cell_count = len(recalls)
    needed = 1 + int((recalls < TARGET_RECALL).sum())
    cheap = int(_CHEAP_WORK / full_work * cell_count)
    affordable = int(_MOST_WORK / full_work * cell_count)
    wanted = min(max(needed, cheap), affordable)
    return min(max(wanted, _FEWEST_PROBES), cell_count)


def warn_of_recall(recall: float) -> None:
    """Warn that an inexact search finds only this share of the true neighbours."""
    warn(
        "search_recall",
        f"The neighbour search finds only about {recall:.0%} of the true neighbours, so the "
        "map may misplace some rows. Pass neighbor_search='exact' to find them all, slowly.",
    )
