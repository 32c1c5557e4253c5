"""Keep a growing map in principal axes without letting it flip or spin."""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.eigen import NEGLIGIBLE


def principal_axes(coordinates: Array) -> tuple[Array, Array]:
    """Kernel PCA within the span of the coordinates: eigenvalues and centred, rotated coordinates.

    The eigenproblem is as small as the number of coordinates, however many points there are.
    """
    centred = coordinates - coordinates.mean(axis=0)
    values, axes = np.linalg.eigh(centred.T @ centred)
    real = values[::-1] > NEGLIGIBLE * values[-1]
    return values[::-1] * real, centred @ axes[:, ::-1] * real


def align(coordinates: Array, width: int, common: Array, before: Array) -> tuple[Array, float]:
    """Turn and shift the shown columns so that the points ``common`` stay closest to ``before``.

    Also returns the RMS distance by which those points still moved.
    """
    shown = coordinates[:, :width]
    if not len(common):
        return coordinates, 0.0
    before = np.pad(before[:, :width], ((0, 0), (0, max(0, width - before.shape[1]))))
    new_centre, old_centre = shown[common].mean(axis=0), before.mean(axis=0)
    overlap = (shown[common] - new_centre).T @ (before - old_centre)
    # The identity settles whatever the common points leave open.
    left, _, right = np.linalg.svd(overlap + 1e-9 * (np.abs(overlap).max() or 1) * np.eye(width))
    turned = (shown - new_centre) @ left @ right + old_centre
    drift = float(np.linalg.norm(turned[common] - before) / np.sqrt(len(common)))
    return np.hstack([turned, coordinates[:, width:]]), drift


def lay_parts_on(coordinates: Array, parts: Array, target: Array) -> Array:
    """Move each part rigidly, so that it lies as close as it can to its place in ``target``."""
    laid = np.empty_like(coordinates)
    for part in np.unique(parts):
        rows = np.flatnonzero(parts == part)
        laid[rows], _ = align(
            coordinates[rows], target.shape[1], np.arange(len(rows)), target[rows]
        )
    return laid
