"""The default graph, the polish, and the measures of quality."""

import clouds
import numpy as np
import pytest
import shapes
from scipy import sparse
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from support import assert_optimal, assert_same_shape, cloud, roll

from lsde import SDE, IncrementalSDE, LandmarkSDE, NonEuclideanWarning, datasets
from lsde.data.point_factory import points_from_input
from lsde.data.projection import project
from lsde.metrics import (
    density_correlation,
    global_correlation,
    local_distortion,
    neighbor_recall,
    procrustes_error,
)

DIGITS, LABELS = load_digits(return_X_y=True)
every_estimator = pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])


def plain_measures(X, Y):
    """Recall, distortion, and the distortion of each row."""
    true, mapped = cdist(X, X), cdist(Y, Y)
    near, found = (np.argsort(table)[:, 1:11] for table in (true, mapped))
    d, f = (np.take_along_axis(table, near, 1) for table in (true, mapped))
    error = f * (f * d).sum() / (f * f).sum() - d
    recall = np.mean([np.isin(a, b) for a, b in zip(near, found)])
    rows = np.linalg.norm(error, axis=1) / np.linalg.norm(d, axis=1)
    return recall, np.linalg.norm(error) / np.linalg.norm(d), rows


def plain_correlations(X, Y):
    """Of density, and of all distances."""
    spacings = (np.sort(cdist(A, A))[:, 1:11].mean(axis=1) for A in (X, Y))
    return spearmanr(*spacings).statistic, spearmanr(pdist(X), pdist(Y)).statistic


def test_the_measures_follow_their_definitions():
    X = cloud(200)
    recall, _, rows = plain_measures(X, X[:, :2])
    for data, metric in ((X, "euclidean"), (cdist(X, X), "precomputed")):
        assert neighbor_recall(data, X[:, :2], metric=metric) == pytest.approx(recall)
        np.testing.assert_allclose(local_distortion(data, 7 * X[:, :2], metric=metric), rows)
        found = [
            f(data, X[:, :2], metric=metric) for f in (density_correlation, global_correlation)
        ]
        np.testing.assert_allclose(found, plain_correlations(X, X[:, :2]))


def test_ties_and_copies_cost_a_true_map_nothing():
    X = np.vstack([np.indices((9, 9)).reshape(2, -1).T, np.zeros((15, 2))])
    assert neighbor_recall(X, X + 1e-6 * cloud(len(X), 2)) == 1
    assert local_distortion(X, 3 * X).max() < 1e-12
    assert density_correlation(X, 0.1 * X) == pytest.approx(1)
    assert global_correlation(X, 0.1 * X) == pytest.approx(1)
    assert density_correlation(X, 0 * X) == global_correlation(X, 0 * X) == 0


@every_estimator
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, "distances"])
def test_quality_measures_the_map_and_pca(estimator, form):
    X = cloud(150)
    if form == "distances" and estimator is not IncrementalSDE:
        model = estimator(metric="precomputed", n_neighbors=4).fit(cdist(X, X))
    else:
        wide = np.pad(X, ((0, 0), (0, 3000 * (form is sparse.csr_array))))
        model = estimator(n_neighbors=4).fit(wide if form == "distances" else form(wide))
    maps = model.embedding_, PCA(2).fit_transform(X)
    expected = [plain_measures(X, Y)[:2] for Y in maps] + [plain_correlations(X, Y) for Y in maps]
    np.testing.assert_allclose(list(model.quality_.values()), np.ravel(expected), atol=3e-3)
    assert (model.quality_.recall, model.n_neighbors_) == (model.quality_["recall"], 4)


@pytest.mark.parametrize(
    ("model", "rows"), [(SDE(polish=True), 400), (LandmarkSDE(), 1500), (IncrementalSDE(), 1500)]
)
def test_a_polished_map_of_digits_beats_pca_and_keeps_its_contracts(model, rows):
    X, y, new = DIGITS[:rows], LABELS[:rows], DIGITS[-290:]
    Y = model.fit_transform(X)
    assert model.quality_.recall > 1.6 * model.quality_.pca_recall
    near = np.argsort(cdist(X, X))[:, 1:11]
    true, mapped = (np.take_along_axis(cdist(A, A), near, 1) for A in (X, Y))
    slack = 0.05 if isinstance(model, IncrementalSDE) else 0.02  # a stream's layout keeps its size
    assert (true * mapped).sum() / (mapped**2).sum() == pytest.approx(1, abs=slack)
    np.testing.assert_allclose(model.transform(X + 1e-9), Y, atol=1e-5)
    np.testing.assert_allclose(model.inverse_transform(Y[:50]), X[:50], atol=1e-5)
    assert KNeighborsClassifier().fit(Y, y).score(model.transform(new), LABELS[-290:]) > 0.78
    assert_optimal(model, X)


