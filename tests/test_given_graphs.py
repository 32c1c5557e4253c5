"""A graph of neighbours, as libraries really give it, is used rightly or refused."""

import warnings

import numpy as np
import pytest
import shapes
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import (
    KNeighborsTransformer,
    NearestNeighbors,
    kneighbors_graph,
    radius_neighbors_graph,
)

from lsde import SDE, LandmarkSDE, stages
from lsde.metrics import neighbor_recall, procrustes_error

DIGITS = load_digits().data
X = DIGITS[:500]
ROLL, FLAT = shapes.roll(700, 40)


def fit(rows, graph, **parameters):
    return LandmarkSDE(n_landmarks=30, **parameters).fit(rows, neighbors=graph)


def distances(rows):
    return kneighbors_graph(rows, 12, mode="distance")


def mapped(function, graph):
    return sparse.csr_array((function(graph.data), graph.indices, graph.indptr), graph.shape)


def from_an_index(rows, column=-1, value=3.4028235e38):
    """Squared distances in float32, with the row itself first and padding last."""
    found, indices = NearestNeighbors(n_neighbors=13).fit(rows).kneighbors(rows)
    indices = np.pad(indices, ((0, 0), (0, 2)), constant_values=column)
    values = np.pad(found**2, ((0, 0), (0, 2)), constant_values=value).astype(np.float32)
    values[:, 0] = -1e-6
    starts = 15 * np.arange(len(rows) + 1)
    return sparse.csr_array((values.ravel(), indices.ravel(), starts), (len(rows),) * 2)


def connectivities(rows):
    """The fuzzy union of UMAP and scanpy."""
    graph = distances(rows)
    past = graph.data.reshape(len(rows), -1)
    past = past - past.min(axis=1, keepdims=True)
    graph.data = np.exp(-3 * past / past.max(axis=1, keepdims=True)).ravel()
    return graph + graph.T - graph.multiply(graph.T)


def in_both_directions(rows):
    """A mutual pair is stored twice."""
    i, j, values = sparse.find(distances(rows))
    return sparse.coo_array((np.tile(values, 2), (np.append(i, j), np.append(j, i))))


def as_diagonals(rows):
    with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
        return distances(rows).todia()


FORMS = {
    "ones": lambda rows: kneighbors_graph(rows, 12),
    "booleans, with self": lambda rows: kneighbors_graph(rows, 13, include_self=True) > 0,
    "transformer": lambda rows: KNeighborsTransformer(n_neighbors=12).fit_transform(rows),
    "index": from_an_index,
    "index, padded with infinity": lambda rows: from_an_index(rows, 0, np.inf),
    "similarities": lambda rows: mapped(lambda d: 1 / (1 + d), distances(rows)),
    "connectivities": connectivities,
    "blocks": lambda rows: distances(rows).tobsr((4, 4)),
    "blocks, and back": lambda rows: distances(rows).tobsr((2, 2)).tocsr(),
    "diagonals": as_diagonals,
    "duplicates": in_both_directions,
    "summed": lambda rows: distances(rows) + distances(rows).T,
    "integers": lambda rows: distances(rows).astype(int),
}


def mixing(embedding, batches):
    """The share of the neighbours on the map that are of another batch."""
    return np.mean(batches[cKDTree(embedding).query(embedding, 11)[1][:, 1:]] != batches[:, None])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_rows_own_graph_gives_their_distances(form):
    for rows in X, ROLL:
        expected = stages.neighbors(rows, neighbors=distances(rows)).distances[:, :12]
        found = stages.neighbors(rows, neighbors=FORMS[form](rows)).distances[:, :12]
        np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE])
def test_a_graph_of_ones_gives_as_good_a_map_as_the_search(estimator):
    found = estimator().fit_transform(X[:300], neighbors=kneighbors_graph(X[:300], 15))
    expected = estimator().fit_transform(X[:300])
    assert neighbor_recall(X[:300], found) > neighbor_recall(X[:300], expected) - 0.03


@pytest.mark.parametrize("form", ["ones", "index", "connectivities", "blocks", "transformer"])
def test_a_corrected_graph_mixes_the_batches_in_every_form(form):
    batches = np.arange(len(X)) % 2
    model = fit(X + 8 * batches[:, None], FORMS[form](X))
    recall = neighbor_recall(X, model.embedding_)
    assert mixing(model.embedding_, batches) > 0.42
    assert recall > 0.55 and model.quality_.recall < recall + 0.01


def test_squared_distances_of_a_corrected_sheet_give_its_shape():
    rows = ROLL + 5 * (np.arange(len(ROLL)) % 2)[:, None]
    assert procrustes_error(FLAT, fit(rows, from_an_index(ROLL)).embedding_) < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_graphs_of_corrected_or_reduced_rows_pass(seed):
    rng, rows = np.random.default_rng(seed), DIGITS[:900]
    for shares in [0.5, 0.5], [0.95, 0.05], [0.1] * 10:
        shifts = 15 * rng.normal(size=(len(shares), 64))
        shifted = rows + shifts[rng.choice(len(shares), len(rows), p=shares)]
        assert len(stages.neighbors(shifted, neighbors=distances(rows)).rows) == len(rows)
    noisy = np.hstack([rows, rng.normal(0, 8, (len(rows), 300))])
    graph = distances(PCA(10, random_state=seed).fit_transform(noisy))
    assert len(stages.neighbors(noisy, neighbors=graph).rows) == len(rows)


@pytest.mark.parametrize("share", [1, 0.5, 0.1])
@pytest.mark.parametrize("form", ["ones", "transformer"])
def test_a_graph_in_another_row_order_is_refused(form, share):
    for seed, rows in enumerate([X, ROLL, DIGITS[-800:]]):
        moved = np.random.default_rng(seed).permutation(len(rows))[: int(share * len(rows))]
        shuffled = rows.copy()
        shuffled[moved] = rows[np.roll(moved, 1)]
        with pytest.raises(ValueError, match="same row order"):
            fit(shuffled, FORMS[form](rows))


@pytest.mark.filterwarnings("ignore::lsde.DisconnectedGraphWarning")
@pytest.mark.parametrize("kind", ["radius", "three neighbours"])
def test_quality_counts_the_neighbours_that_a_thin_graph_lacks(kind):
    radius = radius_neighbors_graph(X, 22, mode="distance")
    assert (np.diff(radius.indptr) == 0).sum() > 20
    model = fit(X, radius if kind == "radius" else kneighbors_graph(X, 3))
    recall = neighbor_recall(X, model.embedding_)
    assert recall > 0.5 and model.quality_.recall == pytest.approx(recall, abs=0.01)


@pytest.mark.parametrize("form", ["ones", "index", "blocks"])
def test_copies_share_a_place(form):
    rows = np.vstack([X[:300], X[:100]])
    embedding = fit(rows, FORMS[form](rows)).embedding_
    np.testing.assert_array_equal(embedding[300:], embedding[:100])
    assert neighbor_recall(X[:300], embedding[:300]) > 0.65


def test_a_graph_alone_may_have_zeros_for_copies_but_no_padding():
    graph = distances(np.vstack([X[:300], X[:100]]))
    assert len(stages.neighbors(graph, metric="precomputed").rows) == 300
    for padded in graph.tobsr((2, 2)), mapped(lambda d: np.where(d > 35, 3.4e38, d), graph):
        with pytest.raises(ValueError, match="eliminate_zeros"):
            stages.neighbors(padded, metric="precomputed")


def test_a_graph_without_edges_is_refused():
    with pytest.raises(ValueError, match="links no two rows"):
        fit(X, sparse.eye_array(len(X)))
