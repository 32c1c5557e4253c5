"""The first stage: draw the rows that a fit works on, and give every row its status."""

from dataclasses import replace

import numpy as np

from lsde.data.blocks import map_rows, take_rows
from lsde.data.far_groups import refuse_far_groups
from lsde.data.filled import FilledPoints, warn_of_vague_rows
from lsde.data.points import Metric, Points
from lsde.data.precomputed import DistanceTable
from lsde.data.validation import is_dask_array
from lsde.graph.geometry import OVERVIEW, Geometry
from lsde.neighbors.duplicates import Distinct, merge_duplicates
from lsde.neighbors.impossible import impossible_pairs
from lsde.neighbors.lists import ATTRACTED, NEIGHBORS
from lsde.neighbors.search import Search, refuse_long_lists
from lsde.outliers.figures import WIDE
from lsde.runtime.arrays import Array, Rows
from lsde.sample import layout_limit
from lsde.sample.layout_limit import LayoutLimit
from lsde.sample.neighborhoods import Neighborhoods, among_distinct, list_length
from lsde.sample.screening import score_all_rows, screen_distinct
from lsde.sample.source import Source, Status, gather, gather_many


def sample_size(robust: bool, n_landmarks: int | None = None) -> int:
    # Screening costs more a row than anything else does, and gains little from a denser sample.
    return max(layout_limit.SAMPLE_ROWS // (1 + robust), 8 * (n_landmarks or 0))


def draw(
    X: Rows, metric: Metric, size: int, limit: LayoutLimit | None, search: Search, robust: bool
) -> tuple[Array, Points, Array]:
    """The rows drawn, the points among them, and those points' rows.

    A cloud's rows would be searched again for its layout. So if a glance shows one, the sample is
    at once all the rows that ``limit`` allows.
    """
    n = X.shape[0]
    drawn = search.sample(n, size)
    if limit is None or metric in ("precomputed", "nan_euclidean") or robust or n < OVERVIEW:
        return drawn, *gather(X, drawn, metric, search, robust)
    rows = X if not is_dask_array(X) else take_rows(X, drawn, search.workers)
    within = drawn if rows is X else np.arange(len(drawn))
    some = gather(rows, within[search.sample(len(drawn), OVERVIEW - 1)], metric, search, robust)[0]
    some, near, *_ = merge_duplicates(some, NEIGHBORS, search.exactly())
    if Geometry.of(some, near) is not Geometry.CLOUD:
        return drawn, gather(rows, within, metric, search, robust)[0], drawn
    drawn = search.sample(n, max(size, limit.allowed(n, some, search)))
    return drawn, *gather_many(X, drawn, some, metric, search, robust)


def find_neighborhoods(
    X: Rows,
    metric: Metric,
    size: int,
    limit: LayoutLimit | None,
    search: Search,
    n_neighbors: int | None,
    robust: bool,
    contamination: float | None,
    trusting: bool,
) -> Neighborhoods:
    """Of a sample of this ``size``. With no ``limit``, a layout takes the same rows.

    Unless it is ``trusting``, the impossible entries of a table are replaced first.
    """
    if X.shape[0] <= size:  # then Dask input need not be read again
        X = take_rows(X, np.arange(X.shape[0]), search.workers)
    drawn, points, numbers = draw(X, metric, size, limit, search, robust)
    refuse_long_lists(len(points), n_neighbors)
    k, status = list_length(n_neighbors), np.full(X.shape[0], Status.INLIER, np.int8)
    distinct = merge_duplicates(points, max(k, WIDE * robust), search)
    source = Source(X, metric, status, limit=limit)
    if not trusting and isinstance(points, DistanceTable):
        source = _overruling(source, numbers[distinct.firsts], distinct, search)
    if len(source.overruled):
        points = source.gather(numbers, search)[0]
        distinct = merge_duplicates(points, max(k, WIDE * robust), search)
    kept = np.arange(len(distinct.points))
    if robust:
        own = screen_distinct(distinct, contamination, search)
        refuse_far_groups(points, points.rows[own.scores <= 1])
        kept = np.unique(distinct.groups[own.scores <= 1])
        screen, scores = score_all_rows(source.X, own, contamination, search.workers)
        source = replace(source, screen=screen, scores=scores, sample_scores=own.scores)
        status[scores > 1] = Status.OUTLIER
    sample = among_distinct(distinct, kept, numbers, search, k)
    status[numbers[(sample.origins[1] < 0) & np.isin(distinct.groups, kept)]] = Status.HUB
    if points.fills_gaps:
        status[_vague_rows(X, drawn, points, numbers, search)] = Status.VAGUE
    return replace(sample, source=source, sampled=len(drawn) < X.shape[0])


def _overruling(source: Source, rows: Array, distinct: Distinct, search: Search) -> Source:
    pairs, distances = impossible_pairs(distinct.points, distinct.neighbors.first(ATTRACTED))
    if not len(pairs):
        return source
    table = np.array(take_rows(source.X, np.arange(len(source.status)), search.workers), float)
    np.fill_diagonal(table, 0)
    # A copy of a row has the same wrong entry.
    zero = [table[rows[ends]] == 0 for ends in pairs.T]
    for one, other, distance in zip(*zero, distances):
        table[np.ix_(one, other)] = table[np.ix_(other, one)] = distance
    return replace(source, X=table, overruled=rows[pairs])


def _vague_rows(X: Rows, drawn: Array, points: Points, numbers: Array, search: Search) -> Array:
    vague = np.zeros(X.shape[0], bool)
    if len(drawn) < X.shape[0]:
        some = points.take(np.arange(0, len(points), len(points) // OVERVIEW + 1))
        vague = map_rows(FilledPoints.are_vague, some, X, search.workers, "Filling")
    vague[drawn] = ~np.isin(drawn, numbers)
    warn_of_vague_rows(int(vague.sum()))
    return vague
