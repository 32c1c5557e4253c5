"""Values as people hold them: masked, missing, sparse, in frames, and under any metric."""

import timeit
import tracemalloc
import warnings
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.neighbors import KNeighborsTransformer, kneighbors_graph
from support import MODES, assert_same_shape, batch_modes, cloud, every_mode, roll

from lsde import SDE, IncrementalSDE, LandmarkSDE, OutlierDetector, SDEKernel, datasets, plot
from lsde.data.point_factory import points_from_rows
from lsde.metrics import edge_distortion, neighbor_recall, procrustes_error

ESTIMATORS = MODES | {"kernel": SDEKernel}
every_estimator = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)
SHEET = datasets.make_s_curve(90, random_state=0)[0]


def in_columns(X, columns):
    return X @ np.linalg.qr(cloud(columns, X.shape[1]))[0].T


def hidden(X, share, seed=0):
    return np.random.default_rng(seed).random(X.shape) < share


MISSING = {
    "masked": lambda X, mask: np.ma.array(np.where(mask, 999, X), mask=mask),
    "masked rows": lambda X, mask: list(np.ma.array(X, mask=mask)),
    "nan": lambda X, mask: np.where(mask, np.nan, X),
    "none": lambda X, mask: np.where(mask, None, X).tolist(),
    "objects": lambda X, mask: np.where(mask, pd.NA, X.astype(object)),
    "nullable frame": lambda X, mask: pd.DataFrame(X, dtype="Float64").mask(mask),
    "object frame": lambda X, mask: pd.DataFrame(np.where(mask, pd.NA, X.astype(object))),
    "sparse frame": lambda X, mask: pd.DataFrame(X).mask(mask).astype(pd.SparseDtype(float)),
    "masked blocks": lambda X, mask: da.ma.masked_array(da.from_array(X, (40, -1)), mask),
}


@every_estimator
@pytest.mark.parametrize("form", MISSING)
def test_a_missing_value_is_never_read_as_a_number(make, form):
    X = in_columns(SHEET[:28], 12)
    given, plain = (MISSING[name](X, hidden(X, 0.05)) for name in (form, "nan"))
    with pytest.raises(ValueError, match="nan_euclidean"):
        make().fit(given)
    model = make(metric="nan_euclidean", n_neighbors=4)
    np.testing.assert_allclose(model.fit(given).transform(given), model.fit(plain).transform(plain))
    model.set_params(metric="euclidean").fit(X)
    if form == "masked blocks" and make is not SDEKernel:  # a lazy result spares the other rows
        with pytest.warns(UserWarning, match="nan_euclidean"):
            found = model.transform(given).compute()
        np.testing.assert_array_equal(np.isnan(found[:, 0]), np.isnan(plain).any(axis=1))
    else:
        with pytest.raises(ValueError, match="nan_euclidean"):
            model.transform(given)


@batch_modes
@pytest.mark.parametrize("unmeasured", [0, np.nan, np.inf, np.ma.masked])
@pytest.mark.parametrize("symmetric", [True, False])
def test_unmeasured_distances_point_to_sparse_input(make, unmeasured, symmetric):
    table, pairs = np.ma.array(cdist(SHEET, SHEET)), np.triu(hidden(np.eye(90), 0.02), 1)
    model = make(metric="precomputed").fit(table)
    table[pairs | (pairs.T & symmetric)] = unmeasured
    for call in (model.transform, model.fit):
        with pytest.raises(ValueError, match="sparse matrix"):
            call(table)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("index", [-1, 90])
def test_a_sparse_entry_outside_the_matrix_is_refused(form, index):
    graph = kneighbors_graph(SHEET, 8, mode="distance")
    graph.indices[-1] = index
    with pytest.raises(ValueError, match="index is not from 0 to 89"):
        SDE(metric="precomputed").fit(form((graph.data, graph.indices, graph.indptr), (90, 90)))


def test_true_copies_in_a_table_are_merged():
    X = np.vstack([SHEET, SHEET[:5]])
    embedding = SDE(metric="precomputed").fit_transform(cdist(X, X).round(2))
    np.testing.assert_array_equal(embedding[90:], embedding[:5])


