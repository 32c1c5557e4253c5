"""Generated manifolds with their true flat coordinates, and ways to contaminate any data set.

Each ``make_`` function returns ``(X, truth)``: rows on a shape in three dimensions, and the
coordinates that a perfect unfolding would give them. A *sheet* is a rectangle that has been bent
without stretching, and is sampled uniformly by area.

``contaminate`` adds outliers or noise to rows, and ``corrupt_distances`` makes some distances
wrong. ``CONTAMINATIONS`` and ``CORRUPTIONS`` list their kinds.
"""

from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from lsde.outliers.contamination import CONTAMINATIONS, Seed, contaminate
from lsde.outliers.corruption import CORRUPTIONS, corrupt_distances
from lsde.runtime.arrays import Array

__all__ = [
    "CONTAMINATIONS",
    "CORRUPTIONS",
    "contaminate",
    "corrupt_distances",
    "make_s_curve",
    "make_serpentine",
    "make_swiss_roll",
    "make_trefoil",
]

# The vertices of the polyline that stands for a smooth curve. So many make its corners negligible.
_CURVE_VERTICES = 20_000
# The height of every sheet, which is that of scikit-learn's Swiss roll.
_SHEET_HEIGHT = 21
# Half the sides of the hole, as shares of the sheet's length and of its height.
_HOLE_HALF_SIDES = 0.15, 0.2


