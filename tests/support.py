"""Data and independent checks that the tests share."""

import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_swiss_roll

from lsde import SDE, IncrementalSDE, LandmarkSDE

# Few landmarks, so that small inputs take the landmark path too.
MODES = {
    "exact": SDE,
    "landmark": lambda **parameters: LandmarkSDE(**{"n_landmarks": 40, **parameters}),
    "incremental": lambda **parameters: IncrementalSDE(**{"n_landmarks": 40, **parameters}),
}
# For tests of the solve alone, which would spend most of their time on a map that they never read.
Unpolished = partial(SDE, polish=False)
every_mode = pytest.mark.parametrize("make", MODES.values(), ids=MODES)
batch_modes = pytest.mark.parametrize("make", list(MODES.values())[:2], ids=list(MODES)[:2])


def roll(n, seed=0):
    return make_swiss_roll(n, random_state=seed)[0]


def roll_truth(n, seed=0):
    X, t = make_swiss_roll(n, random_state=seed)
    return np.column_stack([(t * np.hypot(1, t) + np.arcsinh(t)) / 2, X[:, 1]])


def cloud(n, columns=6, seed=0):
    return np.random.default_rng(seed).normal(size=(n, columns)) * np.linspace(2, 0.5, columns)


def feed(model, X, batches):
    for batch in np.array_split(X, batches):
        model.partial_fit(batch)
    return model


def unit_graph(n, edges):
    return sparse.csr_array((np.ones(len(edges)), tuple(np.transpose(edges))), shape=(n, n))


def neighbourhood_edges(X, k):
    cliques = np.argsort(cdist(X, X), axis=1, kind="stable")[:, : k + 1]
    return {pair for clique in np.sort(cliques).tolist() for pair in combinations(clique, 2)}


def second_eigenvalue(n, edges, weights):
    """The least eigenvalue of L(w) away from the constant vector, by dense algebra."""
    incidence = np.eye(n)[edges[:, 0]] - np.eye(n)[edges[:, 1]]
    basis = np.linalg.svd(np.ones((1, n)))[2][1:]
    return np.linalg.eigvalsh(basis @ (incidence.T * weights) @ incidence @ basis.T)[0]


def assert_certificate_is_true(model, X):
    """Derive every figure again from X, kernel() and edge_weights_, with plain numpy."""
    claim, w = model.certificate_, model.edge_weights_
    rows = getattr(model, "landmark_indices_", np.unique(model.edges_))
    number = np.zeros(len(X), int)
    number[rows] = np.arange(len(rows))
    K, edges, n = model.kernel(), number[model.edges_], len(rows)
    K = K[np.ix_(rows, rows)] if isinstance(model, SDE) else K
    (i, j), trace = edges.T, np.trace(K)
    assert np.linalg.eigvalsh(K)[0] > -1e-12 * trace
    assert np.abs(K.sum(axis=0)).max() < 1e-11 * trace
    d = ((X[rows[i]] - X[rows[j]]) ** 2).sum(axis=1)
    excess = K[i, i] + K[j, j] - 2 * K[i, j] - d
    h = np.array([d[(edges == v).any(axis=1)].mean() for v in range(n)])[edges].mean(axis=1)
    shortest = sorted((d[(edges == v).any(axis=1)].min() for v in range(n)), reverse=True)
    h = h.clip(min(d.mean(), shortest[5] if n > 5 else 0) / 1000)
    last_digits = 2e-14 * K.diagonal().max()
    assert np.abs(model.edge_strain_ * h - excess).max() < 20 * last_digits
    C = {"squared": 1e6, "absolute": 10}[model.loss] if model.C == "auto" else model.C
    s = C / (second_eigenvalue(n, edges, d.clip(h / 100) / h**2) * h**2)
    if model.constraints == "inequality":
        assert w.min() >= 0
        excess = excess.clip(0)
    # Where the penalty is made of rounding, two ways to round agree only on its size.
    doubt = 1e-6 * trace
    if np.isinf(C):
        penalty, bound = 0, d @ w
    elif model.loss == "absolute":
        assert (np.abs(w) <= s * h * (1 + 1e-7)).all()
        penalty, bound = (s * h) @ np.abs(excess), d @ w
        doubt += (s * h).sum() * 1e-16 * K.diagonal().mean()
    else:
        penalty, bound = s @ excess**2 / 2, d @ w + (w**2 / s).sum() / 2
    assert claim.trace == pytest.approx(trace, rel=1e-11)
    assert claim.objective == pytest.approx(trace - penalty, rel=1e-6, abs=doubt)
    violation, gap = np.abs(excess).max() / d.mean(), (bound - trace + penalty) / trace
    assert claim.max_violation == pytest.approx(violation, abs=20 * last_digits / d.mean())
    if np.isfinite(claim.upper_bound):
        rounding = 1e-8 + 1e-14 * np.abs(w).max()
        assert 1 - rounding < second_eigenvalue(n, edges, w) < 1 + 1e-5 + rounding
        assert claim.upper_bound == pytest.approx(bound, rel=1e-7)
        assert claim.gap == pytest.approx(gap, rel=1e-5, abs=2 * doubt / trace)
    if claim.status == "optimal":
        assert max(abs(gap), violation * np.isinf(C)) <= model.tol * 1.01


def assert_optimal(model, X):
    assert model.certificate_.status == "optimal"
    assert_certificate_is_true(model, X)


def assert_same_shape(left, right, tolerance):
    """Equal up to a rigid motion, relative to the diameter."""
    np.testing.assert_allclose(pdist(left), pdist(right), atol=tolerance * pdist(right).max())


@contextmanager
def cluster(n_workers=2):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


def run_python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
