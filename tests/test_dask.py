"""Dask arrays, threads and a real cluster; and the real pynndescent."""

import pickle
import threading
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from support import MODES, every_mode, roll
from threadpoolctl import threadpool_limits

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets
from lsde.landmarks import skeleton
from lsde.parallel.threads import available_threads
from lsde.parallel.workers import Workers

X = datasets.make_swiss_roll(24_000, n_noise_features=2, random_state=0)[0]


def fit(rows, **parameters):
    return LandmarkSDE(n_landmarks=150, random_state=1, **parameters).fit(rows)


@pytest.fixture(scope="module")
def expected():
    return fit(X).embedding_


@contextmanager
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


@pytest.mark.parametrize(("chunks", "n_jobs"), [(None, 2), ((7000, 5), None), ((1111, 2), 2)])
def test_chunks_and_threads_change_nothing(expected, chunks, n_jobs):
    rows = X if chunks is None else da.from_array(X, chunks)
    np.testing.assert_allclose(fit(rows, n_jobs=n_jobs).embedding_, expected, atol=1e-9)


def test_tasks_really_run_side_by_side():
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(Workers(2).map(lambda barrier, _: barrier.wait(), meeting, [0, 1], "")) == [0, 1]


@every_mode
def test_unknown_sizes_empty_chunks_and_column_chunks(make):
    rows = roll(300)[np.argsort(roll(300)[:, 0])]
    lazy = da.from_array(rows, (40, 2))
    lazy, rows = lazy[lazy[:, 0] > 0], rows[rows[:, 0] > 0]
    model = make(robust=True).fit(lazy)
    np.testing.assert_allclose(model.embedding_, make(robust=True).fit(rows).embedding_, atol=1e-9)
    np.testing.assert_allclose(model.transform(lazy).compute(), model.transform(rows), atol=1e-9)
    np.testing.assert_allclose(model.score_samples(lazy).compute(), model.score_samples(rows))


@every_mode
def test_transform_is_lazy_and_checks_each_block(make):
    model, bad = make().fit(roll(60)), roll(100)
    bad[-1, 0] = np.nan
    lazy = model.transform(da.from_array(bad, 50))
    assert lazy.shape == (100, 2)
    np.testing.assert_array_equal(lazy[:50].compute(), model.transform(bad[:50]))
    for call in (lazy.compute, lambda: make().fit(da.from_array(bad, 50))):
        with pytest.raises(ValueError, match="NaN"):
            call()


def test_a_cluster_does_the_work_and_survives_losing_a_worker(expected, monkeypatch):
    with cluster() as client:
        with get_task_stream(client) as stream:
            model = fit(da.from_array(X, (3000, -1)))
        np.testing.assert_allclose(model.embedding_, expected, atol=1e-9)
        done = {(task["key"][0].split("-")[0], task["worker"]) for task in stream.data}
        assert {"lsde_search_block", "lsde_solve_pinned", "lsde_checked"} <= {
            name for name, _ in done
        }
        assert len({worker for name, worker in done if name.startswith("lsde_")}) == 2

        with get_task_stream(client) as stream:
            SDE(n_neighbors=3).fit(X[:1500])
        assert any("lsde_search_block" in str(task["key"]) for task in stream.data)

        def closing_a_worker(*arguments, refine=skeleton.refine_anchors):
            victim = next(iter(client.nthreads()))
            closer = threading.Timer(0.02, client.retire_workers, [[victim]])
            closer.start()
            refined = refine(*arguments)
            closer.join()
            return refined

        monkeypatch.setattr(skeleton, "refine_anchors", closing_a_worker)
        np.testing.assert_allclose(fit(X).embedding_, expected, atol=1e-9)
        assert len(client.nthreads()) == 1


def test_threads_change_no_stream():
    one, two = IncrementalSDE(), IncrementalSDE(n_jobs=2)
    for batch in np.split(X[:2400], [1500, 1600, 1800, 2000]):
        np.testing.assert_allclose(
            one.partial_fit(batch).embedding_, two.partial_fit(batch).embedding_, atol=1e-9
        )


def test_approximate_search_keeps_the_contract():
    for make in MODES.values():
        exact, model = (
            make(neighbor_search=how).fit(roll(200)) for how in ("exact", "approximate")
        )
        if hasattr(model, "partial_fit"):
            exact, model = (m.partial_fit(roll(10, seed=2)) for m in (exact, model))
        restored = pickle.loads(pickle.dumps(model))
        np.testing.assert_allclose(
            restored.transform(roll(20, 1)), exact.transform(roll(20, 1)), atol=1e-6
        )


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blas_is_serial_inside_tasks_and_restored_after(n_jobs):
    with threadpool_limits(2):
        assert Workers(n_jobs).map(lambda *_: available_threads(), None, [0, 1, 2], "") == [1] * 3
        assert available_threads() == 2
