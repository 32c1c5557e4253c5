"""Kernel PCA of a learned kernel, without forming it."""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.eigen import NEGLIGIBLE, leading_eigenpairs
from lsde.runtime.threads import serial_blas
from lsde.sdp.solution import Solution

_EXPLAINED = 0.95  # share of the trace that the intrinsic dimensions hold
SPECTRUM_SIZE = 10  # eigenvalues reported, at the least


def principal_coordinates(
    solution: Solution, count: int, accuracy: float = 1e-10
) -> tuple[Array, Array]:
    """The ``count`` leading eigenvalues and coordinates, padded with zeros past the rank."""
    root = solution.kernel.root()
    with serial_blas():
        values, vectors = leading_eigenpairs(root, count, accuracy)
    values = np.where(values > NEGLIGIBLE * values[0], values * solution.unit, 0)
    missing = count - len(values)
    coordinates = np.pad(vectors * np.sqrt(values), ((0, 0), (0, missing)))
    return np.pad(values, (0, missing)), fix_signs(coordinates)


def leading_spectrum(solution: Solution, count: int) -> tuple[Array, Array]:
    """The same, with as many more as it takes to tell the intrinsic dimension."""
    values, coordinates = principal_coordinates(solution, count)
    while (dimension := intrinsic_dimension(values / solution.certificate.trace)) == len(values):
        values, coordinates = principal_coordinates(solution, 3 * len(values), 1e-8)
    count = max(count, dimension + 1)
    return values[:count], coordinates[:, :count]


def fix_signs(coordinates: Array) -> Array:
    """Make each column's entry of largest magnitude positive; the first, if several tie."""
    size = np.abs(coordinates)
    leader = (size >= (1 - 1e-6) * size.max(axis=0)).argmax(axis=0)
    return coordinates * np.where(coordinates[leader, np.arange(len(leader))] < 0, -1, 1)


def intrinsic_dimension(ratios: Array) -> int:
    """The fewest dimensions that hold 95% of the trace, and any more that stand clear of the rest.

    The second clause keeps the width of a long narrow strip.
    """
    if not ratios.any():
        return 0
    count = min(int(np.searchsorted(ratios.cumsum(), _EXPLAINED)) + 1, len(ratios))
    stands_clear = count < len(ratios) and ratios[count] > max(
        0.005, 3 * (1 - ratios[: count + 1].sum())
    )
    return count + int(stands_clear)
