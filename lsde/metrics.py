"""Measures of how good an embedding is.

If an input is a Dask array or data frame, they are taken among a sample of 20,000 rows. Neighbours
are farther apart in a sample, so its figures are not those of a model's ``quality_``.
"""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, check_scalar

from lsde.data.containers import is_lazy, opened
from lsde.data.conversion import check_block
from lsde.data.frames import as_table
from lsde.data.points import Metric, Points
from lsde.data.sources import points_from_input
from lsde.data.together import drawn, length, rows_at, sampled, with_lengths
from lsde.graph.edges import unique_edges
from lsde.neighbors.search import Search
from lsde.place.procrustes import relative_error
from lsde.place.quality import NEAREST, Comparison, compare, global_correlations, judged
from lsde.runtime.arrays import Array, dense, length_error, squared_edge_lengths

__all__ = [
    "density_correlation",
    "edge_distortion",
    "global_correlation",
    "local_distortion",
    "neighbor_recall",
    "procrustes_error",
]
_SAMPLE = 20_000


def procrustes_error(truth: ArrayLike, embedding: ArrayLike) -> float:
    """The RMS distance to the true coordinates, relative to their spread.

    The embedding first gets the best shift, rotation, reflection and scale. 0 is perfect and 1 is
    no better than a single point. The narrower array is padded with zero columns.
    """
    truth, embedding = sampled(_SAMPLE, truth, embedding)
    check_consistent_length(truth, embedding)
    arrays = [_columns(truth), _columns(embedding)]
    width = max(array.shape[1] for array in arrays)
    target, found = (np.pad(array, ((0, 0), (0, width - array.shape[1]))) for array in arrays)
    if not np.ptp(found, axis=0).any():
        return 1.0
    if not np.ptp(target, axis=0).any():
        raise ValueError("All the rows of truth are alike. Pass coordinates that differ.")
    return relative_error(found, target)


def edge_distortion(
    X: ArrayLike,
    embedding: ArrayLike,
    edges: ArrayLike | None = None,
    *,
    n_neighbors: int = 10,
    rescale: bool = False,
    metric: Metric | None = None,
) -> float:
    """The RMS error in the lengths of edges, relative to their RMS length in X.

    ``edges`` holds pairs of row numbers and defaults to each row with its ``n_neighbors`` nearest.
    ``rescale`` first gives the embedding its best scale, for methods that do not keep units.
    X holds rows, or distances with ``metric="precomputed"``. None is the Euclidean metric.
    """
    if edges is not None and (is_lazy(X) or is_lazy(embedding)):
        pairs, (X, embedding) = check_array(edges, dtype=np.intp), with_lengths(X, embedding)
        numbers, edges = np.unique(pairs[drawn(len(pairs), _SAMPLE // 2)], return_inverse=True)
        X, embedding = _among(numbers, X, embedding, metric)
    points, Y, _ = _paired(X, embedding, metric)
    if edges is None:
        edges = unique_edges(len(points), Search("exact").neighbors(points, n_neighbors).pairs()[0])
    pairs = check_array(edges, dtype=np.intp)
    true, found = (
        points.between(*pairs.T),
        np.sqrt(squared_edge_lengths(Y, pairs)),
    )
    if np.isinf(true).any():
        raise ValueError("X stores no distance for some of these edges. Pass only stored pairs.")
    if rescale and found.any():
        found *= (found @ true) / (found @ found)
    return length_error(true, found)


def neighbor_recall(
    X: ArrayLike, Y: ArrayLike, *, n_neighbors: int = NEAREST, metric: Metric | None = None
) -> float:
    """The share of each row's nearest neighbours in X that are among its nearest in the map Y.

    1 is perfect. Where distances in X tie, any row that is just as near counts.
    """
    points, coordinates, _ = _paired(X, Y, metric)
    return _compare_all(points, coordinates, n_neighbors).recall()


def density_correlation(
    X: ArrayLike, Y: ArrayLike, *, n_neighbors: int = NEAREST, metric: Metric | None = None
) -> float:
    """The rank correlation of each row's mean distance to its nearest, in X and on the map Y.

    1 means that the map is crowded where the data is, and 0 that it says nothing of density.
    """
    points, coordinates, _ = _paired(X, Y, metric)
    return _compare_all(points, coordinates, n_neighbors).density()


def global_correlation(X: ArrayLike, Y: ArrayLike, *, metric: Metric | None = None) -> float:
    """The rank correlation of all distances in X and on the map Y, among at most 1,000 rows.

    Distances in X are straight, so a sheet that is rightly unrolled scores low.
    """
    points, coordinates, _ = _paired(X, Y, metric)
    if not points.complete:
        raise ValueError("A sparse graph lacks most distances. Pass the rows or a dense matrix.")
    some = judged(len(points))
    return global_correlations(points.take(some), coordinates[some])[0]


def local_distortion(
    X: ArrayLike, Y: ArrayLike, *, n_neighbors: int = NEAREST, metric: Metric | None = None
) -> Array:
    """For each row, the RMS error in its distances to its nearest neighbours, over their RMS.

    The map Y first gets the one scale that suits all rows best. 0 is perfect. With Dask input,
    the rows outside the sample get NaN.
    """
    points, coordinates, measured = _paired(X, Y, metric)
    errors = np.full(len(measured), np.nan)
    errors[measured] = _compare_all(points, coordinates, n_neighbors).row_distortions()
    return errors


def _compare_all(points: Points, coordinates: Array, n_neighbors: int) -> Comparison:
    check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    near = Search("exact").neighbors(points, n_neighbors)
    return compare(points, coordinates, np.arange(len(points)), near)


def _paired(X: Any, Y: Any, metric: Metric | None) -> tuple[Points, Array, Array]:
    """The points and their coordinates, and the mask of the rows that those are."""
    measured = None
    if is_lazy(X) or is_lazy(Y):
        X, Y = with_lengths(X, Y)
        measured = np.zeros(length(X), bool)
        measured[numbers := drawn(length(X), _SAMPLE)] = True
        X, Y = _among(numbers, X, Y, metric)
    points, coordinates = points_from_input(X, metric), _columns(Y)
    check_consistent_length(points.rows, coordinates)
    return points, coordinates, np.ones(len(points), bool) if measured is None else measured


def _among(numbers: Array, X: Any, Y: Any, metric: Metric | None) -> tuple[Any, Any]:
    X, Y = rows_at(numbers, X, Y)
    return check_block(X, metric)[:, numbers] if metric == "precomputed" else X, Y


def _columns(values: Any) -> Array:
    values = as_table(opened(values))
    table = np.ma.column_stack([values]) if np.ndim(values) == 1 else values
    return dense(check_block(table)).astype(np.float64)
