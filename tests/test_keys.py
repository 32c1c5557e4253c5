"""Rows of a stream are added, corrected and erased by their keys."""

import pickle
import re
from datetime import timedelta
from pathlib import Path

import dask.dataframe as dd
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

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
with_and_without_history = pytest.mark.parametrize("keep_history", [True, False])


def stream(**parameters):
    return IncrementalSDE(**{"n_landmarks": 20} | parameters)


def names(numbers):
    return [f"row {number}" for number in numbers]


def movement(before, after):
    return np.linalg.norm(after - before) / np.linalg.norm(before - before.mean(axis=0))


START = np.datetime64("2030-01-01T00:00:00")
# Each window, and whether its rows come with times.
WINDOWS = [(None, False), (120, False), (120, True), (timedelta(seconds=100), True)]


def in_window(live, window, timed):
    """Of a dictionary from keys to a row and its time, in order of arrival."""
    if window is None or not live:
        return live
    if isinstance(window, timedelta):
        latest = max(time for _, time in live.values())
        return {key: (row, time) for key, (row, time) in live.items() if time >= latest - window}
    staying = sorted(live, key=lambda key: live[key][1] if timed else 0)[-window:]
    return {key: entry for key, entry in live.items() if key in staying}


def is_too_old(time, live, batch, window):
    times = [time for _, time in live.values()]
    if isinstance(window, timedelta):
        return time < max(times + [time for _, time in batch.values()]) - window
    return len(times) >= window and time < min(times)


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
    window, timed = WINDOWS[(seed + keep_history) % len(WINDOWS)]
    model, live = stream(keep_history=keep_history, window=window, **options), {}
    unused = iter(range(len(X)))

    def some_keys():
        share = rng.choice([0.02, 0.3, 0.95, 1], p=[0.4, 0.4, 0.1, 0.1])
        return [key for key in live if rng.random() < share]

    def send(batch):
        rows, times = [row for row, _ in batch.values()], [time for _, time in batch.values()]
        model.partial_fit(X[rows], ids=list(batch), times=times if timed else None)

    actions = rng.choice(["add", "add", "correct", "replay", "erase", "save"], 11)
    for step, action in enumerate(["add", *actions]):
        if action == "add":
            keys = [
                n if n % 2 else str(n)
                for n in rng.integers(10**6, size=rng.choice([1, 60])).tolist()
            ]
        else:
            keys = some_keys()[:60] if action != "erase" else some_keys()
        if action == "erase":
            model.forget([*keys, "unknown", -1])
            live = {key: entry for key, entry in live.items() if key not in keys}
        elif action == "save":
            model.save(tmp_path / "stream")
            model = pickle.loads(pickle.dumps(lsde.load(tmp_path / "stream")))
        elif action == "replay":
            before = model.embedding_, model.n_samples_seen_
            send({key: live[key] for key in keys})
            np.testing.assert_equal((model.embedding_, model.n_samples_seen_), before)
        else:
            # Times mostly rise, but some rows come late, and a few too late.
            seconds = 30 * step - rng.exponential(40, len(keys)).astype(int)
            send(batch := {key: (next(unused), START + s) for key, s in zip(keys, seconds)})
            if timed:
                batch = {
                    k: e for k, e in batch.items() if not is_too_old(e[1], live, batch, window)
                }
            live = {key: entry for key, entry in live.items() if key not in batch} | batch
            live = in_window(live, window, timed)
        kept = model.ids_.tolist()
        assert kept == [key for key in live if keep_history or key in kept]
        assert model.embedding_.shape == (len(kept), 2)
        if kept:
            placed = model.transform(rows := X[[live[key][0] for key in kept]])
            whole = ~np.isnan(rows).any(axis=1)  # gaps are filled again, from today's anchors
            np.testing.assert_allclose(placed[whole], model.embedding_[whole], atol=1e-6)
            assert np.isfinite([model.novelty_pvalue(rows), model.score_samples(rows)]).all()
        assert set(rows_held(model, X, tmp_path)) <= {row for row, _ in live.values()}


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
    K, (i, j) = model.kernel(), (model.edges_.T[..., None] == model.landmark_indices_).argmax(-1)
    lengths = np.square(np.diff(SHEET[model.edges_], axis=1)).sum(axis=(1, 2))
    np.testing.assert_allclose(K[i, i] + K[j, j] - 2 * K[i, j], lengths, rtol=0.01)
    model.forget(model.landmark_indices_)
    assert model.kernel().shape == (0, 0) and np.isfinite(model.eigenvalues_).all()
    assert len(model.partial_fit(SHEET[:200] + 0.01).refine().landmark_indices_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "nan_euclidean"])
