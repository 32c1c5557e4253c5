"""A stream's map is as good as a batch fit's, holds still, and shows new ground at once."""

import pickle

import numpy as np
import pytest
import shapes
from scipy.spatial import cKDTree
from sklearn.datasets import load_digits
from support import feed

from lsde import IncrementalSDE, LandmarkSDE, stages
from lsde.metrics import neighbor_recall, procrustes_error

DIGITS = load_digits().data


def movement(before, after):
    """The mean distance that the rows move, over the map's RMS radius."""
    return np.linalg.norm(after - before, axis=1).mean() / np.linalg.norm(before.std(axis=0))


@pytest.mark.parametrize("width", [2, 5])
def test_fixed_clusters_hold_still_at_any_width(width):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(8, 96))[rng.integers(8, size=3000)] + rng.normal(size=(3000, 96))
    model = feed(IncrementalSDE(width), X[:1200], 4)
    maps = [model.partial_fit(batch).embedding_[:1200] for batch in np.split(X[1200:], 6)]
    assert max(map(movement, maps, maps[1:])) < 0.05


@pytest.mark.parametrize(("old", "batches"), [(5000, 2), (5030, 20), (12_000, 4)])
def test_new_ground_is_drawn_apart_within_200_rows(old, batches):
    X = np.random.default_rng(batches).normal(size=(old + 200, 10))
    X[old:, batches % 10] += 6
    model = IncrementalSDE(n_landmarks=40).fit(X[:old])
    before, Y = model.embedding_, feed(model, X[old:], batches).embedding_
    assert np.mean(cKDTree(Y).query(Y[old:], 11)[1][:, 1:] >= old) > 0.85
    assert movement(before, Y[:old]) < 0.05


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_the_anchors_of_a_long_thin_roll_join_no_layers(seed):
    X, flat = shapes.roll(20_000, 700, 100, seed)
    graph = stages.graph(stages.neighbors(X))
    assert (
        np.max(np.linalg.norm(np.diff(flat[graph.edges], axis=1), axis=2)[:, 0] / graph.distances)
        < 3
    )


@pytest.mark.slow
def test_a_sheet_gets_the_anchors_that_its_folds_need_and_keeps_them():
    X, flat = shapes.roll(20_000, 700, 100)
    model = pickle.loads(pickle.dumps(feed(IncrementalSDE(), X, 2)))
    assert procrustes_error(flat, model.embedding_) < 0.02
    more, beyond = shapes.roll(3000, 700, 100, seed=5)
    assert procrustes_error(beyond, feed(model, more, 3).embedding_[20_000:]) < 0.02
    assert not model.laid_out_


@pytest.mark.parametrize("size", [16, 1000])
@pytest.mark.slow
def test_junk_in_every_batch_costs_the_others_little(size):
    X, rng = DIGITS[:1500], np.random.default_rng(0)
    rows = np.concatenate([X.reshape(15, 100, 64), size * rng.random((15, 2, 64))], axis=1)
    Y = feed(IncrementalSDE(), rows.reshape(-1, 64), 15).embedding_.reshape(15, 102, 2)[:, :100]
    clean = feed(IncrementalSDE(), X, 15).embedding_
    assert neighbor_recall(X, Y.reshape(-1, 2)) > 0.95 * neighbor_recall(X, clean)


@pytest.mark.parametrize("window", [None, 900])
def test_a_stream_that_is_searched_by_cells_resumes_exactly(window, monkeypatch):
    monkeypatch.setattr("lsde.neighbors.indexed_points._WORTH_INDEXING", 0)
    X = DIGITS @ np.random.default_rng(0).normal(size=(64, 200))
    steady, resumed = (IncrementalSDE(window=window).fit(X[:700]) for _ in range(2))
    for batch in np.split(X[700:1300], [70, 73, 200, 201, 390, 590]):
        steady.partial_fit(batch)
        resumed = pickle.loads(pickle.dumps(resumed.partial_fit(batch)))
    np.testing.assert_array_equal(resumed.embedding_, steady.embedding_)