def test_the_polish_leaves_the_kernel_alone_and_can_be_turned_off():
    X = DIGITS[:200]
    plain, polished = SDE(polish=False).fit(X), SDE().fit(X)
    np.testing.assert_allclose(polished.kernel(), plain.kernel(), atol=1e-6)
    assert (plain.laid_out_, polished.laid_out_) == (False, True)
    assert polished.quality_.recall > plain.quality_.recall + 0.05
    np.testing.assert_allclose(
        LandmarkSDE(polish=False).fit_transform(X), plain.embedding_, atol=1e-6
    )


def test_the_polish_leaves_the_outliers_rows_of_the_kernel_alone():
    X = np.vstack([DIGITS[:150], 3 * DIGITS[150:152]])
    plain, polished = (SDE(n_neighbors=3, robust=True, polish=on).fit(X) for on in (False, True))
    assert not plain.inlier_mask_.all()
    np.testing.assert_array_equal(polished.kernel(), plain.kernel())


CLOUDS = {
    "blobs": make_blobs(600, 20, centers=4, random_state=0)[0],
    "two wide axes": cloud(600, 20) * [6, 4, *[1] * 18],
    "counts": clouds.counts(600)[0],
}


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("blobs", LandmarkSDE(n_landmarks=60)),
        ("two wide axes", LandmarkSDE()),
        ("counts", IncrementalSDE(n_landmarks=40)),
    ],
)
def test_a_cloud_is_laid_out_and_more_columns_keep_more_neighbours(name, model):
    models = [clone(model).set_params(n_components=w).fit(CLOUDS[name]) for w in (2, 4, 6, 16)]
    assert all(model.laid_out_ for model in models)
    assert (np.diff([model.quality_.recall for model in models]) > 0).all()


def test_columns_that_hold_a_cloud_whole_give_its_true_scale():
    for width in 4, 16:
        model = LandmarkSDE(width).fit(X := cloud(150, 4))
        assert not model.laid_out_
        assert procrustes_error(X, model.embedding_) < 0.05


@pytest.mark.parametrize("make", [shapes.ell, shapes.comb])
def test_an_exact_solve_is_flattened_when_most_rows_are_only_tied(make):
    X, flat = make(4000)
    assert procrustes_error(flat, SDE().fit_transform(X)) < 0.01


@every_estimator
def test_the_polish_does_not_curl_a_loop(estimator):
    X, circle = shapes.loop(600, harmonics=12)
    assert procrustes_error(circle, estimator(n_neighbors=4).fit_transform(X)) < 0.05


@pytest.mark.parametrize("columns", [1, 3, 40])
def test_principal_axes_lengthen_no_distance_and_need_only_distances(columns):
    X, some = cloud(300, columns), np.arange(200)
    forms = (X, "euclidean"), (sparse.csr_array(X), "euclidean"), (cdist(X, X), "precomputed")
    first, *others = (pdist(project(points_from_input(*f), some, 10, 1e-10)) for f in forms)
    np.testing.assert_allclose(others, [first, first], atol=1e-6)
    assert (first <= pdist(X) + 1e-9).all()
    best = pdist(PCA(min(columns, 10)).fit_transform(X))
    assert np.linalg.norm(first) / np.linalg.norm(best) > (0.999 if columns <= 10 else 0.9)


@pytest.mark.parametrize("n", [250, 350, 500])
@pytest.mark.slow
def test_the_polish_does_not_blur_a_sheet(n):
    X, truth = datasets.make_swiss_roll(n, random_state=n)
    plain, polished = (SDE(polish=on).fit_transform(X) for on in (False, True))
    assert procrustes_error(truth, polished) < procrustes_error(truth, plain) + 0.003


def test_a_ring_of_clumps_closes():
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False).repeat(7)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    model = SDE().fit(np.pad(ring, ((0, 0), (0, 6))) + 0.012 * cloud(280, 8))
    assert procrustes_error(ring, model.embedding_) < 0.1


@pytest.mark.parametrize("X", [cloud(90), roll(90)])
def test_the_graph_ignores_the_solver(X):
    np.testing.assert_array_equal(SDE().fit(X).edges_, SDE(solver="lowrank").fit(X).edges_)


@every_estimator
@pytest.mark.parametrize("copies", [3, 6])
def test_near_copies_count_as_one_point(estimator, copies):
    X, truth = datasets.make_s_curve(300, random_state=0)
    rows = X.repeat(copies, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (300 * copies, 3))
    # So few rows would be solved exactly, unless landmarks are asked for.
    same_way = SDE() if estimator is SDE else estimator(n_landmarks=125)
    alone = procrustes_error(truth, same_way.fit_transform(X))
    error = procrustes_error(truth.repeat(copies, axis=0), estimator().fit_transform(rows))
    assert error < alone + 0.003 < 0.025


@every_estimator
def test_flat_data_comes_back_as_itself(estimator):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 10, 600), rng.integers(5, size=600)])
    assert_same_shape(estimator().fit_transform(X), X, 0.01)


