"""Curves that are sampled at random, and so have gaps and crowded stretches."""

import numpy as np
import pytest
from support import feed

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


def rest_then_stride(dense_length, seed):
    """An arc with 500 rows in a stretch of this length, and then 30 steps of about one."""
    rng = np.random.default_rng(seed)
    steps = rng.uniform(0.8, 1.2, 30)
    along = np.append(rng.uniform(-dense_length, 0, 500), steps.cumsum())[:, None]
    return 7 * np.hstack([np.cos(along / 7), np.sin(along / 7)]), along


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 7))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("dense_length", [0.01, 0.1, 3])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_path_that_leaves_a_dense_stretch_in_long_steps_is_unfolded(
    estimator, dense_length, seed
):
    X, along = rest_then_stride(dense_length, seed)
    if estimator is IncrementalSDE:
        model = feed(estimator(1), X, [500, 510, 520])
    else:
        model = estimator(1).fit(X)
    assert model.certificate_.status == "optimal"
    assert procrustes_error(along, model.embedding_) < 0.06
