"""Rows of a stream are added, corrected and erased by their keys."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support import cloud, feed
from test_compatibility import FILES, open_saved
from test_window import SHEET, STREAMS, rows_held

import lsde
from lsde import IncrementalSDE
from lsde.runtime.arrays import places_in
from lsde.stream.keys import checksums

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
with_and_without_history = pytest.mark.parametrize("keep_history", [True, False])


def stream(**parameters):
    return IncrementalSDE(**{"n_landmarks": 20} | parameters)


def names(numbers):
    return [f"row {number}" for number in numbers]


def movement(before, after):
    return np.linalg.norm(after - before) / np.linalg.norm(before - before.mean(axis=0))


@pytest.mark.parametrize(
    ("seed", "name"),
    [
        *enumerate(STREAMS),
        *(pytest.param(s, n, marks=pytest.mark.slow) for s in range(9, 13) for n in STREAMS),
    ],
)
@with_and_without_history
def test_any_changes_agree_with_a_dictionary(seed, name, keep_history, tmp_path):
    rng, (X, options) = np.random.default_rng([seed, keep_history]), STREAMS[name]
    window = [None, 120][rng.integers(2)]
    model, live = stream(keep_history=keep_history, window=window, **options), {}
    unused = iter(range(len(X)))

    def some_keys():
        share = rng.choice([0.02, 0.3, 0.95, 1], p=[0.4, 0.4, 0.1, 0.1])
        return [key for key in live if rng.random() < share]

    for action in ["add", *rng.choice(["add", "add", "correct", "replay", "erase", "save"], 11)]:
        if action == "add":
            keys = [
                n if n % 2 else str(n)
                for n in rng.integers(10**6, size=rng.choice([1, 60])).tolist()
            ]
        else:
            keys = some_keys()[:60] if action != "erase" else some_keys()
        if action == "erase":
            model.forget([*keys, "unknown", -1])
            live = {key: row for key, row in live.items() if key not in keys}
        elif action == "save":
            model.save(tmp_path / "stream")
            model = pickle.loads(pickle.dumps(lsde.load(tmp_path / "stream")))
        elif action == "replay":
            before = model.embedding_, model.n_samples_seen_
            model.partial_fit(X[[live[key] for key in keys]], ids=keys)
            np.testing.assert_equal((model.embedding_, model.n_samples_seen_), before)
        else:
            batch = {key: next(unused) for key in keys}
            model.partial_fit(X[list(batch.values())], ids=list(batch))
            live = {key: row for key, row in live.items() if key not in batch} | batch
            live = dict(list(live.items())[-(window or len(live)) :])
        kept = model.ids_.tolist()
        assert kept == [key for key in live if keep_history or key in kept]
        assert model.embedding_.shape == (len(kept), 2)
        if kept:
            placed = model.transform(rows := X[[live[key] for key in kept]])
            whole = ~np.isnan(rows).any(axis=1)  # gaps are filled again, from today's anchors
            np.testing.assert_allclose(placed[whole], model.embedding_[whole], atol=1e-6)
            assert np.isfinite([model.novelty_pvalue(rows), model.score_samples(rows)]).all()
        assert set(rows_held(model, X, tmp_path)) <= set(live.values())


@with_and_without_history
@pytest.mark.parametrize("name", ["sheet", "cloud", "robust sheet", "robust cloud", "gaps"])
def test_an_erased_anchor_or_landmark_is_nowhere_and_moves_little(name, keep_history, tmp_path):
    X, options = STREAMS[name]
    model = feed(stream(keep_history=keep_history, max_anchors=400, **options), X, 3)
    model.score_samples(X[:1])
    erased = np.union1d(model.landmark_indices_[:5], model.anchor_indices_[::50])
    others = np.setdiff1d(model.kept_indices_, erased)
    before = model.transform(X[others])
    assert not np.isin(erased, rows_held(model.forget(erased), X, tmp_path)).any()
    for listed in model.ids_, model.landmark_indices_, model.edges_, model.rejected_edges_:
        assert not np.isin(erased, listed).any()
    assert len(model.kernel()) == len(model.landmark_indices_)
    assert len(model.edges_) == len(model.edge_strain_) == len(model.edge_weights_)
    assert movement(before, model.transform(X[others])) < 0.01


def test_erasing_landmarks_keeps_the_rods_of_the_others():
    model = stream().fit(SHEET)
    model.forget(model.landmark_indices_[::4])
    K, (i, j) = model.kernel(), places_in(model.landmark_indices_, model.edges_.T)
    lengths = np.square(np.diff(SHEET[model.edges_], axis=1)).sum(axis=(1, 2))
    np.testing.assert_allclose(K[i, i] + K[j, j] - 2 * K[i, j], lengths, rtol=0.01)
    model.forget(model.landmark_indices_)
    assert model.kernel().shape == (0, 0) and np.isfinite(model.eigenvalues_).all()
    assert len(model.partial_fit(SHEET[:200] + 0.01).refine().landmark_indices_)


def test_a_row_that_was_a_cell_of_the_search_is_erased_from_that_too(monkeypatch, tmp_path):
    monkeypatch.setattr("lsde.neighbors.indexed._WORTH_INDEXING", 0)
    monkeypatch.setattr("lsde.neighbors.cell_index._CELL_ROWS", 10)
    monkeypatch.setattr("lsde.neighbors.cell_index._TRAINING", 1)
    model = stream().fit(X := cloud(900, 8))
    cells = model._map.extension.points.cells
    same = (cells.reduce(X)[:, None] == cells.means).all(axis=2).any(axis=1)
    model.forget(np.flatnonzero(same))
    means = model._map.extension.points.cells.means
    assert same.any() and not (cells.reduce(X[same])[:, None] == means).all(axis=2).any()
    np.testing.assert_allclose(model.transform(X[~same]), model.embedding_, atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "nan_euclidean"])
@pytest.mark.parametrize("options", [{}, {"keep_history": False}, {"window": 100}])
def test_a_batch_may_be_replayed_in_any_form(metric, options):
    X = np.round(SHEET[:300] * 100)
    model = stream(metric=metric, **options).partial_fit(X, ids=names(range(300)))
    before = pickle.dumps(model)
    for rows in X.astype(np.float32), X.astype(int).tolist(), sparse.coo_array(X):
        assert pickle.dumps(model.partial_fit(rows, ids=np.array(names(range(300))))) == before


def test_checksums_tell_apart_rows_that_differ_at_all():
    rows = np.array(np.meshgrid(*[[0, 1, -1, 2, 0.5, np.nan, 1 + 2e-16]] * 5)).reshape(5, -1).T
    assert len(set(checksums(rows))) == len(rows)
    np.testing.assert_array_equal(checksums(sparse.csr_array(rows)), checksums(-(-rows - 0)))


def test_the_last_of_a_repeated_key_counts_and_an_index_only_if_passed():
    frame = pd.DataFrame(SHEET[:40], np.arange(40) % 30 + 100, list("xyz"))
    np.testing.assert_array_equal(stream().fit(frame).ids_, np.arange(40))
    model = stream().fit(frame, ids=frame.index)
    np.testing.assert_array_equal(model.ids_, frame.index[10:])
    np.testing.assert_array_equal(model.embedding_, stream().fit(frame[10:]).embedding_)
    assert model.forget(100).forget({101, 102}).ids_.shape == (27,)


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        ([1], "1 ids for 2 rows"),
        ([1.0, 2.0], "not float"),
        ([True, False], "not bool"),
        ([1, None], "not NoneType"),
        ([[1], [2]], "not list"),
        ("ab", "sequence"),
        ({1, 2}, "sequence"),
        (None, "21 is already the key"),
    ],
)
def test_bad_keys_are_refused_and_nothing_is_lost(ids, cause):
    model = stream().fit(SHEET[:20], ids=[*range(19), 21])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(SHEET[20:22], ids=ids)
    assert pickle.dumps(model) == before


def test_keys_of_any_size_or_text_come_back_as_given(tmp_path):
    keys = [2**64 - 1, -(2**70), 7, "7", "", "ü\x00", "$x$"]
    stream().fit(SHEET[:7], ids=keys).save(tmp_path / "model")
    assert lsde.load(tmp_path / "model").ids_.tolist() == keys


@with_and_without_history
def test_an_emptied_stream_goes_on(keep_history, tmp_path):
    model = stream(keep_history=keep_history).fit(SHEET[:300]).forget(range(300))
    assert not len(rows_held(model, SHEET, tmp_path))
    model = lsde.load(tmp_path / "model")
    assert (model.embedding_.shape, model.ids_.shape, model.n_samples_seen_) == ((0, 2), (0,), 300)
    assert "IncrementalSDE" in model._repr_html_()
    with pytest.raises(NotFittedError, match="forgotten"):
        model.transform(SHEET[:1])
    expected = stream(keep_history=keep_history).fit(SHEET[300:600])
    np.testing.assert_allclose(model.partial_fit(SHEET[300:600]).embedding_, expected.embedding_)
    np.testing.assert_array_equal(model.ids_, expected.ids_ + 300)


@pytest.mark.parametrize(
    "path",
    [path for path in FILES if path.stem.startswith("stream") and path.suffix == ".lsde"],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_the_keys_of_a_saved_stream_are_its_arrival_numbers(path, tmp_path):
    from saved.make import CASES

    model, X = open_saved(path), np.vstack(CASES[path.stem][1])
    np.testing.assert_array_equal(keys := model.ids_, model.kept_indices_)
    assert model.partial_fit(X[keys], ids=keys).n_samples_seen_ == len(X)
    assert not np.isin(range(10), rows_held(model.forget(range(10)), X, tmp_path)).any()
    assert model.partial_fit(X[:10] + 0.01).n_samples_seen_ == len(X) + 10


def test_without_history_only_so_many_keys_are_kept(monkeypatch):
    monkeypatch.setattr("lsde.stream.forgetting._REMEMBERED", 3000)
    model, X = stream(keep_history=False, max_anchors=100), cloud(12_000, 2)
    for numbers in np.split(np.arange(12_000), 6):
        model.partial_fit(X[numbers], ids=names(numbers))
    assert len(model._state.ledger.entries) < 5500
    assert model.ids_.tolist() == names(model.kept_indices_)
    assert model.partial_fit(X[-3000:], ids=names(range(9000, 12_000))).n_samples_seen_ == 12_000


@pytest.mark.parametrize("empty", [[], np.zeros((0, 3)), sparse.csr_array((0, 3)), pd.DataFrame()])
def test_an_empty_batch_changes_nothing(empty):
    assert not hasattr(stream().partial_fit(empty).forget(["a"]), "embedding_")
    model = stream().fit(SHEET[:30])
    before = pickle.dumps(model)
    assert pickle.dumps(model.partial_fit(empty, ids=[]).forget([])) == before


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named_by_its_row(form, value):
    batch = SHEET[:9].copy()
    batch[[6, 8], 0] = value
    with pytest.raises(ValueError, match="row 6"):
        stream().partial_fit(form(batch))
