"""The coordinates that a plot is given, and the part of them that it shows.

A few far rows would squeeze all the others into a dot, and a few far values would do the same to a
colour scale. So the limits of both are set without them. This module imports no plotting library.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from lsde.data.conversion import check_block
from lsde.runtime.arrays import Array

# The most rows that are drawn of a Dask input, or on an interactive page. More would show finer
# detail, at the cost of memory and of a larger, slower page.
MOST_DRAWN_ROWS = 200_000

# The share of the rows, at each end of each axis, that may be called far. The rest are the bulk.
_TAIL_SHARE = 0.01
# A row is far if it lies beyond the bulk by this many times the bulk's longest side. Less would cut
# off ordinary tails, and more would let a few rows shrink the picture of the others.
_FAR_MARGIN = 0.6
# Among fewer rows than this, none is called far: they are too few to have a bulk.
_FEWEST_ROWS_FOR_FAR = 20

# The blank space on each side of a frame, as a share of the longer side of the points within it.
_FRAME_MARGIN = 0.04
# The least ratio of a frame's shorter side to its longer, before margins, so that a map that lies
# along a line is not drawn in a sliver.
_LEAST_ASPECT = 0.25


def embedder_of(model: Any) -> Any:
    """Return the embedder inside an ``SDEKernel``, and any other object as it is."""
    return getattr(model, "embedder_", model)


def embedding_of(model: Any) -> Any:
    """Return the map of a fitted model. Anything else is taken for a map, and returned as it is."""
    return embedder_of(model).embedding_ if isinstance(model, BaseEstimator) else model


def coordinates_of(model: Any) -> Array:
    """Return a fitted model's map, or a map in any form, as a checked array."""
    return check_block(embedding_of(model))


def first_two_coordinates(model: Any) -> Array:
    """Return the (n, 2) array to draw for a model or a map. A map of one column gets zeros."""
    with_zero_column = np.pad(coordinates_of(model), ((0, 0), (0, 1)))
    return with_zero_column[:, :2]


def _are_far(values: Array) -> Array:
    """Return the mask of the few rows of a 2-D array that lie far outside the bulk of the rest."""
    if len(values) < _FEWEST_ROWS_FOR_FAR:
        return np.zeros(len(values), bool)
    ordered = np.sort(values, axis=0)
    n_tail = int(np.ceil(_TAIL_SHARE * len(values)))
    low = ordered[n_tail]
    high = ordered[-1 - n_tail]
    margin = _FAR_MARGIN * (high - low).max()
    if margin == 0:  # the bulk is one point, so the tails are all that there is to see
        return np.zeros(len(values), bool)
    return ((values < low - margin) | (values > high + margin)).any(axis=1)


def color_limits(values: Array) -> tuple[float, float]:
    """Return the range of a colour scale: that of the finite values, without a few far ones."""
    finite = values[np.isfinite(values)]
    usual = finite[~_are_far(finite[:, None])]
    if not len(usual):
        return 0.0, 1.0
    return float(usual.min()), float(usual.max())


class Frame(NamedTuple):
    """The rectangle of a map that is shown, with marks for the rows that lie outside it."""

    low: Array  # the lower left corner
    high: Array  # the upper right corner
    marks: Array  # (n_outside, 2): just within the edge, in each row's direction from the centre

    @classmethod
    def around(cls, points: Array) -> "Frame":
        """Return the frame of all these (n, 2) points but a few far ones."""
        is_far = _are_far(points)
        low = points[~is_far].min(axis=0)
        high = points[~is_far].max(axis=0)
        centre = (low + high) / 2
        longer_side = (high - low).max() or 1.0
        margin = _FRAME_MARGIN * longer_side
        half_sides = np.maximum(high - low, _LEAST_ASPECT * longer_side) / 2 + margin

        # Draw each far row in towards the centre, as far as the middle of the margin.
        offsets = points[is_far] - centre
        overshoot = np.abs(offsets / (half_sides - margin / 2)).max(axis=1, keepdims=True)
        is_outside = overshoot[:, 0] > 1
        marks = centre + (offsets / overshoot)[is_outside]
        return cls(centre - half_sides, centre + half_sides, marks)

    @property
    def note(self) -> str:
        """A caption that says what the marks stand for."""
        count = len(self.marks)
        noun = "rows" if count > 1 else "row"
        return f"{count:,} far {noun}, marked at the edge"
