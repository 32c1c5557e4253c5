"""Kernel PCA of a learned kernel, without forming its matrix, and its intrinsic dimension."""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.eigen import NEGLIGIBLE_EIGENVALUE, leading_eigenpairs
from lsde.runtime.threads import serial_blas
from lsde.sdp.solution import Solution

# The fewest eigenvalues and coordinates that a solve reports.
MIN_SPECTRUM_SIZE = 10

# The share of the trace that the intrinsic dimensions hold.
_EXPLAINED_SHARE = 0.95
# The next dimension counts too if it stands clear of the rest, as the width of a long, narrow strip
# does. It must hold more than this share of the trace,
_CLEAR_SHARE = 0.005
# and more than this multiple of what all the later dimensions hold together.
_CLEAR_FACTOR = 3

# The residual of the eigenpairs, over the largest eigenvalue, at which their iteration stops.
_ACCURACY = 1e-10
# The residual that will do for a spectrum that has to be lengthened, which costs more to find.
_LONG_SPECTRUM_ACCURACY = 1e-8
# The factor by which such a spectrum is lengthened. A smaller one takes more rounds, and a greater
# one finds more eigenvalues that are not needed.
_SPECTRUM_GROWTH = 3

# The relative difference under which two magnitudes tie, so that rounding cannot flip a column.
_SIGN_TIE = 1e-6


def leading_spectrum(solution: Solution, count: int) -> tuple[Array, Array]:
    """Return a kernel's leading eigenvalues, and the points' coordinates on those axes.

    There are ``count`` of them, or one more than the intrinsic dimension if that is more.
    """
    values, coordinates = _kernel_pca(solution, count, _ACCURACY)
    dimension = intrinsic_dimension(values / solution.certificate.trace)
    while dimension == len(values):  # the true dimension may be higher
        longer = _SPECTRUM_GROWTH * len(values)
        values, coordinates = _kernel_pca(solution, longer, _LONG_SPECTRUM_ACCURACY)
        dimension = intrinsic_dimension(values / solution.certificate.trace)
    count = max(count, dimension + 1)
    return values[:count], coordinates[:, :count]


def _kernel_pca(solution: Solution, count: int, accuracy: float) -> tuple[Array, Array]:
    """Return the ``count`` leading eigenvalues and coordinates, padded with zeros past the rank."""
    root = solution.kernel.root()
    with serial_blas():
        values, vectors = leading_eigenpairs(root, count, accuracy)
    values = np.where(values > NEGLIGIBLE_EIGENVALUE * values[0], values * solution.unit, 0)
    missing = count - len(values)
    coordinates = np.pad(vectors * np.sqrt(values), ((0, 0), (0, missing)))
    return np.pad(values, (0, missing)), fix_signs(coordinates)


def fix_signs(coordinates: Array) -> Array:
    """Make each column's entry of largest magnitude positive, or the first of several that tie."""
    magnitudes = np.abs(coordinates)
    largest_rows = (magnitudes >= (1 - _SIGN_TIE) * magnitudes.max(axis=0)).argmax(axis=0)
    largest = coordinates[largest_rows, np.arange(len(largest_rows))]
    return coordinates * np.where(largest < 0, -1, 1)


def intrinsic_dimension(ratios: Array) -> int:
    """Count the dimensions that hold 95% of the trace, and the next if it stands clear of the rest.

    ``ratios`` are the leading eigenvalues' shares of the trace. The count is at most their number.
    """
    if not ratios.any():
        return 0
    count = int(np.searchsorted(ratios.cumsum(), _EXPLAINED_SHARE)) + 1
    if count >= len(ratios):
        return len(ratios)
    later_share = 1 - ratios[: count + 1].sum()
    if ratios[count] > max(_CLEAR_SHARE, _CLEAR_FACTOR * later_share):
        return count + 1
    return count
