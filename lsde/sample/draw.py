"""The first stage: draw the rows that a fit works on, and give every input row its ``Status``."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.data.blocks import map_rows, take_rows
from lsde.data.containers import is_dask_array
from lsde.data.far_groups import refuse_far_groups
from lsde.data.imputation import FilledPoints, warn_of_vague_rows
from lsde.data.points import Metric, Points
from lsde.data.precomputed import DistanceTable
from lsde.graph.geometry import OVERVIEW_POINTS, Geometry
from lsde.neighbors.duplicates import Distinct, merge_duplicates
from lsde.neighbors.impossible import impossible_pairs
from lsde.neighbors.lists import LAYOUT_NEIGHBORS, NEIGHBORS
from lsde.neighbors.search import Search, refuse_long_lists
from lsde.outliers.screening import distinct_for_screen, score_all_rows, screen_distinct
from lsde.runtime.arrays import Array, Rows
from lsde.sample import layout_rows
from lsde.sample.layout_rows import LayoutLimit
from lsde.sample.neighborhoods import Neighborhoods, list_length, neighborhoods_of_distinct
from lsde.sample.source import Source, Status, gather_for_search, gather_points

# The fewest rows in a sample for each landmark that was asked for. It is twice the fewest anchors
# for each, so that there are rows to choose the anchors from.
_ROWS_PER_LANDMARK = 8


class _Draw(NamedTuple):
    """The rows that were drawn for a sample. Those with too few measured values give no point."""

    drawn_rows: Array  # the row numbers of all that were drawn
    points: Points
    point_rows: Array  # the row number of each point


def sample_size(robust: bool, n_landmarks: int | None = None) -> int:
    """Return the most rows that a sample draws, unless the data turns out to be a cloud."""
    size = layout_rows.SAMPLE_ROWS
    if robust:
        # Screening costs more a row than anything else does, and gains little from a denser sample.
        size //= 2
    return max(size, _ROWS_PER_LANDMARK * (n_landmarks or 0))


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
    """Draw a sample of ``size`` rows, and return the neighbourhoods of its distinct inliers.

    ``limit`` bounds the rows of a layout; without one, a layout takes the rows of this sample. If
    ``robust``, every row is screened for outliers. Unless ``trusting``, the entries of a table of
    distances that grossly break the triangle inequality are replaced first.
    """
    n = X.shape[0]
    if n <= size:  # load Dask input now, so that it need not be read again
        X = take_rows(X, np.arange(n), search.workers)
    drawn_rows, points, point_rows = _draw(X, metric, size, limit, search, robust)
    refuse_long_lists(len(points), n_neighbors)
    k = list_length(n_neighbors)
    find_distinct = distinct_for_screen if robust else merge_duplicates
    distinct = find_distinct(points, k, search)
    source = Source(X, metric, np.full(n, Status.INLIER, np.int8), limit=limit)

    if not trusting and isinstance(points, DistanceTable):
        source = _replace_impossible_entries(source, point_rows[distinct.firsts], distinct, search)
    if len(source.overruled):
        points = source.points_of(point_rows, search)[0]
        distinct = find_distinct(points, k, search)

    if robust:
        source, kept = _screen_rows(source, points, distinct, contamination, search)
    else:
        kept = np.arange(len(distinct.points))

    sample = neighborhoods_of_distinct(distinct, kept, point_rows, search, k)
    # A row that passed the screen, and yet has no point in the sample, was left out as a hub.
    is_hub = (sample.origins.points < 0) & np.isin(distinct.groups, kept)
    source.status[point_rows[is_hub]] = Status.HUB
    if points.fills_gaps:
        source.status[_find_vague_rows(X, drawn_rows, points, point_rows, search)] = Status.VAGUE
    return replace(sample, source=source, sampled=len(drawn_rows) < n)


def _draw(
    X: Rows, metric: Metric, size: int, limit: LayoutLimit | None, search: Search, robust: bool
) -> _Draw:
    """Draw ``size`` rows at random and load them, or more rows if they form a cloud.

    A cloud (data whose neighbourhoods have over three dimensions) is usually laid out, and its
    rows would be searched again for that. So if a small preview shows a cloud, the sample is at
    once all the rows that ``limit`` allows.
    """
    n = X.shape[0]
    drawn = search.sample(n, size)
    if limit is None or metric in ("precomputed", "nan_euclidean") or robust or n < OVERVIEW_POINTS:
        return _Draw(drawn, *gather_points(X, drawn, metric, search, robust))

    if is_dask_array(X):  # read it once, for both the preview and the sample
        in_memory = take_rows(X, drawn, search.workers)
        positions = np.arange(len(drawn))
    else:
        in_memory = X
        positions = drawn

    # Among fewer than OVERVIEW points, ``Geometry.of`` makes no search of its own.
    previewed = positions[search.sample(len(drawn), OVERVIEW_POINTS - 1)]
    preview = gather_points(in_memory, previewed, metric, search, robust)[0]
    preview, near, *_ = merge_duplicates(preview, NEIGHBORS, search.exactly())
    if Geometry.of(preview, near) is not Geometry.CLOUD:
        points = gather_points(in_memory, positions, metric, search, robust)[0]
        return _Draw(drawn, points, drawn)

    drawn = search.sample(n, max(size, limit.allowed(n, preview, search)))
    return _Draw(drawn, *gather_for_search(X, drawn, preview, metric, search, robust))


def _replace_impossible_entries(
    source: Source, distinct_rows: Array, distinct: Distinct, search: Search
) -> Source:
    """Return the source with the impossible entries of its table replaced, and listed.

    ``distinct_rows`` holds the row number of each distinct point.
    """
    pairs, replacements = impossible_pairs(
        distinct.points, distinct.neighbors.first(LAYOUT_NEIGHBORS)
    )
    if not len(pairs):
        return source
    all_rows = np.arange(len(source.status))
    table = np.array(take_rows(source.X, all_rows, search.workers), float)
    np.fill_diagonal(table, 0)
    # A copy of a row, which is at distance 0 from it, has the same wrong entry.
    overruled = distinct_rows[pairs]
    copies_of_first = table[overruled[:, 0]] == 0
    copies_of_second = table[overruled[:, 1]] == 0
    for first, second, distance in zip(copies_of_first, copies_of_second, replacements):
        table[np.ix_(first, second)] = distance
        table[np.ix_(second, first)] = distance
    return replace(source, X=table, overruled=overruled)


def _screen_rows(
    source: Source, points: Points, distinct: Distinct, contamination: float | None, search: Search
) -> tuple[Source, Array]:
    """Score every input row, and mark the outliers in ``source.status``.

    Return the source with its screen and scores, and the positions of the distinct points that are
    inliers.
    """
    screening = screen_distinct(distinct, contamination, search)
    is_inlier = screening.scores <= 1
    refuse_far_groups(points, points.rows[is_inlier])
    screen, scores = score_all_rows(source.X, screening, contamination, search.workers)
    source.status[scores > 1] = Status.OUTLIER
    source = replace(source, screen=screen, scores=scores, sample_scores=screening.scores)
    return source, np.unique(distinct.groups[is_inlier])


def _find_vague_rows(
    X: Rows, drawn_rows: Array, points: Points, point_rows: Array, search: Search
) -> Array:
    """Return the mask of the input rows that have too few measured values, and warn of them."""
    if len(drawn_rows) < X.shape[0]:
        stride = len(points) // OVERVIEW_POINTS + 1
        donors = points.take(np.arange(0, len(points), stride))
        is_vague = map_rows(FilledPoints.are_vague, donors, X, search.workers, "Filling")
    else:
        is_vague = np.zeros(X.shape[0], bool)
    # The drawn rows were judged as they were loaded, and the vague ones gave no point.
    is_vague[drawn_rows] = ~np.isin(drawn_rows, point_rows)
    warn_of_vague_rows(int(is_vague.sum()))
    return is_vague
