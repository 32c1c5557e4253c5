"""Labels, the user's own neighbours and a starting map."""

import pickle
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import shapes
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold import SpectralEmbedding
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.pipeline import make_pipeline
from support import batch_modes, cloud

import lsde
from lsde import SDE, DisconnectedGraphWarning, LandmarkSDE, limits, stages
from lsde.metrics import neighbor_recall, procrustes_error

DIGITS, LABELS = load_digits(return_X_y=True)
X, Y = DIGITS[:600], LABELS[:600]
RANDOM = np.random.default_rng(0).integers(4, size=len(DIGITS))


def landmark(**parameters):
    return LandmarkSDE(**{"n_landmarks": 40} | parameters)


def graph_of(rows, k=15):
    return kneighbors_graph(rows, k, mode="distance")


def purity(embedding, labels):
    return np.mean(labels[cKDTree(embedding).query(embedding, 11)[1][:, 1:]] == labels[:, None])


def movement(before, after):
    return np.linalg.norm(after - before) / np.linalg.norm(before - before.mean(axis=0))


@batch_modes
def test_labels_are_ignored_unless_asked_for(make):
    expected = make().fit_transform(X[:200])
    for y in RANDOM[:200], np.linspace(0, 1, 200):
        np.testing.assert_array_equal(make_pipeline(make()).fit_transform(X[:200], y), expected)


@pytest.mark.parametrize("share", [1, 0.1])
def test_labels_part_the_classes_for_new_rows_too_and_keep_their_insides(share):
    (rows, new), (y, truth) = np.split(DIGITS, [1400]), np.split(LABELS, [1400])

    def accuracy(model):
        return KNeighborsClassifier(10).fit(model.embedding_, y).score(model.transform(new), truth)

    plain, found = landmark().fit(rows), []
    for seed in range(1 if share == 1 else 6):
        given = np.where(np.random.default_rng(seed).random(1400) < share, y, -1)
        model, known = landmark(label_weight=0.5).fit(rows, given), given >= 0
        found.append(accuracy(model))
        assert purity(model.embedding_[known], y[known]) > (0.995 if share == 1 else 0.85)
        for digit in 1, 8:
            before, after = (
                neighbor_recall(rows[y == digit], m.embedding_[y == digit]) for m in (plain, model)
            )
            assert after > 0.95 * before
    assert np.mean(found) > accuracy(plain) - 0.01 * (share < 1)


@batch_modes
@pytest.mark.parametrize("kind", ["cloud", "sheet", "graph"])
@pytest.mark.slow
def test_even_random_labels_come_apart_more_as_their_weight_rises(make, kind):
    rows = shapes.roll(400, 30)[0] if kind == "sheet" else cloud(400)
    options = {"metric": "precomputed"} if kind == "graph" else {}
    rows = graph_of(rows, 60) if options else rows
    found = [
        purity(make(label_weight=w, **options).fit_transform(rows, RANDOM[:400]), RANDOM[:400])
        for w in (0.01, 0.5, 1)
    ]
    assert found[0] < 0.5 and min(found[1:]) > 0.95


def test_labels_cannot_part_copies():
    assert not landmark(label_weight=0.5).fit_transform(np.ones((30, 3)), Y[:30]).any()


def test_labels_and_a_start_reach_the_rows_of_tiles(monkeypatch):
    monkeypatch.setattr(limits, "TILE_ROWS", 700)
    monkeypatch.setattr("lsde.sample.layout_rows.SAMPLE_ROWS", 700)
    lazy = da.from_array(DIGITS, (500, -1))
    model = landmark(label_weight=0.5).fit(lazy, RANDOM)
    assert len(model.anchor_indices_) == 700 and purity(model.embedding_, RANDOM) > 0.9
    start = 100 - landmark().fit_transform(DIGITS)
    assert movement(start, landmark(init=start).fit_transform(lazy)) < 0.2


def test_a_dask_frame_gets_its_own_places_back():
    frame = pd.DataFrame(X, np.arange(600) * 2).add_prefix("pixel")
    model = landmark(label_weight=0.5).set_output(transform="pandas")
    lazy = dd.from_pandas(frame, 3)
    found = model.fit_transform(lazy, RANDOM[:600]).assign(d=model.distance_to_data(lazy)).compute()
    np.testing.assert_array_equal(found.iloc[:, :2], model.embedding_)
    assert found.index.equals(frame.index)


