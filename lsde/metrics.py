"""Measures of how good an embedding is.

``procrustes_error`` compares a map with true coordinates, and the others compare it with the data.
They take the map of any method.

If an input is a Dask array or data frame, they are measured on a sample of 20,000 rows. Neighbours
are farther apart in a sample, so its figures are not those of a model's ``quality_``.
"""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, check_scalar

from lsde.data.containers import is_lazy, load_matrix
from lsde.data.conversion import check_block
from lsde.data.frames import as_table
from lsde.data.pairing import (
    as_paired_arrays,
    count_rows,
    draw_row_numbers,
    sample_if_lazy,
    take_paired_rows,
)
from lsde.data.point_factory import points_from_input
from lsde.data.points import Metric, Points
from lsde.graph.edges import unique_edges
from lsde.neighbors.search import Search
from lsde.place.procrustes import relative_error
from lsde.place.quality import NEAREST, Comparison, compare, fixed_sample, global_correlations
from lsde.runtime.arrays import Array, dense, length_error, squared_edge_lengths

__all__ = [
    "density_correlation",
    "edge_distortion",
    "global_correlation",
    "local_distortion",
    "neighbor_recall",
    "procrustes_error",
]

# The most rows of a Dask input that are measured. They are brought into memory and searched
# exactly, whose cost can grow as their square. Fewer would lie farther from their neighbours.
_MOST_MEASURED_ROWS = 20_000


def procrustes_error(truth: ArrayLike, embedding: ArrayLike) -> float:
    """Return a map's RMS distance from the true coordinates, relative to their RMS radius.

    The map first gets the best shift, rotation, reflection and scale. The narrower of the two
    arrays is padded with columns of zeros.

    Parameters
    ----------
    truth : array-like of shape (n_samples, n_true_components)
        The true coordinates, or any other map to compare with.
    embedding : array-like of shape (n_samples, n_components)
        The map.

    Returns
    -------
    float
        The error. 0 is perfect, and 1 is no better than a single point.
    """
    truth, embedding = sample_if_lazy(_MOST_MEASURED_ROWS, truth, embedding)
    check_consistent_length(truth, embedding)
    target = _as_coordinates(truth)
    source = _as_coordinates(embedding)
    width = max(target.shape[1], source.shape[1])
    target = _pad_columns(target, width)
    source = _pad_columns(source, width)
    if not np.ptp(source, axis=0).any():  # the map is a single point
        return 1.0
    if not np.ptp(target, axis=0).any():
        raise ValueError("All the rows of truth are alike. Pass coordinates that differ.")
    return relative_error(source, target)


def edge_distortion(
    X: ArrayLike,
    embedding: ArrayLike,
    edges: ArrayLike | None = None,
    *,
    n_neighbors: int = 10,
    rescale: bool = False,
    metric: Metric | None = None,
) -> float:
    """Return the RMS error in the lengths of edges on a map, relative to their RMS length in X.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows, or with ``metric="precomputed"`` the distances between them.
    embedding : array-like of shape (n_samples, n_components)
        The map.
    edges : array-like of shape (n_edges, 2), default=None
        Pairs of row numbers, such as a model's ``edges_``. None joins each row to its nearest.
    n_neighbors : int, default=10
        The number of nearest neighbours of each row, if ``edges`` is None.
    rescale : bool, default=False
        Whether to give the map its best scale first, for methods that do not keep units.
    metric : str, callable or None, default=None
        The distance between the rows of X, as in ``SDE``. None is Euclidean.

    Returns
    -------
    float
        The distortion. 0 is perfect.
    """
    if edges is not None and (is_lazy(X) or is_lazy(embedding)):
        X, embedding, edges = _sample_edges(X, embedding, edges, metric)
    points, coordinates, _ = _points_and_coordinates(X, embedding, metric)
    if edges is None:
        edges = unique_edges(len(points), Search("exact").neighbors(points, n_neighbors).pairs()[0])
    pairs = check_array(edges, dtype=np.intp)
    data_lengths = points.between(*pairs.T)
    map_lengths = np.sqrt(squared_edge_lengths(coordinates, pairs))
    if np.isinf(data_lengths).any():
        raise ValueError("X stores no distance for some of these edges. Pass only stored pairs.")
    if rescale and map_lengths.any():
        map_lengths *= (map_lengths @ data_lengths) / (map_lengths @ map_lengths)
    return length_error(data_lengths, map_lengths)


def neighbor_recall(
    X: ArrayLike, Y: ArrayLike, *, n_neighbors: int = NEAREST, metric: Metric | None = None
) -> float:
    """Return the share of each row's nearest neighbours in X that are among its nearest on a map.

    Where distances in X tie, any row that is just as near counts.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows, or with ``metric="precomputed"`` the distances between them.
    Y : array-like of shape (n_samples, n_components)
        The map.
    n_neighbors : int, default=10
        The number of nearest neighbours of each row.
    metric : str, callable or None, default=None
        The distance between the rows of X, as in ``SDE``. None is Euclidean.

    Returns
    -------
    float
        The mean share over all rows. 1 is perfect.
    """
    points, coordinates, _ = _points_and_coordinates(X, Y, metric)
    return _compare_neighborhoods(points, coordinates, n_neighbors).recall()


