"""Wrong distances, and studies of them."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from sklearn.manifold import Isomap
from sklearn.neighbors import kneighbors_graph

from lsde import SDE, datasets, plot, study
from lsde.runtime.arrays import dense

X, FLAT = datasets.make_s_curve(200, random_state=0)
TABLE = cdist(X, X)
GRAPH = sparse.csr_array((near := kneighbors_graph(X, 8, mode="distance")).maximum(near.T))
FORMS = {"table": TABLE, "graph": GRAPH}


@given(
    st.sampled_from(list(FORMS)),
    st.sampled_from(datasets.CORRUPTIONS),
    st.integers(0, 300),
    st.integers(0, 99),
)
def test_the_listed_pairs_are_wrong_and_no_others(form, kind, count, seed):
    given = FORMS[form].copy()
    D, pairs = datasets.corrupt_distances(given, kind, count, random_state=seed)
    assert sparse.issparse(D) == (form == "graph")
    before, after = dense(FORMS[form]), dense(D)
    np.testing.assert_array_equal(dense(given), before)
    np.testing.assert_array_equal(after, after.T)
    np.testing.assert_array_equal(np.argwhere(np.triu(after != before)), pairs)
    assert len(pairs) == count
    at = tuple(pairs.T)
    if kind == "noise":
        assert (np.abs(np.abs(np.log2(after[at] / before[at])) - 1.5) <= 0.5).all()
    else:
        apart = dijkstra(GRAPH) if form == "graph" else TABLE
        assert (apart[at] > np.median(apart, axis=1).min()).all()
        assert (after[at] <= np.sort(TABLE)[:, 1].max() + 1e-9).all()


@pytest.mark.parametrize(("form", "pairs"), [("table", 199 * 100), ("graph", GRAPH.nnz // 2)])
def test_a_share_is_of_the_pairs_that_are_given(form, pairs):
    assert len(datasets.corrupt_distances(FORMS[form], "noise", 0.05)[1]) == round(0.05 * pairs)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.abs(X),), "square matrix"),
        ((TABLE, "uniform"), "kind must be"),
        ((TABLE, "noise", 1.5), "share must be"),
        ((TABLE, "noise", -1), "share must be"),
        ((GRAPH, "noise", 10**6), "Lower share"),
        ((TABLE, "shortcuts", 0.9), "Lower share"),
    ],
)
def test_bad_requests_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        datasets.corrupt_distances(*arguments)


@pytest.mark.parametrize("form", FORMS)
def test_a_sweep_shows_what_shortcuts_do(form):
    estimators = {"lsde": SDE(metric="precomputed"), "Isomap": Isomap(metric="precomputed")}
    records = study.sweep(
        estimators, lambda **_: (FORMS[form], FLAT), kinds=["shortcuts"], shares=[0, 20], seeds=[0]
    )
    errors = {(run["estimator"], run["share"]): run["error"] for run in records}
    assert errors["lsde", 0] < 0.1
    assert errors["Isomap", 20] > errors["Isomap", 0] + 0.2
    assert all(0 < run["neighbor_recall"] <= 1 for run in records)
    assert plot.breakdown(records).get_xlabel() == "wrong distances"
    plt.close("all")


def test_a_sweep_is_of_rows_or_of_distances():
    with pytest.raises(ValueError, match="two sweeps"):
        study.sweep({"lsde": SDE()}, TABLE, kinds=["noise", "far"])
