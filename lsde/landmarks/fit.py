"""A landmark fit, from the rows to their coordinates."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from lsde.arrays import Array, Rows, length_error, squared_edge_lengths
from lsde.exact import map_exactly
from lsde.fitting.calibration import calibrate_novelty
from lsde.fitting.result import FitResult, FittedMap
from lsde.fitting.sample import Sample, draw_sample, gather_points, prepare_sample, score_all_rows
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors
from lsde.fitting.survey import survey
from lsde.graph.edges import connected_graph, unique_edges
from lsde.graph.filled import FilledPoints, warn_of_vague_rows
from lsde.graph.points import Metric, Points
from lsde.landmarks.anchors import (
    FEWEST_ANCHORS,
    choose_anchors,
    has_many_dimensions,
    neighbor_graph,
)
from lsde.landmarks.planning import refuse_too_many_landmarks
from lsde.landmarks.skeleton import exact_up_to, flat_skeleton, unfold_skeleton
from lsde.outliers.screen import CONFIDENT
from lsde.parallel.blocks import map_rows
from lsde.polish.finish import Crowd, finish
from lsde.quality import NEAREST, measure_quality


def fit_landmarks(X: Rows, metric: Metric, settings: Settings) -> FitResult:
    # A sparse graph of distances cannot be sampled, and is its own anchors' graph.
    whole = metric == "precomputed" and sparse.issparse(X)
    if not whole:
        refuse_too_many_landmarks(X, metric, settings)
    drawn = np.arange(X.shape[0]) if whole else draw_sample(X.shape[0], settings)
    given, numbers = gather_points(X, drawn, metric, settings)
    sample = prepare_sample(given, settings, numbers)
    scores = score_all_rows(X, sample, numbers, settings)
    telling = _telling_rows(X, drawn, given, numbers, settings)
    if len(drawn) == X.shape[0] and len(sample.points) <= exact_up_to(settings):
        fitted = map_exactly(sample, settings)
    else:
        clear = _only(telling, scores, lambda scores: scores <= max(CONFIDENT, np.median(scores)))
        fitted = replace(
            _map_by_landmarks(X, metric, sample, clear, settings), screen=sample.screen
        )
    if len(drawn) < X.shape[0]:
        inliers = _only(telling, scores, lambda scores: scores <= 1)
        embedding, quality = survey(
            fitted, X, sample.points, sample.rows, inliers, settings.workers
        )
    else:
        embedding = fitted.shown[sample.groups] if whole else _placed(fitted, X, settings)
        near = None if settings.robust else sample.neighbors
        quality = measure_quality(sample.points, embedding[sample.rows], near)
    novelty = calibrate_novelty(given, sample, settings)
    distortion = _distortion(sample, embedding[sample.rows])
    return FitResult(fitted, embedding, scores, novelty, distortion=distortion, quality=quality)


def _map_by_landmarks(
    X: Rows, metric: Metric, sample: Sample, counted: Array | None, settings: Settings
) -> FittedMap:
    points, rows, near = sample.points, sample.rows, None
    if not points.complete:
        anchors = Anchors(points, rows, connected_graph(points, points.known_pairs()))
    elif has_many_dimensions(points, sample.neighbors):
        near = sample.neighbors
        if len(rows) > settings.anchor_cap:
            kept = np.sort(
                np.random.default_rng(settings.seed).permutation(len(rows))[: settings.anchor_cap]
            )
            points, rows = points.take(kept), rows[kept]
            near = settings.search.neighbors(points, settings.neighbors_sought)
        anchors = Anchors(points, rows, neighbor_graph(points, near, settings))
    else:
        anchors = choose_anchors(X, metric, sample, counted, settings)
    skeleton = flat_skeleton(*anchors, settings) or unfold_skeleton(anchors, settings, near=near)
    return finish(anchors, skeleton, partial(_crowd, anchors, sample, settings), settings)


def _crowd(anchors: Anchors, sample: Sample, settings: Settings) -> Crowd:
    """The sample and the anchors together, if ``max_anchors`` allows."""
    rows, firsts = np.unique(np.append(sample.rows, anchors.rows), return_index=True)
    if len(rows) > settings.anchor_cap and sample.points.complete:
        return Crowd.of(anchors.points, anchors.rows, None, settings)
    if len(rows) == len(sample.rows):
        return Crowd.of(sample.points, sample.rows, sample.nearest, settings)
    return Crowd.of(sample.points.join(anchors.points).take(firsts), rows, None, settings)


def _placed(fitted: FittedMap, X: Rows, settings: Settings) -> Array:
    if np.array_equal(fitted.rows, np.arange(X.shape[0])):
        return fitted.shown
    return map_rows(FittedMap.place, fitted, X, settings.workers, "Placing")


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


def _distortion(sample: Sample, shown: Array) -> float:
    edges = unique_edges(len(sample.points), sample.neighbors.first(NEAREST).pairs()[0])
    return length_error(
        sample.points.between(*edges.T), np.sqrt(squared_edge_lengths(shown, edges))
    )
