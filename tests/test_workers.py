"""What tasks hand back: every piece of a shuffle, and their warnings."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from operator import add

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from support import cloud

from lsde import SDE, NonEuclideanWarning, SDEKernel
from lsde.exceptions import collect_warnings, warn
from lsde.runtime import shuffle
from lsde.runtime.workers import Workers

BLOCKS = [range(10), range(10, 12), range(12, 30)]
GROUPS = [[*range(group, 30, 4)] for group in range(4)] + [[]]


def split(_, block):
    return {group: [n for n in block if n % 4 == group] for group in {n % 4 for n in block}}


def join(_, pieces):
    return sorted(n for piece in pieces for n in piece)


def regrouped(split=split, join=join, threads=2):
    return Workers(threads).regroup((split, None, ""), BLOCKS, (join, None, ""), len(GROUPS))


@pytest.fixture(scope="module")
def client():
    """One that is not Dask's default, so that a test has to choose it."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        closing(Client(local, set_as_default=False)) as running,  # entering would make it current
    ):
        yield running


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    scheduler = request.getfixturevalue("client") if request.param == "cluster" else "threads"
    with dask.config.set(scheduler=scheduler):
        yield


def test_shuffles_side_by_side_use_the_users_folder_and_leave_the_configuration(tmp_path):
    meeting, seen = threading.Barrier(2, timeout=30), set()

    def looking(_, pieces):
        meeting.wait()
        seen.update(folder.name for folder in (tmp_path / "spill").iterdir())
        seen.add(dask.config.get("temporary_directory"))
        return join(_, pieces)

    with dask.config.set(temporary_directory=str(tmp_path / "spill")), ThreadPoolExecutor() as pool:
        runs = [pool.submit(regrouped, join=looking, threads=1) for _ in range(2)]
        assert [run.result() for run in runs] == [GROUPS] * 2
        assert len(seen - {dask.config.get("temporary_directory")}) == 2
    assert not list((tmp_path / "spill").iterdir())


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_rows_that_are_lost_on_disk_raise(damage, tmp_path):
    def damaging(_, pieces):
        for path in tmp_path.glob("*/*"):
            damage(path)
        return join(_, pieces)

    with dask.config.set(temporary_directory=str(tmp_path)), pytest.raises(OSError):
        regrouped(join=damaging, threads=1)
    assert not list(tmp_path.iterdir())


def test_a_client_that_is_not_the_default_shuffles_between_workers(client):
    with dask.config.set(scheduler=client), get_task_stream(client) as stream:
        assert regrouped() == GROUPS
    names = " ".join(str(task["key"]) for task in stream.data)
    assert "shuffle-transfer" in names and "partd" not in names


def test_rows_that_are_lost_between_workers_raise(client, monkeypatch):
    framed = shuffle._to_frame
    monkeypatch.setattr(shuffle, "_to_frame", lambda split, count: framed(split, count).iloc[1:])
    with dask.config.set(scheduler=client), pytest.raises(OSError, match="0 blocks, not 3"):
        regrouped()


def test_the_warnings_of_tasks_reach_the_caller_once_each(anywhere):
    def warning(function):
        def run(shared, item):
            warn("test", f"from {function.__name__}", NonEuclideanWarning)
            return function(shared, item)

        return run

    def total(_, block):
        return sum(block)

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert Workers().map(warning(total), None, BLOCKS, "") == [45, 21, 369]
        assert Workers().reduce(warning(total), add, None, BLOCKS * 4, "") == 4 * 435
        assert regrouped(warning(split), warning(join)) == GROUPS
    caught = [entry for entry in caught if entry.category is NonEuclideanWarning]
    assert [str(entry.message)[5:] for entry in caught] == ["total", "total", "split", "join"]
    assert {entry.filename for entry in caught} == {__file__}
    with collect_warnings() as held:  # as a stream does, so as to give each only once
        Workers().map(warning(total), None, BLOCKS, "")
    assert held == [("test", "from total", NonEuclideanWarning)]


def test_a_blank_row_on_a_worker_is_reported_to_the_client(client):
    X = cloud(30)
    models = SDEKernel(metric="cosine").fit(X), SDE(metric="cosine").fit(X)
    X[23] = 0
    for model in models:
        with dask.config.set(scheduler=client), pytest.warns(UserWarning, match="row 23"):
            assert np.isnan(np.asarray(model.transform(da.from_array(X, (10, -1))))[23]).all()
            client.get_events("warn")  # a round trip, after which the warning has come