def density_correlation(
    X: ArrayLike, Y: ArrayLike, *, n_neighbors: int = NEAREST, metric: Metric | None = None
) -> float:
    """Return the rank correlation of each row's mean distance to its nearest, in X and on a map.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows, or with ``metric="precomputed"`` the distances between them.
    Y : array-like of shape (n_samples, n_components)
        The map.
    n_neighbors : int, default=10
        The number of nearest neighbours of each row.
    metric : str, callable or None, default=None
        The distance between the rows of X, as in ``SDE``. None is Euclidean.

    Returns
    -------
    float
        1 if the map is crowded just where the data is, and 0 if it says nothing of density.
    """
    points, coordinates, _ = _points_and_coordinates(X, Y, metric)
    return _compare_neighborhoods(points, coordinates, n_neighbors).density()


def global_correlation(X: ArrayLike, Y: ArrayLike, *, metric: Metric | None = None) -> float:
    """Return the rank correlation of all distances in X and on a map, among at most 1,000 rows.

    Distances in X are straight, so a sheet that is rightly unrolled scores low.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows, or with ``metric="precomputed"`` the distances between them.
    Y : array-like of shape (n_samples, n_components)
        The map.
    metric : str, callable or None, default=None
        The distance between the rows of X, as in ``SDE``. None is Euclidean.

    Returns
    -------
    float
        1 if the map keeps the order of all distances, and 0 if it says nothing of them.
    """
    points, coordinates, _ = _points_and_coordinates(X, Y, metric)
    if not points.complete:
        raise ValueError("A sparse graph lacks most distances. Pass the rows or a dense matrix.")
    chosen = fixed_sample(len(points))
    [correlation] = global_correlations(points.take(chosen), coordinates[chosen])
    return correlation


def local_distortion(
    X: ArrayLike, Y: ArrayLike, *, n_neighbors: int = NEAREST, metric: Metric | None = None
) -> Array:
    """Return for each row the relative RMS error in its distances to its nearest neighbours.

    The map first gets the one scale that suits all rows best.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows, or with ``metric="precomputed"`` the distances between them.
    Y : array-like of shape (n_samples, n_components)
        The map.
    n_neighbors : int, default=10
        The number of nearest neighbours of each row.
    metric : str, callable or None, default=None
        The distance between the rows of X, as in ``SDE``. None is Euclidean.

    Returns
    -------
    ndarray of shape (n_samples,)
        Each row's RMS error, over the RMS of those distances in X. 0 is perfect. With Dask input,
        the rows outside the sample get NaN.
    """
    points, coordinates, is_measured = _points_and_coordinates(X, Y, metric)
    errors = np.full(len(is_measured), np.nan)
    errors[is_measured] = _compare_neighborhoods(points, coordinates, n_neighbors).row_distortions()
    return errors


def _compare_neighborhoods(points: Points, coordinates: Array, n_neighbors: int) -> Comparison:
    """Compare every point's exact nearest neighbours in the data with those on the map."""
    check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    near = Search("exact").neighbors(points, n_neighbors)
    return compare(points, coordinates, np.arange(len(points)), near)


def _points_and_coordinates(X: Any, Y: Any, metric: Metric | None) -> tuple[Points, Array, Array]:
    """Return the points to measure, their coordinates, and the mask of the input rows they are.

    They are all the rows, or a sample if either input is on Dask.
    """
    is_measured = None
    if is_lazy(X) or is_lazy(Y):
        X, Y = as_paired_arrays(X, Y)
        row_numbers = draw_row_numbers(count_rows(X), _MOST_MEASURED_ROWS)
        is_measured = np.zeros(count_rows(X), bool)
        is_measured[row_numbers] = True
        X, Y = _select_rows(row_numbers, X, Y, metric)
    points = points_from_input(X, metric)
    coordinates = _as_coordinates(Y)
    check_consistent_length(points.rows, coordinates)
    if is_measured is None:
        is_measured = np.ones(len(points), bool)
    return points, coordinates, is_measured


def _sample_edges(X: Any, Y: Any, edges: Any, metric: Metric | None) -> tuple[Any, Any, Array]:
    """Sample the edges of Dask input, and bring only the rows at their ends into memory.

    Return those rows of X and of the map Y, and the sampled edges as positions among them.
    """
    pairs = check_array(edges, dtype=np.intp)
    X, Y = as_paired_arrays(X, Y)
    pairs = pairs[draw_row_numbers(len(pairs), _MOST_MEASURED_ROWS // 2)]  # each has two rows
    row_numbers, renumbered_pairs = np.unique(pairs, return_inverse=True)
    X, Y = _select_rows(row_numbers, X, Y, metric)
    return X, Y, renumbered_pairs


def _select_rows(row_numbers: Array, X: Any, Y: Any, metric: Metric | None) -> tuple[Any, Any]:
    """Return these rows of X and of Y, in memory. A table of distances stays square."""
    X, Y = take_paired_rows(row_numbers, X, Y)
    if metric == "precomputed":
        X = check_block(X, metric)[:, row_numbers]
    return X, Y


def _as_coordinates(values: Any) -> Array:
    """Return a map in any form as a checked 2-D array of float64. A vector is one column."""
    table = as_table(load_matrix(values))
    if np.ndim(table) == 1:
        table = np.ma.column_stack([table])
    return dense(check_block(table)).astype(np.float64)


def _pad_columns(array: Array, width: int) -> Array:
    """Return a 2-D array with columns of zeros added up to this width."""
    return np.pad(array, ((0, 0), (0, width - array.shape[1])))
