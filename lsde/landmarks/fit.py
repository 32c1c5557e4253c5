"""A landmark fit, from the rows to their coordinates."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.arrays import Array, Rows, edge_lengths, length_error
from lsde.exact import map_exactly
from lsde.extension import Extension
from lsde.fitting.result import FitResult, FittedMap
from lsde.fitting.sample import Sample, draw_sample, gather_points, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.edges import Graph, connected_graph, unique_edges
from lsde.graph.points import Metric, Points
from lsde.landmarks.anchors import Anchors, choose_anchors
from lsde.landmarks.levels import exact_up_to, map_by_levels
from lsde.landmarks.planning import refuse_too_many_landmarks
from lsde.outliers.screen import CONFIDENT, Screen
from lsde.parallel.blocks import map_rows
from lsde.polish.choice import pressed
from lsde.quality import NEAREST, measure_quality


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
        fitted = _polished(fitted, anchors.graph, sample, settings)
    if np.array_equal(fitted.rows, np.arange(X.shape[0])):
        return _result(fitted, sample, fitted.shown, scores)
    embedding = map_rows(FittedMap.place, fitted, X, settings.workers, "Placing")
    return _result(fitted, sample, embedding, scores)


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
        fitted = _polished(fitted, graph, sample, settings)
    embedding = fitted.extension.coordinates[sample.groups, : fitted.width]
    return _result(fitted, sample, embedding, None)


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


def _polished(fitted: FittedMap, graph: Graph, sample: Sample, settings: Settings) -> FittedMap:
    """If pressing helps the anchors, the sample's points become anchors too and are pressed."""
    if not settings.polish:
        return fitted
    points, kernel = fitted.extension.points, fitted.extension.coordinates
    near = graph.two_steps(points).nearest(NEAREST)
    if (tried := pressed(fitted, kernel, near)) is fitted or np.isin(
        sample.rows, fitted.rows
    ).all():
        return tried
    rows, firsts = np.unique(np.append(sample.rows, fitted.rows), return_index=True)
    if len(rows) > settings.anchor_cap:
        return tried
    near = sample.neighbors
    if len(rows) > len(sample.rows):
        points = sample.points.join(points).take(firsts)
        near = settings.search.neighbors(points, NEAREST)
    else:
        points = sample.points
    kernel = map_rows(Extension.place, fitted.extension, points.rows, settings.workers, "Placing")
    finer = replace(fitted, extension=Extension(points, kernel), rows=rows)
    return fitted if (tried := pressed(finer, kernel, near)) is finer else tried


def _result(fitted: FittedMap, sample: Sample, embedding: Array, scores: Array | None) -> FitResult:
    edges = unique_edges(len(sample.points), sample.neighbors.first(NEAREST).pairs()[0])
    shown = embedding[sample.rows]
    distortion = length_error(sample.points.between(*edges.T), np.sqrt(edge_lengths(shown, edges)))
    quality = measure_quality(sample.points, shown, sample.neighbors)
    return FitResult(fitted, embedding, scores, None, distortion, quality)
