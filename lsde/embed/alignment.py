"""Move a map rigidly: on to its principal axes, or on to another map by Procrustes analysis."""

import numpy as np

from lsde.place.procrustes import Similarity
from lsde.runtime.arrays import Array
from lsde.runtime.eigen import NEGLIGIBLE_EIGENVALUE

# A bias against turning, relative to the covariance of the two maps. It settles only the directions
# that the points in common leave open.
_TIE_BREAK = 1e-9


def principal_axes(coordinates: Array) -> tuple[Array, Array]:
    """Return the eigenvalues of the points' kernel, and the points centred on its principal axes.

    This is kernel PCA within the span of the coordinates, so the eigenproblem is as small as their
    number. The greatest eigenvalue comes first, and axes that hold only rounding become zero.
    """
    centred = coordinates - coordinates.mean(axis=0)
    values, axes = np.linalg.eigh(centred.T @ centred)
    values = values[::-1]
    is_significant = values > NEGLIGIBLE_EIGENVALUE * values[0]
    return values * is_significant, centred @ axes[:, ::-1] * is_significant


def align(coordinates: Array, width: int, common: Array, target: Array) -> Array:
    """Turn and shift the first ``width`` columns of a map, so that it lies closest to ``target``.

    ``common`` are the positions in ``coordinates`` of the points that ``target`` holds, in its
    order. The target is cut or padded with zeros to that width. Later columns stay as they are.
    """
    if not len(common):
        return coordinates
    shown = coordinates[:, :width]
    missing_columns = max(0, width - target.shape[1])
    target = np.pad(target[:, :width], ((0, 0), (0, missing_columns)))
    motion = Similarity.fit(shown[common], target, _TIE_BREAK).rigid()
    return np.hstack([motion(shown), coordinates[:, width:]])


def align_parts(coordinates: Array, parts: Array, target: Array) -> Array:
    """Move each part of a map rigidly, so that it lies closest to the same points in ``target``.

    ``parts`` labels each point with its part.
    """
    aligned = np.empty_like(coordinates)
    width = target.shape[1]
    for part in np.unique(parts):
        rows = np.flatnonzero(parts == part)
        aligned[rows] = align(coordinates[rows], width, np.arange(len(rows)), target[rows])
    return aligned
