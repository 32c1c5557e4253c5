"""Keep the origin and the axes of a map at true scale from giving away a row that goes.

A fit centres its n points on their principal axes. The sums over the others would then give the
place of any one, and on a sheet a place gives the row. Moving the frame by 1 / n hides it.
"""

import numpy as np
from scipy.linalg import expm

from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows
from lsde.stream.keys import checksums

_ERROR = 0.25  # of the map's spread, in a place that is worked out from those sums
_LEAST_DIFFERENCE = 0.1  # between two variances, relative to them; it bounds the turn


def with_shown_columns_moved(fitted: FittedMap, count: int, secret: Rows) -> FittedMap:
    """Shift and turn the map rigidly. ``count`` is the number of points that it was centred on.

    The move is seeded by ``secret``, which must be values that a file will not have in full.
    """
    shown, hidden = np.hsplit(fitted.extension.coordinates, [fitted.width])
    centre, spread = shown.mean(axis=0), shown.std(axis=0)
    shift, turn = _noise(secret, count, shown.shape[1])
    # A turn changes the product of two columns in proportion to the difference of their variances.
    products = np.outer(spread, spread)
    differences = np.abs(spread[:, None] ** 2 - spread**2)
    angles = turn * products / np.maximum(differences, _LEAST_DIFFERENCE * products).clip(1e-300)
    moved = (shown - centre) @ expm(angles - angles.T) + centre + shift * spread
    return fitted.at(np.hstack([moved, hidden]))


def with_hidden_columns_moved(fitted: FittedMap, count: int) -> FittedMap:
    """Shift each column past the shown ones, and mix a little of those before it into it."""
    coordinates, width = fitted.extension.coordinates.copy(), fitted.width
    spread = coordinates.std(axis=0)
    shift, mixing = _noise(coordinates, count, len(spread))
    standard = (coordinates - coordinates.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    coordinates[:, width:] += ((standard @ mixing + shift) * spread)[:, width:]
    return fitted.at(coordinates)


def _noise(secret: Rows, count: int, columns: int) -> tuple[Array, Array]:
    """Draw a shift for each column, and a strictly upper triangle for the pairs of columns."""
    with np.errstate(over="ignore"):  # single precision is the same for every form of the input
        seed = checksums(secret.astype(np.float32)).sum()
    noise = np.random.default_rng(seed).normal(0, _ERROR / count, (columns + 1, columns))
    return noise[0], np.triu(noise[1:], 1)