def make_swiss_roll(
    n_samples: int = 800,
    *,
    n_noise_features: int = 0,
    noise: float = 0.05,
    jitter: float = 0.0,
    hole: bool = False,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Sample a sheet 89 long and 21 high that is rolled through one and a half turns.

    Parameters
    ----------
    n_samples : int, default=800
        The number of rows.
    n_noise_features : int, default=0
        The number of further columns, which hold only Gaussian noise.
    noise : float, default=0.05
        The standard deviation of those further columns.
    jitter : float, default=0.0
        The standard deviation of Gaussian noise in the three columns of the shape itself.
    hole : bool, default=False
        Whether to cut a rectangle from the middle of the sheet.
    random_state : int, RandomState, Generator or None, default=None
        The seed. None gives other rows on each call.

    Returns
    -------
    X : ndarray of shape (n_samples, 3 + n_noise_features)
        The rows.
    truth : ndarray of shape (n_samples, 2)
        Their arc length and height on the flat sheet, without noise.
    """
    angle = np.linspace(1.5 * np.pi, 4.5 * np.pi, _CURVE_VERTICES)
    profile = angle[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    added_noise = _Noise(n_noise_features, noise, jitter)
    return _sample_sheet(profile, n_samples, added_noise, hole, random_state)


def make_s_curve(
    n_samples: int = 800,
    *,
    n_noise_features: int = 0,
    noise: float = 0.05,
    jitter: float = 0.0,
    hole: bool = False,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Sample a sheet 57 long and 21 high that is bent into an S.

    Parameters
    ----------
    n_samples : int, default=800
        The number of rows.
    n_noise_features : int, default=0
        The number of further columns, which hold only Gaussian noise.
    noise : float, default=0.05
        The standard deviation of those further columns.
    jitter : float, default=0.0
        The standard deviation of Gaussian noise in the three columns of the shape itself.
    hole : bool, default=False
        Whether to cut a rectangle from the middle of the sheet.
    random_state : int, RandomState, Generator or None, default=None
        The seed. None gives other rows on each call.

    Returns
    -------
    X : ndarray of shape (n_samples, 3 + n_noise_features)
        The rows.
    truth : ndarray of shape (n_samples, 2)
        Their arc length and height on the flat sheet, without noise.
    """
    radius = 6  # of each of the two bends, which are three quarters of a circle
    angle = np.linspace(-1.5 * np.pi, 1.5 * np.pi, _CURVE_VERTICES)
    profile = radius * np.column_stack([np.sin(angle), np.sign(angle) * (np.cos(angle) - 1)])
    added_noise = _Noise(n_noise_features, noise, jitter)
    return _sample_sheet(profile, n_samples, added_noise, hole, random_state)


def make_serpentine(
    n_samples: int = 800,
    *,
    n_noise_features: int = 0,
    noise: float = 0.05,
    jitter: float = 0.0,
    hole: bool = False,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Sample a sheet 80 long and 21 high that is folded into three flat layers 7 apart.

    Parameters
    ----------
    n_samples : int, default=800
        The number of rows.
    n_noise_features : int, default=0
        The number of further columns, which hold only Gaussian noise.
    noise : float, default=0.05
        The standard deviation of those further columns.
    jitter : float, default=0.0
        The standard deviation of Gaussian noise in the three columns of the shape itself.
    hole : bool, default=False
        Whether to cut a rectangle from the middle of the sheet.
    random_state : int, RandomState, Generator or None, default=None
        The seed. None gives other rows on each call.

    Returns
    -------
    X : ndarray of shape (n_samples, 3 + n_noise_features)
        The rows.
    truth : ndarray of shape (n_samples, 2)
        Their arc length and height on the flat sheet, without noise.
    """
    length = 80
    # The arc lengths at which the two half turns begin and end. A half circle 11 long is 7 across.
    turn_ends = [19, 30, 50, 61]
    arc_length = np.linspace(0, length, _CURVE_VERTICES)
    step = arc_length[1]
    heading = np.interp(arc_length, turn_ends, [0, np.pi, np.pi, 0])
    profile = np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0) * step
    added_noise = _Noise(n_noise_features, noise, jitter)
    return _sample_sheet(profile, n_samples, added_noise, hole, random_state)


def make_trefoil(
    n_samples: int = 400,
    *,
    n_noise_features: int = 0,
    noise: float = 0.05,
    jitter: float = 0.0,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Sample a trefoil knot, nearly evenly.

    Parameters
    ----------
    n_samples : int, default=400
        The number of rows.
    n_noise_features : int, default=0
        The number of further columns, which hold only Gaussian noise.
    noise : float, default=0.05
        The standard deviation of those further columns.
    jitter : float, default=0.0
        The standard deviation of Gaussian noise in the three columns of the shape itself.
    random_state : int, RandomState, Generator or None, default=None
        The seed. None gives other rows on each call.

    Returns
    -------
    X : ndarray of shape (n_samples, 3 + n_noise_features)
        The rows.
    truth : ndarray of shape (n_samples, 2)
        Their coordinates on the circle that is as long as the knot, without noise.
    """
    check_scalar(n_samples, "n_samples", (int, np.integer), min_val=1)
    rng = np.random.default_rng(random_state)
    size = 5  # times that of the standard parametrisation
    t = np.linspace(0, 2 * np.pi, _CURVE_VERTICES)
    knot = size * np.column_stack(
        [np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)]
    )
    # One row lies at random in each of n_samples equal stretches of the knot.
    shares = (np.arange(n_samples) + rng.random(n_samples)) / n_samples
    X, knot_length = _points_along(knot, shares)
    unit_circle = np.column_stack([np.cos(2 * np.pi * shares), np.sin(2 * np.pi * shares)])
    truth = unit_circle * knot_length / (2 * np.pi)
    return _Noise(n_noise_features, noise, jitter).add_to(X, rng), truth


class _Noise(NamedTuple):
    """The Gaussian noise that a generated data set is to have."""

    n_columns: int  # of pure noise, which follow the shape's own
    deviation: float  # in those columns
    jitter: float  # the standard deviation in the shape's own columns

    def add_to(self, X: Array, rng: np.random.Generator) -> Array:
        """Return X with jitter in its own columns, followed by the columns of pure noise."""
        check_scalar(self.jitter, "jitter", Real, min_val=0)
        noise_columns = rng.normal(0, self.deviation, (len(X), self.n_columns))
        if self.jitter:
            X = rng.normal(X, self.jitter)
        return np.hstack([X, noise_columns])


def _points_along(polyline: Array, shares: Array) -> tuple[Array, float]:
    """Return the points at these shares of a polyline's length, and that length."""
    segment_lengths = np.linalg.norm(np.diff(polyline, axis=0), axis=1)
    arc_lengths = np.append(0, segment_lengths.cumsum())
    total_length = arc_lengths[-1]
    columns = [np.interp(shares * total_length, arc_lengths, column) for column in polyline.T]
    return np.column_stack(columns), total_length


def _sample_sheet(
    profile: Array, n_samples: int, noise: _Noise, hole: bool, seed: Seed
) -> tuple[Array, Array]:
    """Return rows on the sheet whose cross-section is a plane polyline, and their truth."""
    check_scalar(n_samples, "n_samples", (int, np.integer), min_val=1)
    rng = np.random.default_rng(seed)
    shares = rng.random((n_samples, 2))  # of the sheet's length, and of its height
    if hole:
        _redraw_outside_hole(shares, rng)
    on_profile, sheet_length = _points_along(profile, shares[:, 0])
    X = np.column_stack([on_profile[:, 0], _SHEET_HEIGHT * shares[:, 1], on_profile[:, 1]])
    return noise.add_to(X, rng), shares * [sheet_length, _SHEET_HEIGHT]


def _redraw_outside_hole(shares: Array, rng: np.random.Generator) -> None:
    """Draw the points of the unit square that lie in the hole again, in place, until none does."""
    while True:
        is_in_hole = (np.abs(shares - 0.5) < _HOLE_HALF_SIDES).all(axis=1)
        if not is_in_hole.any():
            return
        shares[is_in_hole] = rng.random((is_in_hole.sum(), 2))
