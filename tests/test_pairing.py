"""What comes with a Dask X lines up with its rows, or is refused."""

import dask
import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import cloud, cluster

from lsde import LandmarkSDE, metrics, plot

N, COLUMNS = 120, ["a", "b"]
FRAME = pd.DataFrame(cloud(N, 2), columns=COLUMNS).assign(user=np.arange(N), kind=np.arange(N) % 3)
FRAME = FRAME.assign(u=FRAME["a"], v=FRAME["b"])  # a perfect map of the rows
TABLE = dd.from_pandas(FRAME, 4)
OTHER = dd.from_pandas(FRAME[["user"]].sample(frac=1, random_state=0).assign(age=1), 3)

CALLS = {
    "y": lambda X, table: LandmarkSDE(label_weight=0.5).fit(X, table["kind"]).embedding_,
    "init": lambda X, table: LandmarkSDE(init=table[["u", "v"]]).fit(X).embedding_,
    "recall": lambda X, table: metrics.neighbor_recall(X, table[["u", "v"]]),
    "error": lambda X, table: metrics.procrustes_error(table[["u", "v"]], X),
    "edges": lambda X, table: metrics.edge_distortion(X, table[["u", "v"]], [[0, 99], [5, 60]]),
    "colour": lambda X, table: plot.embedding(X, table["u"]).collections[0].get_array(),
    "distortion": lambda X, table: plot.distortion(table[["u", "v"]], X).collections[0].get_array(),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def in_a_new_order_each_time():
    rng = np.random.default_rng(0)
    options = {"meta": FRAME[:0], "enforce_metadata": False}
    return TABLE.map_partitions(lambda part: part.sample(frac=1, random_state=rng), **options)


REORDERED = {
    "merge": lambda: TABLE.merge(OTHER),
    "merge by tasks": lambda: TABLE.merge(OTHER, shuffle_method="tasks"),
    "broadcast merge": lambda: TABLE.merge(OTHER, broadcast=True),
    "shuffle": lambda: TABLE.shuffle("user"),
    "shuffle in stages": lambda: TABLE.shuffle("user", shuffle_method="tasks", max_branch=2),
    "sort with ties": lambda: TABLE.sort_values("kind"),
    "drop_duplicates": lambda: TABLE.drop_duplicates(),
    "unseeded function": in_a_new_order_each_time,
}


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


@every_call
@pytest.mark.parametrize("step", ["merge", "unseeded function"])
def test_columns_that_may_each_have_their_own_order_are_refused(call, step):
    table = REORDERED[step]()
    for X, beside in (
        (table[COLUMNS], table),
        (table[COLUMNS].persist(), table),
        (table[COLUMNS].compute(), table),
        (table[COLUMNS].to_dask_array(), table.compute()),
    ):
        with pytest.raises(ValueError, match=r"table = table\.persist\(\)"):
            call(X, beside)


@pytest.mark.parametrize("step", REORDERED)
def test_the_remedy_is_right_after_every_step_that_reorders(step):
    table = REORDERED[step]()
    with pytest.raises(ValueError, match="persist"):
        CALLS["recall"](table[COLUMNS].persist(), table)
    table = table.persist()
    for X in table[COLUMNS], table[COLUMNS].to_dask_array():
        assert CALLS["recall"](X, table) == 1


def test_columns_of_a_merge_that_were_persisted_one_by_one_are_refused():
    table = TABLE.merge(OTHER)
    with pytest.raises(ValueError, match="persisted separately"):
        metrics.neighbor_recall(table[COLUMNS].persist(), table[["u", "v"]].persist())


def test_a_merge_on_a_cluster_is_refused_until_it_is_persisted():
    with cluster(n_workers=1):
        for table in TABLE.merge(OTHER), TABLE.shuffle("user"):
            with pytest.raises(ValueError, match="persist"):
                CALLS["y"](table[COLUMNS].persist(), table)
            table = table.persist()
            assert CALLS["recall"](table[COLUMNS], table) == 1
        found = CALLS["y"](table[COLUMNS], table)
        table = table.compute()
    np.testing.assert_allclose(found, CALLS["y"](table[COLUMNS], table), atol=1e-9)


@every_call
def test_inputs_in_a_defined_order_are_paired(call, tmp_path):
    TABLE.to_parquet(tmp_path, write_index=False)
    stored, expected = dd.read_parquet(tmp_path), call(FRAME[COLUMNS], FRAME)
    looked_up = stored.merge(pd.DataFrame({"kind": [0, 1, 2], "name": list("xyz")}), how="left")
    backwards = da.from_array(FRAME[COLUMNS].to_numpy()[::-1], (50, 1))
    for X, beside in (
        (stored[COLUMNS], stored),
        (TABLE[COLUMNS].persist(), stored.persist()),
        (looked_up[COLUMNS].to_dask_array(), looked_up),
        (backwards[np.arange(N)[::-1]], FRAME),
        (FRAME[COLUMNS], TABLE[TABLE["user"] >= 0]),
    ):
        np.testing.assert_allclose(call(X, beside), expected, atol=1e-9)


def test_labels_may_be_text_or_delayed_and_a_lone_map_needs_no_order():
    expected, text = CALLS["y"](FRAME[COLUMNS], FRAME), TABLE["kind"].astype(str)
    for y in text, text.astype("category"), dask.delayed(FRAME["kind"].to_numpy()):
        found = LandmarkSDE(label_weight=0.5).fit(TABLE[COLUMNS], y).embedding_
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert metrics.neighbor_recall(dask.delayed(FRAME[COLUMNS]), TABLE[["u", "v"]]) == 1
    assert len(plot.embedding(TABLE.merge(OTHER)[COLUMNS]).collections[0].get_offsets()) == N


@pytest.mark.parametrize(
    "call", [metrics.procrustes_error, metrics.neighbor_recall, plot.distances]
)
def test_a_dask_input_with_no_rows_is_refused(call):
    rows = da.ones((20, 2), chunks=5)
    none = rows[rows[:, 0] > 9]
    with pytest.raises(ValueError, match="no rows"):
        call(none, none)
