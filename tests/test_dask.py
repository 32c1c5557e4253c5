"""Dask arrays, threads and a real cluster; and the real pynndescent."""

import os
import pickle
import signal
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream, get_worker, wait, worker_client
from scipy import sparse
from scipy.spatial.distance import cdist
from support import MODES, cloud, cluster, every_mode, roll, run_python

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets, study
from lsde.neighbors.approximate import _in_single_precision, propose_neighbors
from lsde.place import survey
from lsde.runtime import schedulers
from lsde.runtime.workers import Workers

X = datasets.make_swiss_roll(21_000, n_noise_features=2, random_state=0)[0]


def fit(rows, **parameters):
    return LandmarkSDE(n_landmarks=100, max_anchors=800, random_state=1, **parameters).fit(rows)


@pytest.fixture(scope="module")
def expected():
    return fit(X).embedding_


@pytest.mark.parametrize(("chunks", "n_jobs"), [(None, 2), ((7000, 5), None), ((1111, 2), 2)])
def test_chunks_and_threads_change_nothing(expected, chunks, n_jobs):
    rows = X if chunks is None else da.from_array(X, chunks)
    np.testing.assert_allclose(fit(rows, n_jobs=n_jobs).embedding_, expected, atol=1e-9)


def test_tasks_really_run_side_by_side():
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(Workers(2).map(lambda barrier, _: barrier.wait(), meeting, [0, 1], "")) == [0, 1]


@every_mode
@pytest.mark.slow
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
    with pytest.warns(UserWarning, match=r"NaN.*row 99"):
        assert np.flatnonzero(np.isnan(lazy.compute()).any(axis=1)).tolist() == [99]
    with pytest.raises(ValueError, match=r"NaN.*row 99"):
        make().fit(da.from_array(bad, 50))


def lsde_tasks(stream):
    return {(str(task["key"][0]).split("-")[0], task["worker"]) for task in stream.data}


@pytest.mark.slow
def test_a_cluster_does_the_work_and_survives_a_killed_worker(expected, monkeypatch):
    monkeypatch.setattr(schedulers, "_PIECE_BYTES", 20_000)  # so that the anchors go in pieces
    with cluster() as client:
        with get_task_stream(client) as stream:
            model = fit(da.from_array(X, (3000, -1)))
        np.testing.assert_allclose(model.embedding_, expected, atol=1e-9)
        done = lsde_tasks(stream)
        stages = {"lsde_search_block", "lsde_summarise", "lsde_pick"}
        assert stages <= {name for name, _ in done}
        assert len({worker for name, worker in done if name == "lsde_summarise"}) == 2

        def kill_the_holders(*arguments, send=schedulers.Cluster.send):
            copies = send(*arguments)
            if isinstance(arguments[1], survey._Probes):
                wait(copies)
                holders = list(set().union(*client.who_has(copies).values()))
                for pid in client.run(os.getpid, workers=holders).values():
                    killed.append(os.kill(pid, signal.SIGKILL))
            return copies

        killed = []
        monkeypatch.setattr(schedulers.Cluster, "send", kill_the_holders)
        np.testing.assert_allclose(
            fit(da.from_array(X, (3000, -1))).embedding_, expected, atol=1e-9
        )
        assert killed


@pytest.mark.slow
def test_regions_are_refined_on_workers():
    model = LandmarkSDE(n_landmarks=800, random_state=1)  # four anchors to each, so several regions
    expected = model.fit_transform(X)
    with cluster() as client, get_task_stream(client) as stream:
        found = model.fit_transform(X)
    assert "lsde_majorise" in {name for name, _ in lsde_tasks(stream)}
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_cluster_that_starts_empty_and_tasks_that_plain_pickle_refuses(expected):
    def make_data(random_state):
        return datasets.make_s_curve(60, random_state=random_state)

    def sweep():
        return study.sweep({"sde": SDE(polish=False)}, make_data, shares=[0], seeds=[0, 1])[1][
            "error"
        ]

    def inside_a_task():
        with worker_client():
            return Workers().map(lambda *_: get_worker().address, None, [0, 1], "")

    alone = sweep()
    with cluster(n_workers=0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=1000)
        assert sweep() == pytest.approx(alone)
        with get_task_stream(client) as stream:
            assert len(client.submit(inside_a_task).result()) == 2
        assert "lsde_<lambda>" in {name for name, _ in lsde_tasks(stream)}
        with dask.config.set(scheduler="synchronous"):
            assert Workers().map(lambda *_: os.getpid(), None, [0, 1], "") == [os.getpid()] * 2


