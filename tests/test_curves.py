"""Curves that are sampled at random, and so have gaps and crowded stretches."""

import numpy as np
import pytest

from lsde import SDE, IncrementalSDE, LandmarkSDE
from lsde.metrics import procrustes_error

ESTIMATORS = SDE, LandmarkSDE, IncrementalSDE


def coil(angles):
    """Five turns round a torus, at nearly constant speed."""
    radius = 4 + np.cos(5 * angles)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), np.sin(5 * angles)])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_plane_spiral_unrolls_across_the_gaps_in_its_sample(estimator):
    for seed in range(5):
        angles = np.random.default_rng(seed).uniform(1.5 * np.pi, 8 * np.pi, (1000, 1))
        X = angles * np.hstack([np.cos(angles), np.sin(angles)])
        assert procrustes_error(angles**2, estimator(1).fit_transform(X)) < 0.01


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_unevenly_sampled_loop_opens_into_a_circle_of_its_length(estimator):
    grid = np.linspace(0, 2 * np.pi, 10_000)
    arcs = np.append(0, np.linalg.norm(np.diff(coil(grid), axis=0), axis=1).cumsum())
    for seed in range(4):
        angles = 2 * np.pi * np.random.default_rng(seed).random(900) ** 2
        turns = 2 * np.pi * np.interp(angles, grid, arcs) / arcs[-1]
        Y = estimator().fit_transform(coil(angles))
        assert procrustes_error(np.column_stack([np.cos(turns), np.sin(turns)]), Y) < 0.01
        assert np.ptp(Y, axis=0) == pytest.approx(arcs[-1] / np.pi, rel=0.02)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_loop_with_a_tenth_missing_stays_open(estimator):
    angles = np.random.default_rng(0).uniform(0, 1.8 * np.pi, 700)
    Y = estimator().fit_transform(coil(angles))
    assert procrustes_error(np.column_stack([angles, 0 * angles]), Y) < 0.05
