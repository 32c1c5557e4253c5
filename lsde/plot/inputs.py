"""The coordinates that a plot is given, and the frame in which it shows them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from lsde.data.conversion import check_block
from lsde.runtime.arrays import Array

DRAWN = 200_000  # the most rows of a Dask input, or on a page
_FEW = 0.01  # the share of the rows, on each side, that may lie outside a frame
_FEWEST_ROWS = 20  # among which any can be called far
_FAR = 0.6  # of the others' span, beyond their edge
_MARGIN, _NARROWEST = 0.04, 0.25  # of a frame's longer side


def embedder_of(model: Any) -> Any:
    """Return the estimator that has the map, which a kernel holds within it."""
    return getattr(model, "embedder_", model)


def shown_by(model: Any) -> Any:
    """Return the map of a fitted model. Anything else is taken for a map."""
    return embedder_of(model).embedding_ if isinstance(model, BaseEstimator) else model


def coordinates_of(model: Any) -> Array:
    """Return a model's map, or a map in any form, as an array."""
    return check_block(shown_by(model))


def plane_of(model: Any) -> Array:
    """Return the first two coordinates. A map of one column lies along a line."""
    return np.pad(coordinates_of(model), ((0, 0), (0, 1)))[:, :2]


def are_far(values: Array) -> Array:
    """Return the mask of the few rows that lie so far out that the others would be squeezed."""
    if len(values) < _FEWEST_ROWS:
        return np.zeros(len(values), bool)
    ordered, few = np.sort(values, axis=0), int(np.ceil(_FEW * len(values)))
    low, high = ordered[few], ordered[-1 - few]
    reach = _FAR * (high - low).max() or np.inf
    return ((values < low - reach) | (values > high + reach)).any(axis=1)


def color_limits(values: Array) -> tuple[float, float]:
    """Return the range of a colour scale: that of the finite values, without a few far ones."""
    values = values[np.isfinite(values)]
    usual = values[~are_far(values[:, None])]
    return (float(usual.min()), float(usual.max())) if len(usual) else (0.0, 1.0)


class Frame(NamedTuple):
    """The corners of the part of a map that is shown, and marks for the rows beyond."""

    low: Array
    high: Array
    marks: Array  # on the frame's edge, in the direction of each of those rows

    @classmethod
    def around(cls, points: Array) -> "Frame":
        """Frame all the points but a few far ones. It depends on nothing else."""
        is_far = are_far(points)
        low, high = points[~is_far].min(axis=0), points[~is_far].max(axis=0)
        centre, longer = (low + high) / 2, (high - low).max() or 1.0
        half = np.maximum(high - low, _NARROWEST * longer) / 2 + _MARGIN * longer
        offsets = points[is_far] - centre
        beyond = np.abs(offsets / (half - _MARGIN * longer / 2)).max(axis=1, keepdims=True)
        return cls(centre - half, centre + half, centre + (offsets / beyond)[beyond[:, 0] > 1])

    @property
    def note(self) -> str:
        """Say what the marks stand for."""
        count = len(self.marks)
        return f"{count:,} far row{'s' * (count > 1)}, marked at the edge"