def test_a_forked_child_can_use_threads():
    code = (
        "import lsde, os, signal; X = lsde.datasets.make_s_curve(17_000, random_state=0)[0]\n"
        "model = lsde.SDE(n_jobs=2, polish=False).fit(X[:100]); Y = model.transform(X)\n"
        "if not os.fork(): signal.alarm(60); os._exit(int((model.transform(X) != Y).any()))\n"
        "print(os.wait()[1])"
    )
    assert run_python("-c", code).strip() == "0"


FORKING = """
import os, signal
import dask.array as da, dask.dataframe as dd, pandas as pd
import lsde

X = lsde.datasets.make_s_curve(64, random_state=0)[0]
table = dd.from_pandas(pd.DataFrame(X).assign(kind=X[:, 0] > 0), 2)
array = da.from_array(X, (4, 2))

def work():
    model = lsde.LandmarkSDE(label_weight=0.5, init=array[:, :2]).set_output(transform="pandas")
    model.fit_transform(table[[0, 1, 2]], table["kind"])
    lsde.SDEKernel().fit(array).transform(array[array[:, 0] > 0])
    lsde.metrics.neighbor_recall(table[[0, 1, 2]], array[:, array[0] < 9])
    model.inverse_transform(array[:, :2])
    return model.embedding_

array.compute()  # which leaves Dask a pool of threads that the child will not have
expected = work()
if not os.fork():
    signal.alarm(120)
    os._exit(int((work() != expected).any()))
print(os.wait()[1])
"""


def test_a_forked_child_can_read_dask_input():
    assert run_python("-c", FORKING).strip() == "0"


@pytest.mark.parametrize("form", [np.ma.masked_array, sparse.coo_array, np.int64])
def test_blocks_of_any_kind(form):
    rows = np.round(100 * roll(300))
    blocks = [da.from_delayed(dask.delayed(form)(b), b.shape, float) for b in np.split(rows, 3)]
    model = MODES["landmark"]().fit(da.concatenate(blocks))
    np.testing.assert_allclose(model.embedding_, MODES["landmark"]().fit_transform(rows), atol=1e-6)
    np.testing.assert_allclose(
        model.transform(blocks[0]).compute(), model.embedding_[:100], atol=1e-6
    )


def test_tiny_chunks_are_not_read_again_in_every_pass(expected):
    reads = []
    lazy = da.from_array(X, (100, -1)).map_blocks(lambda b: reads.append(1) or b, meta=X[:0])
    np.testing.assert_allclose(fit(lazy).embedding_, expected, atol=1e-9)
    assert len(reads) <= 2 * lazy.npartitions


@every_mode
def test_dask_data_frames_stay_lazy_with_their_index_and_names(make):
    frame = pd.DataFrame(roll(200), columns=list("xyz"), index=np.arange(200) * 7)
    lazy, expected = (
        dd.from_pandas(frame, 3),
        make().set_output(transform="pandas").fit_transform(frame),
    )
    model = make().fit(lazy)
    assert list(model.feature_names_in_) == list("xyz")
    np.testing.assert_allclose(model.transform(lazy).compute(), expected, atol=1e-9)
    np.testing.assert_allclose(
        model.distance_to_data(lazy).compute(), model.distance_to_data(frame)
    )
    model.set_output(transform="pandas")
    some = lazy.query("index > 700")  # which leaves an empty partition
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too early")):
        output = model.transform(some)
    pd.testing.assert_frame_equal(output.compute(), expected[expected.index > 700])
    pd.testing.assert_frame_equal(model.fit_transform(lazy).compute(), expected)
    with pytest.raises(ValueError, match="same order"):
        model.transform(lazy[list("zyx")])


