"""Neighbours, edges, duplicates, components, metrics and precomputed distances."""

import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist, pdist
from sklearn.neighbors import radius_neighbors_graph
from sklearn.preprocessing import normalize
from support import (
    assert_optimal,
    assert_same_shape,
    batch_modes,
    cloud,
    every_mode,
    neighbourhood_edges,
    roll,
)

from lsde import (
    SDE,
    DisconnectedGraphWarning,
    IncrementalSDE,
    LandmarkSDE,
    NonEuclideanWarning,
    datasets,
)
from lsde.data.point_factory import points_from_rows
from lsde.data.points import EuclideanPoints
from lsde.graph.connect import connect
from lsde.metrics import procrustes_error
from lsde.neighbors import search as neighbors
from lsde.neighbors.search import Search

BLOBS = np.vstack([cloud(15, 3), cloud(15, 3, seed=1) + 100])


def edge_set(model):
    return set(map(tuple, model.edges_.tolist()))


@given(st.integers(20, 700), st.sampled_from([1, 3, 20, 90]), st.integers(0, 99), st.booleans())
def test_search_is_exact_and_breaks_ties_by_index(n, columns, seed, on_grid):
    X = cloud(n, columns, seed)
    X = np.unique(np.round(X), axis=0) if on_grid else X + 1e6
    found = Search().neighbors(points_from_rows(X, "euclidean"), 5)
    np.testing.assert_array_equal(found.indices, np.argsort(cdist(X, X), kind="stable")[:, 1:6])


def test_edges_join_neighbours_and_their_neighbours():
    assert edge_set(SDE(n_neighbors=4).fit(cloud(70))) == neighbourhood_edges(cloud(70), 4)


@given(st.integers(2, 12), st.integers(0, 99))
def test_parts_are_joined_by_their_minimum_spanning_tree(parts, seed):
    X, labels = cloud(3 * parts, 3, seed), np.arange(3 * parts) // 3
    inside = np.flatnonzero(np.diff(labels) == 0)[:, None] + [0, 1]
    edges = connect(points_from_rows(X, "euclidean"), inside).edges
    joins = edges[labels[edges[:, 0]] != labels[edges[:, 1]]]
    gaps = cdist(X, X).reshape(parts, 3, parts, 3).min(axis=(1, 3))
    assert len(joins) == parts - 1
    assert cdist(X, X)[tuple(joins.T)].sum() == pytest.approx(minimum_spanning_tree(gaps).sum())


@every_mode
def test_a_disconnect_is_joined_with_a_warning(make):
    with pytest.warns(DisconnectedGraphWarning, match="2 separate parts.*n_neighbors"):
        embedding = make(n_neighbors=4).fit_transform(BLOBS)
    assert cdist(embedding[:15], embedding[15:]).min() > 150


@batch_modes
def test_disconnected_distances(make):
    model = make(n_neighbors=4, metric="precomputed")
    assert_same_shape(
        model.fit_transform(cdist(BLOBS, BLOBS)), make(n_neighbors=4).fit_transform(BLOBS), 1e-4
    )
    with pytest.warns(DisconnectedGraphWarning, match="side by side"):
        Y = model.fit_transform(graph := radius_neighbors_graph(BLOBS, 50, mode="distance"))
    first = csgraph.connected_components(graph)[1] == 0
    assert cdist(Y[first], Y[~first]).min() > np.median(np.sort(cdist(Y, Y))[:, 1])


@every_mode
@pytest.mark.parametrize("jitter", [0, 1e-7])
@pytest.mark.parametrize("copies", [np.arange(60), np.zeros(20, int)], ids=["twins", "one row"])
def test_duplicates_change_nothing(make, copies, jitter):
    X = np.vstack([roll(60), roll(60)[copies] + jitter * cloud(len(copies), 3)])
    model, plain = make(n_neighbors=5).fit(X), make(n_neighbors=5).fit(roll(60))
    assert edge_set(model) == edge_set(plain)
    np.testing.assert_allclose(model.embedding_[60:], model.embedding_[copies], atol=1e-4)
    np.testing.assert_allclose(model.embedding_[:60], plain.embedding_, atol=1e-6)