@pytest.mark.parametrize(
    "options",
    [{}, {"n_components": 4}, pytest.param({"metric": "cityblock"}, marks=pytest.mark.slow)],
)
def test_recall_is_that_of_a_batch_fit(options):
    stream, batch = feed(IncrementalSDE(**options), DIGITS, 18), LandmarkSDE(**options).fit(DIGITS)
    assert stream.quality_.recall > 0.95 * batch.quality_.recall


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"window": 3000}])
def test_without_history_a_cloud_keeps_a_fair_sample_and_not_its_fringe(options):
    X = np.random.default_rng(0).normal(size=(5000, 30))
    X[::4, 0] += 8
    model = IncrementalSDE(keep_history=False, max_anchors=400, n_landmarks=30, **options)
    kept = X[feed(model, X, 20).kept_indices_]
    assert 350 < len(kept) < 500
    assert np.mean(kept[:, 0] > 4) == pytest.approx(0.25, abs=0.06)
    assert kept[:, 1:].var() == pytest.approx(1, abs=0.04)
    assert np.median(model.kept_indices_) == pytest.approx(
        5000 - options.get("window", 5000) / 2, abs=500
    )


@pytest.mark.parametrize("seed", range(2))
def test_without_history_new_ground_is_drawn_apart_though_it_is_a_small_share(seed):
    X = np.random.default_rng(seed).normal(size=(12_300, 20))
    X[12_000:, 0] += 9
    model = IncrementalSDE(keep_history=False, max_anchors=400, n_landmarks=30)
    Y = feed(feed(model, X[:12_000], 6), X[12_000:12_200], 2).transform(X[-2300:])
    assert np.mean(cKDTree(Y).query(Y[-100:], 11)[1][:, 1:] >= 2000) > 0.8


def test_lists_of_neighbours_stay_true_through_a_window_and_erasures():
    X = np.random.default_rng(0).normal(size=(3000, 12))
    model = IncrementalSDE(window=1500, n_landmarks=30).fit(X[:1500])
    for batch in np.split(X[1500:2700], 12):
        model.forget(model.ids_[::150]).partial_fit(batch)
    rows, near = X[model._state.map.rows], model._state.neighbors()
    listed = np.isfinite(near.distances)
    lengths = np.linalg.norm(rows[near.indices] - rows[:, None], axis=2)
    np.testing.assert_allclose(near.distances[listed], lengths[listed], rtol=1e-5)
    true = cKDTree(rows).query(rows, 6)[1][:, 1:]
    assert (true[:, :, None] == near.indices[:, None]).any(axis=2).mean() > 0.95


def drifting_clusters(n, seed):
    """Clusters whose centres wander, so that each stretch of time lies on new ground."""
    rng = np.random.default_rng(seed)
    wandering = rng.normal(size=(n // 150 + 1, 8)).cumsum(axis=0).repeat(150, axis=0)[:n]
    return (
        4 * rng.normal(size=(4, 8))[rng.integers(4, size=n)] + wandering + rng.normal(size=(n, 8))
    )


@pytest.mark.parametrize(
    ("seed", "options"), list(enumerate([{}, {"window": 800}, {"keep_history": False}]))
)
def test_a_drifting_stream_holds_still_and_reports_its_drift(seed, options):
    X = drifting_clusters(1800, seed)
    model = IncrementalSDE(n_landmarks=30, **options).fit(X[:300])
    for batch in np.split(X[300:], 10):
        keys, before = model.ids_, model.embedding_
        _, old, new = np.intersect1d(keys, model.partial_fit(batch).ids_, return_indices=True)
        before, after = before[old], model.embedding_[new]
        assert movement(before, after) < 0.06
        moved = np.linalg.norm(after - before) / np.sqrt(len(after))
        assert model.drift_ == pytest.approx(moved, rel=0.01)
    assert model.n_solves_ > 1


@pytest.mark.parametrize("corrected", [599, 600])
@pytest.mark.parametrize("X", [DIGITS[:600], shapes.roll(600, 30)[0]], ids=["cloud", "sheet"])
def test_a_map_whose_rows_are_all_corrected_lies_on_the_last(X, corrected):
    model = IncrementalSDE(n_landmarks=40).fit(X)
    before = model.embedding_
    noise = np.random.default_rng(0).normal(0, 0.01, X.shape)
    model.partial_fit((X + noise)[:corrected], ids=range(corrected))
    after = model.embedding_[np.argsort(model.ids_)]
    assert movement(before, after) < 0.05
    moved = np.linalg.norm(after - before) / np.sqrt(len(X))
    assert model.drift_ == pytest.approx(moved, rel=0.3, abs=0.02)


@pytest.mark.slow
def test_columns_that_the_first_rows_lack_do_not_keep_them_apart():
    X = np.random.default_rng(0).permutation(DIGITS)
    is_early = np.arange(len(X)) < len(X) // 2
    X[is_early, 24:40] = np.nan
    Y = feed(IncrementalSDE(metric="nan_euclidean"), X, 18).embedding_
    assert np.mean(is_early[cKDTree(Y).query(Y, 11)[1][:, 1:]] == is_early[:, None]) < 0.65
