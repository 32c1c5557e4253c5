"""The layout's objective, its compiled forces, and what its maps promise."""

import clouds
import numpy as np
import pytest
import shapes
from gauntlet import impurity, spread_error
from measures import Judge
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, cKDTree
from scipy.spatial.distance import cdist
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_mutual_info_score, silhouette_score
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize, scale
from support import cloud, every_mode, feed
from threadpoolctl import threadpool_limits

from lsde import SDE, IncrementalSDE, LandmarkSDE, datasets, stages
from lsde.data.points import EuclideanPoints
from lsde.embed.layout import tree
from lsde.embed.layout.coarsening import cell_neighbors, choose_cell_centres, parents_among
from lsde.embed.layout.levels import lay_out
from lsde.embed.layout.objective import Objective
from lsde.embed.layout.repulsion import Repulsion
from lsde.embed.layout.springs import Springs
from lsde.embed.layout.weights import Weights
from lsde.metrics import global_correlation, procrustes_error
from lsde.neighbors.search import Search
from lsde.runtime.loop_threads import LoopThreads

DIGITS, LABELS = load_digits(return_X_y=True)
every_estimator = pytest.mark.parametrize("estimator", [SDE, LandmarkSDE, IncrementalSDE])


def nearest(X):
    return Search().neighbors(EuclideanPoints(X), 15)


def stated_objective(Y, X, outline, weights, rod_scale):
    """As docs/mathematics.md has it, over all pairs."""
    n, D = len(X), cdist(X, X)
    rank = D.argsort(axis=1).argsort(axis=1)
    listed, closest = (rank >= 1) & (rank <= 15), (rank >= 1) & (rank <= 10)
    P = np.where(listed, rank.clip(1) ** -0.47, 0)
    P = (P + P.T) * n / P.sum() / 2
    P *= np.outer(P.sum(axis=1), P.sum(axis=1)) ** -0.2
    spacing = (D * closest).sum(axis=1) / 10
    spacing, D = spacing / np.median(spacing), D / np.median(spacing)
    u = np.maximum(closest @ spacing / 10, weights.own_spacing * spacing)
    w, squared = (u[:, None] ** 2 + u**2) / 2, cdist(Y, Y, "sqeuclidean")
    attraction = P * np.log(weights.core * w + squared) / 2
    repulsion = w / (w + squared) / weights.crowding / 2
    members = 1.0 * (rank <= 15)
    shared = (members @ members.T * listed).sum(axis=1) / (15 * 16)
    witnessed = 1 / (1 + (0.65 / shared) ** weights.witness_power)
    v = (1.0 * listed + listed.T) / 15 * np.sqrt(np.outer(witnessed, witnessed))
    error, limit = np.sqrt(squared + 0.05 * w) / rod_scale - D, weights.rod_limit
    strain = weights.stiffness * v * limit**2 * np.sqrt(1 + error**2 / (limit**2 * w))
    Y, outline = Y - Y.mean(axis=0), outline - outline.mean(axis=0)
    outline_mismatch = 1 - (Y * outline).sum() ** 2 / (Y**2).sum() / (outline**2).sum()
    return (attraction + repulsion + strain).sum() / 2 + weights.tie * n * outline_mismatch / 4


