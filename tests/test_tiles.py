"""Layouts in tiles: small ones, with threads and on a real cluster."""

import os
import pickle
import signal
import time
import warnings
from contextlib import suppress

import dask
import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream, get_worker
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from support import cloud, cluster

from lsde import LandmarkSDE, limits, metrics, plot, stages
from lsde.embed.layout import tiles
from lsde.runtime import schedulers

TILE = 1500
X = cloud(6000, 8) + 6 * np.eye(8)[np.arange(6000) % 3]


@pytest.fixture(autouse=True, scope="module")
def small_tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "TILE_ROWS", TILE)
        patch.setattr("lsde.sample.layout_rows.SAMPLE_ROWS", TILE)
        yield


def fit(rows, **parameters):
    return LandmarkSDE(**{"n_landmarks": 30} | parameters).fit(rows)


def lazy(rows, size=1000):
    return da.from_array(rows, (size, -1), asarray=False)


@pytest.fixture(scope="module")
def model():
    return fit(lazy(X))


@pytest.fixture(scope="module")
def client():
    with cluster() as running:
        yield running


@pytest.fixture
def on_threads():
    """The module's cluster may be running."""
    with dask.config.set(scheduler="threads"):
        yield


@pytest.fixture
def loads(monkeypatch, on_threads):
    """The rows that each tile is given."""
    found, lay_out = [], tiles._lay_out_tile

    def counting(settings, pieces):
        found.append(sum(len(piece.numbers) for piece in pieces))
        return lay_out(settings, pieces)

    monkeypatch.setattr(tiles, "_lay_out_tile", counting)
    return found


def test_tiles_are_nearly_as_good_as_one_and_better_than_placing(model, on_threads):
    whole, placed = fit(X).quality_, fit(lazy(X), max_anchors=TILE).quality_
    # Much of so small a tile is border.
    assert model.quality_.recall > max(0.8 * whole.recall, 1.15 * placed.recall)
    assert model.quality_.density > 0.75 * whole.density
    assert model.quality_.recall == pytest.approx(
        metrics.neighbor_recall(X, model.embedding_), abs=0.02
    )


def test_the_model_keeps_a_sample_in_its_final_places(model):
    kept, loaded = model.anchor_indices_, pickle.loads(pickle.dumps(model))
    assert len(kept) == TILE and len(np.unique(model.embedding_, axis=0)) == len(X)
    np.testing.assert_allclose(loaded.transform(X[kept]), model.embedding_[kept], atol=1e-9)
    assert metrics.procrustes_error(model.embedding_, loaded.transform(X)) < 0.15


@pytest.mark.parametrize("form", ["chunks", "frame", "sparse", "memory", "stages"])
def test_the_form_of_the_input_changes_nothing(model, form, monkeypatch, on_threads):
    rows = {
        "chunks": da.from_array(X, (2345, 3)),
        "frame": dd.from_pandas(pd.DataFrame(X).add_prefix("x"), 5),
        "sparse": lazy(X).map_blocks(sparse.csr_array),
    }.get(form, X)
    monkeypatch.setattr(limits, "LAYOUT_ROWS", TILE)
    if form == "stages":
        near = stages.neighbors(rows)
        unfolding = stages.unfold(stages.graph(near, n_landmarks=30), n_landmarks=30)
        np.testing.assert_array_equal(stages.layout(near, unfolding).embedding, model.embedding_)
    else:
        np.testing.assert_array_equal(fit(rows).embedding_, model.embedding_)


def with_gaps():
    return np.where(np.random.default_rng(0).random(X.shape) < 0.03, np.nan, X)[:3000]


KINDS = {
    "text": lambda: (
        sparse.hstack([sparse.csr_array(X[:3000]), sparse.csr_array((3000, 3000))], "csr"),
        {"metric": "cosine"},
    ),
    "gaps": lambda: (with_gaps(), {"metric": "nan_euclidean"}),
    "table": lambda: (cdist(X[:2500], X[:2500]), {"metric": "precomputed"}),
    "manhattan": lambda: (X[:3000], {"metric": "cityblock"}),
    "robust": lambda: (np.vstack([X[:3000], 30 * X[:9]]), {"robust": True}),
    "a line": lambda: (X[:3000], {"n_components": 1}),
    "five columns": lambda: (X[:3000], {"n_components": 5}),
    "huge units": lambda: (X[:3000] * 1e60, {}),
    "a sphere": lambda: (X[:3000, 3:6] / np.linalg.norm(X[:3000, 3:6], axis=1)[:, None], {}),
}
SLOW_KINDS = "table", "five columns", "manhattan", "gaps"


@pytest.mark.filterwarnings("ignore:Too few values|The distances are not")
@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.slow] * (k in SLOW_KINDS)) for k in KINDS]
)
def test_every_kind_of_input_is_laid_out_in_tiles(kind, loads):
    rows, parameters = KINDS[kind]()
    tiled = fit(lazy(rows), **parameters)
    assert len(loads) >= 2 and np.isfinite(tiled.embedding_).all()
    assert tiled.quality_.recall > 0.75 * fit(rows, **parameters).quality_.recall