@pytest.mark.parametrize("options", [{}, {"keep_history": False}, {"window": 100}])
def test_a_batch_may_be_replayed_in_any_form(metric, options):
    X = np.round(SHEET[:300] * 100)
    model = stream(metric=metric, **options).partial_fit(X, ids=names(range(300)))
    before = pickle.dumps(model)
    for rows in X.astype(np.float32), X.astype(int).tolist(), sparse.coo_array(X):
        assert pickle.dumps(model.partial_fit(rows, ids=np.array(names(range(300))))) == before


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("first", [np.ascontiguousarray, pd.DataFrame, sparse.csr_array])
def test_a_replay_of_directions_does_not_depend_on_rounding(metric, first):
    X = cloud(60, 40) * (cloud(60, 40, seed=1) > -1)
    model = stream(metric=metric).fit(first(X), ids=range(60))
    before = pickle.dumps(model)
    for rows in X, np.asfortranarray(X), sparse.csr_array(X), X.repeat(2, axis=1)[:, ::2]:
        model.partial_fit(rows, ids=range(60))
    for key, row in enumerate(X):
        model.partial_fit([row], ids=[key])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_least_change_of_a_value_is_a_correction(metric):
    X = np.round(SHEET[:40])
    X[0] = 1, 2, 0
    for row in [1 + 2e-16, 2, 0], [2, 1, 0], [-1, 2, 0], [1, 2, 1e-300], [1, 0, 2]:
        assert stream(metric=metric).fit(X).partial_fit([row], ids=[0]).n_samples_seen_ == 41
    assert stream(metric=metric).fit(X).partial_fit([[1, 2, -0.0]], ids=[0]).n_samples_seen_ == 40


@pytest.mark.parametrize(
    ("own", "ids", "cause"),
    [
        (int, pd.DataFrame({"id": [17]}), "DataFrame"),
        (int, pd.DataFrame([17]), "DataFrame"),
        (str, pd.DataFrame({"id": ["17"]}), "DataFrame"),
        (int, dd.from_pandas(pd.DataFrame([17])), "DataFrame"),
        (str, {"id": ["17"]}, "dict"),
        (int, np.array([[17]]), "not list"),
        (int, np.array([17], "datetime64[ns]"), "datetime64"),
        (int, ["17"], "keys are integers"),
        (int, [3, "17"], "keys are integers"),
        (int, "alice", "keys are integers"),
        (str, [17], "keys are strings"),
        (str, pd.Series([17]), "keys are strings"),
    ],
)
def test_an_erasure_that_would_miss_its_rows_is_refused(own, ids, cause):
    model = stream().fit(SHEET[:20], ids=[*map(own, range(20))])
    with pytest.raises(ValueError, match=cause):
        model.forget(ids)
    assert len(model.ids_) == 20
    assert len(model.forget(pd.Series([own(17), own(99)])).forget(own(98)).ids_) == 19


USERS = np.arange(40)[::-1]
LABELS = {
    "numbers": pd.Index(USERS),
    "range": pd.RangeIndex(10, 50),
    "floats": pd.Index(USERS * 1.0),
    "objects": pd.Index(USERS, dtype=object),
    "categories": pd.CategoricalIndex(USERS),
    "nullable": pd.Index([*USERS[1:], None], dtype="Int64"),
    "levels": pd.MultiIndex.from_arrays([names(USERS), USERS]),
}


