"""Choose evenly spread anchors on a surface, as many as it takes to resolve its folds.

The first anchors are farthest points of the sample. Each has a *cell*, the rows that are nearest to
it, and each row is a *witness* that its two nearest anchors are adjacent. A pass over all rows then
shows which cells are *unresolved*:

- those with a *hollow* edge, one with no row near its middle, which may cross a fold;
- those that lie close to another cell, with no short path of witnessed edges between them;
- those with rows that are *uncovered*, far from every anchor, in a region that the sample missed.

Anchors are added around these cells, and the pass is repeated.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import AveragedPoints, Points
from lsde.exceptions import warn
from lsde.graph.counts import count_rows
from lsde.graph.edges import within_hops
from lsde.graph.farthest import add_farthest, nearest_chosen
from lsde.graph.geometry import OVERVIEW_POINTS
from lsde.graph.strays import all_but_far_strays
from lsde.graph.witness import Witnesses
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import ANCHORS_PER_LANDMARK, Anchors, anchor_cap
from lsde.sample.draw import sample_size
from lsde.sample.neighborhoods import Neighborhoods
from lsde.sample.source import Status

# The most anchors that a fit on landmarks starts with. More would resolve finer folds at once, but
# cost time and memory everywhere, while later passes add them only where they are needed.
_FIRST_ANCHORS = 2500
# The most passes, each of which reads every row.
_MOST_PASSES = 10
# The share of the cells that may look unresolved by chance when none is.
_CHANCE_SHARE = 0.005
# A pass has helped if it leaves less than this share of the unresolved cells of the pass before.
_PROGRESS_SHARE = 0.5
# A row is uncovered if it is this many times as far from the anchors as any row of the sample is.
_COVER_FACTOR = 2
# That distance is zero if every sampled row is an anchor. So it is at least the usual radius of a
# neighbourhood divided by this, and the anchors' own rows are covered in spite of rounding.
_COVER_FLOOR_DIVISOR = 1000
# The uncovered rows that make a cell unresolved. Fewer are strays, unless they are all that it has.
_UNCOVERED_ROWS = 3
# Cells within so many edges of an unresolved one get more anchors too, since a fold that shows in
# one cell is as near to those around it.
_REFINED_HOPS = 2


class _Pool(NamedTuple):
    """The points in memory that anchors are chosen from."""

    points: Points
    rows: Array  # their input row numbers

    def positions_of(self, rows: Array) -> Array:
        """Return the ascending positions of those of these input rows that are in the pool."""
        return np.flatnonzero(np.isin(self.rows, rows))


def anchors_for_landmarks(
    sample: Neighborhoods, n_landmarks: int | None, max_anchors: int | None
) -> Anchors:
    """Choose the anchors of a fit on landmarks, starting with half the rows, within bounds."""
    cap = anchor_cap(max_anchors, n_landmarks)
    usual = np.clip(sample.n_samples // 2, OVERVIEW_POINTS, _FIRST_ANCHORS)
    fewest = ANCHORS_PER_LANDMARK * (n_landmarks or 0)
    count = int(min(cap, max(usual, fewest)))
    remedy = "Raise max_anchors"
    if max_anchors is None:
        remedy += ", or embed the data in pieces"
    return choose_anchors(sample, count, cap, remedy)


def anchors_for_every_row(sample: Neighborhoods) -> Anchors:
    """Choose the anchors of a solve on every row.

    They start as all the rows of a small sample, or the more evenly spread half of a large one. The
    other half witness their edges.
    """
    n = len(sample.rows)
    count = max(OVERVIEW_POINTS, n // 2)
    return choose_anchors(sample, count, n, "Give more rows, or embed the data in pieces")


def choose_anchors(sample: Neighborhoods, count: int, cap: int, remedy: str) -> Anchors:
    """Spread ``count`` anchors over the sample, and add more, up to ``cap``, where they are needed.

    If folds are left unresolved, a warning says so and ends with the ``remedy``.
    """
    source = sample.source
    assert source is not None
    search = sample.search
    pool, chosen, cover_radius = _choose_first_anchors(sample, count)
    is_averaged = isinstance(pool.points, AveragedPoints)
    if is_averaged:  # rows that are not averaged would witness edges that run through the noise
        witness_rows = pool.points.rows
        witness_mask = None
    else:
        witness_rows = source.X
        witness_mask = source.inliers

    unresolved_before = np.inf
    for pass_number in range(1, _MOST_PASSES + 1):
        chosen = np.sort(chosen)
        points = pool.points.take(chosen)
        counts, rows_by_cell = count_rows(
            witness_rows, witness_mask, points, cover_radius, search.workers
        )
        witnesses = Witnesses.of(points, counts)
        enough_uncovered = counts.population.clip(1, _UNCOVERED_ROWS)
        uncovered_cells = np.flatnonzero(rows_by_cell.uncovered >= enough_uncovered)
        unresolved = np.union1d(witnesses.unresolved_cells(), uncovered_cells)

        if len(unresolved) < _PROGRESS_SHARE * unresolved_before:
            n_open = len(unresolved)
        else:
            # In many dimensions some cells always look unresolved, and more anchors do not help.
            # Then only the clear cases count.
            n_open = len(np.union1d(witnesses.hollow, uncovered_cells))
        if n_open <= _CHANCE_SHARE * len(chosen):
            break
        unresolved_before = len(unresolved)

        is_nearby = within_hops(len(chosen), witnesses.possible, _REFINED_HOPS)
        refined_cells = np.flatnonzero(is_nearby[unresolved].sum(axis=0))
        count = min(len(chosen) + len(unresolved) + len(refined_cells), cap)
        if count == len(chosen) or pass_number == _MOST_PASSES:
            _warn_of_folds(witnesses, remedy)
            break

        anchor_rows = pool.rows[chosen]
        candidate_rows = rows_by_cell.rows(refined_cells)
        if is_averaged:  # the witnesses were numbered by their positions in the pool
            candidate_rows = pool.rows[candidate_rows]
        elif sample.sampled:
            pool = _Pool(*source.points_of(np.union1d(pool.rows, candidate_rows), search))
        chosen = pool.positions_of(anchor_rows)
        candidates = pool.positions_of(candidate_rows)
        if len(candidates):
            chosen = add_farthest(pool.points, chosen, candidates, count)

    near = search.exactly().neighbors(points, sample.indices.shape[1])
    rows = pool.rows[chosen]
    anchors = Anchors(points, rows, near, sample.geometry, search, source, counts=counts)
    return anchors.split_off_strays(kept=all_but_far_strays(points, near))


def _choose_first_anchors(sample: Neighborhoods, count: int) -> tuple[_Pool, Array, float]:
    """Choose ``count`` of the sample's inliers by farthest-point sampling, from the most crowded.

    Return the pool of inliers, the anchors' positions in it, and the distance from the anchors past
    which a row is uncovered.
    """
    assert sample.source is not None
    inliers = np.flatnonzero(sample.source.status[sample.rows] == Status.INLIER)
    pool_size = sample_size(robust=False, n_landmarks=count)
    inliers = inliers[sample.search.sample(len(inliers), pool_size)]
    pool = _Pool(sample.points.take(inliers), sample.rows[inliers])

    radii = sample.nearest().reach()
    most_crowded = np.array([radii[inliers].argmin()])
    chosen = add_farthest(pool.points, most_crowded, np.arange(len(inliers)), count)
    to_anchors = nearest_chosen(pool.points, chosen)[1]
    cover_radius = max(_COVER_FACTOR * to_anchors.max(), np.median(radii) / _COVER_FLOOR_DIVISOR)
    return pool, chosen, cover_radius


def _warn_of_folds(witnesses: Witnesses, remedy: str) -> None:
    """Warn if more edges are hollow than chance explains."""
    if witnesses.folded:
        warn(
            "folds",
            f"{len(witnesses.population):,} anchors do not resolve the folds of the data: "
            f"{witnesses.hollow_share:.0%} of their edges cross empty space, so layers of the map "
            f"may stay tied together. {remedy}.",
        )
