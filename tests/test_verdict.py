"""The default overrules stray rows and wrong distances, and leaves clean data alone."""

import pickle
import warnings
from functools import cache, partial

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shapes
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph
from support import assert_optimal, cloud, feed, second_eigenvalue

from lsde import (
    SDE,
    IncrementalSDE,
    LandmarkSDE,
    NonEuclideanWarning,
    datasets,
    load,
    plot,
    stages,
    study,
)
from lsde.metrics import neighbor_recall, procrustes_error

X, FLAT = datasets.make_swiss_roll(700, random_state=1)
FORMS = {"table": cdist(X, X), "graph": kneighbors_graph(X, 9, mode="distance")}
BATCH = {"exact": SDE, "landmark": lambda **more: LandmarkSDE(n_landmarks=200, **more)}
both_forms = pytest.mark.parametrize("form", FORMS)
both_modes = pytest.mark.parametrize("make", BATCH.values(), ids=BATCH)


def pairs(edges):
    return {*map(frozenset, edges.tolist())}


@cache
def cluttered(n=2000, share=0.05, make=shapes.roll, seed=1):
    rows, truth = make(n, seed=seed)
    return *datasets.contaminate(rows, share=share, random_state=seed + 1), truth


@pytest.mark.parametrize(("seed", "estimator"), list(enumerate([SDE, LandmarkSDE, IncrementalSDE])))
def test_clutter_does_not_tie_a_sheet(seed, estimator):
    rows, inlier, truth = cluttered(seed=seed)
    model = feed(estimator(), rows, 4) if estimator is IncrementalSDE else estimator().fit(rows)
    assert procrustes_error(truth[inlier], model.embedding_[inlier]) < 0.03
    assert model.embedding_.shape == (len(rows), 2) and np.isfinite(model.embedding_).all()
    np.testing.assert_allclose(model.transform(rows), model.embedding_, atol=1e-8)
    assert (~inlier[model.rejected_edges_]).any(axis=1).mean() > 0.9
    assert not pairs(model.rejected_edges_) & pairs(model.edges_)
    trusting = estimator(robust=False).fit(rows)
    assert procrustes_error(truth[inlier], trusting.embedding_[inlier]) > 2 * 0.03
    assert trusting.rejected_edges_.shape == (0, 2)


@pytest.mark.parametrize(
    ("n", "share", "make"),
    [(12_000, 0.05, shapes.roll), (12_000, 0.01, shapes.ell), (5000, 0.05, shapes.clustered_roll)],
)
def test_nor_a_large_or_uneven_one(n, share, make):
    rows, inlier, truth = cluttered(n, share, make)
    assert procrustes_error(truth[inlier], LandmarkSDE().fit_transform(rows)[inlier]) < 0.02


@pytest.mark.parametrize(
    "options", [{"n_components": 3}, {"n_neighbors": 5}, {"polish": False}, {"metric": "minkowski"}]
)
@pytest.mark.slow
def test_nor_with_other_parameters(options):
    rows, inlier, truth = cluttered(1200)
    assert procrustes_error(truth[inlier], SDE(**options).fit_transform(rows)[inlier]) < 0.08


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_a_stream_takes_back_thin_ground_once_it_gains_rows(seed):
    """In the first batch, the rows outside the dense band are few enough to pass for strays."""
    rows, truth = shapes.uneven_roll(2000, seed, dense=(38, 42))
    assert procrustes_error(truth, feed(IncrementalSDE(), rows, 5).embedding_) < 0.05


def test_a_copy_of_a_stray_is_one_too():
    rows, inlier, truth = cluttered(1200)
    model = SDE().fit(np.vstack([rows, rows[~inlier]]))
    assert procrustes_error(truth[inlier], model.embedding_[:1200][inlier]) < 0.03
    np.testing.assert_allclose(model.embedding_[1200:], model.embedding_[:1200][~inlier])
    np.testing.assert_allclose((K := model.kernel())[1200:], K[:1200][~inlier], atol=1e-8)


