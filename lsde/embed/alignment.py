"""Keep a growing map in principal axes without letting it flip or spin."""

import numpy as np

from lsde.place.procrustes import Similarity
from lsde.runtime.arrays import Array
from lsde.runtime.eigen import NEGLIGIBLE

_TIE_BREAK = 1e-9  # so that a map does not turn in a direction that the common points leave open


def principal_axes(coordinates: Array) -> tuple[Array, Array]:
    """Kernel PCA within the span of the coordinates: eigenvalues and centred, rotated coordinates.

    The eigenproblem is as small as the number of coordinates, however many points there are.
    """
    centred = coordinates - coordinates.mean(axis=0)
    values, axes = np.linalg.eigh(centred.T @ centred)
    real = values[::-1] > NEGLIGIBLE * values[-1]
    return values[::-1] * real, centred @ axes[:, ::-1] * real


def align(coordinates: Array, width: int, common: Array, before: Array) -> Array:
    """Turn and shift the shown columns so that the points ``common`` stay closest to ``before``."""
    shown = coordinates[:, :width]
    if not len(common):
        return coordinates
    before = np.pad(before[:, :width], ((0, 0), (0, max(0, width - before.shape[1]))))
    turned = Similarity.fit(shown[common], before, _TIE_BREAK).rigid()(shown)
    return np.hstack([turned, coordinates[:, width:]])


def lay_parts_on(coordinates: Array, parts: Array, target: Array) -> Array:
    """Move each part rigidly, so that it lies as close as it can to its place in ``target``."""
    laid = np.empty_like(coordinates)
    for part in np.unique(parts):
        rows = np.flatnonzero(parts == part)
        laid[rows] = align(coordinates[rows], target.shape[1], np.arange(len(rows)), target[rows])
    return laid