@pytest.mark.parametrize("spread", [0, 1e-9, 1e-2])
def test_tiles_stay_balanced_when_a_third_of_the_rows_lie_together(spread, loads):
    rows = X.copy()
    rows[::3] = rows[0] + spread * cloud(2000, 8, 1)
    Y = fit(lazy(rows)).embedding_
    assert max(loads) < 1.3 * np.mean(loads)
    assert np.ptp(Y[::3], axis=0).max() <= (0.5 * np.ptp(Y) if spread else 1e-9)


def test_borders_between_tiles_are_as_crowded_as_the_rest(monkeypatch, on_threads):
    owners, lay_out = np.zeros(12_000, int), tiles._lay_out_tile

    def marking(settings, pieces):
        numbers, placed = lay_out(settings, pieces)
        owners[numbers] = numbers[0]
        return numbers, placed

    monkeypatch.setattr(tiles, "_lay_out_tile", marking)
    Y = fit(lazy(cloud(12_000, 20))).embedding_
    spots = np.random.default_rng(0).uniform(*np.quantile(Y, [0.15, 0.85], axis=0), (4000, 2))
    distances, near = cKDTree(Y).query(spots, 8)
    on_a_border = np.ptp(owners[near], axis=1) > 0
    assert 0.1 < on_a_border.mean() < 0.7
    assert distances[on_a_border].mean() == pytest.approx(distances[~on_a_border].mean(), rel=0.1)


@pytest.mark.parametrize("k", [5, pytest.param(60, marks=pytest.mark.slow)])
def test_tiles_keep_as_many_neighbours_at_any_n_neighbors(k, on_threads):
    rows = make_blobs(4500, 8, centers=9, random_state=k)[0]
    tiled, whole = (fit(form, n_neighbors=k).quality_.recall for form in (lazy(rows), rows))
    assert tiled > 0.9 * whole


@pytest.mark.parametrize("count", [pytest.param(1, marks=pytest.mark.slow), 25])
def test_distant_rows_that_the_sample_misses_are_drawn_apart(model, count, on_threads):
    """About one group in twelve lies straight off the map, and is scattered around its rim."""
    scattered = 0
    for seed in range(3):
        rng, rows = np.random.default_rng(seed), X.copy()
        unseen = np.setdiff1d(np.arange(len(X)), model.anchor_indices_)
        far = rng.choice(unseen, count, replace=False)
        rows[far] = cloud(count, 8, seed) + 30 * rng.normal(size=8)
        fitted = fit(lazy(rows))
        assert not np.isin(far, fitted.anchor_indices_).any()
        group, others = fitted.embedding_[far], np.delete(fitted.embedding_, far, axis=0)
        spacing, gap = np.median(cKDTree(others).query(others, [11])[0]), cdist(group, others).min()
        assert gap > 3 * spacing
        scattered += np.ptp(group, axis=0).max() > min(gap, np.ptp(others, axis=0).max() / 3)
        assert np.ptp(fitted.embedding_, axis=0).max() < 3 * np.ptp(others, axis=0).max()
    assert scattered <= 1


@pytest.mark.slow
def test_progress_is_shown_for_each_stage(client, capsys):
    fit(lazy(X), verbose=True)
    shown = capsys.readouterr().err
    assert all(f"{stage}: 100%" in shown for stage in ("Sampling", "Routing", "Tiles", "Placing"))


def is_empty(client):
    def files(dask_worker):
        folders = os.walk(dask_worker.local_directory)
        return [name for path, _, names in folders if "shuffle" in path for name in names]

    for _ in range(100):
        if not client.cluster.scheduler.tasks and not any(client.run(files).values()):
            return True
        time.sleep(0.1)
    return False


def test_a_cluster_gives_the_same_map_and_does_each_task_once(model, client):
    with get_task_stream(client) as stream:
        np.testing.assert_array_equal(fit(lazy(X, 2000), verbose=True).embedding_, model.embedding_)
    for stage, count in ("lsde_route", 3), ("lsde_lay_out_tile", 4):
        assert sum(str(task["key"][0]).startswith(stage) for task in stream.data) == count
    assert is_empty(client)


def failing(function, failure):
    def run(*arguments):
        failure()
        return function(*arguments)

    return run