@pytest.mark.parametrize("width", [1, 2, 3, 7])
@pytest.mark.parametrize("separation", [0, 0.5, 1])
def test_the_gradient_is_that_of_the_stated_objective(width, separation):
    weights = Weights.at(separation, 2)
    X = cloud(48, 8) + 6 * (np.arange(48) // 24)[:, None]
    outline, Y = X[:, :width], 2 * cloud(48, width, seed=1)
    Y -= Y.mean(axis=0)
    objective = Objective(Springs.between(nearest(X), weights), outline, weights, LoopThreads(1))
    objective.repulsion.regroup(single := Y.astype(np.float32))
    found = objective.evaluate(
        single, objective.repulsion(single), weights.crowding, 1.5, None
    ).gradient

    def change(step):
        up, down = (stated_objective(Y + s, X, outline, weights, 1.5) for s in (step, -step))
        return (up - down) / 2e-5

    expected = [change(1e-5 * step.reshape(Y.shape)) for step in np.eye(Y.size)]
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("width", "error"), [(1, 0.03), (2, 0.02), (3, 0.03), (10, 0.3), (40, 0.3)]
)
@pytest.mark.parametrize("n", [2, 17, 3000])
def test_the_fast_repulsion_agrees_with_all_pairs(width, error, n):
    rng = np.random.default_rng(n)
    Y = (20 * rng.normal(size=(n, width)) + 40 * rng.integers(3, size=(n, 1))).astype(np.float32)
    repulsion = Repulsion(units := rng.uniform(0.5, 2, n), width, LoopThreads(2))
    repulsion.regroup(Y)
    pushes = repulsion(Y)
    w = (units[:, None] ** 2 + units**2) / 2
    q = w / (w + cdist(Y, Y, "sqeuclidean")) * ~np.eye(n, dtype=bool)
    expected = (q**2 / w).sum(axis=1)[:, None] * Y - (q**2 / w) @ Y
    assert np.linalg.norm(pushes - expected) < error * np.linalg.norm(expected)


@pytest.mark.parametrize("width", [2, 30])
def test_the_work_for_a_row_hardly_grows_with_their_number(width):
    def sources(n):
        repulsion = Repulsion(np.ones(n), width, LoopThreads(1))
        repulsion.regroup((n**0.5 * cloud(n, width)).astype(np.float32))
        return repulsion._counts.mean()

    assert sources(50_000) <= min(1.6 * sources(5000), tree.CAPACITY)


def test_threads_change_no_digit():
    X = cloud(3500)
    near, maps = nearest(X), []
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            maps.append(lay_out(X[:, :2], near, Weights.at(0.5, 2)))
    np.testing.assert_array_equal(maps[1:], [maps[0]] * 2)


@pytest.fixture(scope="module")
def digits():
    return LandmarkSDE().fit(DIGITS)


@pytest.mark.parametrize("change", ["shuffled", "units", "rounding"])
def test_a_small_change_of_input_is_a_small_change_of_map(digits, change):
    rng, rows = np.random.default_rng(0), np.arange(len(DIGITS))
    rows = rng.permutation(rows) if change == "shuffled" else rows
    X = DIGITS[rows] * (1000 if change == "units" else 1)
    X += rng.normal(0, 1e-15, X.shape) * (change == "rounding")
    assert procrustes_error(digits.embedding_[rows], LandmarkSDE().fit_transform(X)) < 0.1


def test_one_row_fewer_is_a_small_change_of_map(digits):
    errors = [
        procrustes_error(
            np.delete(digits.embedding_, row, 0),
            LandmarkSDE().fit_transform(np.delete(DIGITS, row, 0)),
        )
        for row in (-1, 0, 450, 900, 1350)
    ]
    assert np.mean(errors) < 0.06


@pytest.mark.parametrize("estimator", [LandmarkSDE, IncrementalSDE])
def test_one_more_row(estimator):
    errors = [
        procrustes_error(*(estimator().fit_transform(DIGITS[:m])[:n] for m in (n, n + 1)))
        for n in (600, 700, 800)
    ]
    assert np.mean(errors) < 0.1 and max(errors) < 0.15


def test_separation_trades_lengths_for_gaps(digits):
    models = [LandmarkSDE(separation=0).fit(DIGITS), digits, LandmarkSDE(separation=1).fit(DIGITS)]
    assert np.diff([model.quality_.distortion for model in models]).min() > 0.05
    assert np.diff([silhouette_score(model.embedding_, LABELS) for model in models]).min() > 0.05
    assert digits.quality_.recall > 0.5
    assert digits.quality_.density > 0.6


@every_mode
@pytest.mark.parametrize("value", [-0.1, 1.5, np.nan, "auto", None])
def test_a_separation_out_of_range_is_refused(make, value):
    with pytest.raises(ValueError, match="separation must be a number from 0 to 1"):
        make(separation=value).fit(cloud(30))


