"""The points that a solve may use: in memory, distinct, and if asked for, screened."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.fitting.settings import ATTRACTED, Settings
from lsde.graph.builder import without_shortcuts
from lsde.graph.duplicates import Distinct, merge_duplicates
from lsde.graph.far_groups import refuse_far_groups
from lsde.graph.filled import FilledPoints
from lsde.graph.hubs import hubs
from lsde.graph.imputation import check_columns_meet, fill_gaps
from lsde.graph.neighbors import NEIGHBORS, Neighbors, refuse_long_lists
from lsde.graph.points import Metric, Points
from lsde.graph.precomputed import points_from_distances
from lsde.graph.sources import own_copy, points_from_rows
from lsde.inputs.conversion import LARGEST
from lsde.numerics.arrays import Array, Rows
from lsde.outliers.reference import (
    Screening,
    screen_points,
    threshold,
    warn_if_many,
    with_small_groups,
)
from lsde.outliers.screen import FEW, WIDE, Screen
from lsde.parallel.blocks import map_rows, take_rows

SAMPLE_ROWS = 20_000


class Sample(NamedTuple):
    points: Points
    neighbors: Neighbors
    rows: Array  # the input row number of each point
    groups: Array  # the point of each row given, or -1 for an outlier or a hub
    scores: Array | None  # of each row given
    screen: Screen | None
    nearest: Neighbors  # by distance alone, and as many as a layout takes


def sample_size(settings: Settings) -> int:
    # Screening costs more a row than anything else does, and gains little from a denser sample.
    return max(SAMPLE_ROWS // (1 + settings.robust), 8 * (settings.n_landmarks or 0))


def draw_sample(n: int, settings: Settings, size: int | None = None) -> Array:
    """Row numbers, drawn from n alone so that chunking cannot change them."""
    size = size or sample_size(settings)
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(settings.seed).choice(n, size, replace=False))


def gather_points(
    X: Rows, indices: Array, metric: Metric, settings: Settings
) -> tuple[Points, Array]:
    """These rows of X as a point set in memory, and their numbers. Vague rows are left out."""
    n, workers = X.shape[0], settings.workers
    rows = take_rows(X, np.arange(n) if metric == "precomputed" else indices, workers)
    size = max(float(rows.max()), -float(rows.min()))
    if 0 < size < 1 / LARGEST and metric not in ("cosine", "correlation"):
        raise ValueError(
            f"Every value in X is below {1 / LARGEST:g}, too small to square. Rescale it."
        )
    if metric == "nan_euclidean" and not sparse.issparse(rows := own_copy(rows, metric)):
        check_columns_meet(rows)
        _check_groups(FilledPoints(rows), settings)
        rows, vague = fill_gaps(rows)
        return FilledPoints(rows[~vague]), indices[~vague]
    if metric != "precomputed":
        return _check_groups(points_from_rows(rows, metric), settings), indices
    points = points_from_distances(rows)
    if not points.complete and (settings.robust or settings.method == "factorized"):
        raise ValueError(
            "robust=True, OutlierDetector and method='factorized' need the distances between a "
            "point's neighbours, which a sparse graph lacks. Pass the rows or a dense matrix."
        )
    return _check_groups(points if len(indices) == n else points.take(indices), settings), indices


def _check_groups(points: Points, settings: Settings) -> Points:
    """A robust fit checks its inliers instead, as a far group may be outliers."""
    if not settings.robust:
        refuse_far_groups(points, points.rows)
    return points


def prepare_sample(points: Points, settings: Settings, numbers: Array | None = None) -> Sample:
    """``numbers`` are the points' input row numbers, if they are not simply the first rows."""
    refuse_long_lists(len(points), settings.n_neighbors)
    k, search = settings.neighbors_sought, settings.search
    width = max(k, ATTRACTED)
    distinct = merge_duplicates(points, max(width, WIDE * settings.robust), search)
    given, (points, nearest, rows, groups) = points, distinct
    rows = rows if numbers is None else numbers[rows]
    screen, scores, kept = None, None, np.arange(len(points))
    if settings.robust:
        screen, scores = _screen_distinct(distinct, settings)
        kept = np.unique(groups[scores <= 1])
        refuse_far_groups(points, given.rows[scores <= 1])
    if points.complete:  # the hub of a given graph is meant
        kept = kept[~np.isin(kept, hubs(nearest, len(points)))]
    if len(kept) < len(points):
        place, points = np.full(len(points), -1), points.narrowed(kept)
        place[kept] = np.arange(len(kept))
        nearest, rows, groups = search.neighbors(points, width), rows[kept], place[groups]
    near, nearest = nearest.first(k), nearest.first(width)
    if screen is not None and screen.dimension and settings.n_neighbors:
        near = without_shortcuts(points, near)
    return Sample(points, near, rows, groups, scores, screen, nearest)


def screen_among_themselves(points: Points, settings: Settings) -> Screening:
    return _screen_distinct(merge_duplicates(points, WIDE, settings.search), settings)


def _screen_distinct(distinct: Distinct, settings: Settings) -> Screening:
    """With a score for each row given, as ``contamination`` is a share of the rows."""
    screen, scores = screen_points(distinct.points, distinct.neighbors.first(WIDE), settings.search)
    limit = 1.0
    if len(distinct.groups) <= FEW:  # too few to tell
        limit = max(limit, scores.max())
    elif settings.contamination is not None:
        limit = threshold(scores[distinct.groups], settings.contamination)
        limit = max(limit, np.sort(scores)[min(NEIGHBORS, len(scores) // 2)])
    return Screening(screen.scaled(limit), scores[distinct.groups] / limit)


def score_all_rows(
    X: Rows, screen: Screen, given: Array, own: Array, settings: Settings
) -> Screening:
    """``own`` are the scores of the rows ``given``, from which the screen was made."""
    scores, workers = own, settings.workers.on_all_cores()
    if len(given) < X.shape[0]:
        scores = map_rows(Screen.score, screen, X, workers, "Scoring")
        if (
            settings.contamination is None
            and NEIGHBORS < len(flagged := np.flatnonzero(scores > 1)) < 5 * SAMPLE_ROWS
            and screen.dimension
        ):
            rows = screen.points.adapt(take_rows(X, flagged, workers))
            if wider := with_small_groups(screen, rows, len(given) / len(scores), workers):
                screen, scores = wider, map_rows(Screen.score, wider, X, workers, "Scoring")
    if settings.contamination is None:
        warn_if_many(scores)
    return Screening(screen, scores)


def with_all_scores(
    X: Rows, sample: Sample, given: Array, settings: Settings
) -> tuple[Sample, Array | None]:
    if sample.screen is None or sample.scores is None:
        return sample, None
    screen, scores = score_all_rows(X, sample.screen, given, sample.scores, settings)
    return sample._replace(screen=screen), scores
