"""The shapes that a newcomer tries first. Each returns rows and their true coordinates.

Their noise lies in the shape's own columns.
"""

import numpy as np
from manifolds import GRID
from sklearn import datasets


def spiral_length(angle):
    """The arc length of the spiral whose radius equals its angle."""
    return (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2


def with_noise(X, deviation, seed):
    return np.random.default_rng([seed, 1]).normal(X, deviation)


def s_curve(n, seed, noise=0.0):
    """scikit-learn's. The same seed without noise gives each row's true height."""
    X, along = datasets.make_s_curve(n, noise=noise, random_state=seed)
    height = datasets.make_s_curve(n, random_state=seed)[0][:, 1]
    return X, np.column_stack([along, height])


def swiss_roll(n, seed, noise=0.0, hole=False, further_columns=0):
    """scikit-learn's, which is denser on the inside. Further columns hold the same noise."""
    X, angle = datasets.make_swiss_roll(n, noise=noise, hole=hole, random_state=seed)
    height = datasets.make_swiss_roll(n, hole=hole, random_state=seed)[0][:, 1]
    further = with_noise(np.zeros((n, further_columns)), noise, seed)
    return np.hstack([X, further]), np.column_stack([spiral_length(angle), height])


def moons(n, seed):
    """scikit-learn's, one after the other. The truth is the angle along each."""
    X = datasets.make_moons((n // 2, n // 2), shuffle=False, noise=0.04, random_state=seed)[0]
    return X, np.tile(np.linspace(0, np.pi, n // 2), 2)[:, None]


def circles(n, seed):
    """scikit-learn's, one after the other. The truth is the rows without their noise."""
    options = {"n_samples": (n // 2, n // 2), "shuffle": False, "factor": 0.5}
    X = datasets.make_circles(noise=0.02, random_state=seed, **options)[0]
    return X, datasets.make_circles(**options)[0]


def blobs(n, seed):
    """scikit-learn's. The truth is the centre of each row's blob."""
    X, labels, centres = datasets.make_blobs(
        n, 10, centers=5, return_centers=True, random_state=seed
    )
    return X, centres[labels]


def plane_spiral(n, seed):
    """Rows at random angles, so that the sample has gaps."""
    angle = np.random.default_rng(seed).uniform(1.5 * np.pi, 8 * np.pi, (n, 1))
    return angle * np.hstack([np.cos(angle), np.sin(angle)]), spiral_length(angle)


def on_a_circle(loop, phases):
    """Where a loop of period 2 pi has these phases, once it is opened into a circle."""
    steps = np.linalg.norm(np.diff(loop(2 * np.pi * GRID), axis=0), axis=1)
    arc = np.append(0, steps.cumsum()) / steps.sum()
    angle = 2 * np.pi * np.interp(phases / (2 * np.pi) % 1, GRID, arc)
    return np.column_stack([np.cos(angle), np.sin(angle)])


def delay_loop(n, seed, lags=20, step=0.1371):
    """Windows of a periodic signal of three harmonics, which is measured with noise 0.2."""

    def signal(t):
        return np.sin(t) + 0.9 * np.sin(2 * t + 1) + 0.7 * np.sin(3 * t)

    def windows(t):
        return signal(t[:, None] + step * np.arange(lags))

    times = step * np.arange(n + lags - 1)
    X = np.lib.stride_tricks.sliding_window_view(with_noise(signal(times), 0.2, seed), lags)
    return X.copy(), on_a_circle(windows, times[:n])


def toroidal_helix(n, seed):
    """Eight turns round a torus, with noise 0.1."""

    def helix(t):
        radius = 2 + np.cos(8 * t)
        return np.column_stack([radius * np.cos(t), radius * np.sin(t), np.sin(8 * t)])

    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, n)
    return with_noise(helix(phases), 0.1, seed), on_a_circle(helix, phases)


def twin_peaks(n, seed):
    """z = sin(pi x) tanh(3 y), with noise 0.05. It is curved, so (x, y) is only roughly its map."""
    x, y = np.random.default_rng(seed).uniform(-1, 1, (2, n))
    X = np.column_stack([x, y, np.sin(np.pi * x) * np.tanh(3 * y)])
    return with_noise(X, 0.05, seed), X[:, :2]
