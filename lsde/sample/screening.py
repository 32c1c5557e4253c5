"""Score the rows of a robust fit: first a sample among themselves, and then all against those."""

import numpy as np

from lsde.data.blocks import map_rows, take_rows
from lsde.data.points import Points
from lsde.neighbors.duplicates import Distinct, merge_duplicates
from lsde.neighbors.lists import NEIGHBORS
from lsde.neighbors.search import Search
from lsde.outliers.figures import WIDE
from lsde.outliers.masses import are_far_off
from lsde.outliers.reference import (
    Screening,
    screen_points,
    threshold,
    warn_if_many,
    with_small_groups,
)
from lsde.outliers.screen import FEW, Screen
from lsde.runtime.arrays import Array, Rows
from lsde.runtime.workers import Workers

_MOST_FLAGGED = 100_000  # rows that are searched for patches that the sample missed


def screen_among_themselves(
    points: Points, contamination: float | None, search: Search
) -> Screening:
    return screen_distinct(merge_duplicates(points, WIDE, search), contamination, search)


def screen_distinct(distinct: Distinct, contamination: float | None, search: Search) -> Screening:
    """With a score for each row given, as ``contamination`` is a share of the rows."""
    points, counts = distinct.points, np.bincount(distinct.groups)
    screen, scores = screen_points(points, distinct.neighbors.first(WIDE), search, counts)
    limit = 1.0
    if len(distinct.groups) <= FEW:  # too few to tell any but the grossest
        limit = max(limit, scores[~are_far_off(points, points.rows)].max())
    elif contamination is not None:
        limit = threshold(scores[distinct.groups], contamination)
        limit = max(limit, np.sort(scores)[min(NEIGHBORS, len(scores) // 2)])
    return Screening(screen.scaled(limit), scores[distinct.groups] / limit)


def score_all_rows(
    X: Rows, sample: Screening, contamination: float | None, workers: Workers
) -> Screening:
    (screen, scores), workers = sample, workers.on_all_cores()
    if (share := len(scores) / X.shape[0]) < 1:
        scores = map_rows(Screen.score, screen, X, workers, "Scoring")
        flagged: Array = np.flatnonzero(scores > 1)
        if contamination is None and screen.dimension and NEIGHBORS < len(flagged) < _MOST_FLAGGED:
            rows = screen.points.adapt(take_rows(X, flagged, workers))
            if wider := with_small_groups(screen, rows, share, workers):
                screen, scores = wider, map_rows(Screen.score, wider, X, workers, "Scoring")
    if contamination is None:
        warn_if_many(scores)
    return Screening(screen, scores)