def test_the_certificate_is_true_of_the_rods_that_remain():
    rows = cluttered(800, 0.08)[0]
    assert_optimal(model := SDE().fit(rows), rows)
    assert model.certificate_.scope == "inliers"
    wrong = datasets.corrupt_distances(FORMS["graph"], share=10, random_state=0)[0]
    model = SDE(metric="precomputed").fit(wrong)
    assert pairs(model.edges_) == pairs(np.transpose(FORMS["graph"].nonzero()))
    assert second_eigenvalue(len(X), model.edges_, model.edge_weights_) > 1 - 1e-6


@both_forms
@both_modes
@pytest.mark.parametrize("count", [1, 30])
def test_shortcuts_are_named_and_do_no_harm(form, make, count):
    wrong, planted = datasets.corrupt_distances(FORMS[form], share=count, random_state=count)
    before = wrong.copy()
    model = make(metric="precomputed").fit(wrong)
    assert procrustes_error(FLAT, model.embedding_) < 0.03
    assert pairs(model.rejected_edges_) == pairs(planted)
    assert (wrong != before).sum() == 0
    if form == "table":
        assert procrustes_error(model.embedding_, model.transform(wrong)) < 0.005
    apart = np.linalg.norm(
        np.subtract(*(X if form == "table" else FLAT)[model.rejected_edges_.T]), axis=1
    )
    assert count == 1 or apart[:10].mean() > apart[-10:].mean()


@both_forms
def test_without_a_verdict_a_few_shortcuts_tie_the_sheet(form):
    model, errors = LandmarkSDE(metric="precomputed", n_landmarks=100, robust=False), []
    for seed in range(3):
        wrong = datasets.corrupt_distances(FORMS[form], share=5, random_state=seed)[0]
        errors.append(procrustes_error(FLAT, model.fit_transform(wrong)))
    assert np.median(errors) > 0.2


def test_a_wrong_entry_misplaces_neither_a_row_between_anchors_nor_a_new_one():
    rows, truth = datasets.make_swiss_roll(1800, hole=True, random_state=0)
    wrong = datasets.corrupt_distances(cdist(rows, rows), share=50, random_state=0)[0]
    model = LandmarkSDE(metric="precomputed").fit(wrong[:1500, :1500])
    assert procrustes_error(truth[:1500], model.embedding_) < 0.01
    assert procrustes_error(truth[1500:], model.transform(wrong[1500:, :1500])) < 0.02


@pytest.mark.parametrize("n_components", [1, 3, "auto"])
def test_spare_columns_hide_no_shortcut(n_components):
    flat = shapes.scatter(400, (3, 1), 0)
    graph = kneighbors_graph(flat, 9, mode="distance")
    wrong, planted = datasets.corrupt_distances(graph, share=4, random_state=0)
    assert pairs(SDE(n_components, metric="precomputed").fit(wrong).rejected_edges_) == pairs(
        planted
    )


@pytest.mark.parametrize("row", range(0, 300, 50))
def test_a_flat_table_with_a_wrong_entry_is_certified(row):
    table = cdist(flat := shapes.scatter(300, (3, 1), row), flat)
    far = table[row].argmax()
    table[row, far] = table[far, row] = 0.01
    model = SDE(metric="precomputed").fit(table)
    assert model.certificate_.status == "optimal"
    assert procrustes_error(flat, model.embedding_) < 0.01


def test_copies_share_a_wrong_entry():
    wrong, planted = datasets.corrupt_distances(FORMS["table"], share=3, random_state=0)
    rows = np.append(np.arange(len(X)), planted)
    model = SDE(metric="precomputed").fit(wrong[np.ix_(rows, rows)])
    assert procrustes_error(FLAT[rows], model.embedding_) < 0.02


