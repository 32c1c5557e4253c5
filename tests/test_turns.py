"""Threads share a stream: changes take turns, and readers see whole states."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pytest
from sklearn.base import clone
from support import cloud

import lsde
from lsde import IncrementalSDE

X = cloud(600, 2)
PATIENCE = 300  # seconds, after which a deadlock fails the test


class SlowKeys:
    """Keys that hold up the call that reads them."""

    def __init__(self, keys):
        self.keys, self.reached, self.released = keys, Event(), Event()

    def __iter__(self):
        self.reached.set()
        assert self.released.wait(PATIENCE)
        return iter(self.keys)


@contextmanager
def in_the_middle_of(method, rows, keys):
    with ThreadPoolExecutor(2) as pool:
        call = pool.submit(method, rows, ids=(slow := SlowKeys(keys)))
        assert slow.reached.wait(PATIENCE)
        try:
            yield pool
        finally:
            slow.released.set()
        call.result()


COPIES = {
    "itself": lambda model: model,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "deepcopy": copy.deepcopy,
    "clone": lambda model: clone(model).fit(X[:100]),
}


@pytest.mark.parametrize("make", COPIES.values(), ids=COPIES)
def test_a_row_that_is_erased_during_a_batch_stays_erased(make):
    model = make(IncrementalSDE().fit(X[:100]))
    with in_the_middle_of(model.partial_fit, X[100:200], range(100, 200)) as pool:
        erasure = pool.submit(model.forget, [7])
        with pytest.raises(TimeoutError):
            erasure.result(0.2)
    assert erasure.result().ids_.tolist() == [*range(7), *range(8, 200)]


def test_threads_that_feed_erase_read_and_save_lose_nothing(tmp_path):
    model, done = IncrementalSDE(), Event()

    def feed(start):
        for first in range(start, 600, 90):
            keys = np.arange(first, first + 30)
            model.partial_fit(X[keys], ids=keys).forget(keys[:3]).save(tmp_path / "model")

    def read():
        while not done.wait(0.01):
            if hasattr(model, "edges_"):
                saved = pickle.loads(pickle.dumps(model))
                np.testing.assert_allclose(
                    saved.transform(X[saved.ids_]), saved.embedding_, atol=1e-6
                )
                assert np.isfinite(model.embedding_).all() and np.isfinite(model.kernel()).all()

    with ThreadPoolExecutor(4) as pool:
        reader = pool.submit(read)
        try:
            list(pool.map(feed, [0, 30, 60]))
        finally:
            done.set()
        reader.result()
    for kept in model.ids_, lsde.load(tmp_path / "model").ids_:
        assert sorted(kept) == [key for key in range(600) if key % 30 >= 3]


def test_readers_see_the_last_whole_state_during_a_fit_on_other_columns():
    model = IncrementalSDE().fit(X[:100])
    before = model.transform(X)
    with in_the_middle_of(model.fit, cloud(50, 3), range(50)):
        np.testing.assert_array_equal(model.transform(X), before)
        twin = copy.deepcopy(model).partial_fit(X[100:200])
    assert (twin.n_samples_seen_, model.n_samples_seen_, model.n_features_in_) == (200, 50, 3)


def test_a_parameter_that_is_set_during_a_batch_is_not_lost():
    model = IncrementalSDE().fit(X[:100])
    with in_the_middle_of(model.partial_fit, X[100:200], range(100, 200)) as pool:
        pool.submit(model.set_params, window=150)
    assert model.window == 150 and model.ids_.tolist() == list(range(50, 200))


def erase_and_check(model):
    assert model.forget([7]).ids_.tolist() == [*range(7), *range(8, 100)]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_process_that_is_forked_during_a_batch_can_change_its_copy():
    model = IncrementalSDE().fit(X[:100])
    with in_the_middle_of(model.partial_fit, X[100:200], range(100, 200)):
        child = multiprocessing.get_context("fork").Process(target=erase_and_check, args=[model])
        child.start()
        child.join(PATIENCE)
        child.kill()
    assert child.exitcode == 0
