"""The limits take any number, and refuse Dask input before it is read."""

import math

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import cloud, roll

from lsde import SDE, LandmarkSDE, ProblemTooLargeError, SDEKernel, limits, stages

NAMES = [name for name in vars(limits) if name.isupper() and not name.startswith("_")]
X = cloud(2400, 8) + 6 * np.eye(8)[np.arange(2400) % 3]


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("lsde.sample.layout_rows.SAMPLE_ROWS", 800)


def fit(rows):
    return LandmarkSDE(n_landmarks=20).fit(rows)


@pytest.mark.parametrize("name", ["TILE_ROWS", "LAYOUT_ROWS", "ANCHORS"])
@pytest.mark.filterwarnings("ignore:.*anchors")
def test_a_count_may_be_written_as_a_float(name, small_sample, monkeypatch):
    rows = {"TILE_ROWS": da.from_array(X, (600, -1)), "LAYOUT_ROWS": X, "ANCHORS": roll(2400)}[name]
    found = []
    for value in 800, 8e2:
        monkeypatch.setattr(limits, name, value)
        found.append(fit(rows))
    assert len(found[1].anchor_indices_) <= 800
    np.testing.assert_array_equal(found[0].embedding_, found[1].embedding_)


def test_every_limit_may_be_lifted(monkeypatch):
    def maps():
        yield LandmarkSDE(n_landmarks=20, neighbor_search="exact").fit_transform(X[:700])
        yield fit(da.from_array(roll(700), (200, -1))).embedding_
        yield SDE(solver="scs").fit_transform(roll(20))

    expected = list(maps())
    for name in NAMES:
        monkeypatch.setattr(limits, name, math.inf)
    for found, same in zip(maps(), expected, strict=True):
        np.testing.assert_allclose(found, same, atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("value", [None, "1e6", math.nan, -1])
def test_what_is_no_limit_is_refused_when_it_is_assigned(name, value):
    before = getattr(limits, name)
    with pytest.raises(ValueError, match=name):
        setattr(limits, name, value)
    assert getattr(limits, name) == before


def test_small_chunks_are_tiled_like_large_ones(small_sample, monkeypatch):
    monkeypatch.setattr(limits, "TILE_ROWS", 800)
    expected = fit(da.from_array(X, (1200, -1)))
    assert len(expected.anchor_indices_) == 800
    for rows in da.from_array(X, (50, 3)), dd.from_pandas(pd.DataFrame(X), 30):
        np.testing.assert_allclose(fit(rows).embedding_, expected.embedding_, atol=1e-12)


CALLS = {
    "SDE": SDE().fit,
    "kernel": SDEKernel().fit,
    "kernel of all rows": SDEKernel(n_landmarks=20).fit_transform,
    "stage": lambda rows: stages.neighbors(rows, exact=True),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_too_many_dask_rows_are_refused_before_they_are_read(call, monkeypatch):
    def read(block):
        reads.append(len(block))
        return block

    monkeypatch.setattr(limits, "EXACT_ROWS", 100)
    monkeypatch.setattr(limits, "MEMORY_BYTES", 24 * 100**2)
    reads, frame = [], pd.DataFrame(X)
    with pytest.raises(ProblemTooLargeError, match="2,400"):
        call(da.from_array(X, (30, -1)).map_blocks(read, meta=X[:0]))
    assert not reads
    with pytest.raises(ProblemTooLargeError, match="first blocks"):
        call(dd.from_pandas(frame, 80).map_partitions(read, meta=frame[:0]))
    assert sum(reads) <= 5 * 100  # the length of a frame is known only by reading it
