"""A landmark fit, from the rows to their coordinates."""

import numpy as np
from scipy import sparse

from lsde.arrays import Rows, edge_lengths, length_error
from lsde.fitting.result import FitResult, FittedMap
from lsde.fitting.sample import gather_points, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.edges import unique_edges
from lsde.graph.points import Metric
from lsde.landmarks.anchors import draw_sample
from lsde.landmarks.skeleton import unfold_sample
from lsde.parallel.blocks import map_rows


def fit_landmarks(X: Rows, metric: Metric, settings: Settings) -> FitResult:
    n, workers = X.shape[0], settings.workers
    is_graph = metric == "precomputed" and sparse.issparse(X)
    drawn = np.arange(n) if is_graph else draw_sample(n, settings)
    sample = prepare_sample(gather_points(X, drawn, metric, settings), settings, drawn)
    fitted = unfold_sample(sample, settings)
    if len(drawn) < n and settings.method != "factorized":
        fitted = fitted.on_landmarks()
    if is_graph:
        embedding = fitted.extension.coordinates[sample.groups, : fitted.width]
    else:
        embedding = map_rows(FittedMap.place, fitted, X, workers, "Placing")
    scores = sample.scores
    if scores is not None and len(drawn) < n:
        scores = map_rows(FittedMap.score, fitted, X, workers, "Scoring")
        scores[drawn] = sample.scores
    fine = unique_edges(len(sample.points), sample.neighbors.first(10).pairs()[0])
    mapped = np.sqrt(edge_lengths(embedding[sample.rows], fine))
    distortion = length_error(sample.points.between(*fine.T), mapped)
    return FitResult(fitted, embedding, scores, distortion=distortion)