@every_estimator
@pytest.mark.parametrize(("noise", "n_components"), [(0.05, 1), (0.35, 2)])
def test_a_sheet_is_never_laid_out(estimator, noise, n_components):
    X, flat = datasets.make_s_curve(700, n_noise_features=20, noise=noise, random_state=0)
    model = estimator(n_components, polish=True, separation=1).fit(X)
    assert not model.laid_out_
    assert procrustes_error(flat[:, :n_components], model.embedding_) < 0.05


@pytest.mark.parametrize("n_components", [1, 3, 5])
def test_any_number_of_columns(n_components):
    model = LandmarkSDE(n_components).fit(DIGITS[:700])
    assert model.laid_out_
    assert model.quality_.recall > 1.2 * model.quality_.pca_recall


@pytest.mark.filterwarnings("ignore::lsde.NonEuclideanWarning")
@pytest.mark.parametrize("form", ["cosine", "cityblock", "table", "graph"])
def test_any_metric(form):
    X = DIGITS[:600]
    given = {"table": cdist(X, X), "graph": kneighbors_graph(X, 15, mode="distance")}.get(form, X)
    model = LandmarkSDE(metric=form if given is X else "precomputed", n_landmarks=100).fit(given)
    assert model.laid_out_
    assert model.quality_.recall > 0.55
    assert np.isfinite(model.transform(given[:5])).all()


def test_a_stream_keeps_its_layout_as_it_grows(digits):
    model = feed(IncrementalSDE(), DIGITS, 6)
    assert model.laid_out_
    assert model.quality_.recall > 0.9 * digits.quality_.recall


def test_one_far_row_leaves_the_others_their_map(digits):
    model = LandmarkSDE().fit(np.vstack([DIGITS, np.full(64, 1e6)]))
    assert model.quality_.recall > 0.95 * digits.quality_.recall
    assert procrustes_error(digits.embedding_, model.embedding_[:-1]) < 0.2
    assert model.embedding_[:-1].std() == pytest.approx(digits.embedding_.std(), rel=0.2)


