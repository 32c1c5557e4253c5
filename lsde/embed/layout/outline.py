"""The overall shape that a layout starts from, and is tied to."""

import math

import numpy as np

from lsde.data.points import Points
from lsde.data.projection import project
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, squared_norms
from lsde.runtime.eigen import NEGLIGIBLE
from lsde.runtime.threads import serial_blas
from lsde.solve.spectrum import fix_signs

# The linear kernel's share: for a sheet, which it must not fold again, and for a cloud.
_LEAST_LINEAR, _MOST_LINEAR = 0.01, 0.4
_AXES, _SPANNING = 10, 2000  # principal axes that stand for the data, and rows that find them
# One far row would otherwise be the whole outline.
_USUAL, _FARTHEST = 0.99, 1.4  # the share of rows that count, and how far past those the others lie


@serial_blas()  # so that threads cannot change a digit
def outline_of(
    points: Points, kernel: Array, near: Neighbors, width: int, excess_misfit: float
) -> Array:
    """Kernel PCA of the learned kernel with a lesser share of the linear one, over all the points.

    Maximum variance lays the branches of a tree on each other, and only the data can part them
    again. So the share grows with the ``excess_misfit``, from a trace that gives any empty columns
    a start.
    """
    share = _LEAST_LINEAR + (_MOST_LINEAR - _LEAST_LINEAR) * excess_misfit
    kernel, linear = _drawn_in(kernel, _usual(near)), linear_axes(points, near, width)
    parts, shares = ([kernel, linear], [1 - share, share]) if linear.any() else ([kernel], [1.0])
    # In place and part by part, as a copy of many rows takes longer than the arithmetic.
    for part, share in zip(parts, shares):
        part -= part.mean(axis=0)
        part *= np.sqrt(share)
    values, axes = np.linalg.eigh(np.block([[a.T @ b for b in parts] for a in parts]))
    axes = (axes * (values > NEGLIGIBLE * values[-1]))[:, ::-1][:, :width]
    cuts = np.cumsum([part.shape[1] for part in parts[:-1]], dtype=int)
    return fix_signs(np.sum([a @ b for a, b in zip(parts, np.split(axes, cuts))], axis=0))


def linear_axes(points: Points, near: Neighbors, width: int) -> Array:
    """The points on at least so many of their principal axes."""
    return _drawn_in(project(points, usual := _usual(near), max(_AXES, width), 1e-4), usual)


def _usual(near: Neighbors) -> Array:
    some = near.spread_sample(_SPANNING)  # the most isolated come last
    return some[: math.ceil(_USUAL * len(some))]


def _drawn_in(Y: Array, usual: Array) -> Array:
    Y = Y - Y[usual].mean(axis=0)
    radii = np.sqrt(squared_norms(Y)).clip(1e-150)
    Y *= np.minimum(1, _FARTHEST * radii[usual].max() / radii)[:, None]
    return Y
