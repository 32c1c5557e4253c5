"""The one outlier score, in OutlierDetector and in every mode."""

import pickle

import dask.array as da
import numpy as np
import pytest
import shapes
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import MODES, cloud, every_mode, feed, roll

from lsde import SDE, IncrementalSDE, LandmarkSDE, OutlierDetector, datasets, load, plot, study


@parametrize_with_checks([OutlierDetector()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("X", [roll(800), cloud(400, 10)], ids=["sheet", "cloud"])
def test_training_rows_and_new_rows_are_judged_alike_and_alone(X, monkeypatch):
    monkeypatch.setattr("lsde.solve.plan.Plan.solution", None)
    X, inlier = datasets.contaminate(X, "far", 0.03, random_state=0)
    model = OutlierDetector().fit(X)
    np.testing.assert_allclose(-model.score_samples(X), model.outlier_scores_)
    np.testing.assert_allclose(
        [-model.score_samples([x])[0] for x in X[:9]], model.outlier_scores_[:9]
    )
    np.testing.assert_allclose(
        OutlierDetector().fit(1e6 * X + 5).outlier_scores_, model.outlier_scores_, 1e-5
    )
    assert (model.predict(X)[~inlier] == -1).all()
    assert model.inlier_mask_[inlier].mean() > 0.97


def test_robust_fits_use_the_same_score():
    X = datasets.contaminate(roll(500), random_state=0)[0]
    scores = OutlierDetector().fit(X).outlier_scores_
    for estimator in SDE, LandmarkSDE:
        np.testing.assert_allclose(estimator(robust=True).fit(X).outlier_scores_, scores)
    np.testing.assert_allclose(-SDE(n_neighbors=3, tol=0.1).fit(X).score_samples(X), scores)


def test_it_sees_a_far_group_and_a_row_just_off_the_surface():
    X = np.vstack([cloud(1000, 8), 0.5 * cloud(30, 8, 1) + 8])
    assert roc_auc_score(np.arange(1030) >= 1000, OutlierDetector().fit(X).outlier_scores_) > 0.9
    flat = np.pad(shapes.scatter(1500, (40, 40), 0), ((0, 0), (0, 3)))
    model = OutlierDetector().fit(flat + 0.01 * cloud(1500, 5))
    assert model.predict([[20, 20, 0, 0, 0], [20, 20, 0, 0, 0.8]]).tolist() == [1, -1]


def test_every_form_of_input_gives_the_same_scores_and_survives_saving(tmp_path):
    X, new = np.split(cloud(330, 8), [300])
    model = OutlierDetector().fit(X)
    expected = model.score_samples(new)
    for form in sparse.csr_array, lambda rows: da.from_array(rows, (70, -1)):
        np.testing.assert_allclose(
            OutlierDetector().fit(form(X)).score_samples(form(new)), expected
        )
    table = OutlierDetector(metric="precomputed").fit(cdist(X, X))
    np.testing.assert_allclose(table.score_samples(cdist(new, X)), expected, 1e-6)
    model.save(tmp_path / "detector")
    for restored in load(tmp_path / "detector"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(restored.score_samples(new), expected)
        np.testing.assert_array_equal(restored.novelty_pvalue(new), model.novelty_pvalue(new))


@pytest.mark.parametrize("mode", ["detector", *MODES])
def test_contamination_is_the_share_flagged_by_every_route(mode):
    X, new = np.split(
        datasets.make_s_curve(3000, noise=0.3, n_noise_features=2, random_state=0)[0], [1000]
    )
    model = OutlierDetector() if mode == "detector" else MODES[mode](robust=True)
    model.set_params(contamination=0.1)
    model = feed(model, X, 3) if mode == "incremental" else model.fit(X)
    assert np.mean(~model.inlier_mask_) == pytest.approx(0.1, abs=0.02)
    assert np.mean(model.score_samples(new) < -1) == pytest.approx(0.1, abs=0.025)
    assert np.mean((model.score_samples(X) >= -1) == model.inlier_mask_) > 0.99


def test_a_small_category_is_data():
    category, rng = np.arange(4).repeat([500, 300, 150, 50]), np.random.default_rng(0)
    tables = [np.hstack([rng.normal(size=(1000, 3)), np.eye(4)[category]]) for _ in range(6)]
    assert np.mean([OutlierDetector().fit(X).inlier_mask_[category == 3] for X in tables]) >= 0.9


@pytest.mark.parametrize("n", [3000, pytest.param(60_000, marks=pytest.mark.slow), 12_000])
def test_a_patch_is_data_however_large_the_rest(n):
    sides = np.sqrt(np.array([20, 40, 60]) * 89 * 21 / n)
    patches = [
        np.pad(shapes.scatter(count, (side, side), count), ((0, 0), (0, 1))) + 2 * count
        for count, side in zip([20, 40, 60], sides)
    ]
    kept = OutlierDetector().fit(np.vstack([shapes.roll(n)[0], *patches])).inlier_mask_
    assert min(part.mean() for part in np.split(kept, n + np.array([0, 20, 60]))) >= 0.8


def test_rows_with_gaps_are_placed_alike_singly_and_together():
    X = shapes.with_gaps(load_digits().data[:260], 0, 0.05)
    model = SDE(robust=True, polish=True, metric="nan_euclidean", tol=0.01).fit(X[:240])
    for method in model.transform, model.score_samples:
        np.testing.assert_allclose([method([x])[0] for x in X[240:]], method(X[240:]), atol=1e-9)


@every_mode
def test_scores_need_no_robust_fit(make):
    model = make().fit(roll(300))
    assert model.score_samples([[40, 40, 40]])[0] < -1 < np.median(model.score_samples(roll(50, 1)))


def test_a_stream_finds_a_lasting_fault_normal_and_a_fixed_detector_does_not():
    healthy, faulty = cloud(400, 8), cloud(700, 8, 1) + 6
    fixed, moving = OutlierDetector().fit(healthy), IncrementalSDE(n_landmarks=30).fit(healthy)
    assert (moving.score_samples(faulty[600:]) < -1).all()
    assert (feed(moving, faulty[:600], 3).score_samples(faulty[600:]) < -1).mean() < 0.1
    assert (fixed.predict(faulty[600:]) == -1).all()


def test_a_study_of_labelled_outliers():
    X, y = np.vstack([cloud(285, 8), 4 * cloud(15, 8, 1)]), np.arange(300) >= 285
    estimators = {"lsde": OutlierDetector(), "LOF": LocalOutlierFactor()}
    records = study.sweep(estimators, X, outliers=y, seeds=[0])
    assert [(r["kind"], r["share"]) for r in records] == [("labelled", 0.05)] * 2
    assert records[0]["auc"] == pytest.approx(
        roc_auc_score(y, OutlierDetector().fit(X).outlier_scores_)
    )
    assert [bar.get_width() for bar in plot.detectors(records).patches] == [
        r["auc"] for r in records
    ]
    thinned = study.sweep(estimators, X, outliers=y, shares=[0.01, 0.2, 0.3], seeds=[0])
    assert [r["share"] for r in thinned[::2]] == [0.01, 0.05]
    with pytest.raises(ValueError, match="y == -1"):
        study.sweep(estimators, X, outliers=1 - 2 * y)


@pytest.mark.parametrize("name", ["cardio", "vowels", "wdbc", "stamps"])
def test_real_outliers_rank_high(real, name):
    data = real(f"outliers/{name}")
    assert (
        roc_auc_score(
            data["y"], OutlierDetector().fit(scale(data["X"].astype(float))).outlier_scores_
        )
        > 0.8
    )


@pytest.mark.parametrize("contamination", ["auto", 0.01])
def test_many_rows_of_few_values_can_have_an_outlier(contamination):
    X = np.vstack([np.random.default_rng(0).integers(4, size=(500, 2)), [[1e3, 1e3]]])
    model = OutlierDetector(contamination=contamination).fit(X)
    assert np.flatnonzero(~model.inlier_mask_).tolist() == [500]
    assert model.predict([[1, 2], [-900, -900]]).tolist() == [1, -1]


@pytest.mark.parametrize("columns", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_clean_data_that_fills_its_space_is_seldom_flagged(draw, columns):
    X = getattr(np.random.default_rng(columns), draw)(size=(1000, columns))
    # On a line, the distances grow fastest into the tails.
    assert OutlierDetector().fit(X).inlier_mask_.mean() > (0.95 if columns > 1 else 0.92)


@pytest.mark.parametrize("share", [0.1, 0.15, 0.2, 0.3])
def test_much_clutter_does_not_set_the_limits(share):
    X, inlier = datasets.contaminate(load_digits().data, share=share, random_state=3)
    kept = OutlierDetector().fit(X).inlier_mask_
    assert kept[~inlier].mean() < 0.1 < 0.98 < kept[inlier].mean()


def test_a_loose_cluster_is_no_clutter():
    X = np.vstack([cloud(700, 4) @ cloud(4, 30, 1) / 10, 2 * cloud(300, 30, 2) + 10])
    assert OutlierDetector().fit(X).inlier_mask_[700:].mean() > 0.9


@pytest.mark.parametrize("X", [roll(1000), cloud(1000, 8), roll(12_000)], ids=len)
def test_small_groups_very_far_off_are_flagged_whatever_their_density(X):
    groups = [
        1000 * X.std() * np.eye(X.shape[1])[axis] + width * cloud(size, X.shape[1], axis + 1)
        for axis, (size, width) in enumerate([(13, 0.01), (20, 1), (80, 0.1)])
    ]
    # A large fit is slow, and there the three together are still a small share of the rows.
    for added in [np.vstack(groups)] if len(X) > 1000 else groups:
        assert not OutlierDetector().fit(np.vstack([X, added])).inlier_mask_[len(X) :].any()


@pytest.mark.parametrize("zeros", [0.5, 0.6, 0.7])
@pytest.mark.parametrize("change", [np.asarray, scale])
def test_an_amount_that_is_mostly_zero_is_no_surface(zeros, change):
    rng = np.random.default_rng(0)
    amount = np.where(rng.random(600) < zeros, 0, rng.lognormal(size=600))
    X = change(np.column_stack([rng.normal(size=(600, 2)), amount]))
    assert OutlierDetector().fit(X).inlier_mask_[amount > 0].mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_rows_with_many_copies_are_ordinary(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.random((60, 20)) < 0.3
    rare = kinds[rng.integers(60, size=60)] ^ (rng.random((60, 20)) < 0.04)
    X, y = np.vstack([kinds[rng.zipf(1.5, 1500) % 60], rare]), np.arange(1560) >= 1500
    plain = np.sort(cdist(X, X), axis=1)[:, 1:101].mean(axis=1)
    model = OutlierDetector().fit(X)
    assert roc_auc_score(y, model.outlier_scores_) > roc_auc_score(y, plain) - 0.02
    np.testing.assert_allclose(-model.score_samples(X), model.outlier_scores_)


@pytest.mark.parametrize("n", [6, 24, 25])
def test_a_gross_outlier_is_flagged_among_few_rows(n):
    X = np.vstack([cloud(n - 1, 3), [1e6, 0, 0]])
    kept = OutlierDetector().fit(X).inlier_mask_
    assert not kept[-1] and kept[:-1].mean() > 0.9


@pytest.mark.parametrize("zeros", [0.8, 0.95])
@pytest.mark.parametrize("change", [np.asarray, scale, sparse.csr_array])
def test_a_rare_amount_is_odd_only_if_it_is_huge(zeros, change, tmp_path):
    rng = np.random.default_rng(1)
    amount = np.where(rng.random(1000) < zeros, 0, rng.lognormal(size=1000))
    amount[0] = 60
    X = change(np.column_stack([rng.normal(size=(1000, 3)), amount]))
    OutlierDetector().fit(X).save(tmp_path / "detector")
    model = load(tmp_path / "detector")
    assert model.inlier_mask_[amount > 0].mean() > 0.75 and not model.inlier_mask_[0]
    np.testing.assert_allclose(-model.score_samples(X), model.outlier_scores_)


def test_uniform_noise_among_images_of_high_contrast_is_flagged(real):
    images = real("usps")["X"][:1600].astype(float)
    noise = np.random.default_rng(0).uniform(images.min(), images.max(), (500, 256))
    kept = OutlierDetector().fit(np.vstack([images, noise])).inlier_mask_
    assert kept[1600:].mean() < 0.1 < 0.97 < kept[:1600].mean()


@pytest.mark.parametrize("share", [0.11, 0.15])
def test_a_separate_cluster_that_is_a_little_looser_is_data(share):
    count = int(1000 * share)
    X = np.vstack([cloud(1000 - count, 12), cloud(count, 12, seed=1) + 30])
    assert OutlierDetector().fit(X).inlier_mask_[-count:].mean() > 0.9