@pytest.mark.parametrize("estimator", [LandmarkSDE, IncrementalSDE])
def test_a_far_row_leaves_a_curved_surface_its_layout(estimator):
    X = np.random.default_rng(0).normal(size=(1500, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    clean, model = (estimator().fit(rows) for rows in (X, np.vstack([X, [1e6, 0, 0]])))
    assert model.laid_out_
    Y = model.embedding_[:-1]
    assert global_correlation(X, Y) > clean.quality_.global_correlation - 0.1
    assert Y.std() == pytest.approx(clean.embedding_.std(), rel=0.3)


@pytest.mark.parametrize(
    ("seed", "far", "count"), [(2, 1e4, 1), (4, 1e8, 1), (0, 1e4, 3), (1, 1e4, 4), (3, 1e6, 15)]
)
def test_far_rows_are_left_out_of_a_sheets_solve_and_placed_far_away(seed, far, count):
    X, flat = shapes.roll(2000, seed=seed)
    strays = far * np.random.default_rng(seed).normal(size=(count, 3))
    model = LandmarkSDE().fit(Z := np.vstack([X, strays]))
    assert model.certificate_.status == "optimal"
    assert procrustes_error(flat, model.embedding_[:2000]) < 0.01
    gaps = [cdist(rows[2000:], rows[:2000]).min(axis=1) for rows in (Z, model.embedding_)]
    np.testing.assert_allclose(*gaps, rtol=0.01)


@pytest.mark.parametrize(
    ("estimator", "count", "height"),
    [(LandmarkSDE, 1, 500), (LandmarkSDE, 300, 500), (IncrementalSDE, 300, 90)],
)
def test_rows_off_a_sheet_in_a_column_of_their_own_are_not_drawn_on_it(estimator, count, height):
    X = np.pad(shapes.roll(2000)[0], ((0, 0), (0, 1)))
    group = X[0] + [0, 0, 0, height] + 0.05 * np.random.default_rng(0).normal(size=(count, 4))
    Y = estimator().fit_transform(np.vstack([X, group]))
    assert cdist(Y[2000:], Y[:2000]).min() > height / 4


@pytest.mark.parametrize("far", [1e6, 1e9])
def test_a_solve_that_a_far_row_defeats_names_a_remedy_that_works(far):
    X = np.vstack([datasets.make_s_curve(150, random_state=1)[0], [far, 0, 0]])
    with pytest.warns(ConvergenceWarning, match="robust=True"):
        assert np.isfinite(LandmarkSDE().fit_transform(X)).all()
    assert LandmarkSDE(robust=True).fit(X).quality_.recall > 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("far", [1e4, 1e9])
def test_a_few_far_rows_earn_no_certificate_for_a_map_that_loses_the_others(far, count):
    sheet, truth = datasets.make_s_curve(600, random_state=1)
    model = SDE().fit(np.vstack([sheet, far * np.eye(3)[:count]]))
    is_right = procrustes_error(truth, model.embedding_[:600]) < 0.05
    assert is_right or model.certificate_.status != "optimal"


@every_estimator
def test_separate_parts_lie_at_about_their_distances(estimator):
    X, centres = shapes.clusters(240 if estimator is SDE else 800)
    assert spread_error(centres, estimator().fit_transform(X)) < 0.3


def test_the_branches_of_a_tree_stay_apart():
    X, branches = shapes.tree(6000)
    ours, linear = (impurity(branches, m.fit_transform(X)) for m in (LandmarkSDE(), PCA(2)))
    assert ours <= linear


def test_new_rows_fill_their_cluster_and_never_land_between_two():
    rng, labels = np.random.default_rng(0), np.arange(1500) // 500
    centres, widths = rng.normal(0, 10, (3, 10))[labels], np.array([[0.25], [1], [2]])[labels]
    X, new = (centres + widths * rng.normal(size=centres.shape) for _ in range(2))
    model = LandmarkSDE().fit(X)
    for old, placed in zip(np.split(model.embedding_, 3), np.split(model.transform(new), 3)):
        assert np.sqrt(placed.var(axis=0).sum() / old.var(axis=0).sum()) == pytest.approx(
            1, abs=0.2
        )
        assert cdist(placed, old).min(axis=1).max() < old.std(axis=0).max()


def test_the_map_of_a_layout_is_continuous(digits):
    def largest_step(count):
        path = digits.transform(np.linspace(DIGITS[0], DIGITS[1], count))
        return np.linalg.norm(np.diff(path, axis=0), axis=1).max()

    assert largest_step(20_000) < largest_step(2000) / 5


@pytest.mark.parametrize("estimator", [LandmarkSDE, IncrementalSDE])
def test_worn_out_engines_land_outside_the_healthy_ones(estimator, real):
    X, remaining = scale(real("turbofans")["X"].astype(float)), real("turbofans")["remaining"]
    model = estimator().fit(X[remaining > 125][::8])
    hull = Delaunay(model.embedding_)
    assert (hull.find_simplex(model.transform(X[remaining < 10])) >= 0).mean() < 0.05
    assert (hull.find_simplex(model.transform(X[remaining > 125][3::8])) >= 0).mean() > 0.95


@pytest.mark.parametrize(("estimator", "gain"), [(SDE, 0.95), (LandmarkSDE, 0.85)])
def test_more_columns_give_a_better_round_trip(estimator, gain):
    def error(n_components):
        model, new = estimator(n_components).fit(DIGITS[:600]), DIGITS[600:900]
        return np.linalg.norm(model.inverse_transform(model.transform(new)) - new)

    assert error(20) < gain * error(5)


@pytest.mark.parametrize("n", [2000, pytest.param(12_005, marks=pytest.mark.slow)])
def test_one_more_row_brings_no_other_kind_of_map(n):
    X = make_blobs(n + 1, 20, centers=10, random_state=0)[0]
    fewer, more = (LandmarkSDE().fit(X[:count]).quality_.recall for count in (n, n + 1))
    assert more == pytest.approx(fewer, rel=0.15)


@pytest.mark.slow
def test_recall_falls_smoothly_with_the_rows():
    X = make_blobs(34_000, 20, centers=10, random_state=1)[0]
    recalls = [LandmarkSDE().fit(X[:n]).quality_.recall for n in (14_000, 20_000, 28_000, 34_000)]
    ratios = np.divide(recalls[1:], recalls[:-1])
    assert ratios.min() > 0.85 and ratios.max() < 1.06


@pytest.mark.parametrize("make", [clouds.unequal_clusters, clouds.counts, clouds.branches])
@pytest.mark.parametrize("seed", range(2))
def test_a_cloud_has_no_dust_and_an_even_texture(make, seed):
    X = make(4000, seed)[0].astype(float)
    figures = Judge(X)(LandmarkSDE(n_landmarks=60).fit_transform(X))
    assert figures.lost <= 0.005
    assert figures.grain < 0.5


def torn(X, Y):
    """The share of rows outside the largest piece that the map's near neighbours hold together."""
    near = cKDTree(X).query(X, 11)[1]
    lengths = np.linalg.norm(Y[near] - Y[:, None], axis=2)
    rows, ranks = np.nonzero(lengths < 3 * np.median(lengths[:, -1]))
    held = sparse.csr_array((np.ones(len(rows)), (rows, near[rows, ranks])))
    return 1 - np.bincount(connected_components(held, directed=False)[1]).max() / len(X)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", ["bowl", "tangle"])
def test_a_curve_or_a_surface_that_is_laid_out_stays_in_one_piece(shape, seed):
    rng = np.random.default_rng(seed)
    X = normalize(rng.normal(size=(4000, 3)))
    X = X[X[:, 2] < 0.5]
    if shape == "tangle":
        X = np.sin(np.outer(np.linspace(0, 30, 3000), rng.uniform(0.5, 2, 8)))
    Y = stages.layout(stages.neighbors(X), PCA(2).fit_transform(X)).embedding
    assert torn(X, Y) < 0.01


@pytest.mark.parametrize("n_components", [5, 10])
def test_clusters_can_be_found_by_density_in_several_columns(n_components):
    found = HDBSCAN(min_cluster_size=15, copy=True).fit_predict(
        LandmarkSDE(n_components).fit_transform(DIGITS)
    )
    assert (found < 0).mean() < 0.03
    assert adjusted_mutual_info_score(LABELS, found) > 0.86


@pytest.mark.parametrize("seed", range(3))
def test_many_small_parts_keep_their_rows_together_and_apart(seed):
    X, labels = make_blobs(2400, 10, centers=120, center_box=(-30, 30), random_state=seed)
    Y = LandmarkSDE(n_landmarks=60).fit_transform(X)
    assert len(np.unique(Y, axis=0)) == len(Y)
    assert impurity(labels[:, None], Y) < 0.01


@pytest.mark.parametrize("columns", [1, 2, 8])
def test_coarse_neighbours_are_the_cells_most_listed_and_never_cross_a_gap(columns):
    X = np.vstack([cloud(600, columns), cloud(30, columns, 1) + 30])
    near, parts = nearest(X), np.arange(630) >= 600
    parents = parents_among(near, chosen := choose_cell_centres(near, 100))
    cells, links = cell_neighbors(near, chosen, parents), np.zeros((100, 100))
    np.add.at(links, (parents[:, None], parents[near.indices]), np.arange(1, 16) ** -0.5)
    links = (links + links.T) * (1 - np.eye(100))
    listed = np.isfinite(cells.distances)
    found = np.take_along_axis(links, cells.indices, 1) * listed
    np.testing.assert_allclose(found, -np.sort(-links)[:, :15])
    assert (parts[chosen][cells.indices] == parts[chosen, None])[listed].all()
    assert all(len(set(row[known])) == known.sum() for row, known in zip(cells.indices, listed))
    assert np.median(listed.sum(axis=1)) >= 12  # on a line, a cell touches about four