def test_threads_change_no_stream():
    one, two = IncrementalSDE(), IncrementalSDE(n_jobs=2)
    for batch in np.split(X[:2400], [1500, 1600, 1800, 2000]):
        np.testing.assert_allclose(
            one.partial_fit(batch).embedding_, two.partial_fit(batch).embedding_, atol=1e-9
        )


STAND_IN = """
import numpy
class NNDescent:
    def __init__(self, rows, n_neighbors, random_state, n_jobs):
        table = numpy.linalg.norm(rows[:, None] - rows, axis=2)
        self.neighbor_graph = table.argsort()[:, :n_neighbors], numpy.sort(table)[:, :n_neighbors]
"""


@pytest.mark.parametrize("real_one", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_approximate_search_keeps_the_contract(real_one, tmp_path, monkeypatch):
    if not real_one:  # which takes minutes to compile
        (tmp_path / "pynndescent.py").write_text(STAND_IN)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    exact, model = (MODES["incremental"](neighbor_search=how) for how in ("exact", "approximate"))
    exact, model = (m.fit(roll(200)).partial_fit(roll(3, seed=2)) for m in (exact, model))
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(
        restored.transform(roll(20, 1)), exact.transform(roll(20, 1)), atol=1e-6
    )


def test_pynndescent_is_kept_from_building_on_bytes(tmp_path, monkeypatch):
    newer = 'n_jobs, progressive_build="auto"):\n        assert progressive_build is False'
    (tmp_path / "pynndescent.py").write_text(STAND_IN.replace("n_jobs):", newer))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert propose_neighbors(cloud(30), 3, 0)[0].shape == (30, 20)


@pytest.mark.slow
def test_a_few_large_rows_do_not_blind_pynndescent():
    rows = cloud(2000) @ cloud(6, 512, 1)
    rows[::100] *= 1e4
    true, found = cdist(rows, rows).argsort()[:, :10], propose_neighbors(rows, 10, 0)[0]
    assert (true[:, :, None] == found[:, None]).any(axis=2).mean() > 0.97


def test_one_far_row_does_not_ruin_single_precision():
    rows = _in_single_precision(np.vstack([cloud(50) + 1e6, np.full(6, 1e12)]))
    offsets = np.diff(rows[:50], axis=0).ravel()
    assert np.corrcoef(offsets, np.diff(cloud(50), axis=0).ravel())[0, 1] > 1 - 1e-9


def test_a_module_in_the_working_folder_is_not_imported_by_the_search(tmp_path, monkeypatch):
    (tmp_path / "peer").mkdir()
    (tmp_path / "peer" / "pynndescent.py").write_text(STAND_IN)
    (tmp_path / "random.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "peer"))
    monkeypatch.chdir(tmp_path)
    found, exact = (SDE(neighbor_search=how).fit(roll(60)) for how in ("approximate", "exact"))
    np.testing.assert_array_equal(found.edges_, exact.edges_)


@every_mode
@pytest.mark.parametrize("form", ["frame", "array", "small chunks"])
def test_rows_that_come_in_another_order_each_time_are_refused(make, form):
    frame, rng = pd.DataFrame(roll(200), columns=list("xyz")), np.random.default_rng(0)
    lazy = dd.from_pandas(frame, 20 if form == "small chunks" else 2).map_partitions(
        lambda part: part.sample(frac=1, random_state=rng), meta=frame[:0], enforce_metadata=False
    )
    lazy = lazy.to_dask_array(lengths=True) if form == "array" else lazy
    with pytest.raises(ValueError, match="persist"):
        make().fit(lazy)
    lazy = lazy.persist()
    np.testing.assert_allclose(
        make().fit(lazy).embedding_, make().fit(lazy.compute()).embedding_, atol=1e-9
    )
