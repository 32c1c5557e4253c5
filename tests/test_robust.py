"""Outliers, in every mode."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from support import MODES, neighbourhood_edges, roll, roll_truth

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import procrustes_error

SHEETS = datasets.make_swiss_roll, datasets.make_serpentine, datasets.make_s_curve


@pytest.mark.parametrize("make", SHEETS)
@pytest.mark.parametrize("share", [0, 0.1])
@pytest.mark.slow
def test_a_cluttered_sheet_unfolds(make, share):
    clean, truth = make(1500, n_noise_features=SHEETS.index(make) * 10, random_state=5)
    X, inlier = datasets.contaminate(clean, "uniform", share, random_state=6)
    model = SDE(n_neighbors=5, robust=True).fit(X)
    assert model.inlier_mask_[inlier].mean() >= 0.97
    assert procrustes_error(truth[inlier], model.embedding_[inlier]) < 0.07
    np.testing.assert_array_equal(np.unique(model.edges_), np.flatnonzero(model.inlier_mask_))
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-8)
    assert np.mean((model.score_samples(X) >= -1) == model.inlier_mask_) > 0.98


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])
def test_a_far_point_and_one_between_layers(estimator):
    shares_kept = []
    for seed in range(3):
        X = np.vstack([roll(300, seed), [1e3, 1e3, 1e3], [9.4, 10, 0]])
        model = estimator(robust=True).fit(X)
        kept = model.inlier_mask_[:300]
        assert not model.inlier_mask_[300:].any()
        assert np.isfinite(model.embedding_).all()
        truth = roll_truth(300, seed)
        assert procrustes_error(truth[kept], model.embedding_[:300][kept]) < 0.05
        shares_kept.append(kept.mean())
    assert np.median(shares_kept) > 0.9


@pytest.mark.parametrize("dimension", [1, 3])
def test_the_dimension_need_not_be_known(dimension):
    rng = np.random.default_rng(0)
    inside = np.sin(rng.random((400, dimension)) @ rng.normal(size=(dimension, 12)))
    X, inlier = datasets.contaminate(inside, random_state=1)
    mask = SDE(n_neighbors=4, robust=True).fit(X).inlier_mask_
    assert mask[inlier].mean() > 0.95
    assert mask[~inlier].mean() < 0.1


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.slow
def test_outliers_do_not_become_landmarks(streamed):
    clean, truth = datasets.make_swiss_roll(12_000, n_noise_features=20, random_state=0)
    X, inlier = datasets.contaminate(clean, random_state=1)
    model = IncrementalSDE(robust=True) if streamed else LandmarkSDE(robust=True).fit(X)
    for batch in np.split(X, 12) if streamed else []:
        model.partial_fit(batch)
    assert inlier[model.landmark_indices_].mean() > 0.995
    assert np.mean(model.inlier_mask_ == inlier) > 0.99
    assert procrustes_error(truth[inlier], model.embedding_[inlier]) < 0.02


@pytest.mark.slow
def test_a_stream_admits_rows_that_later_gain_support():
    X, truth = datasets.make_swiss_roll(2500, random_state=0)
    known, beyond = X[truth[:, 0] < 60], X[truth[:, 0] >= 60]
    scouts = X[truth[:, 0] > 75][:3]
    model = IncrementalSDE(robust=True).fit(known).partial_fit(scouts)
    assert not model.inlier_mask_[-3:].any()
    for batch in np.array_split(beyond, 5):
        model.partial_fit(batch)
    assert model.inlier_mask_[len(known) :][:3].all()
    assert procrustes_error(truth, model.transform(X)) < 0.03


@pytest.mark.parametrize("make", MODES.values(), ids=MODES)
def test_verdicts_exist_only_when_robust(make):
    model = make(robust=True).fit(roll(100)).set_params(robust=False).fit(roll(100))
    assert not any(hasattr(model, name) for name in ("inlier_mask_", "outlier_scores_"))


def test_any_number_of_neighbours_is_obeyed():
    X = np.vstack([np.random.default_rng(0).random((60, 2)) @ np.eye(2, 3), [0.5, 0.5, 9]])
    for k in (12, 16, 20):
        model = SDE(n_neighbors=k, robust=True, C=1e3).fit(X)
        kept = np.flatnonzero(model.inlier_mask_)
        assert 60 not in kept
        assert {*map(tuple, np.searchsorted(kept, model.edges_))} == neighbourhood_edges(X[kept], k)


@pytest.mark.parametrize("estimator", [LandmarkSDE, IncrementalSDE])
@pytest.mark.parametrize(
    ("seed", "kind"), list(enumerate(["uniform", "far", "heavy_tailed", "clumps"]))
)
def test_the_landmark_paths_survive_each_kind(estimator, seed, kind):
    clean, truth = datasets.make_swiss_roll(1500, n_noise_features=5, random_state=seed)
    X, inlier = datasets.contaminate(clean, kind, 0.04, random_state=seed + 10)
    model = estimator(robust=True).fit(X)
    assert model.certificate_.scope == "landmarks"
    assert model.inlier_mask_[inlier].mean() > 0.97
    assert procrustes_error(truth[inlier], model.embedding_[inlier]) < 0.05


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])
def test_contamination_is_the_share_flagged(estimator):
    X, inlier = datasets.contaminate(SHEETS[2](600, random_state=0)[0], "far", 0.03, random_state=1)
    model = estimator(robust=True, contamination=0.1, n_neighbors=4).fit(X)
    assert np.mean(~model.inlier_mask_) == pytest.approx(0.1, abs=0.015)
    assert not model.inlier_mask_[~inlier].any()
    with pytest.raises(ValueError, match="contamination"):
        model.set_params(contamination=0.7).fit(X)


@pytest.mark.parametrize("make", MODES.values(), ids=MODES)
def test_flagging_unusually_many_warns(make):
    X = datasets.contaminate(SHEETS[2](300, random_state=0)[0], "far", 0.25, random_state=1)[0]
    with pytest.warns(UserWarning, match="2[5-7]% of the rows.*contamination"):
        make(robust=True).fit(X)


def test_a_small_true_cluster_is_data():
    island = np.random.default_rng(0).random((25, 2)) @ np.eye(2, 3) * 5 + 60
    X = np.vstack([SHEETS[2](1500, random_state=0)[0], island])
    assert LandmarkSDE(robust=True, n_landmarks=60).fit(X).inlier_mask_[1500:].mean() > 0.9


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])
def test_clean_digits_are_kept_and_noise_among_them_is_flagged(estimator):
    missed = []
    for seed in range(3):
        X, inlier = datasets.contaminate(load_digits().data[:600], random_state=seed)
        mask = estimator(robust=True, n_neighbors=4, tol=0.01, polish=False).fit(X).inlier_mask_
        assert mask[inlier].mean() > 0.97
        missed.append(mask[~inlier].mean())
    assert np.mean(missed) < 0.1


@pytest.mark.parametrize("name", ["coil20", "cmu_mocap86"])
@pytest.mark.slow
def test_rough_and_sparse_regions_of_real_data_are_kept(real, name):
    model = LandmarkSDE(robust=True, n_landmarks=60, polish=False).fit(real(name)["X"])
    assert model.inlier_mask_.mean() > 0.95
