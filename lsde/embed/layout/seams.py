"""Keep the borders between tiles from showing.

A tile's rows miss their neighbours and the crowd beyond it, so they draw together or press
outwards. Their starts know nothing of tiles, so the tile is made to cover what those cover.
"""

import numpy as np
from numpy.polynomial.legendre import legvander2d

from lsde.runtime.arrays import Array

PLANE = 2  # the columns in which tiles are cut
_DEGREE = 4  # of the drift; a higher one would begin to undo the layout
_RIDGE = 2e-3  # or the drift would swing wildly in corners that few rows are in


def dealt(places: Array, wishes: Array) -> Array:
    """The very same places in the plane, given out so that each row's is near its wish.

    Both sets are halved along the same axes, again and again, until they pair off.
    """
    n, planes = len(places), (places[:, :PLANE], wishes[:, :PLANE])
    orders = [np.arange(n), np.arange(n)]
    for level in range(n.bit_length() - 1):
        cells = np.arange(n) * 2**level // n
        firsts, ordered = np.searchsorted(cells, np.arange(2**level)), planes[0][orders[0]]
        sums, squares = (np.add.reduceat(ordered**power, firsts) for power in (1, 2))
        axes = (squares - sums**2 / np.bincount(cells)[:, None]).argmax(axis=1)[cells]
        for at, plane in enumerate(planes):
            keys = plane[orders[at], axes]
            orders[at] = orders[at][
                np.argsort(cells + (keys - keys.min()) / (2 * np.ptp(keys) or 1))
            ]
    found = wishes.copy()
    found[orders[1], :PLANE] = planes[0][orders[0]]
    return found


def without_drift(Y: Array, starts: Array) -> Array:
    """The map Y, warped smoothly so that its rows have on average not moved from their starts."""
    Y = starts.mean(axis=0) + (Y - Y.mean(axis=0)) * _spread(starts) / (_spread(Y) or 1)
    low, size = starts.min(axis=0), np.ptp(starts, axis=0).clip(1e-30)

    def terms(places: Array) -> Array:
        plane = np.pad(2 * (places - low) / size - 1, ((0, 0), (0, 1)))[:, :PLANE].clip(-1, 1)
        return legvander2d(plane[:, 0], plane[:, 1], [_DEGREE, _DEGREE])

    before = terms(starts)
    ridge = _RIDGE * len(Y) * np.eye(before.shape[1])
    return Y - terms(Y) @ np.linalg.solve(before.T @ before + ridge, before.T @ (Y - starts))


def _spread(Y: Array) -> float:
    return float(np.linalg.norm(Y.std(axis=0)))
