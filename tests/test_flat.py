"""Data with nothing to unfold comes back as itself, and other data never does."""

import numpy as np
import pytest
import shapes
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_wine
from sklearn.preprocessing import scale
from support import assert_optimal, assert_same_shape, cloud, every_mode, feed, roll, roll_truth

from lsde import SDE, IncrementalSDE, LandmarkSDE, SDEKernel
from lsde.metrics import neighbor_recall, procrustes_error

every_estimator = pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])


@every_estimator
def test_a_roll_that_fits_the_columns_is_still_unrolled(estimator):
    assert procrustes_error(roll_truth(500), estimator(3).fit_transform(roll(500))) < 0.04


@every_mode
@pytest.mark.parametrize("X", [roll(150), cloud(90), cloud(90, 3), shapes.spiral(200)[0]])
def test_the_graph_does_not_depend_on_the_columns_shown(make, X):
    first, *others = (make(n_components=count).fit(X).edges_ for count in (1, 3, 40))
    for edges in others:
        np.testing.assert_array_equal(edges, first)


@pytest.mark.parametrize("X", [load_iris().data, scale(load_wine().data)], ids=["iris", "wine"])
@pytest.mark.parametrize("n_landmarks", [None, 100])
def test_a_kernel_of_high_rank_is_learned(X, n_landmarks):
    model = SDEKernel(n_landmarks=n_landmarks).fit(X).embedder_
    solved = X[getattr(model, "landmark_indices_", slice(None))]
    assert np.trace(model.kernel()) > 1.02 * len(solved) * solved.var(axis=0).sum()


@every_estimator
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_heavy_tails_keep_their_core_and_their_tail(estimator, columns):
    X = shapes.turned(shapes.heavy_tails(600, columns, columns)[0], 5, 0)
    model = estimator(columns).fit(X)
    assert procrustes_error(X, model.embedding_) < 1e-5
    assert neighbor_recall(X, model.embedding_) > 0.99
    assert_optimal(model, X)


@pytest.mark.parametrize("batches", [4, 30])
def test_a_stream_of_heavy_tails(batches):
    X = shapes.heavy_tails(600)[0]
    assert procrustes_error(X, feed(IncrementalSDE(), X, batches).embedding_) < 0.01


@pytest.mark.parametrize("options", [{"C": 3}, {"C": 0.1, "loss": "absolute"}, {"C": np.inf}])
def test_rods_that_would_let_flat_data_buckle_are_made_rigid(options):
    X = cloud(200, 2)
    model = SDE(metric="precomputed", **options).fit(cdist(X, X))
    assert_same_shape(model.embedding_, X, 1e-9)
    assert_optimal(model.set_params(C=model.certificate_.C), X)
    assert np.isinf(model.certificate_.C)


@pytest.mark.parametrize("seed", range(3))
def test_what_counts_as_flat(seed):
    rng = np.random.default_rng(seed)
    arc = np.linspace(0, 2, 200)
    flat = [shapes.comb(1500, seed)[1], rng.standard_cauchy((400, 2)), rng.random((400, 3))]
    curved = [
        roll(60, seed),
        roll(200, seed),
        np.vstack([roll(300, seed), [1e12, 0, 0]]),
        shapes.roll(5000, seed=seed, noise=0.5)[0],
        shapes.spiral(2000)[0] + rng.normal(0, 0.3, (2000, 2)),
        np.column_stack([np.cos(arc), np.sin(arc)]),
        np.column_stack([np.cos(arc), np.sin(arc), rng.random(200)]),
    ]
    model = LandmarkSDE(3, n_landmarks=20, polish=False, robust=False)
    for X in flat:
        assert model.fit(X).solver_ == "flat"
    for X in curved:
        assert model.fit(X).solver_ != "flat"
