"""As many evenly spread anchors as it takes to resolve all the rows of a surface."""

import numpy as np

from lsde.data.averaged import AveragedPoints
from lsde.exceptions import warn
from lsde.graph.counts import count_rows
from lsde.graph.edges import within_hops
from lsde.graph.farthest import nearest_of, spread
from lsde.graph.geometry import OVERVIEW
from lsde.graph.strays import within_reach
from lsde.graph.witness import Witnesses
from lsde.sample.anchor_graph import anchor_cap
from lsde.sample.anchors import Anchors
from lsde.sample.draw import sample_size
from lsde.sample.neighborhoods import Neighborhoods
from lsde.sample.source import Status

_BY_CHANCE = 0.005  # share of the cells that may look unresolved when none is
_MOST_PASSES = 10
_FIRST_ANCHORS = 2500  # at most, for landmarks; more are added only where they are needed


def anchors_for_landmarks(
    sample: Neighborhoods, n_landmarks: int | None, max_anchors: int | None
) -> Anchors:
    """Choose anchors for half the rows, within bounds, and at least four for each landmark."""
    cap = anchor_cap(max_anchors, n_landmarks)
    usual = np.clip(sample.n_samples // 2, OVERVIEW, _FIRST_ANCHORS)
    count = int(min(cap, max(usual, 4 * (n_landmarks or 0))))
    remedy = "Raise max_anchors" + ", or embed the data in pieces" * (max_anchors is None)
    return choose_anchors(sample, count, cap, remedy)


def anchors_for_every_row(sample: Neighborhoods) -> Anchors:
    """Choose all rows but the denser half of a large sample, which witness the others' edges."""
    n = len(sample.rows)
    return choose_anchors(
        sample, max(OVERVIEW, n // 2), n, "Give more rows, or embed the data in pieces"
    )


def choose_anchors(sample: Neighborhoods, count: int, cap: int, remedy: str) -> Anchors:
    """Start with ``count`` of the sample. Each pass over the rows shows which cells must be split.

    The ``remedy`` is for a warning, if the ``cap`` leaves folds unresolved.
    """
    source, search, near = sample.source, sample.search, sample.nearest()
    assert source is not None
    usable = np.flatnonzero(source.status[sample.rows] == Status.INLIER)
    usable = usable[search.sample(len(usable), sample_size(False, count))]
    pool, rows = sample.points.take(usable), sample.rows[usable]
    chosen = spread(pool, np.array([near.reach()[usable].argmin()]), np.arange(len(pool)), count)
    cover = max(2 * nearest_of(pool, chosen)[1].max(), np.median(near.reach()) / 1000)
    # Rows that are not averaged would bear out edges that run through the noise.
    is_averaged = isinstance(pool, AveragedPoints)
    X, counted = (pool.rows, None) if is_averaged else (source.X, source.inliers)
    unresolved = np.inf
    for passes in range(1, _MOST_PASSES + 1):
        anchors = pool.take(chosen := np.sort(chosen))
        counts, samples = count_rows(X, counted, anchors, cover, search.workers)
        witnesses = Witnesses.of(anchors, counts)
        # A few far rows are strays, unless they are all that the cell has.
        deep = np.flatnonzero(samples.uncovered >= counts.population.clip(1, 3))
        cells = np.union1d(witnesses.unresolved_cells(), deep)
        # In many dimensions some cells always look unresolved, and more anchors do not help.
        evident = np.union1d(witnesses.hollow, deep)
        if len(cells if len(cells) < unresolved / 2 else evident) <= _BY_CHANCE * len(chosen):
            break
        unresolved = len(cells)
        # A fold that shows in one cell is as near to those around it.
        around = np.flatnonzero(within_hops(len(chosen), witnesses.possible, 2)[cells].sum(axis=0))
        count = min(len(chosen) + len(cells) + len(around), cap)
        if count == len(chosen) or passes == _MOST_PASSES:
            warn_of_folds(witnesses, remedy)
            break
        drawn, before = samples.rows(around), rows[chosen]
        if is_averaged:
            drawn = rows[drawn]
        elif sample.sampled:
            pool, rows = source.gather(np.union1d(rows, drawn), search)
        kept, candidates = (np.flatnonzero(np.isin(rows, some)) for some in (before, drawn))
        chosen = spread(pool, kept, candidates, count) if len(candidates) else kept
    near = search.exactly().neighbors(anchors, sample.indices.shape[1])
    found = Anchors(anchors, rows[chosen], near, sample.geometry, search, source, counts=counts)
    return found.linking(within_reach(anchors, near))


def warn_of_folds(witnesses: Witnesses, remedy: str) -> None:
    if witnesses.folded:
        warn(
            "folds",
            f"{len(witnesses.population):,} anchors do not resolve the folds of the data: "
            f"{witnesses.hollow_share:.0%} of their edges cross empty space, so layers of the map "
            f"may stay tied together. {remedy}.",
        )
