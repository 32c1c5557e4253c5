"""Noisy curves and sheets are averaged before they are unfolded, and nothing else is."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import datasets as textbook
from sklearn.datasets import make_blobs
from support import cloud

import lsde
from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets, stages
from lsde.metrics import procrustes_error

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MODES = "exact", "landmarks", "in order", "shuffled"


def s_curve(n, seed, noise=0.2):
    X, along = textbook.make_s_curve(n, noise=noise, random_state=seed)
    return X, np.column_stack([along, textbook.make_s_curve(n, random_state=seed)[0][:, 1]])


def roll(n, seed):
    return datasets.make_swiss_roll(n, jitter=0.8, random_state=seed)


def wide_roll(n, seed):
    return datasets.make_swiss_roll(
        n, jitter=0.5, n_noise_features=300, noise=0.5, random_state=seed
    )


def knot(n, seed):
    return datasets.make_trefoil(n, jitter=0.5, n_noise_features=6, noise=0.5, random_state=seed)


def fitted(mode, X, truth, **parameters):
    """The model, and its map of the rows in their own order."""
    if mode in ("exact", "landmarks"):
        model = (SDE if mode == "exact" else LandmarkSDE)(**parameters).fit(X)
        return model, model.embedding_
    order = np.argsort(truth[:, 0]) if mode == "in order" else np.arange(len(X))
    if mode == "shuffled":
        order = np.random.default_rng(0).permutation(order)
    model = IncrementalSDE(**parameters)
    for batch in np.array_split(order, 3):
        model.partial_fit(X[batch])
    return model, model.embedding_[np.argsort(order)]


@pytest.mark.parametrize(
    ("make", "bound", "mode", "seed"),
    [
        pytest.param(make, bound, mode, seed, marks=[pytest.mark.slow] * (seed != (i + j) % 3))
        for i, (make, bound) in enumerate(
            [(s_curve, 0.15), (roll, 0.1), (wide_roll, 0.1), (knot, 0.05)]
        )
        for j, mode in enumerate(MODES)
        for seed in range(3)
    ],
)
def test_noisy_shapes_unfold_at_true_scale(make, bound, mode, seed):
    X, truth = make(1800, seed)
    model, Y = fitted(mode, X, truth)
    assert procrustes_error(truth, Y) < bound
    assert np.sqrt(Y.var(axis=0).sum() / truth.var(axis=0).sum()) == pytest.approx(1, abs=0.08)
    assert (model.certificate_.status, model.certificate_.lengths) == ("optimal", "averaged")
    np.testing.assert_allclose(model.transform(X), Y, atol=1e-6)


def test_rows_past_the_sample_are_placed_on_the_averaged_sheet():
    X, truth = s_curve(30_000, 0, noise=0.1)
    assert procrustes_error(truth, LandmarkSDE().fit_transform(X.astype(np.float32))) < 0.07


@pytest.mark.parametrize("mode", ["exact", "landmarks", "shuffled"])
def test_a_model_keeps_the_measured_rows_and_is_saved_whole(mode, tmp_path):
    X, truth = roll(1200, 0)
    new, new_truth = roll(300, 1)
    model, Y = fitted(mode, X, truth)
    placed = model.transform(new)
    assert procrustes_error(np.vstack([truth, new_truth]), np.vstack([Y, placed])) < 0.1
    model.save(tmp_path / "model")
    for copy in lsde.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.certificate_ == model.certificate_
        np.testing.assert_array_equal(copy.transform(new), placed)


def test_the_certificate_is_about_the_distances_of_the_graph():
    X, _ = datasets.make_trefoil(400, jitter=0.4, random_state=0)
    graph = stages.graph(stages.neighbors(X, exact=True), exact=True)
    unfolding = stages.unfold(graph)
    assert graph.is_averaged
    assert unfolding.certificate.lengths == "averaged"
    in_the_kernel = np.linalg.norm(np.subtract(*unfolding.coordinates[graph.edges.T]), axis=1)
    measured = np.linalg.norm(np.subtract(*X[graph.edges.T]), axis=1)
    assert np.median(in_the_kernel / graph.distances) == pytest.approx(1, abs=0.01)
    assert measured.sum() > 1.5 * graph.distances.sum()


def test_an_integer_n_neighbors_solves_on_the_rows_own_distances():
    X, _ = datasets.make_trefoil(400, jitter=0.4, n_noise_features=5, random_state=0)
    model = SDE(n_neighbors=4, polish=False, robust=False).fit(X)
    K, (i, j) = model.kernel(), model.edges_.T
    assert model.certificate_.lengths == "measured"
    squared = cdist(X, X, "sqeuclidean")[i, j]
    assert np.median(np.abs(K[i, i] + K[j, j] - 2 * K[i, j] - squared) / squared) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_clean_surfaces_solids_and_clouds_are_not_averaged(seed):
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 6, (40, 5))
    others = {
        "roll": datasets.make_swiss_roll(1500, random_state=seed)[0],
        "sparse roll": datasets.make_swiss_roll(300, random_state=seed)[0],
        "knot": datasets.make_trefoil(random_state=seed)[0],
        "cube": rng.random((3000, 3)),
        "cloud": cloud(1500, 8, seed=seed),
        "many clusters": rng.normal(centres[rng.integers(40, size=2000)]),
        "three blobs": textbook.make_blobs(900, 20, random_state=seed)[0],
        "digits": textbook.load_digits().data,
    }
    assert [
        name for name, X in others.items() if stages.graph(stages.neighbors(X)).is_averaged
    ] == []


def test_a_thick_sheet_is_a_solid_in_three_components():
    neighbors = stages.neighbors(s_curve(1500, 0)[0])
    assert stages.graph(neighbors).is_averaged
    assert not stages.graph(neighbors, n_components=3).is_averaged


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_averaging_does_not_depend_on_the_unit_or_the_origin(unit):
    X, truth = knot(600, 0)
    assert procrustes_error(truth, LandmarkSDE().fit_transform(unit * (X + 1e4))) < 0.05


def test_jitter_is_noise_in_the_shape_s_own_columns():
    for make in (getattr(datasets, name) for name in datasets.__all__ if name.startswith("make_")):
        clean, truth = make(2000, n_noise_features=2, random_state=0)
        noisy, same = make(2000, n_noise_features=2, jitter=0.3, random_state=0)
        np.testing.assert_array_equal(same, truth)
        np.testing.assert_allclose((noisy - clean).std(axis=0), [0.3, 0.3, 0.3, 0, 0], rtol=0.1)
        with pytest.raises(ValueError, match="jitter"):
            make(jitter=-1)


@pytest.mark.parametrize("columns", [3, 5, 20])
def test_clusters_are_no_noisy_curve_whatever_their_size(columns):
    """A neighbourhood that takes a few rows from the next cluster is long and thin."""
    for seed, size in enumerate([55, 80, 118, 199, 200]):
        X = make_blobs(10 * size + 1, columns, centers=10, cluster_std=0.3, random_state=seed)[0]
        assert not stages.graph(stages.neighbors(X)).is_averaged
