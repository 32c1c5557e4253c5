"""The certificate describes the kernel that is returned, whatever the solver says of itself."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import ArpackNoConvergence
from sklearn.exceptions import ConvergenceWarning
from support import MODES, Unpolished, assert_certificate_is_true, assert_optimal, cloud, roll

from lsde import datasets, limits
from lsde.runtime import eigen
from lsde.sdp.laplacian import connectivity
from lsde.sdp.solvers import dense


def fit_and_check(model, X):
    """The certificate is true, and a warning comes exactly when it falls short."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X)
    warned = any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    assert warned == (model.certificate_.status != "optimal")
    assert_certificate_is_true(model, X)
    return model.certificate_


@pytest.mark.parametrize("solver", ["patch", "dense", "lowrank"])
@pytest.mark.parametrize("mode", MODES)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(6, 70),
    columns=st.integers(1, 8),
    k=st.integers(1, 5),
    C=st.sampled_from([20, 1e3, 1e6, 1e12, np.inf]),
    loss=st.sampled_from(["squared", "absolute"]),
    constraints=st.sampled_from(["equality", "inequality"]),
    max_iter=st.sampled_from([3, 8, 150]),
)
def test_small_problems(mode, solver, seed, n, columns, k, **parameters):
    fit_and_check(
        MODES[mode](n_neighbors=k, solver=solver, polish=False, **parameters),
        cloud(n, columns, seed),
    )


@pytest.mark.parametrize("noise_columns", [0, 5])
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([150, 250, 400]),
    C=st.sampled_from([10, 1e3, 1e6, 1e9, 1e12, np.inf]),
    loss=st.sampled_from(["squared", "absolute"]),
    constraints=st.sampled_from(["equality", "inequality"]),
)
def test_deep_trees(noise_columns, seed, n, **rods):
    X = datasets.make_swiss_roll(n, n_noise_features=noise_columns, random_state=seed)[0]
    certificate = fit_and_check(Unpolished(n_neighbors=4, solver="patch", **rods), X)
    # Only rods that are rigid, or nearly so, may stall.
    assert certificate.status == "optimal" or rods["C"] > (
        1e3 if rods["loss"] == "absolute" else 1e6
    )


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (500, {"C": 1e6, "loss": "absolute"}),
        (500, {"C": 1e12}),
        (300, {"C": 1e4, "loss": "absolute"}),
    ],
    ids=str,
)
def test_the_completion_is_accurate_enough_for_very_stiff_rods(n, options):
    X = datasets.make_swiss_roll(n, random_state=0)[0]
    assert_optimal(Unpolished(n_neighbors=5, **options).fit(X), X)


@pytest.mark.parametrize("solver", ["patch", "dense"])
@pytest.mark.parametrize("tol", [1e-7, 1e-8])
def test_fine_tolerances_are_met(solver, tol):
    model = Unpolished(n_neighbors=4, C=100, tol=tol, solver=solver).fit(roll(200))
    assert_optimal(model, roll(200))


def test_a_failure_of_arpack_only_slows_the_dense_solver(monkeypatch):
    def fail(*arguments, **options):
        raise ArpackNoConvergence("no convergence", [], [])

    monkeypatch.setattr(dense, "eigsh", fail)
    assert_optimal(Unpolished(n_neighbors=3, solver="dense").fit(roll(160)), roll(160))


def test_one_time_limit_covers_all_the_runs_of_scs(monkeypatch):
    monkeypatch.setattr(limits, "SCS_SECONDS", 0)
    with pytest.warns(ConvergenceWarning, match="SCS_SECONDS"):
        model = Unpolished(n_neighbors=4, solver="scs").fit(roll(60))
    assert (model.certificate_.status, len(model.convergence_["gap"])) == ("max_iter", 1)
    assert_certificate_is_true(model, roll(60))


def test_the_eigenvectors_restart_until_they_converge_or_warn(monkeypatch):
    X, model = cloud(200, 10), Unpolished(n_neighbors=3, solver="patch")
    expected = model.fit_transform(X)
    monkeypatch.setattr(eigen, "_BASIS_BLOCKS", 3)
    np.testing.assert_allclose(model.fit_transform(X), expected, atol=1e-7)
    monkeypatch.setattr(eigen, "_RESTARTS", 1)
    with pytest.warns(ConvergenceWarning, match="eigenvectors"):
        model.fit(X)


@pytest.mark.parametrize(("n", "wide"), [(30, False), (150, False), (150, True)])
@pytest.mark.parametrize("loose", [0, -1])
def test_connectivity_sees_a_point_that_hangs_by_a_thread(n, wide, loose):
    """Its weight is lost in its neighbour's degree. Lambda_2 is then that of the one edge."""
    edges, weights = np.column_stack([np.arange(n - 1), np.arange(1, n)]), np.ones(n - 1)
    weights[loose] = 1e-18
    assert connectivity(n, edges, weights, wide) * 1e18 == pytest.approx(n / (n - 1), rel=1e-6)