def test_rows_with_gaps_have_the_distances_of_scikit_learn():
    X = MISSING["nan"](cloud(60, 20) + 100, hidden(cloud(60, 20), 0.2))
    points, table = points_from_rows(X, "nan_euclidean"), nan_euclidean_distances(X)
    np.testing.assert_allclose(points.between(*np.indices((60, 60))), table, atol=1e-5)
    np.testing.assert_array_equal(points.nearest(X, 5)[0], np.argsort(table)[:, :5])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("estimator", "n"), [(SDE, 600), (LandmarkSDE, 1200), (IncrementalSDE, 1200)]
)
def test_a_sheet_with_a_tenth_of_its_values_missing(estimator, n):
    X, truth = datasets.make_swiss_roll(n + 200, random_state=0)
    X = MISSING["nan"](wide := in_columns(X, 40), hidden(wide, 0.1))
    model = estimator(metric="nan_euclidean")
    for batch in np.split(X[:n], 3 if estimator is IncrementalSDE else 1):
        getattr(model, "partial_fit", model.fit)(batch)
    assert procrustes_error(truth[:n], model.embedding_) < 0.05
    assert procrustes_error(truth[n:], model.transform(X[n:])) < 0.05
    assert np.median(np.abs(model.inverse_transform(model.transform(X[n:])) - wide[n:])) < 0.05
    assert 0.3 < np.median(model.novelty_pvalue(X[n:])) < 0.7


@every_mode
def test_a_callable_metric_may_take_missing_values(make):
    def shared(a, b):
        return np.sqrt(np.nanmean((a - b) ** 2) * len(a))

    X = MISSING["nan"](wide := in_columns(SHEET[:30], 12), hidden(wide, 0.05))
    table = nan_euclidean_distances(X)
    ours = make(metric=shared, C=100, n_neighbors=4, polish=False).fit(X)
    expected = SDE(metric="precomputed", C=100, n_neighbors=4, polish=False).fit_transform(table)
    assert_same_shape(ours.transform(X), expected, 1e-3)


@every_mode
def test_rows_that_cannot_be_compared_are_refused(make):
    X = cloud(20, 4)
    X[7] = np.nan
    with pytest.raises(ValueError, match="row 7 has no measured value"):
        make(metric="nan_euclidean").fit(X)
    X = cloud(20, 4)
    X[:10, :2] = X[10:, 2:] = np.nan
    with pytest.raises(ValueError, match="no measured column in common"):
        make(metric="nan_euclidean").fit(X)


@every_mode
def test_correlation_is_cosine_on_centred_rows(make):
    X = cloud(80, 9) + 3
    np.testing.assert_allclose(
        make(metric="correlation").fit(X).transform(5 * X - 2),
        make(metric="cosine").fit_transform(X - X.mean(axis=1, keepdims=True)),
        atol=1e-5,
    )


SMOOTH = "euclidean l2 minkowski sqeuclidean cosine correlation nan_euclidean cityblock l1 "
SMOOTH += "manhattan chebyshev canberra braycurtis"
BOOLEAN = "hamming jaccard dice rogerstanimoto russellrao sokalsneath yule"


@pytest.mark.parametrize("metric", [*SMOOTH.split(), *BOOLEAN.split(), "haversine"])
def test_every_named_metric_is_a_length(metric):
    """It is zero between copies, and twice as small a step is twice as short."""
    steps = np.array([0, 10, 20])[:, None]
    if metric in BOOLEAN:
        X = np.abs(np.arange(2000) - 900 - steps) < 400
    else:
        X = 0.5 + np.sin(np.arange(2 if metric == "haversine" else 9) + steps / 1e4) / 3
    none, one, two = points_from_rows(X, metric).between(np.zeros(3, int), np.arange(3))
    assert none < 1e-6 * one
    assert two / one == pytest.approx(2, rel=0.05)


@every_estimator
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, lambda X: da.from_array(X, (8, -1))])
@pytest.mark.parametrize(
    ("metric", "value"), [("cosine", 0), ("correlation", 3), ("nan_euclidean", np.nan)]
)
def test_a_blank_row_is_refused_by_a_fit_and_spoils_no_other_in_a_batch(make, form, metric, value):
    model, X = make(metric=metric).fit(cloud(20)), cloud(20, seed=1)
    X[13] = value
    for call in (model.fit, getattr(model, "partial_fit", model.fit)):
        with pytest.raises(ValueError, match="row 13"):
            call(form(X))
    for name in {"transform", "distance_to_data", "score_samples", "novelty_pvalue"} & {
        *dir(model)
    }:
        with pytest.warns(UserWarning, match="row 13.*NaN"):
            found = np.asarray(getattr(model, name)(form(X)))
        assert np.isnan(found[13]).all()
        expected = getattr(model, name)(np.delete(X, 13, axis=0))
        np.testing.assert_allclose(np.delete(found, 13, axis=0), expected, atol=1e-9)