@every_estimator
def test_half_the_rows_in_one_spot(estimator):
    X, truth = datasets.make_s_curve(400, random_state=0)
    rows = np.vstack([X, X[7] + 1e-3 * np.random.default_rng(0).random((400, 3))])
    model = estimator().fit(rows)
    assert model.certificate_.status == "optimal"
    assert procrustes_error(truth, model.embedding_[:400]) < 0.03


@pytest.mark.parametrize("seed", [0, 1, pytest.param(2, marks=pytest.mark.slow)])
def test_noisy_ranges_give_the_true_size_and_polish_to_least_squares(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((150, 2)) * [20, 10]
    i, j = np.nonzero(np.triu(cdist(truth, truth) < 3.5, 1))
    ranges = cdist(truth, truth)[i, j] * rng.normal(1, 0.05, len(i))
    graph = sparse.csr_array((ranges, (i, j)), shape=(150, 150))
    with pytest.warns(NonEuclideanWarning):
        plain, polished = (
            SDE(metric="precomputed", polish=on).fit_transform(graph) for on in (False, True)
        )

    def residuals(flat):
        return np.linalg.norm(flat.reshape(-1, 2)[i] - flat.reshape(-1, 2)[j], axis=1) - ranges

    best = least_squares(residuals, truth.ravel(), max_nfev=5).x.reshape(-1, 2)
    for Y in (plain, polished):
        assert np.sqrt(Y.var(axis=0).sum() / truth.var(axis=0).sum()) == pytest.approx(1, abs=0.05)
    assert procrustes_error(truth, polished) < 1.2 * procrustes_error(truth, best)


@pytest.mark.parametrize("noise", [0.002, 0.01, 0.1])
def test_the_slack_follows_the_noise_in_the_ranges(noise):
    truth = (rng := np.random.default_rng(3)).random((100, 2)) * 12
    i, j = np.nonzero(np.triu(cdist(truth, truth) < 3.5, 1))
    ranges = cdist(truth, truth)[i, j] * rng.normal(1, noise, len(i))
    with pytest.warns(NonEuclideanWarning):
        model = SDE(metric="precomputed").fit(sparse.csr_array((ranges, (i, j)), (100, 100)))
    assert 1 < model.certificate_.C * noise < 10
    assert procrustes_error(truth, model.embedding_) < noise


def test_far_clusters_each_get_anchors():
    X = np.vstack([cloud(400, 3, seed) + 40 * seed for seed in range(3)])
    assert np.bincount(LandmarkSDE().fit(X).anchor_indices_ // 400).min() > 200


def test_the_corridor_closes(real):
    """Two laps of a loop. Signal strength does not give its true shape, only its order."""
    position, Y = real("uw_wifi")["position"], SDE().fit_transform(real("uw_wifi")["X"])

    def turns(points):
        z = (points - (points.max(axis=0) + points.min(axis=0)) / 2) @ [1, 1j]
        assert np.abs(z).min() > 0.15 * np.abs(z).mean()  # the middle is empty
        return abs(np.angle(z[1:] / z[:-1]).sum()) / (2 * np.pi)

    assert turns(Y) == pytest.approx(turns(position), abs=0.2)
    revisited = (pdist(position) < 1) & (pdist(np.arange(len(Y))[:, None]) > 100)
    assert np.median(pdist(Y)[revisited]) < 0.2 * np.median(pdist(Y))


@pytest.mark.parametrize(("name", "isomap"), [("oil_flow", 0.5), ("coil20", 0.46)])
def test_data_in_many_parts_keeps_more_neighbours_than_under_isomap(real, name, isomap):
    assert LandmarkSDE().fit(real(name)["X"]).quality_.recall > 1.25 * isomap


@pytest.mark.parametrize(("n", "harmonics"), [(72, 4), (300, 12)])
@pytest.mark.parametrize("seed", range(4))
def test_a_loop_with_sharp_turns_stays_closed(n, harmonics, seed):
    X, circle = shapes.loop(n, seed, harmonics=harmonics)
    assert procrustes_error(circle, LandmarkSDE().fit_transform(X)) < 0.12


@pytest.mark.parametrize("number", [1, 2, 4, 7, 8])
def test_a_turning_object_is_a_loop(real, number):
    data = real("coil20")
    Y = LandmarkSDE().fit_transform(data["X"][data["y"] == number])
    steps = np.linalg.norm(Y - np.roll(Y, 1, axis=0), axis=1)
    assert steps.max() < 0.1 * steps.sum()


@pytest.mark.parametrize(("name", "bound"), [("embryo", 0.35), ("wifi", 0.38), ("sea", 0.35)])
def test_real_measurements_give_their_true_map(real, name, bound):
    data = real(f"geometry/{name}")
    assert procrustes_error(data["truth"], LandmarkSDE().fit_transform(data["X"])) < bound
