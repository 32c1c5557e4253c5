"""The search by cells, and the layout of every row."""

import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support import cloud, feed
from test_dask import cluster
from threadpoolctl import threadpool_limits

import lsde
from lsde import IncrementalSDE, LandmarkSDE, datasets, limits, stages
from lsde.data.compiled_search import measure_listed_rows
from lsde.data.point_factory import points_from_rows
from lsde.metrics import neighbor_recall, procrustes_error
from lsde.neighbors import indexed_points as indexing
from lsde.neighbors.indexed_points import IndexedPoints, build_index
from lsde.neighbors.scan import Panels
from lsde.neighbors.search import Search
from lsde.runtime.workers import Workers


def curved(n, columns=120, seed=0):
    """Six dimensions, bent through many columns."""
    waves = np.random.default_rng(0).normal(size=(6, columns)) / 3
    return np.sin(cloud(n, 6, seed) @ waves)


@given(st.integers(1, 200), st.integers(1, 40), st.integers(1, 30), st.booleans())
def test_a_scan_of_every_cell_is_exact(n, axes, k, tied):
    rows = (cloud(n, axes).round() if tied else cloud(n, axes)).astype(np.float32)
    queries, cells = cloud(23, axes, 1).astype(np.float32), np.arange(n) % 3
    found = Panels.of(rows, cells, rows[[0, -1, 0]]).nearest(
        queries, np.tile([2, 0, 1], (23, 1)), k
    )
    distances, expected = (
        measure_listed_rows(queries, rows, found),
        np.sort(cdist(queries, rows))[:, :k],
    )
    np.testing.assert_allclose(np.sort(distances)[:, :n], expected, atol=1e-2)
    np.testing.assert_allclose(distances[:, 0], expected[:, 0], atol=1e-2)
    assert (found >= 0).sum() == len(np.unique(found[found >= 0] + n * np.nonzero(found >= 0)[0]))
    assert ((found >= 0).sum(axis=1) == min(n, k)).all()


HARD = {
    "curved": lambda: curved(4000),
    "noise": lambda: np.random.default_rng(0).normal(size=(4000, 30)),
    "wide noise": lambda: np.random.default_rng(0).normal(size=(2000, 400)),
    "bytes": lambda: (100 + 100 * curved(4000)).round(),
    "far apart": lambda: curved(4000, 20) + 1e3 * (np.arange(4000) % 2)[:, None] + 1e9,
    "one far row": lambda: np.vstack([curved(4000), np.full(120, 1e40)]),
}


@pytest.mark.parametrize("kind", HARD)
def test_the_search_widens_until_it_finds_the_neighbours(kind, monkeypatch):
    monkeypatch.setattr(indexing, "_CHEAP_WORK", 0)
    monkeypatch.setattr(indexing, "_FEWEST_PROBES", 1)
    X = HARD[kind]()
    near = (
        Search()
        .neighbors(points := build_index(X, False, False, 0, Workers()), 15)
        .take(slice(500))
    )
    table = cdist(X[:500], X)
    np.testing.assert_allclose(near.distances, np.take_along_axis(table, near.indices, 1))
    assert np.mean(near.distances <= np.sort(table)[:, 15:16] * (1 + 1e-9)) > 0.94
    assert points.rows.dtype == (np.uint8 if kind == "bytes" else np.float64)


def test_a_search_that_cannot_be_widened_says_so(monkeypatch):
    for name, value in ("_CHEAP_WORK", 0), ("_FEWEST_PROBES", 1), ("_MOST_WORK", 0):
        monkeypatch.setattr(indexing, name, value)
    with pytest.warns(UserWarning, match="finds only about.*neighbor_search='exact'"):
        build_index(HARD["noise"](), False, False, 0, Workers())


X = curved(6000).astype(np.float32)


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    """So that a few thousand rows take the paths of a few hundred thousand."""
    monkeypatch.setattr("lsde.sample.layout_rows.SAMPLE_ROWS", 2000)
    monkeypatch.setattr("lsde.embed.layout.levels._COARSEST_ROWS", 3000)
    monkeypatch.setattr(indexing, "_WORTH_INDEXING", 1e8)


def fit(rows=X, **options):
    return LandmarkSDE(n_landmarks=60, **options).fit(rows)


def test_every_row_is_laid_out_and_the_model_keeps_its_contracts(tmp_path):
    model, new = fit(np.vstack([X, X[:9]])), curved(40, seed=1)
    assert isinstance(model._map.extension.points, IndexedPoints)
    np.testing.assert_array_equal(model.anchor_indices_, np.arange(6000))
    assert model.quality_.recall == pytest.approx(
        neighbor_recall(X, model.embedding_[:6000]), abs=0.02
    )
    assert model.quality_.recall > 5 * model.quality_.pca_recall
    np.testing.assert_allclose(model.embedding_[6000:], model.embedding_[:9], atol=1e-9)
    np.testing.assert_allclose(model.transform(X[:500]), model.embedding_[:500], atol=1e-9)
    np.testing.assert_allclose(model.inverse_transform(model.embedding_[:9]), X[:9], atol=1e-6)
    together = model.transform(new)
    np.testing.assert_allclose([model.transform([row])[0] for row in new], together, atol=1e-9)
    assert 0.3 < np.median(model.novelty_pvalue(new)) < 0.7
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.5 * X.nbytes
    for restored in lsde.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(restored.transform(new), together)