@pytest.mark.parametrize("make", [*ESTIMATORS.values(), OutlierDetector], ids=[*ESTIMATORS, "odd"])
@pytest.mark.parametrize(
    ("metric", "value"),
    [("euclidean", np.nan), ("cosine", np.nan), ("cityblock", -np.inf), ("nan_euclidean", np.inf)],
)
def test_a_stray_value_spoils_only_its_own_row(make, metric, value):
    model, X = make(metric=metric).fit(cloud(20)), cloud(21, seed=1)
    X[[13, 15], 2] = value
    forms = np.array, sparse.csr_array, pd.DataFrame, lambda X: da.from_array(X, (4, -1))
    for name in {"transform", "distance_to_data", "score_samples", "novelty_pvalue"} & {
        *dir(model)
    }:
        method = getattr(model, name)
        expected = np.insert(method(np.delete(X, [13, 15], axis=0)), [13, 14], np.nan, axis=0)
        for form in forms:
            with pytest.warns(UserWarning, match="row 13.*NaN for that row, and 1 more"):
                np.testing.assert_allclose(np.asarray(method(form(X))), expected, atol=1e-9)
        with pytest.raises(ValueError, match="row 13"):  # they are a tenth of these rows
            method(X[:20])


def test_a_batch_may_be_all_blank_and_a_blank_row_is_no_inlier():
    model = OutlierDetector(metric="cosine").fit(cloud(40))
    with pytest.warns(UserWarning, match="row 0.*2 more"):
        assert model.predict(np.zeros((3, 6))).tolist() == [-1] * 3


@batch_modes
def test_a_new_row_with_no_stored_distance_gets_no_place(make):
    graph = kneighbors_graph(SHEET, 10, mode="distance")
    model, new = make(metric="precomputed").fit(graph), sparse.vstack([graph[:2], 0 * graph[:1]])
    new.eliminate_zeros()
    with pytest.warns(UserWarning, match="row 2 stores no distance"):
        assert np.isnan(model.transform(new)).any(axis=1).tolist() == [False, False, True]


@every_mode
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_the_size_of_a_row_does_not_change_its_direction(make, metric):
    # Directions that form a sheet: the map of a shapeless cloud is loose, and magnifies rounding.
    X = in_columns(np.column_stack([np.random.default_rng(0).random((50, 2)), np.full(50, 3)]), 6)
    model, sizes = make(metric=metric), 10.0 ** np.linspace(-200, 30, 50)[:, None]
    assert_same_shape(model.fit_transform(X * sizes), model.fit_transform(X), 1e-5)


def with_duplicate_entries(X):
    whole = sparse.csr_array(X)
    parts = whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr
    return sparse.csr_array(parts, X.shape)


def with_long_indices(X):
    rows = sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


WIDE = np.pad(SHEET[:25] + 20, ((0, 0), (0, 2100)))


@cache
def dense_answer(make, metric):
    return make(metric=metric, n_neighbors=4).fit(WIDE).transform(WIDE)


@pytest.mark.filterwarnings("ignore::lsde.NonEuclideanWarning")
@every_estimator
@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
@pytest.mark.parametrize(
    "form",
    [
        with_duplicate_entries,
        with_long_indices,
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    ],
)
def test_any_sparse_form_gives_the_dense_answer(make, metric, form):
    X = WIDE
    model, given, expected = make(metric=metric, n_neighbors=4), form(X), dense_answer(make, metric)
    np.testing.assert_allclose(model.fit(given).transform(given), expected, atol=1e-3)
    assert getattr(given, "nnz", 75) == getattr(form(X), "nnz", 75)


def test_rounding_on_the_diagonal_is_forgiven():
    X, truth = datasets.make_s_curve(400, n_noise_features=30, noise=0.01, random_state=0)
    graph = KNeighborsTransformer(n_neighbors=10).fit_transform(X + 1000)
    assert graph.diagonal().max() > 0
    assert procrustes_error(truth, SDE(metric="precomputed").fit_transform(graph)) < 0.1


@batch_modes
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_rounding_below_zero_is_forgiven(make, form):
    table = cdist(X := np.vstack([SHEET, SHEET[:1]]), X)
    rounded, model = form(np.where(table, table, -1e-7)), make(metric="precomputed", n_neighbors=4)
    expected = model.fit_transform(form(np.where(table, table, 1e-300)))
    np.testing.assert_allclose(model.fit_transform(rounded), expected, atol=1e-9)
    np.testing.assert_allclose(model.transform(rounded), expected, atol=1e-9)
    assert neighbor_recall(rounded, X, metric="precomputed") == 1
    assert rounded.min() == -1e-7


