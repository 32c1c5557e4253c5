"""Compute the *outline*: the overall shape that a layout starts from, and is tied to.

It is kernel PCA of the learned kernel, mixed with a lesser share of the linear one. Maximum
variance lays the branches of a tree on each other, and only the data can part them again.
"""

import math

import numpy as np

from lsde.data.points import Points
from lsde.data.projection import project
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, squared_norms
from lsde.runtime.eigen import NEGLIGIBLE_EIGENVALUE
from lsde.runtime.threads import serial_blas
from lsde.solve.spectrum import fix_signs

# The linear kernel's share where the learned one fits the columns shown. It only gives any empty
# columns a start. More would fold an unfolded sheet again.
_LEAST_LINEAR_SHARE = 0.01
# Its share where the learned kernel is far from fitting, as for data of many dimensions. It stays
# under a half, so that the solve still leads.
_MOST_LINEAR_SHARE = 0.4
# The principal axes that stand for the data, unless the map has more columns. More would follow the
# data more closely, and take longer to find.
_PRINCIPAL_AXES = 10
# The tolerance of the eigensolver that finds them. They only give a rough shape.
_AXES_ACCURACY = 1e-4
# The most rows from which they are found, which bounds the time for a large input.
_SAMPLED_ROWS = 2000
# The share of those rows that count as *typical*. The others are the most isolated, and choose no
# axis, as one far row would otherwise be the whole outline.
_TYPICAL_SHARE = 0.99
# The farthest that any row lies from the centre, over the distance of the farthest typical row. A
# far row is then still outside the others, but does not leave them in a corner.
_LARGEST_RADIUS = 1.4


@serial_blas()  # so that threads cannot change a digit
def outline_of(
    points: Points, kernel: Array, near: Neighbors, width: int, excess_misfit: float
) -> Array:
    """Return the outline of the points in ``width`` columns, in the data's units.

    ``kernel`` holds their coordinates in the learned kernel. ``excess_misfit`` says how far that is
    from fitting the columns shown, from 0 to 1, and the linear kernel's share grows with it.
    """
    kernel = _draw_in_far_rows(kernel, _typical_rows(near))
    linear = principal_coordinates(points, near, width)
    if not linear.any():  # a graph of distances has no principal axes
        return _mixed_kernel_pca([kernel], [1.0], width)
    share = _LEAST_LINEAR_SHARE + (_MOST_LINEAR_SHARE - _LEAST_LINEAR_SHARE) * excess_misfit
    return _mixed_kernel_pca([kernel, linear], [1 - share, share], width)


def principal_coordinates(points: Points, near: Neighbors, width: int) -> Array:
    """Return the points on their leading principal axes, with far rows drawn in.

    There are ``width`` axes or more, if the data has so many.
    """
    typical = _typical_rows(near)
    n_axes = max(_PRINCIPAL_AXES, width)
    return _draw_in_far_rows(project(points, typical, n_axes, _AXES_ACCURACY), typical)


def _mixed_kernel_pca(factors: list[Array], shares: list[float], width: int) -> Array:
    """Return ``width`` components of the kernel sum(share * F @ F.T), over the ``factors`` F.

    The factors are overwritten, and never joined, as a copy of many rows takes longer than the
    arithmetic.
    """
    for factor, share in zip(factors, shares):
        factor -= factor.mean(axis=0)
        factor *= np.sqrt(share)
    scatter = np.block([[left.T @ right for right in factors] for left in factors])
    values, axes = np.linalg.eigh(scatter)
    axes = axes * (values > NEGLIGIBLE_EIGENVALUE * values[-1])
    leading_axes = axes[:, ::-1][:, :width]
    boundaries = np.cumsum([factor.shape[1] for factor in factors[:-1]], dtype=int)
    blocks = np.split(leading_axes, boundaries)
    return fix_signs(np.sum([factor @ block for factor, block in zip(factors, blocks)], axis=0))


def _typical_rows(near: Neighbors) -> Array:
    """Return a sample of the rows that leaves out the most isolated."""
    sampled = near.sample_by_density(_SAMPLED_ROWS)  # the most isolated come last
    return sampled[: math.ceil(_TYPICAL_SHARE * len(sampled))]


def _draw_in_far_rows(Y: Array, typical: Array) -> Array:
    """Return a copy of Y that is centred on the ``typical`` rows, with no row far beyond them."""
    Y = Y - Y[typical].mean(axis=0)
    radii = np.sqrt(squared_norms(Y)).clip(1e-150)
    largest = _LARGEST_RADIUS * radii[typical].max()
    Y *= np.minimum(1, largest / radii)[:, None]
    return Y
