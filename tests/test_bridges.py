"""Stray rows do not bend the map of data that does not lie flat, nor that of a curve."""

import numpy as np
import pytest
import shapes
import textbook_shapes
from sklearn.datasets import load_digits

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets
from lsde.metrics import procrustes_error


def signal_strengths(n, seed):
    """Noisy readings of 80 beacons along a corridor. All far places are about equally far."""
    rng = np.random.default_rng(seed)
    places, beacons = (rng.uniform(0, [12, 2], (count, 2)) for count in (n, 80))
    strengths = np.exp(-((places[:, None] - beacons) ** 2).sum(axis=2))
    return strengths * rng.lognormal(0, 0.2, strengths.shape), places


def with_blends(X, count, seed):
    pairs = np.random.default_rng(seed).choice(len(X), (count, 2))
    return np.vstack([X, X[pairs].mean(axis=1)])


@pytest.mark.parametrize(
    ("seed", "estimator"),
    [(0, LandmarkSDE), (1, IncrementalSDE), pytest.param(2, SDE, marks=pytest.mark.slow)],
)
def test_blends_do_not_fold_a_cloud(seed, estimator):
    X, places = signal_strengths(n := 600 if estimator is SDE else 1200, seed)
    rows = with_blends(X, n // 60, seed)
    model, trusting = estimator().fit(rows), estimator(robust=False).fit(rows)
    ours, theirs = (procrustes_error(places, m.embedding_[:n]) for m in (model, trusting))
    assert ours < 0.25 and theirs > 2 * ours
    assert (model.rejected_edges_[:10].max(axis=1) >= n).all()


def test_clusters_keep_the_rows_that_join_them():
    assert not len(LandmarkSDE().fit(load_digits().data).rejected_edges_)


@pytest.mark.parametrize("seed", range(3))
def test_blends_do_not_tie_a_curve(seed):
    rows, truth = textbook_shapes.toroidal_helix(1500, seed) if seed else shapes.spiral(1000)
    X, inlier = datasets.contaminate(rows, "blends", 0.02, random_state=seed)
    model = LandmarkSDE(truth.shape[1]).fit(X)
    assert procrustes_error(truth[inlier], model.embedding_[inlier]) < 0.05


@pytest.mark.parametrize(("kind", "share"), [("uniform", 0.15), ("uniform", 0.3), ("far", 0.03)])
def test_much_clutter_leaves_a_sheet_at_true_scale(kind, share):
    rows, truth = textbook_shapes.swiss_roll(1500, seed=round(100 * share))
    X, inlier = datasets.contaminate(rows, kind, share, random_state=1)
    model = LandmarkSDE().fit(X)
    assert not model.laid_out_
    assert procrustes_error(truth[inlier], model.embedding_[inlier]) < 0.05


@pytest.mark.parametrize("name", ["embryo", "wifi"])
@pytest.mark.slow
def test_blends_hardly_move_a_real_map(real, name):
    X, truth = real(f"geometry/{name}")["X"].astype(float), real(f"geometry/{name}")["truth"]
    maps = [LandmarkSDE().fit_transform(with_blends(X, len(X) // 50, seed)) for seed in range(5)]
    clean = procrustes_error(truth, LandmarkSDE().fit_transform(X))
    assert np.median([procrustes_error(truth, Y[: len(X)]) for Y in maps]) < clean + 0.1
