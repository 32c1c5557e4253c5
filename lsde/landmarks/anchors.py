"""As many anchors as it takes to resolve all the rows, and the graph among them."""

import numpy as np

from lsde.exceptions import warn
from lsde.fitting.sample import Sample, draw_sample, gather_points
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors
from lsde.graph.census import take_census
from lsde.graph.edges import within_hops
from lsde.graph.points import Metric
from lsde.graph.spreading import nearest_of, spread
from lsde.graph.witness import Witnesses
from lsde.landmarks.far_anchors import within_reach
from lsde.numerics.arrays import Array, Rows

FEWEST_ANCHORS = 1000  # unless there are fewer rows
_FIRST_ANCHORS = 2500  # at most; more are added only where they are needed
_ROWS_PER_ANCHOR = 2
_BY_CHANCE = 0.005  # share of the cells that may look unresolved when none is
_MOST_PASSES = 10


def choose_anchors(
    X: Rows, metric: Metric, sample: Sample, counted: Array | None, settings: Settings
) -> tuple[Anchors, Array]:
    """Start among the sample. Each pass over the rows then shows which cells must be split.

    Only the rows that the mask ``counted`` keeps become anchors and witness edges. The graph joins
    the anchors within reach, whose places are returned too.
    """
    usable = (
        np.arange(len(sample.rows)) if counted is None else np.flatnonzero(counted[sample.rows])
    )
    usable = usable[draw_sample(len(usable), settings)]
    pool, rows = sample.points.take(usable), sample.rows[usable]
    seed = np.array([sample.neighbors.reach()[usable].argmin()])
    chosen = spread(pool, seed, np.arange(len(pool)), _first_count(X.shape[0], settings))
    cover = max(2 * nearest_of(pool, chosen)[1].max(), np.median(sample.neighbors.reach()) / 1000)
    unresolved = np.inf
    for passes in range(1, _MOST_PASSES + 1):
        chosen = np.sort(chosen)
        anchors = pool.take(chosen)
        census, draw = take_census(X, counted, anchors, cover, settings.workers)
        witnesses = Witnesses.of(anchors, census)
        # A few far rows are strays, unless they are all that the cell has.
        deep = np.flatnonzero(draw.uncovered >= census.population.clip(1, 3))
        cells = np.union1d(witnesses.unresolved_cells(), deep)
        # In many dimensions some cells always look unresolved, and more anchors do not help.
        evident = np.union1d(witnesses.hollow, deep)
        if len(cells if len(cells) < unresolved / 2 else evident) <= _BY_CHANCE * len(chosen):
            break
        unresolved = len(cells)
        # A fold that shows in one cell is as near to those around it.
        around = np.flatnonzero(within_hops(len(chosen), witnesses.possible, 2)[cells].sum(axis=0))
        count = min(len(chosen) + len(cells) + len(around), settings.anchor_cap)
        if count == len(chosen) or passes == _MOST_PASSES:
            if witnesses.folded:
                warn_of_folds(witnesses, settings)
            break
        drawn, before = draw.rows(around), rows[chosen]
        pool, rows = gather_points(X, np.union1d(rows, drawn), metric, settings)
        kept, candidates = (np.flatnonzero(np.isin(rows, some)) for some in (before, drawn))
        chosen = spread(pool, kept, candidates, count)
    near = settings.exact_search.neighbors(anchors, settings.neighbors_sought)
    points, linked = anchors, within_reach(anchors, near)
    if len(linked) < len(anchors):
        points, near = anchors.take(linked), settings.exact_search.among(anchors, near, linked)
        witnesses = Witnesses.of(points, census.take(linked))
    graph = witnesses.graph(points, near, settings.n_neighbors)
    return Anchors(anchors, rows[chosen], graph), linked


def _first_count(n: int, settings: Settings) -> int:
    usual = np.clip(n // _ROWS_PER_ANCHOR, FEWEST_ANCHORS, _FIRST_ANCHORS)
    return int(min(settings.anchor_cap, max(usual, 4 * (settings.n_landmarks or 0))))


def warn_of_folds(witnesses: Witnesses, settings: Settings) -> None:
    count, hollow_share = len(witnesses.population), witnesses.hollow_share
    remedy = "Raise max_anchors"
    if settings.max_anchors is None:
        remedy = f"Set max_anchors to a number above {count:,}, or embed the data in pieces"
    warn(
        f"{count:,} anchors do not resolve the folds of the data: {hollow_share:.0%} of their "
        f"edges cross empty space, so layers of the map may stay tied together. {remedy}."
    )