STAGES = {"_route": tiles._route, "_lay_out_tile": tiles._lay_out_tile}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.slow
def test_a_killed_worker_costs_only_time(model, client, stage, tmp_path, monkeypatch):
    def die_once():
        with suppress(FileExistsError):
            (tmp_path / "killed").touch(exist_ok=False)
            os.kill(get_worker() and os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(tiles, stage, failing(STAGES[stage], die_once))
    np.testing.assert_array_equal(fit(lazy(X)).embedding_, model.embedding_)
    assert (tmp_path / "killed").exists()
    client.wait_for_workers(2)


@pytest.mark.parametrize("scheduler", ["cluster", "threads"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.slow
def test_a_failure_leaves_nothing_behind(client, scheduler, error, tmp_path, monkeypatch):
    def fail(parent=os.getpid()):  # noqa: B008
        if error is ZeroDivisionError or os.getpid() == parent:
            raise error
        with suppress(FileExistsError):
            (tmp_path / "interrupted").touch(exist_ok=False)
            os.kill(parent, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr(tiles, "_lay_out_tile", failing(tiles._lay_out_tile, fail))
    estimator = LandmarkSDE(n_landmarks=30)
    with (
        dask.config.set(scheduler=client if scheduler == "cluster" else scheduler),
        pytest.raises(error) as held,  # as a notebook keeps the last traceback
    ):
        estimator.fit(lazy(X))
    assert held.traceback and not hasattr(estimator, "embedding_")
    assert is_empty(client) and not list(scratch.iterdir())


def test_a_large_model_goes_ahead_of_a_lazy_graph(model, client, monkeypatch):
    monkeypatch.setattr(schedulers, "_PIECE_BYTES", 20_000)
    table = dd.from_pandas(pd.DataFrame(X[:40]), 2)
    frames = pickle.loads(pickle.dumps(model)).set_output(transform="pandas")
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 50_000}):
        for result in model.transform(lazy(X[:40], 20)), frames.transform(table):
            with warnings.catch_warnings(action="error", category=UserWarning):
                np.testing.assert_allclose(result.compute(), model.transform(X[:40]))
    assert max(client.nbytes(summary=False).values()) > X[:TILE].nbytes


def test_a_chosen_scheduler_sets_the_number_of_threads(monkeypatch):
    sizes, pool = [], schedulers.ThreadPoolExecutor
    monkeypatch.setattr(schedulers, "ThreadPoolExecutor", lambda n: sizes.append(n) or pool(n))
    with dask.config.set(scheduler="threads", num_workers=3):
        fit(lazy(X[:600], 200), n_jobs=1)
    assert set(sizes) == {3}


@pytest.mark.parametrize("known_divisions", [False, True])
def test_a_frame_gets_the_places_of_its_tiles(model, known_divisions, tmp_path, on_threads):
    frame = pd.DataFrame(X, np.arange(len(X)) * 2).add_prefix("x")
    dd.from_pandas(frame.assign(note="text " * 50), 12).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path, calculate_divisions=known_divisions)[list(frame)]
    found = (
        LandmarkSDE(n_landmarks=30).set_output(transform="pandas").fit_transform(table).compute()
    )
    np.testing.assert_array_equal(found, model.embedding_)
    assert found.index.equals(frame.index)


@pytest.mark.parametrize("columns", [8, 20])
def test_lazy_results_line_up_with_their_table(columns, tmp_path, on_threads):
    frame = pd.DataFrame(cloud(600, columns), np.arange(600) * 3).add_prefix("x")
    dd.from_pandas(frame.assign(note="text " * 50), 12).to_parquet(tmp_path)
    whole = dd.read_parquet(tmp_path)
    table, fitted = whole[list(frame)], fit(frame).set_output(transform="pandas")
    np.testing.assert_array_equal(fitted.fit_transform(table).compute(), fitted.embedding_)
    for lazy_frame in fitted.transform(table), fitted.fit_transform(table), table, whole:
        found = lazy_frame.assign(
            d=fitted.distance_to_data(table + 1), s=fitted.score_samples(table)
        )
        np.testing.assert_allclose(found.compute()["d"], fitted.distance_to_data(frame + 1))
        np.testing.assert_allclose(found["s"].compute(), fitted.score_samples(frame))


@pytest.mark.parametrize("most", [100, 20_000])
def test_measures_and_plots_take_a_sample_of_dask_input(most, monkeypatch, on_threads):
    for name in (
        "metrics._MOST_MEASURED_ROWS",
        "plot.scatter.MOST_DRAWN_ROWS",
        "plot.maps._MOST_MEASURED_ROWS",
    ):
        monkeypatch.setattr(f"lsde.{name}", most)
    rows, n = cloud(300, 2), min(most, 300)
    table = dd.from_pandas(pd.DataFrame(rows).assign(kind=["a", "b", "c"] * 100), 4)
    for A, Y in (
        (lazy(rows, 70), 2 * rows),
        (table[[0, 1]], 2 * lazy(rows, 90)),
        (rows, table[[1, 0]]),
    ):
        for perfect in (
            metrics.neighbor_recall,
            metrics.density_correlation,
            metrics.global_correlation,
        ):
            assert perfect(A, Y) == pytest.approx(1)
        assert metrics.procrustes_error(A, Y) < 1e-9
        assert metrics.edge_distortion(A, Y, [[0, 299], [7, 8]], rescale=True) < 1e-9
        assert (metrics.local_distortion(A, Y) < 1e-9).sum() == n
        assert len(plot.distortion(Y, A).collections[0].get_offsets()) == n
        ax = plot.embedding(Y, table["kind"], s=np.ones(300))
        assert len(ax.collections[0].get_offsets()) == n and len(ax.get_legend().texts) == 3
        plt.close(plot.distances(Y, A).figure)
    assert metrics.neighbor_recall(lazy(cdist(rows, rows)), rows, metric="precomputed") == 1
    with pytest.raises(ValueError, match="inconsistent"):
        metrics.neighbor_recall(lazy(rows), rows[1:])
    plt.close("all")
