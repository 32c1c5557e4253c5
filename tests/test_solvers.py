"""Known optima, agreement among the solvers, and the certificate."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
import shapes
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from support import (
    Unpolished,
    assert_certificate_is_true,
    assert_optimal,
    cloud,
    neighbourhood_edges,
    roll,
    second_eigenvalue,
    unit_graph,
)
from threadpoolctl import threadpool_limits

from lsde import SDE, datasets
from lsde.metrics import procrustes_error
from lsde.sdp import cholesky
from lsde.sdp.laplacian import connectivity, proven_connectivity
from lsde.sdp.solvers import interior_point, schur

SOLVERS = "patch", "dense", "lowrank", "scs"
CUBE = [(i, j) for i, j in combinations(range(16), 2) if (i ^ j).bit_count() == 1]
KNOWN = {
    "pair": (2, [(0, 1)], 1 / 2),
    "path": (12, [(i, i + 1) for i in range(11)], 12 * 143 / 12),
    "cycle": (15, [(i, (i + 1) % 15) for i in range(15)], 15 / (4 * np.sin(np.pi / 15) ** 2)),
    "cube": (16, CUBE, 4 * 2**2),
    "star": (9, [(0, i) for i in range(1, 9)], 8),
}
VARIANTS = [
    {"C": C, "loss": loss, "constraints": constraints}
    for C, loss in [(1e6, "squared"), (5, "squared"), (3, "absolute"), (np.inf, "squared")]
    for constraints in ("equality", "inequality")
]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("constraints", ["equality", "inequality"])
@pytest.mark.parametrize("shape", KNOWN)
def test_closed_form_optima(shape, constraints, solver):
    n, edges, trace = KNOWN[shape]
    model = Unpolished(metric="precomputed", C=np.inf, solver=solver, constraints=constraints)
    assert model.fit(unit_graph(n, edges)).certificate_.trace == pytest.approx(trace, rel=3e-4)
    assert model.certificate_.upper_bound >= trace * (1 - 1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_complete_graph_gives_pca(solver):
    X = cloud(10, 12)
    embedding = Unpolished(n_neighbors=9, solver=solver).fit_transform(X)
    np.testing.assert_allclose(np.abs(embedding), np.abs(PCA(2).fit_transform(X)), atol=2e-3)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_solvers_agree_and_tell_the_truth(variant):
    X = cloud(30, 8)
    models = [Unpolished(n_neighbors=3, solver=solver, **variant).fit(X) for solver in SOLVERS]
    for model, solver in zip(models, SOLVERS):
        assert (model.solver_, model.certificate_.status) == (solver, "optimal")
        assert model.certificate_.objective == pytest.approx(models[0].certificate_.objective, 3e-4)
        assert_certificate_is_true(model, X)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_deep_patch_tree_on_two_threads_tells_the_truth(variant):
    X = datasets.make_swiss_roll(350, n_noise_features=20, noise=0.1, random_state=0)[0]
    with threadpool_limits(2):
        model = Unpolished(n_neighbors=4, solver="patch", **variant).fit(X)
    assert_certificate_is_true(model, X)


def test_thread_count_does_not_change_the_patch_solver():
    kernels = []
    for threads in (1, 2, 5):
        with threadpool_limits(threads):
            kernels.append(Unpolished(n_neighbors=4, solver="patch").fit(roll(400)).embedding_)
    np.testing.assert_allclose(kernels[1:], [kernels[0]] * 2, atol=1e-9)


@pytest.mark.parametrize("X", [cloud(60, 20), roll(80)], ids=["well posed", "degenerate"])
def test_single_precision_reaches_the_same_optimum(X, monkeypatch):
    double = Unpolished(n_neighbors=5, solver="dense", tol=1e-6).fit(X)
    monkeypatch.setattr(schur, "_SINGLE_ABOVE", 0)
    single = Unpolished(n_neighbors=5, solver="dense", tol=1e-6).fit(X)
    assert single.certificate_.objective == pytest.approx(double.certificate_.objective, rel=2e-6)
    assert_certificate_is_true(single, X)


@pytest.mark.parametrize("solver", ["patch", "dense"])
@pytest.mark.parametrize(
    ("X", "k"),
    [(roll(30), 5), (roll(50), 5), (roll(100), 5), (np.mgrid[:6, :6].reshape(2, -1).T * 1.0, 8)],
)
def test_dependent_constraints_converge(X, k, solver):
    model = Unpolished(n_neighbors=k, solver=solver).fit(X)
    assert_optimal(model, X)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("max_iter", [1, 5])
def test_a_short_solve_warns_and_says_so(solver, max_iter):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = Unpolished(n_neighbors=5, solver=solver, max_iter=max_iter).fit(roll(100))
    assert model.certificate_.status == "max_iter"
    assert np.isfinite(model.embedding_).all()
    assert_certificate_is_true(model, roll(100))


@pytest.mark.parametrize("solver", ["patch", "dense", "lowrank"])
def test_an_unreachable_tolerance_returns_the_best_point(solver):
    with pytest.warns(ConvergenceWarning, match="stalled.*Double precision.*raise tol"):
        model = Unpolished(n_neighbors=4, solver=solver, tol=1e-15).fit(cloud(40))
    assert model.certificate_.gap < 1e-5


@pytest.mark.parametrize("solver", SOLVERS)
def test_unbounded_absolute_loss_names_a_stiffness_that_works(solver):
    X = cloud(25)
    with pytest.raises(ValueError, match="unbounded") as caught:
        Unpolished(n_neighbors=3, loss="absolute", C=0.1, solver=solver).fit(X)
    enough = float(str(caught.value).split("at least ")[1].split(",")[0])
    assert_certificate_is_true(
        Unpolished(n_neighbors=3, loss="absolute", C=enough, solver=solver).fit(X), X
    )
    with pytest.raises(ValueError, match="unbounded"):
        Unpolished(n_neighbors=3, loss="absolute", C=0.95 * enough, solver=solver).fit(X)


def test_absolute_loss_bends_few_rods_and_squared_loss_all():
    bent = [
        np.mean(
            np.abs(Unpolished(n_neighbors=3, C=4, loss=loss).fit(cloud(60)).edge_strain_) > 0.01
        )
        for loss in ("absolute", "squared")
    ]
    assert bent[0] < 0.4 < 0.7 < bent[1]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_the_eigenvalue_proof_never_overstates(seed, scale):
    rng, edges = np.random.default_rng(seed), np.array(sorted(neighbourhood_edges(cloud(130), 4)))
    weights = scale * rng.normal(1, 0.2 * seed, len(edges))
    truth = second_eigenvalue(130, edges, weights)
    assert proven_connectivity(130, edges, weights, 5e-7) == pytest.approx(max(truth, 0), rel=2e-6)
    assert proven_connectivity(130, edges, weights, 5e-7) <= max(truth, 0) * (1 + 1e-10)
    positive = np.abs(weights)
    assert connectivity(130, edges, positive) == pytest.approx(
        second_eigenvalue(130, edges, positive)
    )


def test_the_spectrum_finds_repeated_eigenvalues():
    edges = [(i, i ^ (1 << bit)) for i in range(256) for bit in range(8)]
    model = Unpolished(metric="precomputed", solver="dense").fit(unit_graph(256, edges))
    np.testing.assert_allclose(model.eigenvalues_[:8], 64, rtol=1e-3)
    assert model.eigenvalues_[8] < 0.01
    assert model.intrinsic_dimension_ == 8


def test_the_embedding_is_kernel_pca_of_the_kernel():
    model = Unpolished(4, n_neighbors=4, solver="patch").fit(cloud(200, 4))
    values, vectors = np.linalg.eigh(model.kernel())
    np.testing.assert_allclose(model.eigenvalues_, values[::-1][:10], atol=1e-8 * values[-1])
    np.testing.assert_allclose(
        pdist(model.embedding_), pdist(vectors[:, -4:] * values[-4:] ** 0.5), atol=1e-6
    )


def peak_bytes(model, X):
    model.fit(X[:300])
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def chain(n):
    along = np.arange(n) / 20
    return np.column_stack([np.cos(along), np.sin(along), along / 5]) + 0.002 * cloud(n, 3)


def test_the_patch_path_forms_no_square_array():
    model = Unpolished(n_neighbors=4, solver="patch")
    assert peak_bytes(model, chain(5000)) < 8 * 5000**2 / 4
    assert model.intrinsic_dimension_ == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scs_needs_memory_of_order_n_squared():
    assert (
        peak_bytes(Unpolished(n_neighbors=4, solver="scs", max_iter=3), roll(300)) < 1500 * 300**2
    )


@pytest.mark.parametrize("solver", ["patch", "dense"])
def test_an_interrupt_reaches_the_caller(solver, monkeypatch):
    model = Unpolished(solver=solver).fit(roll(40))
    before = model.embedding_

    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(interior_point, "_predict_and_correct", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(cloud(100))
    np.testing.assert_array_equal(model.embedding_, before)
    assert model.n_features_in_ == 3


@pytest.mark.parametrize("options", [{"C": np.inf}, {"C": 1e4, "loss": "absolute"}], ids=str)
def test_nearly_rigid_rods_converge_on_noise_free_data(options):
    X = datasets.make_swiss_roll(300, random_state=0)[0]
    assert_optimal(Unpolished(**options).fit(X), X)


@pytest.mark.parametrize("seed", [312, 332, 368, 402])
def test_weights_that_differ_by_many_orders_are_still_proven(seed):
    """The rods along a straight branch bear weights of 1e8, and those at its tip nearly none."""
    X = shapes.tree(1500, seed)[0]
    model = Unpolished().fit(X)
    assert model.certificate_.status == "optimal"
    if seed == 312:  # the proof by dense algebra takes far longer than the solve
        assert_optimal(model, X)


@pytest.mark.parametrize("seed", range(3))
def test_absolute_loss_lets_a_few_rods_give_way_by_default(seed):
    X, truth = datasets.make_swiss_roll(400, n_noise_features=5, random_state=seed)
    model = SDE(loss="absolute").fit(X)
    assert 0 < np.mean(np.abs(model.edge_strain_) > 1e-3) < 0.05
    assert procrustes_error(truth, model.embedding_) < 0.05


@pytest.mark.parametrize("seed", range(2, 5))
def test_absolute_loss_converges_with_stiff_rods(seed):
    X = shapes.roll(600, seed=seed)[0]
    assert_optimal(Unpolished(C=1e6, loss="absolute").fit(X), X)


@pytest.mark.parametrize("seed", range(5))
def test_distant_clusters_converge(seed):
    X = np.random.default_rng(seed).normal(size=(30, 3)) + np.repeat([[0], [60]], 15, axis=0)
    assert_optimal(Unpolished(n_neighbors=4).fit(X), X)


@pytest.mark.parametrize("n", [1, 13, 14, 30])
def test_the_factorisation_in_panels(n, monkeypatch):
    monkeypatch.setattr(cholesky, "_PANEL_COLUMNS", 7)
    matrix, loads = cloud(n, 40) @ cloud(n, 40).T, cloud(n, 3, seed=1)
    triangle = cholesky.Triangle.of_sparse(sparse.csc_array(matrix), 2.0)
    assert triangle.factor()
    np.testing.assert_allclose(triangle.solve(loads), np.linalg.solve(matrix + 2, loads))
    np.testing.assert_allclose(triangle.solve(loads[:, 0]), triangle.solve(loads)[:, 0])
    shifted = matrix - 1.001 * np.linalg.eigvalsh(matrix)[0] * np.eye(n)
    assert not cholesky.Triangle.of_sparse(sparse.csc_array(shifted)).factor()
    assert_optimal(Unpolished(n_neighbors=3, solver="dense").fit(cloud(n + 4)), cloud(n + 4))


@pytest.mark.parametrize("solver", ["patch", "dense"])
def test_repeated_correctors_reach_the_same_optimum_in_fewer_iterations(solver, monkeypatch):
    """Without noise, rigid rods leave no interior, and rounding decides their iterations."""
    X, certificates, iterations = np.hstack([roll(90), 0.1 * cloud(90, 3)]), [], []
    for costly in np.inf, 0:
        monkeypatch.setattr(interior_point, "_COSTLY", costly)
        models = [Unpolished(n_neighbors=4, solver=solver, **rods).fit(X) for rods in VARIANTS]
        certificates.append([model.certificate_ for model in models])
        iterations.append(sum(model.n_iter_ for model in models))
    for once, often in zip(*certificates):
        assert once.status == often.status == "optimal"
        assert often.trace == pytest.approx(once.trace, rel=1e-2)
        assert often.upper_bound == pytest.approx(once.upper_bound, rel=3e-4)
    assert iterations[1] < 0.9 * iterations[0]


def test_fronts_that_are_wide_enough_for_blas_agree_with_the_dense_solver():
    X = cloud(70, 12)
    patch, dense = (
        Unpolished(n_neighbors=6, solver=solver).fit(X) for solver in ("patch", "dense")
    )
    assert_optimal(patch, X)
    assert patch.certificate_.trace == pytest.approx(dense.certificate_.trace, rel=2e-4)
