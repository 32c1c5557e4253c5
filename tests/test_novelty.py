"""novelty_pvalue is calibrated, and tells new kinds of rows."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from support import cloud, every_mode

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets, load
from lsde.outliers import novelty, screening


@pytest.mark.parametrize(
    ("model", "n"),
    [
        (SDE(n_neighbors=3, tol=0.1), 1000),
        (LandmarkSDE(n_landmarks=60), 4000),
        (LandmarkSDE(n_landmarks=60, robust=True), 2000),
        (IncrementalSDE(n_landmarks=60, max_anchors=300), 4000),
    ],
)
def test_ordinary_new_rows_get_uniform_values(model, n):
    X = datasets.make_s_curve(n + 4000, n_noise_features=3, noise=0.2, random_state=0)[0]
    for batch in np.split(X[:n], 8 if hasattr(model, "partial_fit") else 1):
        getattr(model, "partial_fit", model.fit)(batch)
    values = model.novelty_pvalue(X[n:])
    assert 0.005 < np.mean(values < 0.02) < 0.04
    assert np.mean(values < 0.5) == pytest.approx(0.5, abs=0.08)
    assert 0 < model.novelty_pvalue(X[:1] + 50) < 0.01


@pytest.mark.parametrize("estimator", [LandmarkSDE, IncrementalSDE])
def test_a_digit_that_was_never_seen_is_new(estimator):
    X, y = load_digits(return_X_y=True)
    test = (y == 4) | (np.arange(len(y)) % 4 == 0)
    model = estimator(n_landmarks=40, polish=False).fit(X[~test])
    assert roc_auc_score(y[test] != 4, model.novelty_pvalue(X[test])) > 0.95


@every_mode
def test_each_row_is_judged_alone_whatever_the_units(make):
    X, new = cloud(60), 1.5 * cloud(20, seed=1)
    model = make(n_neighbors=4).fit(X)
    alone = [model.novelty_pvalue([row])[0] for row in new]
    np.testing.assert_array_equal(model.fit(1e6 * X).novelty_pvalue(1e6 * new), alone)


def test_outliers_count_neither_as_ordinary_nor_towards_quality():
    X, inlier = datasets.contaminate(
        datasets.make_s_curve(300, random_state=0)[0], "far", 0.1, random_state=1
    )
    model = IncrementalSDE(robust=True).fit(X).refine()
    assert model.novelty_pvalue(1.01 * X[~inlier]).max() < 0.02
    assert model.quality_.distortion < 0.1


def test_a_calibration_is_saved_with_the_model(tmp_path, monkeypatch):
    model, new = LandmarkSDE(n_landmarks=30).fit(cloud(400)), cloud(50, seed=1)
    expected = model.novelty_pvalue(new)
    model.save(tmp_path / "model")
    monkeypatch.setattr(novelty, "screen_points", None)
    np.testing.assert_array_equal(load(tmp_path / "model").novelty_pvalue(new), expected)


def test_a_stream_is_not_calibrated_anew_for_each_batch_but_is_after_an_erasure(monkeypatch):
    made, original, X = [], screening.screen_points, cloud(1500, 10)
    monkeypatch.setattr(screening, "screen_points", lambda *a: made.append(a[0]) or original(*a))
    model, values = IncrementalSDE(n_landmarks=30).fit(X[:1000]), []
    for batch in np.split(X[1000:], 10):
        values.append(model.novelty_pvalue(batch))
        model.partial_fit(batch)
    assert len(made) <= 3
    assert np.mean(np.concatenate(values) < 0.1) == pytest.approx(0.1, abs=0.05)
    model.forget([7]).novelty_pvalue(X[:1])
    assert not (made[-1].rows == X[7]).all(axis=1).any()
