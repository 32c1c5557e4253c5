"""Measures of how good an embedding is."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import procrustes
from sklearn.utils import check_array, check_consistent_length

from lsde.arrays import Array, edge_lengths, length_error
from lsde.graph.edges import unique_edges
from lsde.graph.neighbors import Search
from lsde.graph.points import points_from_rows

__all__ = ["edge_distortion", "procrustes_error"]


def procrustes_error(truth: ArrayLike, embedding: ArrayLike) -> float:
    """The RMS distance to the true coordinates, relative to their spread.

    The embedding first gets the best shift, rotation, reflection and scale. 0 is perfect and 1 is
    no better than a single point. The narrower array is padded with zero columns.
    """
    check_consistent_length(truth, embedding)
    arrays = [_columns(truth), _columns(embedding)]
    width = max(array.shape[1] for array in arrays)
    target, found = (np.pad(array, ((0, 0), (0, width - array.shape[1]))) for array in arrays)
    return float(np.sqrt(procrustes(target, found)[2])) if np.ptp(found, axis=0).any() else 1.0


def edge_distortion(
    X: ArrayLike,
    embedding: ArrayLike,
    edges: ArrayLike | None = None,
    *,
    n_neighbors: int = 10,
    rescale: bool = False,
) -> float:
    """The RMS error in the lengths of edges, relative to their RMS length in X.

    ``edges`` holds pairs of row numbers and defaults to each row with its ``n_neighbors`` nearest.
    ``rescale`` first gives the embedding its best scale, for methods that do not keep units.
    """
    check_consistent_length(X, embedding)
    points = points_from_rows(check_array(X, accept_sparse="csr"), "euclidean")
    if edges is None:
        edges = unique_edges(len(points), Search().neighbors(points, n_neighbors).pairs()[0])
    pairs = check_array(edges, dtype=np.intp)
    true, found = points.between(*pairs.T), np.sqrt(edge_lengths(_columns(embedding), pairs))
    if rescale and found.any():
        found *= (found @ true) / (found @ found)
    return length_error(true, found)


def _columns(values: ArrayLike) -> Array:
    array = check_array(values, dtype=np.float64, ensure_2d=False)
    return array.reshape(len(array), -1)
