"""Gaps are filled before neighbours are chosen, and a row that says too little shapes nothing."""

import pickle

import numpy as np
import pytest
import shapes
from sklearn.datasets import load_digits
from support import cloud, every_mode, feed

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets
from lsde.data.imputation import fill_gaps
from lsde.metrics import procrustes_error

every_estimator = pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])


def fit(estimator, X, **options):
    model = estimator(metric="nan_euclidean", **options)
    return feed(model, X, 3) if estimator is IncrementalSDE else model.fit(X)


@every_estimator
@pytest.mark.parametrize("seed", [2, pytest.param(0, marks=pytest.mark.slow)])
def test_a_tenth_of_ten_columns_missing_makes_no_shortcut(estimator, seed):
    X, flat = shapes.roll(800 if estimator is SDE else 2000, seed=seed)
    X = shapes.with_gaps(shapes.turned(X, 10, seed), seed)
    model = fit(estimator, X)
    assert procrustes_error(flat, model.embedding_) < 0.03
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-6)


def test_gaps_follow_a_surface_that_no_linear_model_holds():
    rng, flat = np.random.default_rng(0), shapes.roll(1000)[1]
    X = np.sin(flat @ rng.normal(size=(2, 12)) / 12 + 6 * rng.random(12))
    gappy = shapes.with_gaps(X, 0)
    filled, vague = fill_gaps(gappy)
    np.testing.assert_array_equal(filled[~np.isnan(gappy)], X[~np.isnan(gappy)])
    assert np.sqrt(np.mean((filled - X)[np.isnan(gappy)] ** 2)) < 0.05 * X.std()
    assert vague.mean() < 0.01


@every_mode
@pytest.mark.parametrize("robust", [False, True])
def test_a_nearly_empty_row_merges_nothing_and_shapes_nothing(make, robust):
    X = load_digits().data[:150]
    X[0, 1:] = np.nan
    without = make(metric="nan_euclidean", robust=robust).fit(X[1:])
    with pytest.warns(UserWarning, match="measured in 1 of the rows"):
        model = make(metric="nan_euclidean", robust=robust).fit(X)
    assert len(np.unique(model.embedding_, axis=0)) == len(X)
    np.testing.assert_array_equal(model.edges_, without.edges_ + 1)
    np.testing.assert_allclose(model.embedding_[1:], without.embedding_, atol=1e-6)
    assert model.quality_.recall == pytest.approx(without.quality_.recall, abs=0.02)


@every_estimator
def test_rows_that_could_lie_on_several_layers_are_left_out(estimator):
    """The roll is not turned, so a row without one of its first three values could be anywhere."""
    X, flat = datasets.make_swiss_roll(1100, n_noise_features=7, random_state=0)
    X = shapes.with_gaps(X, 0)
    with pytest.warns(UserWarning, match="Too few values"):
        model = fit(estimator, X)
    whole = ~np.isnan(X[:, :3]).any(axis=1)
    assert procrustes_error(flat[whole], model.embedding_[whole]) < 0.03


def test_vague_rows_outside_the_sample_witness_nothing(monkeypatch):
    monkeypatch.setattr("lsde.sample.layout_rows.SAMPLE_ROWS", 2000)
    X, flat = shapes.roll(6000)
    X = shapes.turned(X, 20, 0)
    X[::20, 1:] = np.nan
    with pytest.warns(UserWarning, match="measured in 300 of the rows"):
        model = fit(LandmarkSDE, X)
    whole = np.arange(6000) % 20 > 0
    assert procrustes_error(flat[whole], model.embedding_[whole]) < 0.01


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"keep_history": False}])
def test_a_stream_with_gaps_resumes_refines_and_takes_a_vague_batch(options):
    X = shapes.with_gaps(shapes.turned(datasets.make_s_curve(300, random_state=0)[0], 12, 0), 0)
    model = IncrementalSDE(metric="nan_euclidean", n_neighbors=5, **options).fit(X[:200])
    resumed = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(*(m.partial_fit(X[200:]).embedding_ for m in (model, resumed)))
    with pytest.warns(UserWarning, match="Too few values"):
        model.partial_fit(np.where(np.arange(12), np.nan, 0.0)[None])
    assert model.n_samples_seen_ == 301
    assert 300 not in model.refine().anchor_indices_


@every_mode
@pytest.mark.filterwarnings("ignore:n_samples=1")
@pytest.mark.parametrize("n", [1, 2, 5])
def test_few_rows_and_an_empty_column(make, n):
    X = cloud(n, 5)
    X[:, 0] = X[0, 1] = np.nan
    model = make(metric="nan_euclidean", n_components=1)
    assert len(np.unique(model.fit_transform(X))) == n
    assert np.isfinite(model.transform(X[::-1, ::-1])).all()