@batch_modes
@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (pdist(SHEET), "squareform"),
        (np.triu(cdist(SHEET, SHEET)), r"D \+ D\.T\."),
        (np.tril(cdist(SHEET, SHEET)), r"D \+ D\.T\."),
    ],
)
def test_other_layouts_of_distances_get_their_remedy(make, given, remedy):
    with pytest.raises(ValueError, match=remedy):
        make(metric="precomputed").fit(given)


@every_estimator
@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2020", periods=9),
        pd.date_range("2020", periods=9, tz="UTC"),
        pd.to_timedelta(np.arange(9)),
        pd.period_range("2020", periods=9, freq="D"),
        list("abcdefghi"),
        pd.Categorical(list("abcabcabc")),
    ],
)
def test_a_column_that_holds_no_numbers_is_named(make, column):
    with pytest.raises(ValueError, match=r"\['when'\].*Drop"):
        make().fit(pd.DataFrame({"x": np.arange(9.0), "when": column}))


def test_a_frame_of_mixed_numeric_types():
    X = np.column_stack([np.round(10 * SHEET), SHEET[:, 0] > 0])
    frame = pd.DataFrame(X).astype({0: "Int64", 1: "category", 2: "float32", 3: "bool"})
    np.testing.assert_array_equal(SDE().fit_transform(frame), SDE().fit_transform(X))


@pytest.mark.parametrize("measure", [edge_distortion, neighbor_recall])
@pytest.mark.parametrize(
    "given", [cdist(SHEET, SHEET), kneighbors_graph(SHEET, 12, mode="distance")]
)
def test_measures_do_not_take_distances_for_rows(measure, given):
    with pytest.raises(ValueError, match="metric='precomputed'"):
        measure(given, SHEET[:, :2])
    expected = measure(SHEET, SHEET[:, :2])
    assert measure(given, SHEET[:, :2], metric="precomputed") == pytest.approx(expected)


@every_mode
def test_booleans_raise_no_warning_of_conversion(make):
    X = np.abs(np.arange(300) - np.arange(60, 240, 3)[:, None]) < 50
    with warnings.catch_warnings(action="error"):
        embedding = make(metric="jaccard", C=1e4, random_state=np.random.default_rng(0)).fit(X)
    assert abs(np.corrcoef(embedding.transform(X)[:, 0], np.arange(60))[0, 1]) > 0.99


def test_a_warning_under_timeit():
    with pytest.warns(UserWarning, match="lowered"):
        timeit.timeit("fit(X)", number=1, globals={"fit": SDE(n_neighbors=9).fit, "X": roll(5)})


def test_plots_take_the_keywords_of_matplotlib():
    [dots] = plot.embedding(SHEET, c=SHEET[:, 0], linewidths=2, s=3).collections
    np.testing.assert_array_equal(dots.get_array(), SHEET[:, 0])
    assert dots.get_linewidths() == [2]


def test_a_model_of_sparse_rows_refuses_missing_values():
    X = np.pad(SHEET[:25], ((0, 0), (0, 2100)))
    model, X[0, 0] = SDE(metric="nan_euclidean").fit(sparse.csr_array(X)), np.nan
    with pytest.raises(ValueError, match="fitted on sparse rows"):
        model.transform(X)


def test_a_sparse_frame_may_be_filled_with_missing_values():
    frame = pd.DataFrame(SHEET[:40]).astype(pd.SparseDtype(float, pd.NA))
    np.testing.assert_allclose(SDE().fit_transform(frame), SDE().fit_transform(SHEET[:40]))


def test_empty_sparse_columns_change_nothing_and_cost_nothing():
    rng = np.random.default_rng(0)
    values, rows, columns = (
        rng.random(3600),
        np.arange(120).repeat(30),
        rng.integers(600, size=3600),
    )
    narrow, wide = (
        sparse.csr_array((values, (rows, columns * step)), (120, 600 * step)) for step in (4, 2000)
    )
    model = LandmarkSDE().fit(narrow)
    tracemalloc.start()
    spread = LandmarkSDE().fit(wide)
    placed, peak = spread.transform(2 * wide[:5]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(placed, model.transform(2 * narrow[:5]), atol=1e-6)
    assert peak < 5 * 8 * wide.shape[1]
