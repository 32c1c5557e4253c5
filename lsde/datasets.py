"""Generated manifolds with their true flat coordinates, and ways to contaminate any data set.

Each ``make_`` function returns ``(X, truth)``. X has three real columns, then ``n_noise_features``
columns of Gaussian noise with standard deviation ``noise``. ``jitter`` is the standard deviation of
the noise in the three real columns. Sheets are sampled uniformly by area, and ``truth`` holds arc
length and height, without noise. ``hole`` cuts a rectangle from the middle.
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


def make_swiss_roll(
    n_samples: int = 800,
    *,
    n_noise_features: int = 0,
    noise: float = 0.05,
    jitter: float = 0.0,
    hole: bool = False,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A sheet 89 long and 21 high, rolled through one and a half turns."""
    angle = np.linspace(1.5 * np.pi, 4.5 * np.pi, 20_000)
    profile = angle[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return _sheet(
        profile, 21, n_samples, _Noise(n_noise_features, noise, jitter), hole, random_state
    )


def make_s_curve(
    n_samples: int = 800,
    *,
    n_noise_features: int = 0,
    noise: float = 0.05,
    jitter: float = 0.0,
    hole: bool = False,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A sheet 57 long and 21 high, bent into an S."""
    angle = np.linspace(-1.5 * np.pi, 1.5 * np.pi, 20_000)
    profile = 6 * np.column_stack([np.sin(angle), np.sign(angle) * (np.cos(angle) - 1)])
    return _sheet(
        profile, 21, n_samples, _Noise(n_noise_features, noise, jitter), hole, random_state
    )


def make_serpentine(
    n_samples: int = 800,
    *,
    n_noise_features: int = 0,
    noise: float = 0.05,
    jitter: float = 0.0,
    hole: bool = False,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A sheet 80 long and 21 high, folded into three flat layers 7 apart."""
    along = np.linspace(0, 80, 20_000)
    heading = np.interp(along, [19, 30, 50, 61], [0, np.pi, np.pi, 0])
    profile = np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0) * along[1]
    return _sheet(
        profile, 21, n_samples, _Noise(n_noise_features, noise, jitter), hole, random_state
    )


def make_trefoil(
    n_samples: int = 400,
    *,
    n_noise_features: int = 0,
    noise: float = 0.05,
    jitter: float = 0.0,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """A trefoil knot, nearly evenly sampled. ``truth`` is the circle of the same length."""
    check_scalar(n_samples, "n_samples", (int, np.integer), min_val=1)
    rng, t = np.random.default_rng(random_state), np.linspace(0, 2 * np.pi, 20_000)
    knot = [np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)]
    shares = (np.arange(n_samples) + rng.random(n_samples)) / n_samples
    X, length = _along(5 * np.column_stack(knot), shares)
    circle = np.column_stack([np.cos(2 * np.pi * shares), np.sin(2 * np.pi * shares)])
    return _Noise(n_noise_features, noise, jitter).added_to(X, rng), circle * length / (2 * np.pi)


class _Noise(NamedTuple):
    columns: int
    deviation: float  # in those further columns
    jitter: float  # in the shape's own

    def added_to(self, X: Array, rng: np.random.Generator) -> Array:
        check_scalar(self.jitter, "jitter", Real, min_val=0)
        further = rng.normal(0, self.deviation, (len(X), self.columns))
        if self.jitter:
            X = rng.normal(X, self.jitter)
        return np.hstack([X, further])


def _along(curve: Array, shares: Array) -> tuple[Array, float]:
    """The points at these shares of a polyline's length, and that length."""
    arc = np.append(0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum())
    return np.column_stack([np.interp(shares * arc[-1], arc, c) for c in curve.T]), arc[-1]


def _sheet(
    profile: Array, height: float, n: int, noise: _Noise, hole: bool, seed: Seed
) -> tuple[Array, Array]:
    check_scalar(n, "n_samples", (int, np.integer), min_val=1)
    rng = np.random.default_rng(seed)
    shares = rng.random((n, 2))
    while hole and (inside := (np.abs(shares - 0.5) < [0.15, 0.2]).all(axis=1)).any():
        shares[inside] = rng.random((inside.sum(), 2))
    section, length = _along(profile, shares[:, 0])
    X = np.column_stack([section[:, 0], height * shares[:, 1], section[:, 1]])
    return noise.added_to(X, rng), shares * [length, height]