@pytest.mark.parametrize("kind", [*LABELS, "dask"])
def test_a_number_is_ambiguous_if_a_frame_had_numbers_of_its_own(kind, tmp_path):
    frame = pd.DataFrame(SHEET[:40], LABELS.get(kind, USERS))
    frame = dd.from_pandas(frame, 2, sort=False) if kind == "dask" else frame
    stream(window=60).partial_fit(frame).save(tmp_path / "model")
    model = lsde.load(tmp_path / "model").partial_fit(SHEET[40:99])
    with pytest.raises(ValueError, match=r"ambiguous.*ids="):
        model.forget([17, 50])
    assert len(model.ids_) == 60
    assert 50 not in model.partial_fit(SHEET[99:100]).forget([50]).ids_  # those rows have expired


@pytest.mark.parametrize(
    "index",
    [None, range(20, 40), pd.date_range("2030", periods=20), names(range(20)), [*range(10)] * 2],
)
def test_an_index_that_cannot_be_taken_for_keys_is_no_obstacle(index):
    model = stream().fit(SHEET[:20]).partial_fit(pd.DataFrame(SHEET[20:40], index))
    assert model.forget([25]).ids_.tolist() == [*range(25), *range(26, 40)]


def test_keys_on_dask_name_their_own_rows_or_are_refused():
    left = pd.DataFrame(SHEET[:200], columns=list("xyz")).assign(user=np.arange(200))
    merged = dd.from_pandas(left, 4).merge(dd.from_pandas(left[["user"]][::-1], 3, sort=False))
    with pytest.raises(ValueError, match="persist"):
        stream().partial_fit(merged[list("xyz")].persist(), ids=merged["user"])
    merged = merged.persist()
    model = stream().partial_fit(merged[list("xyz")], ids=merged["user"])
    placed = model.transform(left.loc[model.ids_, list("xyz")])
    np.testing.assert_allclose(placed, model.embedding_, atol=1e-6)
    assert len(model.forget(merged["user"][merged["user"] < 10]).ids_) == 190


@pytest.mark.parametrize("form", ["frame", "array", "sized array"])
def test_an_empty_dask_batch_changes_nothing(form):
    frame = dd.from_pandas(pd.DataFrame(SHEET[:30]), 2)
    frame = frame[frame[0] > 1e9]
    empty = frame if form == "frame" else frame.to_dask_array(form == "sized array" or None)
    assert vars(stream().partial_fit(empty)) == vars(stream())
    model = stream().fit(SHEET[:30])
    before = pickle.dumps(model)
    assert pickle.dumps(model.partial_fit(empty).partial_fit(empty, ids=frame.index)) == before
    with pytest.raises(ValueError, match="1 ids for 0 rows"):
        model.partial_fit(empty, ids=[1])
    with pytest.raises(ValueError, match=r"no rows|non-empty"):
        model.fit(empty)


def test_the_feed_in_the_manual_survives_odd_times_and_keeps_an_erasure(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "streams.md").read_text()
    (code,) = (b for b in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def follow" in b)
    monkeypatch.chdir(tmp_path)
    exec(
        code[: code.index("\nfollow(")],
        feed := {"lsde": lsde, "np": np, "X": cloud(1500, 3) * [1, 1, 0]},
    )
    seconds = 5.0 * np.arange(1500)
    seconds[700] += 0.5
    seconds[801] = seconds[800]
    seconds[[600, 950]] = -1e6  # too late for the window
    feed["log"].index = pd.Timestamp("2030") + pd.to_timedelta(seconds, "s")
    erased = feed["follow"](0, 1000).ids_[[-100, -1]]
    feed["erase"](erased)
    model = feed["follow"](650, 1500)
    assert model.ids_.tolist() == [key for key in range(779, 1500) if key not in [*erased, 950]]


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
    monkeypatch.setattr("lsde.stream.reservoir._REMEMBERED_KEYS", 3000)
    model, X = stream(keep_history=False, max_anchors=100), cloud(12_000, 2)
    for numbers in np.split(np.arange(12_000), 6):
        model.partial_fit(X[numbers], ids=names(numbers))
    assert len(model._state.store.column("keys")) < 7500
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
