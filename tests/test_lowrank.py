"""The low-rank solver, and the choice among solvers."""

import signal
import threading
import warnings

import numpy as np
import pytest
from support import Unpolished, assert_optimal, cloud, neighbourhood_edges, roll
from threadpoolctl import threadpool_limits

from lsde import ProblemTooLargeError, SDEKernel, limits
from lsde.runtime import lockstep as team
from lsde.runtime.arrays import squared_edge_lengths
from lsde.sdp import choice, laplacian
from lsde.sdp.problem import Problem, Rods
from lsde.sdp.solvers.base import Stopping
from lsde.sdp.solvers.dense import DenseSolver
from lsde.sdp.solvers.lowrank import lagrangian
from lsde.sdp.solvers.lowrank.solver import LowRankSolver

WIDE = np.random.default_rng(0).normal(size=(330, 25))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tol": 1e-7},
        {"C": np.inf},
        {"C": 10, "loss": "absolute"},
        {"constraints": "inequality"},
        {"C": 10, "loss": "absolute", "constraints": "inequality"},
    ],
    ids=str,
)
def test_it_agrees_with_the_dense_solver_on_a_wide_graph(options):
    low, dense = (
        Unpolished(n_neighbors=4, solver=s, **options).fit(WIDE[:150]) for s in ("lowrank", "dense")
    )
    assert_optimal(low, WIDE[:150])
    assert low.certificate_.objective == pytest.approx(dense.certificate_.objective, 2 * low.tol)


def test_the_rank_grows_to_what_the_optimum_needs():
    X = np.random.default_rng(0).normal(size=(70, 200))
    model = Unpolished(n_neighbors=69, solver="lowrank").fit(X)
    assert np.linalg.matrix_rank(model.kernel(), rtol=1e-3) == 69
    assert model.certificate_.trace == pytest.approx(70 * X.var(axis=0).sum(), rel=1e-4)


@pytest.mark.parametrize("constraints", ["equality", "inequality"])
def test_threads_change_no_digit(constraints, monkeypatch):
    monkeypatch.setattr(team, "_TEAM_ABOVE_BYTES", 0)
    kernels = []
    for threads in (1, 2, 3):
        monkeypatch.setattr("lsde.sdp.solvers.lowrank.solver.available_threads", threads.__int__)
        with threadpool_limits(1):  # in some builds, BLAS's own threads change the proof's rounding
            model = Unpolished(n_neighbors=3, solver="lowrank", constraints=constraints, tol=0.01)
            kernels.append(model.fit(WIDE[:100]).edge_weights_)
    np.testing.assert_array_equal(kernels[1:], [kernels[0]] * 2)


@pytest.mark.parametrize(("above", "unused"), [(0, "splu"), (10**4, "Triangle")])
def test_wide_graphs_go_to_it_and_either_factor_proves_its_bound(above, unused, monkeypatch):
    monkeypatch.setattr("lsde.sdp.solvers.lowrank.solver._DENSE_FACTOR_ABOVE", above)
    monkeypatch.setattr(laplacian, unused, None)
    model = SDEKernel(n_neighbors=4).fit(WIDE).embedder_
    assert model.solver_ == "lowrank"
    assert_optimal(model, WIDE)
    assert Unpolished(n_neighbors=4, tol=0.1).fit(WIDE).n_iter_ < model.n_iter_


def test_sheets_and_small_problems_go_to_the_other_solvers():
    assert Unpolished(n_neighbors=4).fit(roll(600)).solver_ == "patch"
    assert Unpolished(n_neighbors=4).fit(WIDE[:100]).solver_ == "dense"


def test_a_wrong_forecast_costs_little_and_ends_optimal(monkeypatch):
    class Overconfident(LowRankSolver):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.iterations = 1

    calls, iterate = [], lagrangian.Lagrangian.iterate
    monkeypatch.setattr(choice, "LowRankSolver", Overconfident)
    monkeypatch.setattr(lagrangian.Lagrangian, "iterate", lambda *a: calls.append(iterate(*a)))
    model = Unpolished(n_neighbors=4).fit(roll(600))
    assert 3 <= len(calls) < 30
    assert model.solver_ == "patch"
    assert_optimal(model, roll(600))


@pytest.mark.parametrize("seed", range(4))
def test_the_dense_proof_never_overstates(seed):
    edges = Unpolished(n_neighbors=4, tol=0.1).fit(cloud(130)).edges_
    weights = np.random.default_rng(seed).normal(1, 0.4 * seed, len(edges))
    sparse, dense = (
        laplacian.proven_connectivity(130, edges, weights, 1e-9, w) for w in (False, True)
    )
    assert dense == pytest.approx(sparse, rel=1e-8)


@pytest.fixture
def interruptible():
    """A job in a shell's background ignores SIGINT, so a test that waits for one would hang."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_frees_the_team_and_leaves_the_model(monkeypatch, interruptible):
    monkeypatch.setattr(team, "_TEAM_ABOVE_BYTES", 0)
    model, run = (
        Unpolished(n_neighbors=4, solver="lowrank", tol=0.1).fit(WIDE[:40]),
        team.Lockstep.run,
    )
    before = model.embedding_

    def endless(self, work, kernel, steps, *arguments):
        threading.Timer(
            0.05, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]
        ).start()
        run(self, work, kernel, 10**12, *arguments)

    monkeypatch.setattr(team.Lockstep, "run", endless)
    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        model.fit(roll(300))
    np.testing.assert_array_equal(model.embedding_, before)


def test_it_shows_progress_refuses_early_and_announces_a_long_solve(monkeypatch, capsys):
    model = Unpolished(n_neighbors=4, solver="lowrank", verbose=True)
    monkeypatch.setattr("lsde.sdp.solvers.base._EFFORT_A_MINUTE", 1.0)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="may take"):
        model.fit(WIDE[:50])
    assert "gap=" not in capsys.readouterr().err
    monkeypatch.undo()
    model.fit(WIDE[:50])
    assert "gap=" in capsys.readouterr().err
    monkeypatch.setattr(limits, "MEMORY_BYTES", 5e5)
    with pytest.raises(ProblemTooLargeError, match="lowrank solver is predicted"):
        model.fit(WIDE)


@pytest.mark.parametrize("rods", [Rods(), Rods(1e3, shrink_C=0), Rods(np.inf, shrink_C=np.inf)])
def test_the_dense_solver_goes_on_from_an_unfinished_answer(rods):
    X = np.exp(np.random.default_rng(0).normal(size=(120, 8)))
    edges = np.array(sorted(neighbourhood_edges(X, 4)))
    problem = Problem.from_graph(120, edges, squared_edge_lengths(X, edges), rods, True)
    rough = LowRankSolver(120, edges, rods, Stopping(3e-3)).solve(problem, lambda _: False)
    dense = DenseSolver(120, edges, Stopping(1e-4))
    afresh, resumed = (
        dense.solve(problem, lambda _: False),
        dense.resume(problem, lambda _: False, rough),
    )
    assert resumed.certificate.status == "optimal"
    assert resumed.certificate.trace == pytest.approx(afresh.certificate.trace, rel=1e-3)
    assert resumed.n_iter < 0.7 * afresh.n_iter


@pytest.mark.slow
def test_it_finishes_where_a_few_rods_bear_great_loads(real):
    model = Unpolished(solver="lowrank", max_iter=200).fit(real("silhouettes")["X"])
    assert model.certificate_.status == "optimal"
