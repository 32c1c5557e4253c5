"""A landmark fit, from the rows to their coordinates."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import sparse

from lsde.exact.fit import map_exactly
from lsde.fitting.calibration import novelty_of
from lsde.fitting.quality import NEAREST, measure_quality
from lsde.fitting.result import FitResult, FittedMap
from lsde.fitting.sample import Sample, draw_sample, gather_points, prepare_sample, with_all_scores
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors, Skeleton
from lsde.fitting.survey import survey
from lsde.graph.builder import has_many_dimensions, neighbor_graph
from lsde.graph.edges import given_graph
from lsde.graph.filled import FilledPoints, warn_of_vague_rows
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Metric, Points
from lsde.inputs.validation import is_dask_array
from lsde.landmarks.anchors import FEWEST_ANCHORS, choose_anchors
from lsde.landmarks.far_anchors import with_far_anchors
from lsde.landmarks.layout_rows import gather_layout_rows, gather_many, rows_allowed
from lsde.landmarks.planning import refuse_too_many_landmarks
from lsde.landmarks.skeleton import exact_up_to, flat_skeleton, unfold_skeleton
from lsde.numerics.arrays import Array, Rows, length_error, squared_edge_lengths
from lsde.outliers.screen import CONFIDENT
from lsde.parallel.blocks import map_rows, take_rows
from lsde.polish.finish import finish
from lsde.polish.levels import FACTOR

_GLANCE = 999  # rows
_UNLAID_ANCHORS = 5000  # for data of many dimensions that is not laid out after all


def fit_landmarks(X: Rows, metric: Metric, settings: Settings) -> FitResult:
    # A sparse graph of distances cannot be sampled, and is its own anchors' graph.
    whole = metric == "precomputed" and sparse.issparse(X)
    if not whole:
        refuse_too_many_landmarks(X, metric, settings)
    n = X.shape[0]
    drawn, given, numbers = _draw(X, metric, whole, settings)
    sample = prepare_sample(given, settings, numbers)
    sample, scores = with_all_scores(X, sample, numbers, settings)
    telling = _telling_rows(X, drawn, given, numbers, settings)
    inliers, laid = _only(telling, scores, lambda scores: scores <= 1), None
    if len(drawn) == n and len(sample.points) <= exact_up_to(settings):
        fitted = map_exactly(sample, settings)
    else:
        clear = _only(telling, scores, lambda scores: scores <= max(CONFIDENT, np.median(scores)))
        anchors, skeleton, everyone = _solve(X, metric, sample, clear, settings)
        gather = cache(
            partial(gather_layout_rows, X, metric, sample, anchors.rows, inliers, settings)
        )
        fitted = replace(finish(anchors, skeleton, gather, settings), screen=sample.screen)
        laid = None if fitted.kernel is None else gather()
        if laid is None and len(everyone.rows) > len(anchors.rows):
            fitted = with_far_anchors(fitted, everyone)
    if laid is not None and laid.whole and not whole:
        embedding = _placed_beside(fitted, X, settings)
        quality = measure_quality(laid.points, fitted.shown, laid.near)
    elif len(drawn) < n:
        embedding, quality = survey(fitted, X, inliers, settings.workers)
    else:
        embedding = fitted.shown[sample.groups] if whole else _placed(fitted, X, settings)
        near = None if settings.robust else sample.neighbors
        quality = measure_quality(sample.points, embedding[sample.rows], near)
    novelty = novelty_of(sample, settings, fitted.extension.points is sample.points)
    edges, lengths = sample.neighbors.first(NEAREST).edges()
    distortion = length_error(lengths, np.sqrt(squared_edge_lengths(embedding[sample.rows], edges)))
    return FitResult(fitted, embedding, scores, novelty, distortion=distortion, quality=quality)


def _draw(X: Rows, metric: Metric, whole: bool, settings: Settings) -> tuple[Array, Points, Array]:
    """The rows drawn, the points among them, and those points' rows.

    If a glance shows many dimensions, the sample is all the rows that a layout would take.
    """
    n = X.shape[0]
    drawn = np.arange(n) if whole else draw_sample(n, settings)
    if metric in ("precomputed", "nan_euclidean") or settings.robust or n <= _GLANCE:
        return drawn, *gather_points(X, drawn, metric, settings)
    rows = X if not is_dask_array(X) else take_rows(X, drawn, settings.workers)
    within = drawn if rows is X else np.arange(len(drawn))
    some = gather_points(
        rows, within[draw_sample(len(drawn), settings, _GLANCE)], metric, settings
    )[0]
    if not has_many_dimensions(some, settings.exact_search.neighbors(some, NEIGHBORS)):
        return drawn, gather_points(rows, within, metric, settings)[0], drawn
    if settings.polish:
        drawn = draw_sample(n, settings, max(len(drawn), rows_allowed(n, some, settings)))
    return drawn, *gather_many(X, drawn, some, metric, settings)


def _solve(
    X: Rows, metric: Metric, sample: Sample, counted: Array | None, settings: Settings
) -> tuple[Anchors, Skeleton, Anchors]:
    """The anchors to finish, their solve, and the same anchors with any that lie too far off."""
    points, rows, near = sample.points, sample.rows, sample.neighbors
    if not points.complete:
        anchors = Anchors(points, rows, given_graph(points, near, settings.n_neighbors))
        return anchors, unfold_skeleton(anchors, settings), anchors
    if not has_many_dimensions(points, near):
        everyone, linked = choose_anchors(X, metric, sample, counted, settings)
        if flat := flat_skeleton(*everyone, settings, linked):
            return everyone, flat, everyone
        anchors = Anchors(everyone.points.take(linked), everyone.rows[linked], everyone.graph)
        return anchors, unfold_skeleton(anchors, settings), everyone
    if settings.max_anchors and len(rows) > settings.anchor_cap:
        kept = draw_sample(len(rows), settings, settings.anchor_cap)
        points, rows = points.take(kept), rows[kept]
        near = settings.search.neighbors(points, settings.neighbors_sought)
    anchors = Anchors(points, rows, neighbor_graph(points, near, settings.n_neighbors))
    skeleton = unfold_skeleton(anchors, settings, near=near)
    most = max(_UNLAID_ANCHORS, FACTOR * len(skeleton.solved))
    return anchors, skeleton._replace(order=skeleton.order[:most]), anchors


def _placed(fitted: FittedMap, X: Rows, settings: Settings) -> Array:
    if np.array_equal(fitted.rows, np.arange(X.shape[0])):
        return fitted.shown
    return map_rows(FittedMap.place, fitted, X, settings.workers, "Placing")


def _placed_beside(fitted: FittedMap, X: Rows, settings: Settings) -> Array:
    """The map of all rows, when only copies and outliers are not among its anchors."""
    embedding, others = np.empty((X.shape[0], fitted.width)), np.ones(X.shape[0], bool)
    embedding[fitted.rows], others[fitted.rows] = fitted.shown, False
    if others.any():
        rows = take_rows(X, np.flatnonzero(others), settings.workers)
        embedding[others] = map_rows(FittedMap.place, fitted, rows, settings.workers, "Placing")
    return embedding


def _telling_rows(
    X: Rows, drawn: Array, given: Points, numbers: Array, settings: Settings
) -> Array | None:
    """The mask of rows that have measured enough to be placed, if any could lack values."""
    if not given.fills_gaps:
        return None
    telling = np.ones(X.shape[0], bool)
    if len(drawn) < X.shape[0]:
        some = given.take(np.arange(0, len(given), len(given) // FEWEST_ANCHORS + 1))
        telling = ~map_rows(FilledPoints.are_vague, some, X, settings.workers, "Filling")
    telling[drawn] = np.isin(drawn, numbers)
    warn_of_vague_rows(int((~telling).sum()))
    return telling


def _only(
    telling: Array | None, scores: Array | None, passing: Callable[[Array], Array]
) -> Array | None:
    """The mask of the telling rows whose scores pass. None stands for all rows."""
    if scores is None:
        return telling
    return passing(scores) if telling is None else passing(scores) & telling
