"""A stream's rows may have times, by which they leave its window."""

import pickle
from datetime import UTC, date, datetime, timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support import cloud
from test_window import rows_held

import lsde
from lsde import IncrementalSDE

X = cloud(300, 2)
TIMES = pd.date_range("2030", periods=len(X), freq="min")
HOUR = timedelta(hours=1)


def fed(window, rows=slice(200), **parameters):
    keys = np.arange(len(X))[rows]
    return IncrementalSDE(window=window, **parameters).fit(X[rows], ids=keys, times=TIMES[rows])


@pytest.mark.parametrize("window", [HOUR, pd.Timedelta("60min"), np.timedelta64(1, "h")])
def test_a_span_keeps_the_rows_within_it_of_the_latest(window, tmp_path):
    model = clone(IncrementalSDE(window=window)).fit(X[:200], times=TIMES[:200])
    np.testing.assert_array_equal(rows_held(model, X, tmp_path), np.arange(139, 200))
    model = lsde.load(tmp_path / "model").partial_fit(X[200:230], times=TIMES[200:230])
    assert model.window == HOUR
    np.testing.assert_array_equal(rows_held(model, X, tmp_path), np.arange(169, 230))


@pytest.mark.parametrize(
    "form",
    [
        pd.Series,
        pd.DatetimeIndex.to_numpy,
        lambda times: times.to_numpy("datetime64[s]"),
        lambda times: list(times.to_pydatetime()),
        lambda times: times.tz_localize(UTC).tz_convert("Asia/Tokyo"),
        lambda times: dd.from_pandas(pd.Series(times), 2),
    ],
)
def test_times_in_any_form_are_the_same_times(form):
    model = fed(HOUR)
    before = pickle.dumps(model)
    model.partial_fit(X[150:200], ids=range(150, 200), times=form(TIMES[150:200]))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "day", [date(2030, 1, 2), datetime(2030, 1, 2), np.datetime64("2030-01-02")]
)
def test_one_time_serves_a_whole_batch(day):
    model = fed(HOUR).partial_fit(X[200:], ids=range(200, 300), times=day)
    assert model.ids_.tolist() == list(range(200, 300))


@pytest.mark.parametrize("keep_history", [True, False])
@pytest.mark.parametrize("window", [HOUR, 61])
def test_a_replay_of_expired_rows_evicts_none(window, keep_history):
    model = fed(window, keep_history=keep_history)
    before = pickle.dumps(model)
    for rows in slice(100), slice(100, 170), slice(200):
        model.partial_fit(X[rows], ids=np.arange(300)[rows], times=TIMES[rows])
        assert pickle.dumps(model) == before


def test_a_row_that_comes_again_with_a_later_time_stays_longer():
    model = fed(HOUR).partial_fit(X[140:141], ids=[140], times=TIMES[199:200])
    model.partial_fit(X[200:250], ids=range(200, 250), times=TIMES[200:250])
    assert model.ids_.tolist() == [*range(189, 200), 140, *range(200, 250)]


def test_erasing_a_row_from_the_future_lets_the_present_in_again():
    model = fed(HOUR).partial_fit(X[:1], ids=["typo"], times=datetime(2200, 1, 1))
    model.forget("typo").partial_fit(X[200:230], ids=range(200, 230), times=TIMES[200:230])
    assert model.ids_.tolist() == list(range(200, 230))


def test_a_span_that_is_set_later_takes_effect_at_once(tmp_path):
    model = fed(None).set_params(window=HOUR)
    np.testing.assert_array_equal(rows_held(model, X, tmp_path), np.arange(139, 200))


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (None, "pass times="),
        (TIMES[:3], "3 times for 2 rows"),
        ([TIMES[0], pd.NaT], "Row 1 has no time"),
        ([1.0, 2.0], "to_datetime"),
        (["2030-01-01", "01/02/2030"], "to_datetime"),
        (pd.to_timedelta([1, 2], "s"), "to_datetime"),
        (pd.DataFrame({"time": TIMES[:2]}), "table"),
    ],
)
def test_bad_times_are_refused_and_nothing_is_lost(times, cause):
    model = fed(HOUR)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(X[200:202], ids=[200, 201], times=times)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "window", [timedelta(0), -HOUR, np.timedelta64(1, "M"), np.timedelta64("NaT"), "1h", HOUR]
)
def test_a_span_that_is_bad_or_has_no_times_to_go_by_costs_no_rows(window):
    model = IncrementalSDE().fit(X[:30]).set_params(window=window)
    with pytest.raises(ValueError, match="window"):
        model.partial_fit(X[30:40], times=TIMES[30:40])
    assert len(pickle.loads(pickle.dumps(model)).ids_) == 30