def test_the_kernel_repeats_duplicate_rows():
    K = SDE().fit(np.vstack([roll(30), roll(30)[:5]])).kernel()
    np.testing.assert_allclose(K[30:], K[:5])


@pytest.mark.parametrize("solver", ["patch", "dense"])
@pytest.mark.parametrize("apart", [1e-6, 1e-5, 1e-4, 1e-3, 1e-2])
def test_close_pairs_converge_on_both_sides_of_merging(apart, solver):
    X = np.vstack([roll(100), roll(100)[:10] + apart * cloud(10, 3)])
    assert_optimal(SDE(n_neighbors=5, solver=solver).fit(X), X)


@every_mode
@pytest.mark.parametrize("robust", [False, True])
def test_constant_data_maps_to_zero(make, robust):
    model = make(robust=robust).fit(np.ones((10, 3)))
    assert not model.embedding_.any()
    assert not model.transform(roll(3)).any()
    np.testing.assert_array_equal(model.inverse_transform([[1, 2]]), [[1, 1, 1]])


@every_mode
@pytest.mark.parametrize("n", [2, 3, 5])
def test_tiny_input_keeps_its_distances(make, n):
    with pytest.warns(UserWarning, match="n_neighbors was lowered|Lower n_components"):
        embedding = make(n_neighbors=5, n_components=6).fit_transform(cloud(n))
    assert embedding.shape == (n, 6)
    np.testing.assert_allclose(pdist(embedding), pdist(cloud(n)), rtol=1e-3)


@every_mode
@pytest.mark.parametrize("options", [{}, {"n_neighbors": 6}])
def test_planar_data_has_a_zero_third_column(make, options):
    """By default it is kept as it is. With an integer k it buckles, and is flattened again."""
    X = np.random.default_rng(0).random((170, 2)) @ cloud(2, 5)
    model = make(n_components=3, **options).fit(X[:150])
    assert (model.solver_ == "flat") == (not options)
    values = np.linalg.eigvalsh(model.kernel())
    assert (values[-3] > 1e-9 * values[-1]) == bool(options)
    assert not model.embedding_[:, 2].any()
    assert not model.transform(X[150:])[:, 2].any()
    assert_same_shape(model.transform(X), X, 0.05)


@batch_modes
@pytest.mark.parametrize("robust", [False, True])
def test_precomputed_distances_match_rows(make, robust):
    X, new = np.split(datasets.make_s_curve(220, random_state=0)[0], [200])
    rows, table = (
        make(robust=robust).fit(X),
        make(metric="precomputed", robust=robust).fit(cdist(X, X)),
    )
    assert edge_set(rows) == edge_set(table)
    np.testing.assert_allclose(table.embedding_, rows.embedding_, atol=0.02)
    np.testing.assert_allclose(table.transform(cdist(new, X)), rows.transform(new), atol=0.02)


@batch_modes
def test_a_sparse_graph_is_taken_as_given(make):
    X, truth = datasets.make_s_curve(450, random_state=0)
    X[1] = X[0]
    distances = cdist(X, X[:400])
    near = np.nonzero(distances < 4)
    graph = sparse.csr_array((distances[near], near), shape=distances.shape)
    model = make(metric="precomputed").fit(sparse.triu(graph[:400], format="csr"))
    np.testing.assert_array_equal(model.embedding_[0], model.embedding_[1])
    placed = np.vstack([model.embedding_, model.transform(graph[400:])])
    assert procrustes_error(truth[2:], placed[2:]) < 0.1
    if isinstance(model, SDE):
        assert edge_set(model) == {(i, j) for i, j in zip(*near) if i < j and 1 not in (i, j)}
    with pytest.warns(UserWarning, match="stores no distance"):
        assert np.isnan(model.transform(sparse.csr_array((1, 400)))).all()


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("C", [1e6, np.inf])
def test_impossible_distances_point_to_slack(form, C):
    with pytest.warns(NonEuclideanWarning, match="slack"):
        model = SDE(metric="precomputed", C=C).fit(form([[0.0, 1, 3], [1, 0, 1], [3, 1, 0]]))
    assert model.certificate_.max_violation > 0.1
    softened = 10 if form is sparse.csr_array else 1e4
    assert softened == model.certificate_.C


