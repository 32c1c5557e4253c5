"""A stream's window forgets its rows for good, and keeps the ground that is still visited."""

import gc
import pickle

import numpy as np
import pytest
import shapes
from scipy import sparse
from support import cloud, feed

import lsde
from lsde import IncrementalSDE
from lsde.metrics import neighbor_recall, procrustes_error


def arrays_in(model):
    """All that it keeps in memory, with the whole of any array that it has a view of."""
    seen, waiting = set(), [vars(model)]
    while waiting:
        if id(value := waiting.pop()) in seen or isinstance(value, type) or callable(value):
            continue
        seen.add(id(value))
        if isinstance(value, np.ndarray):
            yield value
        waiting += [value.base] if isinstance(value, np.ndarray) else gc.get_referents(value)


def rows_held(model, X, folder):
    """Each row is known by its first value, whose bytes no other number has by chance."""
    model.save(folder / "model")
    contents = [(folder / "model").read_bytes(), pickle.dumps(model)]
    contents += [array.tobytes() for array in arrays_in(model) if array.dtype.kind == "f"]
    words = [
        np.frombuffer(content, np.uint64, (len(content) - shift) // 8, shift)
        for content in contents
        for shift in range(min(8, len(content)))
    ]
    keys, words = X[:, 0].copy().view(np.uint64), np.concatenate(words)
    words = words[np.isin(words % 2**20, keys % 2**20, kind="table")]  # only for speed
    return np.flatnonzero(np.isin(keys, words))


def with_gaps(X):
    return np.column_stack([X[:, 0], shapes.with_gaps(shapes.turned(X, 8, 0), 0)])


SHEET = shapes.roll(900, 30)[0]
STREAMS = {
    "sheet": (SHEET, {}),
    "merging": (SHEET, {"max_anchors": 100}),
    "drift": (SHEET[np.argsort(SHEET[:, 2])], {}),
    "flat": (cloud(900, 2), {}),
    "cloud": (cloud(900, 8), {}),
    "unpolished cloud": (cloud(900, 8), {"polish": False, "max_anchors": 100}),
    "robust sheet": (SHEET, {"robust": True}),
    "robust cloud": (cloud(900, 8), {"robust": True}),
    "gaps": (with_gaps(SHEET), {"metric": "nan_euclidean"}),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("keep_history", [True, False])
@pytest.mark.parametrize("name", STREAMS)
def test_no_row_from_before_the_window_is_held(name, keep_history, tmp_path):
    X, options = STREAMS[name][0][:660], STREAMS[name][1]
    model = IncrementalSDE(window=200, keep_history=keep_history, n_landmarks=20, **options)
    for batch in np.split(X, [300, 301, 400, 650]):
        model.partial_fit(batch).score_samples(batch[:1])  # which fills the caches
        assert rows_held(model, X, tmp_path).min() >= model.n_samples_seen_ - 200
        known = model.anchor_indices_, model.landmark_indices_, model.edges_, model.rejected_edges_
        assert np.concatenate(known, axis=None).min() >= model.n_samples_seen_ - 200
    assert np.isfinite(model.embedding_).all()


@pytest.mark.parametrize("keep_history", [True, False])
@pytest.mark.parametrize("name", ["sheet", "cloud", "robust sheet"])
def test_a_window_that_is_set_later_forgets_and_goes_on(name, keep_history, tmp_path):
    X, options = STREAMS[name]
    model = IncrementalSDE(keep_history=keep_history, n_landmarks=20, **options).fit(X[:-1])
    assert len(rows_held(model, X, tmp_path)) == 899
    model.set_params(window=300).partial_fit(X[-1:])
    assert rows_held(model, X, tmp_path).min() >= 600
    assert neighbor_recall(X[600:], model.transform(X[600:])) > 0.25 + 0.65 * ("sheet" in name)


AFTERWARDS = {
    "nothing": lambda model, X: None,
    "empty batch": lambda model, X: model.partial_fit(X[:0]),
    "replay": lambda model, X: model.partial_fit(X[-50:], ids=range(250, 300)),
    "unknown key": lambda model, X: model.forget([1000]),
    "refine": lambda model, X: model.refine(),
    "widening": lambda model, X: model.set_params(window=None),
}


@pytest.mark.parametrize("keep_history", [True, False])
@pytest.mark.parametrize("name", ["sheet", "cloud", "robust cloud"])
def test_narrowing_the_window_forgets_at_once(name, keep_history, tmp_path):
    X, options = STREAMS[name][0][:300], STREAMS[name][1]
    whole = IncrementalSDE(window=280, keep_history=keep_history, n_landmarks=20, **options).fit(X)
    for then in AFTERWARDS.values():
        model = pickle.loads(pickle.dumps(whole)).set_params(window=60)
        then(model, X)
        assert min(model.ids_.min(), model.anchor_indices_.min()) >= 240
        assert (len(model.embedding_), model.n_samples_seen_) == (len(model.ids_), 300)
        assert rows_held(model, X, tmp_path).min() >= 240
    whole.window = 2
    assert rows_held(whole, X, tmp_path).tolist() == [298, 299]


@pytest.mark.parametrize("window", [0, -5, 2.5, "all"])
def test_a_bad_window_costs_no_rows(window):
    model = IncrementalSDE().fit(SHEET[:30]).set_params(window=window)
    with pytest.raises(ValueError, match="window"):
        model.partial_fit(SHEET[30:40])
    assert len(pickle.loads(pickle.dumps(model)).ids_) == 30


@pytest.mark.parametrize("name", ["sheet", "cloud", "flat", "robust sheet"])
def test_refine_keeps_to_max_anchors(name):
    X, options = STREAMS[name][0][:400], STREAMS[name][1]
    model = feed(IncrementalSDE(max_anchors=50, **options), X, 2).refine()
    assert len(model.anchor_indices_) <= (len(X) if model.laid_out_ else 50)
    exact = lsde.SDE(**options).fit(X)
    anchors = model.anchor_indices_
    assert procrustes_error(exact.embedding_[anchors], model.transform(X[anchors])) < 0.05
    assert np.isfinite(model.partial_fit(X[:40] + 0.01).embedding_).all()


def test_sparse_rows_are_forgotten(tmp_path):
    rows = sparse.hstack([sparse.csr_array(SHEET[:300]), sparse.csr_array((300, 2100))], "csr")
    model = IncrementalSDE(window=100, keep_history=False, n_landmarks=20)
    for start in range(0, 300, 60):
        model.partial_fit(rows[start : start + 60])
    assert rows_held(model, SHEET[:300], tmp_path).min() >= 200


def test_a_layout_that_is_searched_by_cells_forgets(monkeypatch, tmp_path):
    monkeypatch.setattr("lsde.neighbors.indexed_points._WORTH_INDEXING", 0)
    X = cloud(1320, 8)
    model = IncrementalSDE(window=1000, n_landmarks=20).fit(X[:1300]).partial_fit(X[1300:])
    assert model.drift_ < 0.05 * model.embedding_.std()
    assert rows_held(model, X, tmp_path).min() == 320
    np.testing.assert_allclose(model.transform(X[320:]), model.embedding_, atol=1e-8)


@pytest.mark.parametrize("batches", [4, 16])
@pytest.mark.parametrize("keep_history", [True, False])
@pytest.mark.slow
def test_the_map_holds_still_while_all_its_rows_are_replaced(keep_history, batches):
    X, flat = shapes.roll(4000, 30)
    model = IncrementalSDE(window=800, max_anchors=200, keep_history=keep_history).fit(X[:800])
    before = model.transform(X)
    after = feed(model, X[800:], batches).transform(X)
    assert procrustes_error(flat, after) < 0.02
    assert np.linalg.norm(after - before) < 0.05 * np.linalg.norm(before)


@pytest.mark.parametrize("keep_history", [True, False])
def test_ground_is_kept_until_its_last_visitor_leaves(keep_history, tmp_path):
    """Those visitors are older than the latest rows, which a stream keeps anyway."""
    X, flat = shapes.roll(9000, 40)
    left, right = X[flat[:, 0] < 20], X[flat[:, 0] >= 20]
    model = IncrementalSDE(window=3200, max_anchors=200, keep_history=keep_history)
    model.fit(np.vstack([left[:500], right[:500]])).partial_fit(left[500:1300])
    feed(model, right[500:2700], 2).save(tmp_path / "model")
    model = lsde.load(tmp_path / "model").partial_fit(right[2700:2900])
    assert model.anchor_indices_.min() >= 1000
    assert model.distance_to_data(left).max() < 3 * model.cover_radius_
    model.partial_fit(right[2900:3700])
    assert np.median(model.distance_to_data(left)) > 3 * model.cover_radius_


@pytest.mark.filterwarnings("ignore:Too few values")
def test_a_window_may_fill_with_vague_rows(tmp_path):
    X = with_gaps(SHEET[:420])
    X[300:, 1:] = np.nan
    model = feed(IncrementalSDE(window=60, metric="nan_euclidean").fit(X[:300]), X[300:], 6)
    assert rows_held(model, X, tmp_path).min() >= 360
    assert np.isfinite(model.embedding_).all()
