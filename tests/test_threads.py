"""How many threads lsde takes, wherever it runs."""

import multiprocessing
import threading
import types

import joblib
import pytest
from support import run_python
from threadpoolctl import threadpool_limits

from lsde.runtime import threads
from lsde.runtime.lockstep import Lockstep
from lsde.runtime.threads import available_threads, serial_blas
from lsde.runtime.workers import Workers


def test_overlapping_limits_in_two_threads_leave_blas_as_it_was():
    entered, left = threading.Event(), threading.Event()

    def outlast():
        with serial_blas():
            entered.set()
            left.wait(30)

    with threadpool_limits(2):
        with serial_blas():
            (other := threading.Thread(target=outlast)).start()
            entered.wait(30)
        left.set()
        other.join()
        assert available_threads() == 2
    with threadpool_limits(3):
        assert available_threads() == 3


def test_the_serial_blas_of_scs_does_not_count():
    code = (
        "import cvxpy, threadpoolctl; from lsde.runtime.threads import available_threads\n"
        "with threadpoolctl.threadpool_limits(2): print(available_threads())"
    )
    assert run_python("-c", code).strip() == "2"


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blas_is_serial_inside_tasks_and_restored_after(n_jobs):
    with threadpool_limits(2):
        assert Workers(n_jobs).map(lambda *_: available_threads(), None, [0, 1, 2], "") == [1] * 3
        assert available_threads() == 2


@pytest.mark.parametrize(("asked", "expected"), [("3", 3), ("3,2", 3), ("", 8), ("0", 8)])
def test_a_blas_that_cannot_be_seen(asked, expected, monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: types.SimpleNamespace(lib_controllers=[]))
    monkeypatch.setattr(threads, "usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert available_threads() == expected
    assert Workers(2).map(lambda *_: available_threads(), None, [0, 1], "") == [1, 1]


def test_a_container_has_only_its_share_of_the_cores(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    with threadpool_limits(4):
        assert available_threads() == 2


@pytest.mark.filterwarnings("error")
def test_a_daemon_process_gets_the_threads_asked_for(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert [Workers(n).threads for n in (None, 3, -1)] == [1, 3, joblib.cpu_count()]
    with joblib.parallel_config(n_jobs=2):
        assert Workers().threads == 2


def test_a_team_has_all_its_threads_from_the_start():
    before = set(threading.enumerate())
    with Lockstep(5):
        assert len(set(threading.enumerate()) - before) == 5
