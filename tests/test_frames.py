"""The columns of pandas, polars, Arrow and Dask frames are read by their type."""

import datetime
import uuid
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import MODES, every_mode, roll

from lsde import SDE, IncrementalSDE, OutlierDetector, SDEKernel, metrics, plot, stages

X = roll(40)
FRAME = pd.DataFrame(X, columns=list("xyz"))
CODES = [f"{7 * row:05}" for row in range(40)]
DAYS = [datetime.date(2020, 1, 1) + datetime.timedelta(row) for row in range(40)]


def in_polars(table):
    return pytest.importorskip("polars").from_arrow(table)


def in_dask(table):
    """Through Parquet, as ``from_pandas`` would turn a column of objects into text."""
    folder = f"memory://{uuid.uuid4().hex}"
    for start in range(0, len(table), 10):
        table.slice(start, 10).to_pandas().to_parquet(f"{folder}/{start}.parquet")
    return dd.read_parquet(folder)


LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow": lambda table: table,
    "polars": in_polars,
    "Dask": in_dask,
}
every_library = pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
NO_NUMBERS = {
    "text": pa.array(CODES),
    "text with gaps": pa.array([None, *CODES[1:]]),
    "bytes": pa.array([code.encode() for code in CODES]),
    "categories": pa.array(CODES).dictionary_encode(),
    "dates": pa.array(DAYS),
    "instants": pa.array(np.array(DAYS, "M8[us]"), pa.timestamp("us", "UTC")),
    "times": pa.array([datetime.time(0, row) for row in range(40)]),
    "durations": pa.array([day - DAYS[0] for day in DAYS]),
}


def table_with(**columns):
    return pa.table({"x": X[:, 0], "y": X[:, 1]} | columns)


@pytest.fixture(scope="module")
def model():
    return SDE().fit(FRAME)


@every_library
@pytest.mark.parametrize("kind", NO_NUMBERS)
def test_text_and_dates_are_refused_by_name(library, kind, model):
    frame = library(table_with(z=NO_NUMBERS[kind]))
    for call in (
        *(make().fit for make in (*MODES.values(), OutlierDetector, SDEKernel)),
        stages.neighbors,
        lambda rows: np.asarray(model.transform(rows)),
        lambda rows: metrics.neighbor_recall(rows, X),
        lambda rows: metrics.procrustes_error(X, rows),
        plot.embedding,
    ):
        with pytest.raises(ValueError, match=r"columns \['z'\]"):
            call(frame)


@pytest.mark.parametrize(
    "rows",
    [
        X.astype(str),
        X.astype(bytes),
        X.astype(str).astype(np.dtypes.StringDType()),
        X.astype(str).tolist(),
        np.column_stack([X.astype(object), CODES]),
        [[*row, np.datetime64(day)] for row, day in zip(X, DAYS)],
    ],
    ids=["text", "bytes", "strings", "lists", "objects", "dates"],
)
def test_text_and_dates_are_refused_in_arrays_too(rows):
    with pytest.raises(ValueError, match=r"holds (text|dates)"):
        SDE().fit(rows)


@every_library
@pytest.mark.parametrize("column", [[Decimal(row) / 4 for row in range(40)], X[:, 2] > 0])
def test_decimals_and_booleans_are_numbers(library, column):
    expected = SDE().fit_transform(np.column_stack([X[:, :2], np.array(column, float)]))
    model = SDE().fit(library(table_with(z=column)))
    np.testing.assert_allclose(model.embedding_, expected, atol=1e-9)
    assert list(model.feature_names_in_) == list("xyz")


@every_library
@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float64(), 3)], ids=str)
def test_a_column_of_vectors_is_read_as_rows(library, kind):
    frame, expected = library(pa.table({"vector": pa.array(list(X), kind)})), SDE().fit(X)
    for rows in frame, frame["vector"]:
        np.testing.assert_array_equal(SDE().fit(rows).embedding_, expected.embedding_)
        for method in expected.transform, expected.distance_to_data:
            np.testing.assert_array_equal(method(rows), method(X))
        assert metrics.neighbor_recall(rows, X) == 1
        assert metrics.procrustes_error(X, rows) < 1e-9


@every_library
def test_vectors_may_stand_beside_other_columns(library, model):
    frame = library(pa.table({"x": X[:, 0], "rest": list(X[:, 1:])}))
    found = SDE().fit(frame)
    np.testing.assert_array_equal(found.embedding_, model.embedding_)
    assert list(found.feature_names_in_) == ["x", "rest[0]", "rest[1]"]


@every_mode
def test_vectors_in_parquet_give_coordinates_with_the_index(make, tmp_path):
    pd.DataFrame({"id": CODES, "vector": list(X)}, np.arange(40) * 3).to_parquet(tmp_path / "rows")
    for read in pd.read_parquet, dd.read_parquet:
        vectors = read(tmp_path / "rows")["vector"]
        found = make().set_output(transform="pandas").fit_transform(vectors)
        np.testing.assert_allclose(found, make().fit_transform(X), atol=1e-9)
        assert list(found.index) == list(range(0, 120, 3))


@every_library
@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([*X[:39], X[39, :2]], "one length"),
        ([*X[:30], *X[30:, :2]], "one length"),
        ([*X[:33], None, *X[34:]], "NaN.*row 33"),
        ([[code] * 3 for code in CODES], "text"),
    ],
    ids=["one short", "the last short", "one missing", "of text"],
)
def test_faulty_vectors_are_refused(library, vectors, message):
    with pytest.raises(ValueError, match=message):
        SDE().fit(library(pa.table({"vector": vectors})))


@every_mode
@pytest.mark.parametrize("partitions", [4, 20])
@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_a_bad_row_of_a_dask_frame_is_given_its_own_number(make, partitions, value):
    frame = FRAME.set_axis(CODES)
    model = make(metric="cosine").fit(frame)
    frame = frame.mask(np.arange(40)[:, None].repeat(3, axis=1) == 33, value)
    with pytest.raises(ValueError, match=r"row 33\b"):
        model.fit(dd.from_pandas(frame, partitions))


def test_a_lazy_result_names_a_bad_row_by_its_index():
    frame = FRAME.set_axis(CODES).copy()
    model = SDE(metric="cosine").fit(frame)
    frame.iloc[33] = 0
    for method in model.transform, model.distance_to_data:
        with pytest.warns(UserWarning, match=f"row {CODES[33]} "):
            method(dd.from_pandas(frame, 4)).compute()


def test_an_empty_dask_batch_changes_nothing():
    table, model = dd.from_pandas(FRAME, 3), IncrementalSDE()
    nothing = table[table["x"] > 1e9]
    assert not hasattr(model.partial_fit(nothing), "n_features_in_")
    before = model.partial_fit(table).embedding_
    np.testing.assert_array_equal(model.partial_fit(nothing, ids=nothing.index).embedding_, before)
    assert model.transform(nothing).compute().shape == (0, 2)
    vectors = in_dask(pa.table({"x": X[:, 0], "vector": list(X)}))
    model = IncrementalSDE()
    for batch in vectors[vectors["x"] > 1e9]["vector"], nothing.to_dask_array():
        assert model.partial_fit(batch).partial_fit(X).partial_fit(batch) is model
    assert model.n_samples_seen_ == 80
    with pytest.raises(ValueError, match="no rows"):
        SDE().fit(nothing)