@batch_modes
def test_given_neighbours_shape_the_map_and_the_rows_place_new_ones(make, tmp_path):
    """The rows have a batch effect, which the graph has been corrected for."""
    batch = np.arange(400) % 2
    rows = X[:400] + 8 * batch[:, None]
    make().fit(rows, neighbors=1e3 * graph_of(X[:400])).save(tmp_path / "model")
    model = lsde.load(tmp_path / "model")
    assert purity(model.embedding_, batch) < 0.6 < 0.99 < purity(make().fit_transform(rows), batch)
    assert model.quality_.recall == pytest.approx(neighbor_recall(X[:400], model.embedding_), 0.05)
    np.testing.assert_allclose(model.transform(rows), model.embedding_, atol=1e-6)
    vote = KNeighborsClassifier().fit(model.embedding_, Y[:400])
    assert vote.score(model.transform(X[400:] + 8), Y[400:]) > 0.8
    assert model.inverse_transform(model.embedding_[:2]).shape == (2, 64)
    assert model.novelty_pvalue(rows[:1] + 100) < 0.01


@pytest.mark.parametrize("form", [sparse.csr_array, pd.DataFrame, da.from_array])
def test_a_sheet_with_its_graph_is_at_true_scale(form):
    rows, flat = shapes.roll(900, 40)
    model = LandmarkSDE()
    embedding = model.fit_transform(form(rows[:800]), neighbors=graph_of(rows[:800], 8) / 7)
    embedding = np.vstack([embedding, model.transform(form(rows[800:]))])
    assert procrustes_error(flat, embedding) < 0.02
    assert np.linalg.norm(embedding.std(axis=0)) == pytest.approx(np.linalg.norm(flat.std(0)), 0.03)


@batch_modes
@pytest.mark.parametrize("width", [2, *(pytest.param(w, marks=pytest.mark.slow) for w in (1, 3))])
def test_the_parts_of_a_graph_lie_side_by_side(make, width):
    parts = np.repeat(np.arange(6), [200, 120, 40, 20, 20, 16])
    rows = cloud(len(parts), 8) + 100 * np.eye(8)[parts]
    rows[parts == 5] = rows[-1]  # copies, whose neighbours are each other
    with pytest.warns(DisconnectedGraphWarning, match="side by side"):
        embedding = make(n_components=width, metric="precomputed").fit_transform(graph_of(rows))
    assert purity(embedding, parts) > 0.99
    assert neighbor_recall(rows[:200], embedding[:200]) > 0.2 + 0.05 * width


@pytest.mark.parametrize("estimator", [SDE, LandmarkSDE])
def test_separate_sheets_in_a_graph_keep_their_true_scale(estimator):
    sheets = [shapes.roll(n, 30, 10, seed=n) for n in (400, 450, 500)]
    graph = sparse.block_diag([graph_of(rows, 10) for rows, _ in sheets], "csr")
    embedding = estimator(metric="precomputed").fit_transform(graph)
    for (_, flat), found in zip(sheets, np.split(embedding, [400, 850])):
        assert procrustes_error(flat, found) < 0.03
    assert purity(embedding, np.repeat(np.arange(3), [400, 450, 500])) == 1


@pytest.mark.parametrize("rows", [X, shapes.roll(600)[0]], ids=["digits", "roll"])
def test_affinities_without_their_rows_bring_a_warning(rows):
    affinities = graph_of(rows)
    affinities.data = np.exp(-affinities.data / affinities.data.mean())
    with pytest.warns(UserWarning, match="affinities"):
        lsde.stages.neighbors(affinities, metric="precomputed")
    with warnings.catch_warnings(action="error"):
        for distances in graph_of(rows), graph_of(rows, 5), kneighbors_graph(rows, 10):
            lsde.stages.neighbors(distances, metric="precomputed")


def test_results_can_be_written_with_an_anndata_object(tmp_path):
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(X[:100], obsp={"distances": graph_of(X[:100])})
    model = landmark().fit(cells.X, neighbors=cells.obsp["distances"])
    cells.obsm["X_lsde"], cells.uns["quality"] = model.embedding_, dict(model.quality_)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    assert anndata.read_h5ad(tmp_path / "cells.h5ad").uns["quality"] == model.quality_


