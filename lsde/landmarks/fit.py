"""A landmark fit, from the rows to their coordinates."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from lsde.arrays import Array, Rows, length_error, squared_edge_lengths
from lsde.exact import map_exactly
from lsde.extension import Extension
from lsde.fitting.calibration import calibrate_novelty
from lsde.fitting.result import FitResult, FittedMap
from lsde.fitting.sample import Sample, draw_sample, gather_points, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.edges import Graph, connected_graph, unique_edges
from lsde.graph.points import Metric
from lsde.landmarks.anchors import Anchors, choose_anchors
from lsde.landmarks.levels import exact_up_to, map_by_levels, unfold_skeleton
from lsde.landmarks.planning import refuse_too_many_landmarks
from lsde.outliers.screen import Screen
from lsde.outliers.verdict import warn_if_many
from lsde.parallel.blocks import map_rows
from lsde.polish.choice import pressed
from lsde.quality import NEAREST, measure_quality


def fit_landmarks(X: Rows, metric: Metric, settings: Settings) -> FitResult:
    # A sparse graph of distances cannot be sampled, and is its own anchors' graph.
    whole = metric == "precomputed" and sparse.issparse(X)
    if not whole:
        refuse_too_many_landmarks(X, metric, settings)
    drawn = np.arange(X.shape[0]) if whole else draw_sample(X.shape[0], settings)
    given = gather_points(X, drawn, metric, settings)
    sample = prepare_sample(given, settings, drawn)
    scores = _outlier_scores(X, sample, drawn, settings)
    if len(drawn) == X.shape[0] and len(sample.points) <= exact_up_to(settings):
        fitted = map_exactly(sample, settings)
    else:
        anchors = _all_of(sample) if whole else choose_anchors(X, metric, sample, scores, settings)
        fitted = map_by_levels(anchors, unfold_skeleton(anchors, settings), settings)
        fitted = replace(_polished(fitted, anchors.graph, sample, settings), screen=sample.screen)
    if whole or np.array_equal(fitted.rows, np.arange(X.shape[0])):
        embedding = fitted.shown[sample.groups] if whole else fitted.shown
    else:
        embedding = map_rows(FittedMap.place, fitted, X, settings.workers, "Placing")
    novelty, shown = calibrate_novelty(given, sample, settings), embedding[sample.rows]
    quality = measure_quality(sample.points, shown, None if settings.robust else sample.neighbors)
    distortion = _distortion(sample, shown)
    return FitResult(fitted, embedding, scores, novelty, distortion=distortion, quality=quality)


def _all_of(sample: Sample) -> Anchors:
    graph = connected_graph(sample.points, sample.points.known_pairs())
    return Anchors(sample.points, sample.rows, graph)


def _outlier_scores(X: Rows, sample: Sample, drawn: Array, settings: Settings) -> Array | None:
    """Rows outside the sample are judged by its inliers."""
    if (scores := sample.scores) is None:
        return None
    if len(drawn) < X.shape[0]:
        scores = map_rows(Screen.score, sample.screen, X, settings.workers, "Scoring")
        scores[drawn] = sample.scores
    if settings.contamination is None:
        warn_if_many(scores)
    return scores


def _polished(fitted: FittedMap, graph: Graph, sample: Sample, settings: Settings) -> FittedMap:
    """If pressing helps the anchors, the sample's points become anchors too and are pressed."""
    if not settings.polish:
        return fitted
    points, kernel = fitted.extension.points, fitted.extension.coordinates
    near = graph.two_steps(points).nearest(NEAREST)
    if (tried := pressed(fitted, kernel, near)) is fitted:
        return fitted
    rows, firsts = np.unique(np.append(sample.rows, fitted.rows), return_index=True)
    if len(rows) > settings.anchor_cap:
        return tried
    near = sample.neighbors
    if len(rows) > len(sample.rows) or settings.robust:  # the screen cuts some neighbours
        points = sample.points.join(points).take(firsts)
        near = settings.search.neighbors(points, NEAREST)
    else:
        points = sample.points
    kernel = map_rows(Extension.place, fitted.extension, points.rows, settings.workers, "Placing")
    finer = replace(fitted, extension=Extension(points, kernel), rows=rows)
    return fitted if (tried := pressed(finer, kernel, near)) is finer else tried


def _distortion(sample: Sample, shown: Array) -> float:
    edges = unique_edges(len(sample.points), sample.neighbors.first(NEAREST).pairs()[0])
    return length_error(
        sample.points.between(*edges.T), np.sqrt(squared_edge_lengths(shown, edges))
    )
