"""A landmark fit, from the rows to their coordinates."""

import numpy as np
from scipy import sparse

from lsde.arrays import Array, Rows, edge_lengths, length_error
from lsde.exact import map_exactly
from lsde.fitting.result import FitResult, FittedMap
from lsde.fitting.sample import Sample, draw_sample, gather_points, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.edges import connected_graph, unique_edges
from lsde.graph.points import Metric, Points
from lsde.landmarks.anchors import Anchors, choose_anchors
from lsde.landmarks.levels import exact_up_to, map_by_levels
from lsde.landmarks.planning import refuse_too_many_landmarks
from lsde.outliers.screen import CONFIDENT, Screen
from lsde.parallel.blocks import map_rows


def fit_landmarks(X: Rows, metric: Metric, settings: Settings) -> FitResult:
    if metric == "precomputed" and sparse.issparse(X):
        return _fit_graph(X, settings)
    refuse_too_many_landmarks(X, metric, settings)
    drawn = draw_sample(X.shape[0], settings)
    sample = prepare_sample(gather_points(X, drawn, metric, settings), settings, drawn)
    scores = _outlier_scores(X, sample, drawn, settings)
    if len(drawn) == X.shape[0] and len(sample.points) <= exact_up_to(settings):
        fitted = map_exactly(sample, settings)
    else:
        counted = None if scores is None else scores <= max(CONFIDENT, np.median(scores))
        anchors = choose_anchors(X, metric, sample, counted, settings)
        fitted = map_by_levels(anchors, _screen_of(anchors, sample, settings), settings)
    embedding = map_rows(FittedMap.place, fitted, X, settings.workers, "Placing")
    return FitResult(fitted, embedding, scores, distortion=_distortion(sample, embedding))


def _fit_graph(X: Rows, settings: Settings) -> FitResult:
    """A sparse graph of distances is its own anchors' graph."""
    sample = prepare_sample(
        gather_points(X, np.arange(X.shape[0]), "precomputed", settings), settings
    )
    if len(sample.points) <= exact_up_to(settings):
        fitted = map_exactly(sample, settings)
    else:
        graph = connected_graph(sample.points, sample.points.known_pairs())
        fitted = map_by_levels(Anchors(sample.points, sample.rows, graph), None, settings)
    embedding = fitted.extension.coordinates[sample.groups, : fitted.width]
    return FitResult(fitted, embedding, None, distortion=_distortion(sample, embedding))


def _outlier_scores(X: Rows, sample: Sample, drawn: Array, settings: Settings) -> Array | None:
    """Rows outside the sample are judged by its inliers."""
    if sample.scores is None or len(drawn) == X.shape[0]:
        return sample.scores
    scores = map_rows(_score, (sample.screen, sample.points), X, settings.workers, "Scoring")
    scores[drawn] = sample.scores
    return scores


def _score(judge: tuple[Screen, Points], rows: Rows) -> Array:
    screen, points = judge
    return screen.score(points, points.adapt(rows))


def _screen_of(anchors: Anchors, sample: Sample, settings: Settings) -> Screen | None:
    if sample.screen is None:
        return None
    return Screen.calibrate(anchors.points, sample.screen.dimension, settings.workers)


def _distortion(sample: Sample, embedding: Array) -> float:
    edges = unique_edges(len(sample.points), sample.neighbors.first(10).pairs()[0])
    mapped = np.sqrt(edge_lengths(embedding[sample.rows], edges))
    return length_error(sample.points.between(*edges.T), mapped)