@pytest.mark.parametrize("kind", ["last week's", "PCA", "spectral"])
def test_a_map_stays_near_its_start_and_in_its_frame(kind):
    default, known = landmark().fit(DIGITS), np.arange(len(DIGITS)) % 5 > 0
    start = np.full((len(DIGITS), 2), np.nan)
    other = {"PCA": PCA(2), "spectral": SpectralEmbedding(random_state=0)}.get(kind, landmark())
    start[known] = 7 - 1e-3 * other.fit_transform(DIGITS[known])[:, ::-1]
    model = landmark(init=start).fit(DIGITS)
    assert movement(start[known], model.embedding_[known]) < 0.2
    np.testing.assert_allclose(model.transform(DIGITS[:9]), model.embedding_[:9], atol=1e-9)
    if kind == "last week's":
        assert model.quality_.recall > 0.95 * default.quality_.recall
        vote = KNeighborsClassifier().fit(start[known], LABELS[known])
        assert vote.score(model.embedding_[~known], LABELS[~known]) > 0.93


def test_a_sheet_keeps_its_true_scale_if_the_start_allows():
    rows, flat = shapes.roll(1000, 60)
    model = LandmarkSDE(init=(start := 5 - flat[:, ::-1])).fit(rows)
    assert not model.laid_out_ and movement(start, model.embedding_) < 0.02
    model = LandmarkSDE(init=(start := flat * [1, 4])).fit(rows)
    assert model.laid_out_ and movement(start, model.embedding_) < 0.2


def masked(start):
    return np.ma.array(np.nan_to_num(start, nan=1e3), mask=np.isnan(start))


def nullable(start):
    return pd.DataFrame(start).astype("Float64")


@pytest.mark.parametrize("unit", [1e-170, 1e-300, 1e70])
def test_a_start_may_be_in_any_units(unit):
    start = 3 + PCA(2).fit_transform(X[:300])
    usual, model = (landmark(init=u * start).fit(X[:300]) for u in (1, unit))
    assert movement(start, model.embedding_ / unit) < 0.2
    assert model.quality_.recall == pytest.approx(usual.quality_.recall, abs=0.03)
    assert movement(usual.transform(X[300:]), model.transform(X[300:]) / unit) < 0.1
    assert np.linalg.norm(model.transform(X[:1] + 100) / unit) > np.abs(start).max()
    assert movement(X[:9], model.inverse_transform(model.embedding_[:9])) < 0.05


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, np.ndarray.tolist, masked, nullable])
def test_a_start_in_any_form_is_cloned_and_saved(form, tmp_path):
    start = np.vstack([PCA(3).fit_transform(X[:99]), [[np.nan, 0, 0]]])
    model = clone(landmark(n_components="auto", init=form(start))).fit(X[:100])
    expected = landmark(n_components=3, init=start).fit_transform(X[:100])
    np.testing.assert_array_equal(model.embedding_, expected)
    model.save(tmp_path / "model")
    for restored in lsde.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(restored.fit_transform(X[:100]), model.embedding_)


@pytest.mark.parametrize(
    ("parameters", "arguments", "cause"),
    [
        ({"label_weight": 0.5}, {}, "y is None"),
        ({"label_weight": 2}, {"y": Y[:50]}, "from 0 to 1"),
        ({"label_weight": 0.5}, {"y": Y[:49]}, "one label for each"),
        ({"label_weight": 0.5}, {"y": np.linspace(0, 1, 50)}, "fractions"),
        ({"label_weight": 0.5, "polish": False}, {"y": Y[:50]}, "polish=True"),
        ({"init": X[:50, 2:4], "polish": False}, {}, "polish=True"),
        ({"init": X[:49, 2:4]}, {}, "row of NaN"),
        ({"init": X[:50, :3]}, {}, "2 columns"),
        ({"init": np.full((50, 2), np.nan)}, {}, "no two rows"),
        ({"init": 1e200 * X[:50, 2:4]}, {}, "Rescale"),
        ({"init": "pca"}, {}, "Pass an array"),
        ({}, {"neighbors": np.ones((50, 50))}, "sparse matrix"),
        ({}, {"neighbors": graph_of(X[:49])}, r"shape \(50, 50\)"),
        ({}, {"neighbors": -graph_of(X[:50])}, "Negative"),
        ({"robust": True}, {"neighbors": graph_of(X[:50])}, "search of its own"),
    ],
)
def test_bad_guidance_is_refused_by_its_cause(parameters, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        LandmarkSDE(**parameters).fit(X[:50], **arguments)


@pytest.mark.parametrize("n", [300, 4000])
def test_far_groups_among_the_rows_of_a_given_graph_pass_however_they_are_searched(n):
    rows = np.random.default_rng(0).normal(size=(n, 200))
    graph = kneighbors_graph(rows, 10, mode="distance")
    rows[: n // 4, 0] += 1e5
    assert len(stages.neighbors(rows, neighbors=graph).rows) == n
