"""What must not matter, and what must always hold, on seeded random problems."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group
from support import MODES, assert_same_shape, cloud

from lsde import SDE, datasets

seeds = st.integers(0, 10**6)
modes = pytest.mark.parametrize("mode", [*MODES, "robust"])


@cache
def plain(mode, seed):
    return embed(mode, sheet(seed))


def embed(mode, X):
    return (SDE(robust=True) if mode == "robust" else MODES[mode]()).fit_transform(X)


def sheet(seed):
    return datasets.make_s_curve(300, n_noise_features=2, random_state=seed)[0]


@modes
@settings(max_examples=3)
@given(seed=seeds, shift=st.floats(-1e5, 1e5))
def test_rigid_motions_change_nothing(mode, seed, shift):
    X = sheet(seed)
    moved = X @ ortho_group.rvs(5, random_state=seed) + shift
    assert_same_shape(embed(mode, moved), plain(mode, seed), 2e-3)


@modes
@settings(max_examples=3)
@given(seed=seeds, power=st.integers(-30, 30))
def test_the_embedding_scales_with_the_input(mode, seed, power):
    X = sheet(seed)
    assert_same_shape(embed(mode, X * 10.0**power) / 10.0**power, plain(mode, seed), 2e-3)


@modes
@settings(max_examples=3)
@given(seed=seeds)
def test_reordering_rows_reorders_the_embedding(mode, seed):
    X, order = sheet(seed), np.random.default_rng(seed).permutation(300)
    assert_same_shape(embed(mode, X[order]), embed(mode, X)[order], 2e-3)


@given(seed=seeds, k=st.integers(2, 6))
def test_no_bound_is_below_the_variance_of_the_input(seed, k):
    X = cloud(40, 5, seed)
    assert SDE(n_neighbors=k).fit(X).certificate_.upper_bound >= 40 * X.var(axis=0).sum()


@modes
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 112))
def test_moving_scaling_and_reordering_at_once_change_nothing(mode, seed):
    X, rng = sheet(seed), np.random.default_rng(seed)
    order, scale = rng.permutation(300), 10.0 ** rng.integers(-30, 30)
    moved = (X[order] @ ortho_group.rvs(5, random_state=seed) + rng.uniform(-1e5, 1e5)) * scale
    assert_same_shape(embed(mode, moved) / scale, embed(mode, X)[order], 2e-3)