@both_modes
def test_the_polish_obeys_the_verdict_on_wrong_lengths(make):
    wrong, planted = datasets.corrupt_distances(FORMS["graph"], "noise", 0.05, random_state=0)
    model = make(metric="precomputed").fit(wrong)
    assert procrustes_error(FLAT, model.embedding_) < 0.03
    found = len(pairs(model.rejected_edges_) & pairs(planted))
    assert found > 0.9 * max(len(planted), len(model.rejected_edges_))


CLEAN = {
    "roll": X,
    "comb": shapes.comb(1500)[0],
    "tube": shapes.tube(800)[0],
    "loop": shapes.loop(300)[0],
    "heavy tails": shapes.heavy_tails(1000, columns=3)[0],
    "ball": cloud(800, 3),
    "cloud": cloud(600, 12),
}


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("form", ["rows", "table", "graph"])
def test_clean_data_loses_nothing(name, form):
    data, metric = CLEAN[name], "euclidean" if form == "rows" else "precomputed"
    if form != "rows":
        data = cdist(data, data) if form == "table" else kneighbors_graph(data, 12, mode="distance")
    # On a graph of a solid, a solve with the default landmarks takes seconds.
    options = {"n_landmarks": 80} if form == "graph" and name in ("tube", "heavy tails") else {}
    model = LandmarkSDE(metric=metric, **options).fit(data)
    assert not len(model.rejected_edges_)
    trusting = LandmarkSDE(metric=metric, robust=False, **options).fit(data)
    assert model.laid_out_ == trusting.laid_out_
    ours, trusted = (neighbor_recall(CLEAN[name], m.embedding_) for m in (model, trusting))
    assert ours > trusted - 0.01
    if not model.laid_out_:  # a layout may settle elsewhere after the least change
        assert procrustes_error(trusting.embedding_, model.embedding_) < 0.005


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine", "braycurtis"])
@pytest.mark.parametrize("rows", [X + 20, shapes.loop(200)[0], np.abs(cloud(300))])
def test_no_entry_of_a_true_dissimilarity_is_impossible(metric, rows):
    model = LandmarkSDE(metric="precomputed", n_landmarks=30, polish=False)
    with warnings.catch_warnings(action="ignore", category=NonEuclideanWarning):
        assert not len(model.fit(cdist(rows, rows, metric)).rejected_edges_)


def test_a_ring_keeps_its_one_weak_link():
    angle = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    graph = sparse.triu(sparse.csr_array((table := cdist(ring, ring)) * (table < 0.07))).tolil()
    graph[:3, -3:] = 0
    graph[0, -1] = table[0, -1]
    model = SDE(metric="precomputed").fit(graph.tocsr())
    assert procrustes_error(ring, model.embedding_) < 0.05


def test_an_edited_graph_is_solved_as_it_is():
    graph = stages.graph(stages.neighbors(cluttered()[0]))
    assert len(stages.unfold(graph).rejected_edges)
    assert not len(stages.unfold(graph.with_edges(graph.edges)).rejected_edges)


@both_forms
def test_the_verdict_is_saved_drawn_and_studied(form, tmp_path):
    wrong = datasets.corrupt_distances(FORMS[form], share=5, random_state=0)[0]
    make = partial(LandmarkSDE, metric="precomputed", n_landmarks=100)
    (model := make().fit(wrong)).save(tmp_path / "model")
    for restored in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(restored.rejected_edges_, model.rejected_edges_)
    drawn = plot.graph(model, "rejected").collections[-1].get_segments()
    np.testing.assert_array_equal(drawn, model.embedding_[model.rejected_edges_])
    plt.close("all")
    estimators = {r: make(robust=r) for r in ("auto", False)}
    default, rigid = study.sweep(
        estimators, FORMS[form], kinds=["shortcuts"], shares=[4], seeds=[0]
    )
    assert (default["precision"], default["recall"], default["f1"]) == (1, 1, 1)
    assert (rigid["recall"], rigid["f1"]) == (0, 0)
