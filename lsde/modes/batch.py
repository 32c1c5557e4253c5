"""Fit a whole data set at once: exactly, or by landmarks."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lsde import limits
from lsde.arrays import Array, Rows, edge_lengths, length_error
from lsde.blocks import map_rows
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.graph.edges import unique_edges
from lsde.graph.points import Metric
from lsde.modes.anchors import draw_sample
from lsde.modes.atlas import Atlas
from lsde.modes.exact import plan_ground, refuse_wide_cliques, unfold_ground
from lsde.modes.ground import clear_ground, gather_points
from lsde.modes.settings import Settings
from lsde.modes.skeleton import unfold_sample

_PROBE_ROWS = 6000


@dataclass(frozen=True)
class Batch:
    atlas: Atlas
    embedding: Array
    scores: Array | None
    expansion: sparse.csr_array | None = None  # each input row in terms of the solve's points
    distortion: float | None = None  # of the sample's neighbour graph


def fit_exact(X: Rows, metric: Metric, settings: Settings) -> Batch:
    n = X.shape[0]
    _refuse_early(X, metric, settings)
    _warn_if_too_wide(n, settings)
    points = gather_points(X, np.arange(n), metric, settings)
    ground = clear_ground(points, settings)
    atlas = unfold_ground(ground, settings)
    inliers, outliers = np.flatnonzero(ground.groups >= 0), np.flatnonzero(ground.groups < 0)
    entries = np.ones(len(inliers)), (inliers, ground.groups[inliers])
    expansion = sparse.csr_array(entries, shape=(n, len(ground.points)))
    if len(outliers):
        spread = sparse.eye_array(n, format="csc")[:, outliers]
        expansion = sparse.csr_array(
            expansion + spread @ atlas.chart.weights(points.rows[outliers])
        )
    return Batch(
        atlas, expansion @ atlas.chart.coordinates[:, : atlas.width], ground.scores, expansion
    )


def fit_landmarks(X: Rows, metric: Metric, settings: Settings) -> Batch:
    _warn_if_too_wide(X.shape[0], settings)
    workers, is_graph = settings.workers, metric == "precomputed" and sparse.issparse(X)
    sample = np.arange(X.shape[0]) if is_graph else draw_sample(X.shape[0], settings)
    ground = clear_ground(gather_points(X, sample, metric, settings), settings, sample)
    atlas = unfold_sample(ground, settings)
    if is_graph:
        embedding = atlas.chart.coordinates[ground.groups, : atlas.width]
    else:
        embedding = map_rows(Atlas.place, atlas, X, workers, "Placing")
    scores = None
    if ground.scores is not None:
        scores = (
            ground.scores
            if len(sample) == X.shape[0]
            else map_rows(Atlas.score, atlas, X, workers, "Scoring")
        )
        scores[sample] = ground.scores
    fine = unique_edges(len(ground.points), ground.neighbors.first(10).pairs()[0])
    mapped = np.sqrt(edge_lengths(embedding[ground.rows], fine))
    return Batch(
        atlas, embedding, scores, distortion=length_error(ground.points.between(*fine.T), mapped)
    )


def _refuse_early(X: Rows, metric: Metric, settings: Settings) -> None:
    """The neighbour search alone could take minutes, so first see if a part is already too much."""
    n = X.shape[0]
    if n > limits.EXACT_ROWS:
        raise ProblemTooLargeError(
            f"SDE takes at most {limits.EXACT_ROWS:,} rows, not {n:,}. Use LandmarkSDE."
        )
    if metric != "precomputed" or not sparse.issparse(X):
        refuse_wide_cliques(n, settings)
    if n > 3 * _PROBE_ROWS and metric != "precomputed":
        probe = gather_points(X, np.arange(_PROBE_ROWS), metric, settings)
        try:
            plan_ground(clear_ground(probe, settings), settings)[1].checked(settings.max_iter)
        except ProblemTooLargeError as error:
            message = f"Even the first {_PROBE_ROWS:,} of the {n:,} rows are too many. {error}"
            raise ProblemTooLargeError(message) from None


def _warn_if_too_wide(n: int, settings: Settings) -> None:
    if (settings.n_components or 1) >= n:
        warn(
            f"n_samples={n} spans at most {n - 1} dimensions, so the other columns of the "
            "embedding are zero. Lower n_components or give more rows."
        )
