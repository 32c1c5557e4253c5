"""A parameter is obeyed by every stage, or refused as a contradiction."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph
from support import MODES, batch_modes, cloud, every_mode, neighbourhood_edges, roll

from lsde import SDE, IncrementalSDE, LandmarkSDE, ProblemTooLargeError, SDEKernel
from lsde.embed.layout.springs import Springs
from lsde.neighbors import search as neighbors
from lsde.neighbors.indexed_points import IndexedPoints


@pytest.mark.parametrize("make", [*MODES.values(), SDEKernel])
def test_contamination_needs_robust(make):
    with pytest.raises(ValueError, match="Set robust=True"):
        make(contamination=0.1).fit(roll(30))


@every_mode
def test_separation_needs_the_polish(make):
    with pytest.raises(ValueError, match="Set polish=True"):
        make(separation=1, polish=False).fit(roll(30))


def test_the_factorised_method_has_one_solver():
    with pytest.raises(ValueError, match="solved by SCS"):
        LandmarkSDE(method="factorized", solver="patch").fit(roll(30))


@every_mode
@pytest.mark.parametrize("robust", [False, True])
def test_exact_search_is_obeyed_by_every_stage(make, robust, monkeypatch):
    for name in "neighbors.indexed_points._WORTH_INDEXING", "outliers.reference._WORTH_INDEXING":
        monkeypatch.setattr(f"lsde.{name}", -1)
    monkeypatch.setattr("lsde.neighbors.indexed_points.CHECKED_ROWS", 4)
    monkeypatch.setattr("lsde.embed.layout.levels._COARSEST_ROWS", 100)
    made, X = [], cloud(200, 8)
    index = IndexedPoints.index
    monkeypatch.setattr(IndexedPoints, "index", lambda *given: made.append(1) or index(*given))
    make(robust=robust, n_neighbors=3).fit(X).novelty_pvalue(X[:2])
    assert made
    made.clear()
    monkeypatch.setattr(neighbors, "APPROXIMATE_ABOVE", -1)
    monkeypatch.setattr("lsde.neighbors.approximate.propose_neighbors", lambda *_: made.append(1))
    make(robust=robust, n_neighbors=3, neighbor_search="exact").fit(X).novelty_pvalue(X[:2])
    assert not made


@pytest.mark.parametrize(
    ("mode", "k"), [("exact", 4), ("landmark", 4), ("landmark", 140), ("incremental", 25)]
)
def test_a_layout_draws_together_the_neighbours_asked_for(mode, k, monkeypatch):
    widths, between, X = set(), Springs.between, cloud(240, 8)
    monkeypatch.setattr(
        Springs,
        "between",
        lambda near, weights: widths.add(near.indices.shape[1]) or between(near, weights),
    )
    model = MODES[mode](n_neighbors=k, **({} if mode == "exact" else {"n_landmarks": 15}))
    model.fit(X[:200])
    if mode == "incremental":
        assert model.partial_fit(X[200:]).n_solves_ == 1
    assert widths == {k}
    assert model.quality_.recall > 0.8 * model.quality_.pca_recall


def test_a_given_graph_is_thinned_to_the_neighbours_asked_for():
    X = cloud(40, 3)
    model = SDE(metric="precomputed", n_neighbors=3, polish=False)
    edges = model.fit(sparse.csr_array(cdist(X, X))).edges_
    assert set(map(tuple, edges.tolist())) == neighbourhood_edges(X, 3)


@batch_modes
def test_a_graph_of_that_many_neighbours_keeps_them_all(make):
    graph = kneighbors_graph(roll(120), 7, mode="distance")
    asked, plain = (make(metric="precomputed", n_neighbors=k).fit(graph) for k in (7, "auto"))
    np.testing.assert_array_equal(asked.edges_, plain.edges_)


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])
@pytest.mark.parametrize("columns", [3, 10])
def test_too_many_neighbours_are_refused_before_they_are_sought(estimator, columns):
    X = cloud(100_000, columns)
    tracemalloc.start()
    with pytest.raises(ProblemTooLargeError, match="Lower n_neighbors"):
        estimator(n_neighbors=5000).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