@pytest.mark.slow
def test_types_threads_chunks_and_workers_change_nothing():
    with threadpool_limits(1):
        expected = fit().embedding_
    with threadpool_limits(2):
        np.testing.assert_allclose(fit(X.astype(float)).embedding_, expected, atol=1e-9)
    with cluster():
        found = fit(da.from_array(X, (1100, -1))).embedding_
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    "options", [{"metric": "cosine"}, {"neighbor_search": "exact"}, {"robust": True}], ids=str
)
def test_other_settings_lay_out_every_row_too(options):
    model = fit(**options)
    assert len(model.anchor_indices_) == getattr(model, "inlier_mask_", np.ones(6000)).sum()
    assert model.quality_.recall > 5 * model.quality_.pca_recall


def test_a_closed_surface_is_laid_out_in_full():
    sphere = cloud(5000, 3) / np.linalg.norm(cloud(5000, 3), axis=1)[:, None]
    assert len(fit(sphere).anchor_indices_) == 5000


@pytest.mark.parametrize("limit", ["max_anchors", "LAYOUT_ROWS", "MEMORY_BYTES"])
def test_past_a_limit_a_sample_is_kept_and_quality_is_that_of_all_rows(limit, monkeypatch):
    if limit != "max_anchors":
        monkeypatch.setattr(limits, limit, 2500 if limit == "LAYOUT_ROWS" else 1.2e7)
    model = fit(max_anchors=2500 if limit == "max_anchors" else "auto")
    assert 1000 <= len(model.anchor_indices_) <= 2600
    assert model.quality_.recall == pytest.approx(neighbor_recall(X, model.embedding_), abs=0.02)


@pytest.mark.parametrize(("n_neighbors", "most"), [("auto", 2500), (10, 1500)])
def test_a_sheet_under_much_noise_keeps_few_anchors_and_its_true_scale(
    n_neighbors, most, monkeypatch
):
    """With an integer n_neighbors the noise is not averaged out, and the rows pass for a cloud."""
    monkeypatch.setattr("lsde.recipes.cloud._MAX_MAP_ANCHORS", 1500)
    rows, flat = datasets.make_swiss_roll(6000, n_noise_features=20, noise=0.5, random_state=0)
    model = LandmarkSDE(n_neighbors=n_neighbors).fit(rows)
    assert not model.laid_out_
    assert len(model.anchor_indices_) <= most
    assert procrustes_error(flat, model.embedding_) < 0.03


@pytest.mark.slow
def test_a_stream_that_is_refined_by_cells_goes_on(monkeypatch):
    monkeypatch.setattr("lsde.stream.refit.SAMPLE_ROWS", 0)
    model = feed(IncrementalSDE(n_landmarks=60), X[:3000], 2).refine().partial_fit(X[3000:3500])
    assert model.quality_.recall > 2 * model.quality_.pca_recall


def test_each_long_stage_shows_its_progress(capsys):
    fit(verbose=True)
    shown = capsys.readouterr().err
    assert all(stage in shown for stage in ("Indexing", "Neighbours", "Solving", "Laying out"))


def test_many_copies_of_one_row_do_not_blunt_the_search():
    found = stages.neighbors(np.vstack([X, X[:1].repeat(20_000, axis=0)]))
    assert found.geometry.value == "cloud" and len(found.rows) == len(X)
    assert np.mean(found.distances[:200] <= np.sort(cdist(X[:200], X))[:, 15:16] * 1.000001) > 0.95


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "canberra"])
def test_every_row_is_laid_out_under_any_metric(metric, monkeypatch):
    monkeypatch.setattr("lsde.neighbors.search._PROXY_ABOVE", 1000)
    found = stages.neighbors(rows := X[:2500] + 3, metric=metric)
    assert len(found.rows) == len(rows)
    reach = np.sort(cdist(rows[:200], rows, metric.replace("manhattan", "cityblock")))[:, 15:16]
    assert np.mean(found.distances[:200] <= reach * 1.000001) > 0.93


def test_a_cosine_model_of_single_precision_rows_is_about_their_size(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2500, 10)) @ np.random.default_rng(1).normal(
        size=(10, 500)
    )
    model = LandmarkSDE(metric="cosine", n_landmarks=20).fit(rows := rows.astype(np.float32))
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.15 * rows.nbytes
    np.testing.assert_allclose(model.transform(rows[:50]), model.embedding_[:50], atol=1e-6)


@pytest.mark.parametrize("k", [5, 30])
def test_more_neighbours_give_a_cloud_no_more_rods(k):
    rows = np.random.default_rng(k).normal(size=(1200, 12))
    model = LandmarkSDE(n_neighbors=k, n_landmarks=60).fit(rows)
    assert len(model.edges_) <= 12 * 60


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "canberra"])
def test_listed_pairs_have_the_distances_of_the_table(metric):
    rows = X[:40]
    i, j = np.random.default_rng(0).integers(len(rows), size=(2, 500, 7))
    measured = points_from_rows(rows, metric).between(i, j)
    np.testing.assert_allclose(measured, cdist(rows, rows, metric)[i, j], rtol=1e-6)