@pytest.mark.parametrize(
    ("matrix", "complaint"),
    [
        (np.ones((3, 4)), "square"),
        (np.eye(3), "diagonal"),
        (np.triu(1 - np.eye(3)), "symmetric"),
        (np.eye(3) - 1, "Negative"),
    ],
)
def test_bad_distance_matrices(matrix, complaint):
    with pytest.raises(ValueError, match=complaint):
        SDE(metric="precomputed").fit(matrix)


@every_mode
def test_cosine_is_euclidean_on_the_sphere(make):
    X = cloud(80) + 3
    np.testing.assert_allclose(
        make(metric="cosine").fit(X).transform(5 * X), make().fit_transform(normalize(X)), atol=1e-5
    )


@every_mode
def test_other_metrics_are_softened_and_extend(make):
    with pytest.warns(NonEuclideanWarning):
        model = make(metric="cityblock").fit(roll(120))
    np.testing.assert_allclose(model.transform(roll(120) + 1e-9), model.embedding_, atol=1e-5)


@pytest.mark.parametrize("forced", [True, False])
def test_faulty_approximate_neighbours_are_repaired(forced, monkeypatch):
    X, calls = cloud(100, 70), []
    expected = edge_set(SDE(n_neighbors=3).fit(X))

    def propose_neighbors(rows, k, seed):
        calls.append(k)
        indices = np.argsort(cdist(rows, rows))[:, : k + 3]
        distances = np.ones(indices.shape)
        indices[::3, 1:6], indices[1::3, 2:] = -1, indices[1::3, 1:2]
        indices[2::3, -1], distances[2::3, -1] = 99, np.inf
        return indices, distances

    stand_in = types.SimpleNamespace(propose_neighbors=propose_neighbors)
    monkeypatch.setitem(sys.modules, "lsde.neighbors.approximate", stand_in)
    monkeypatch.setattr(neighbors, "APPROXIMATE_ABOVE", np.inf if forced else 0)
    monkeypatch.setattr(neighbors, "TARGET_RECALL", 0)  # or exact search would cover for the repair
    model = SDE(n_neighbors=3, neighbor_search="approximate" if forced else "auto").fit(X)
    assert calls
    assert edge_set(model) == expected


@pytest.mark.parametrize(
    ("large", "enough", "asked", "right"),
    [
        ((), 99, [5], True),
        (["APPROXIMATE_ABOVE"], 99, [5, 30], True),
        (["APPROXIMATE_ABOVE", "_MOST_EXACT"], 5, [5], True),
        (["APPROXIMATE_ABOVE", "_MOST_EXACT"], 30, [5, 30], True),
        (["APPROXIMATE_ABOVE", "_MOST_EXACT"], 99, [5, 30], False),
    ],
)
def test_a_poor_approximate_search_is_mended_or_owned_up_to(
    large, enough, asked, right, monkeypatch, recwarn
):
    points, calls = EuclideanPoints(cloud(300, 70)), []

    def propose_neighbors(rows, k, seed):
        calls.append(k)
        indices = np.argsort(cdist(rows, rows))[:, 0 if k >= enough else 2 :][:, : 2 * k]
        return indices, np.ones(indices.shape)

    monkeypatch.setattr("lsde.neighbors.approximate.propose_neighbors", propose_neighbors)
    for limit in large:
        monkeypatch.setattr(neighbors, limit, 0)
    found, exact = (Search(how).neighbors(points, 5) for how in ("approximate", "exact"))
    assert calls == asked
    assert np.array_equal(found.indices, exact.indices) == right
    assert ["only about 80%" in str(given.message) for given in recwarn] == [True] * (not right)


@pytest.mark.parametrize("make", [SDE, LandmarkSDE, IncrementalSDE])
@pytest.mark.parametrize("shape", [(60, 2), (40, 3), (20, 2, 2)])
def test_a_regular_strip_keeps_its_width(make, shape):
    X = np.indices(shape).reshape(len(shape), -1).T
    embedding = make(n_components=len(shape), n_neighbors=8).fit_transform(X)
    assert embedding.std(axis=0).min() > 0.4
    assert procrustes_error(X, embedding) < 0.02
