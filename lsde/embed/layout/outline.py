"""The overall shape that a layout starts from, and is tied to."""

import math

import numpy as np

from lsde.data.points import Points
from lsde.data.projection import project
from lsde.embed.alignment import principal_axes
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, squared_norms
from lsde.runtime.threads import serial_blas
from lsde.solve.spectrum import fix_signs

_AXES, _SPANNING = 10, 2000  # principal axes that stand for the data, and rows that find them
# One far row would otherwise be the whole outline.
_USUAL, _FARTHEST = 0.99, 2  # the share of rows that count, and how far past those the others lie


@serial_blas()  # so that threads cannot change a digit
def outline_of(
    points: Points, kernel: Array, near: Neighbors, width: int, earlier: Array | None = None
) -> Array:
    """Kernel PCA of the mean of the learned kernel and the linear one, over all the points.

    Maximum variance lays the branches of a tree on each other, and only the data can part them
    again. The axes of all points depend less on the choice of landmarks than the landmarks' own.
    An ``earlier`` outline counts for as much as both, so that a stream's holds still.
    """
    kernel, linear = _drawn_in(kernel, _usual(near)), linear_axes(points, near, width)
    if linear.any():
        kernel = np.hstack([kernel, linear]) / np.sqrt(2)
    if earlier is not None:
        kernel = np.hstack([kernel, earlier]) / np.sqrt(2)
    return fix_signs(principal_axes(kernel)[1][:, :width])


def linear_axes(points: Points, near: Neighbors, width: int) -> Array:
    """The points on at least so many of their principal axes."""
    return _drawn_in(project(points, usual := _usual(near), max(_AXES, width), 1e-4), usual)


def _usual(near: Neighbors) -> Array:
    some = near.spread_sample(_SPANNING)  # the most isolated come last
    return some[: math.ceil(_USUAL * len(some))]


def _drawn_in(Y: Array, usual: Array) -> Array:
    Y = Y - Y[usual].mean(axis=0)
    radii = np.sqrt(squared_norms(Y)).clip(1e-150)
    return Y * np.minimum(1, _FARTHEST * radii[usual].max() / radii)[:, None]
