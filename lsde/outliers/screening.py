"""Screen an input for outliers: first a sample among itself, and then all rows against that.

``contamination`` is the share of the rows to flag. With None, the screen's own limits decide.
"""

import numpy as np

from lsde.data.blocks import map_rows, take_rows
from lsde.data.points import Points
from lsde.neighbors.duplicates import Distinct, merge_duplicates
from lsde.neighbors.lists import NEIGHBORS
from lsde.neighbors.search import Search
from lsde.outliers.clutter import are_far_off
from lsde.outliers.features import SCORE_NEIGHBORS
from lsde.outliers.reference import (
    FEW_POINTS,
    Screening,
    add_dense_patches,
    indexed_if_slow,
    screen_points,
    warn_if_many,
)
from lsde.outliers.screen import Screen
from lsde.runtime.arrays import Array, Rows
from lsde.runtime.workers import Workers

# Only fewer flagged rows than this are searched for patches of a sheet that the sample missed, as
# they are all loaded and searched exactly.
_MOST_FLAGGED_ROWS = 100_000


def screen_among_themselves(
    points: Points, contamination: float | None, search: Search
) -> Screening:
    """Make a screen from points that may include copies, and score each of them."""
    distinct = distinct_for_screen(points, SCORE_NEIGHBORS, search)
    return screen_distinct(distinct, contamination, search)


def distinct_for_screen(points: Points, k: int, search: Search) -> Distinct:
    """Merge the copies, and list each point's k nearest, or ``SCORE_NEIGHBORS`` if that is more."""
    searched = indexed_if_slow(points, search)
    distinct = merge_duplicates(searched, max(k, SCORE_NEIGHBORS), search)
    if searched is points:
        return distinct
    # An index narrows the rows' type, and a screen computes with them in double precision.
    return distinct._replace(points=points.take(distinct.firsts))


def screen_distinct(distinct: Distinct, contamination: float | None, search: Search) -> Screening:
    """Make a screen from distinct points, and score each row that was merged into them.

    Copies have a score each, as ``contamination`` is a share of the rows.
    """
    points = distinct.points
    counts = np.bincount(distinct.groups)
    near = distinct.neighbors.first(SCORE_NEIGHBORS)
    screen, point_scores = screen_points(points, near, search, counts)
    row_scores = point_scores[distinct.groups]

    threshold = 1.0
    if len(row_scores) <= FEW_POINTS:  # too few to tell any but the grossest outliers
        is_far_off = are_far_off(points, points.rows)
        threshold = max(threshold, point_scores[~is_far_off].max())
    elif contamination is not None:
        threshold = float(np.quantile(row_scores, 1 - contamination)) or 1e-150
        # However many rows are copies, enough distinct points must pass to form a neighbourhood.
        last_rank_to_pass = min(NEIGHBORS, len(point_scores) // 2)
        threshold = max(threshold, np.sort(point_scores)[last_rank_to_pass])
    return Screening(screen.rescale(threshold), row_scores / threshold)


def score_all_rows(
    X: Rows, sample: Screening, contamination: float | None, workers: Workers
) -> Screening:
    """Score every row of X by the screening of a ``sample`` of it, which may be all its rows.

    Small patches of a sheet that the sample missed join the screen that is returned.
    """
    screen, scores = sample
    workers = workers.on_all_cores()
    sampled_share = len(scores) / X.shape[0]
    if sampled_share < 1:
        scores = map_rows(Screen.score, screen, X, workers, "Scoring")
        flagged: Array = np.flatnonzero(scores > 1)
        may_hold_patches = screen.dimension > 0 and NEIGHBORS < len(flagged) < _MOST_FLAGGED_ROWS
        if contamination is None and may_hold_patches:
            flagged_rows = screen.points.adapt(take_rows(X, flagged, workers))
            widened = add_dense_patches(screen, flagged_rows, sampled_share, workers)
            if widened is not None:
                screen = widened
                scores = map_rows(Screen.score, screen, X, workers, "Scoring")
    if contamination is None:
        warn_if_many(scores)
    return Screening(screen, scores)
