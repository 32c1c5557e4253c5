"""Each step of the patch solver against plain numpy that knows nothing of lifting or fronts."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.linalg import block_diag, eigh, orth
from support import cloud, neighbourhood_edges, run_python

from lsde.sdp.solvers.patch import schedule, tree
from lsde.sdp.solvers.patch.cone import PatchCone
from lsde.sdp.solvers.patch.layout import lay_out

N = 36


class Plain:
    """The tree as matrices. Each point of a patch is a mean of the problem's points."""

    def __init__(self, layout):
        patches = layout.patches
        means = np.zeros((len(layout.masses), N))
        means[layout.row_points] = np.eye(N)
        lists = [slice(p["point"], p["point"] + p["size"]) for p in patches]
        for patch, own in zip(patches[:-1], lists):
            centroid = layout.above[own][patch["members"] - 1]
            masses = layout.masses[own]
            means[lists[patch["parent"]]][centroid] = masses @ means[own] / masses.sum()
        for patch, own in zip(patches[-2::-1], lists[-2::-1]):
            separator = slice(patch["members"], None)
            means[own][separator] = means[lists[patch["parent"]]][layout.above[own][separator]]
        pairs = [np.triu_indices(size, 1) for size in patches["size"]]
        self.offsets = np.vstack(
            [means[own][a] - means[own][b] for own, (a, b) in zip(lists, pairs)]
        )
        # One matrix from all the x to the entries of all the Gram matrices.
        self.to_grams = block_diag(*(self._gram_map(size) for size in patches["size"]))
        self.orders = patches["size"] - 1
        self.entries = np.concatenate(
            [p["matrix"] + np.arange((p["size"] - 1) ** 2) for p in patches]
        )

    @staticmethod
    def _gram_map(size):
        a, b = np.triu_indices(size, 1)
        about_last = np.c_[np.eye(size - 1), -np.ones(size - 1)]
        outer = np.einsum("iq,jq->ijq", about_last[:, a], about_last[:, b])
        return -(outer + outer.transpose(1, 0, 2)).reshape(-1, len(a)) / 2

    def distances(self, K):
        return np.einsum("qi,ij,qj->q", self.offsets, K, self.offsets)

    def blocks(self, flat):
        parts = np.split(flat, np.cumsum(self.orders**2)[:-1])
        return [part.reshape(r, r) for part, r in zip(parts, self.orders)]

    def consistent_directions(self):
        i, j = np.triu_indices(N, 1)
        return orth(self.offsets[:, i] * self.offsets[:, j], rcond=1e-10)


@pytest.fixture(params=[(0, 1), (1, 1), (2, 3)], ids=["seed 0", "seed 1", "three lanes"])
def parts(request, monkeypatch):
    seed, lanes = request.param
    monkeypatch.setattr(schedule, "_THREAD_ABOVE", 0)
    monkeypatch.setattr(tree, "_cost", lambda members, separator: (members + separator) ** 7.0)
    edges = neighbourhood_edges(cloud(N, 3, seed), 2) | {(i, i + 1) for i in range(0, N - 1)}
    edges = np.array(sorted(edges))
    layout = lay_out(tree.build_tree(N, edges, np.inf), edges, lanes)
    assert len(layout.patches) > 8
    assert (len(layout.schedule.lanes) > 1) == (lanes > 1)
    with ThreadPoolExecutor(lanes) as pool:
        yield edges, layout, PatchCone(layout, pool), Plain(layout)


def test_the_layout_measures_trace_and_edges(parts):
    edges, layout, _, plain = parts
    Y = cloud(N, N) - cloud(N, N).mean(axis=0)
    x = plain.distances(Y @ Y.T)
    assert layout.variance @ x == pytest.approx((Y**2).sum())
    np.testing.assert_allclose(
        x[layout.edge_pairs], ((Y[edges[:, 0]] - Y[edges[:, 1]]) ** 2).sum(1)
    )
    np.testing.assert_allclose(layout.simplex, plain.distances(np.eye(N)))


def test_directions_and_steps_are_newtons(parts):
    edges, layout, cone, plain = parts
    rng, basis, on_edges = (
        np.random.default_rng(0),
        plain.consistent_directions(),
        layout.edge_pairs,
    )
    cone.start(3.0, 7.0)
    for G, Z in zip(plain.blocks(cone._G[plain.entries]), plain.blocks(cone._Z[plain.entries])):
        np.testing.assert_allclose(G @ Z, 7 * np.eye(len(G)), atol=1e-12)
    for _ in range(3):
        theta, weights, residual = rng.uniform(0.1, 2, (3, len(edges)))
        G, Z = plain.blocks(plain.to_grams @ cone.snapshot()), plain.blocks(cone._Z[plain.entries])
        inverses = [np.linalg.inv(g) for g in G]
        H = plain.to_grams.T @ block_diag(*map(np.kron, Z, inverses)) @ plain.to_grams
        H[on_edges, on_edges] += 1 / theta
        cone.factor(theta)
        aims = [0 * g for g in G]
        for mu in (0.0, 2.0):
            weight_step, primal, dual = cone.direction(weights, residual, mu)
            loads = layout.variance + plain.to_grams.T @ np.concatenate(aims, axis=None)
            loads[on_edges] -= weights + residual / theta
            dx = basis @ np.linalg.solve(basis.T @ H @ basis, basis.T @ loads)
            np.testing.assert_allclose(cone._dx, dx, atol=1e-8 * np.abs(dx).max())
            np.testing.assert_allclose(weight_step, (residual + dx[on_edges]) / theta, atol=1e-7)
            dG = plain.blocks(plain.to_grams @ dx)
            dZ = [aim - z - z @ dg @ inverse for aim, z, dg, inverse in zip(aims, Z, dG, inverses)]
            dZ = [(dz + dz.T) / 2 for dz in dZ]
            np.testing.assert_allclose(
                cone._dZ[plain.entries], np.concatenate(dZ, axis=None), atol=1e-7
            )
            for found, now, change in (primal, G, dG), (dual, Z, dZ):
                longest = 1 / max(-eigh(d, m)[0][0] for m, d in zip(now, change))
                assert 0.79 * min(longest, 1.125) < found < longest
            aims = [(2 * np.eye(len(g)) - z @ g) @ v for z, g, v in zip(dZ, dG, inverses)]
        cone.advance(0.8 * primal, 0.8 * dual)


@pytest.mark.parametrize("thickness", [1, 1e-4, 1e-7])
def test_the_completion_has_every_distance_however_flat_the_points(parts, thickness):
    _, layout, cone, plain = parts
    Y = np.hstack([cloud(N, 2), thickness * cloud(N, N, seed=1)])
    x = ((plain.offsets @ Y) ** 2).sum(axis=1)
    kernel, trace, lengths = cone.complete(x)
    root = kernel.root()
    K = root @ (root.T @ np.eye(N))
    np.testing.assert_allclose(plain.distances(K), x, atol=1e-12 * x.max())
    np.testing.assert_allclose(plain.distances(K)[layout.edge_pairs], lengths, atol=1e-14 * x.max())
    assert np.trace(K) == pytest.approx(trace, rel=1e-14)
    np.testing.assert_allclose(K.sum(axis=0), 0, atol=1e-14 * trace)


def test_the_completion_reports_the_kernel_and_not_its_input(parts):
    _, layout, cone, plain = parts
    x = plain.distances(np.eye(N)) * np.random.default_rng(0).uniform(0.9, 1.1, len(layout.simplex))
    kernel, trace, lengths = cone.complete(x)
    K = kernel.root() @ (kernel.root().T @ np.eye(N))
    assert np.abs(lengths - x[layout.edge_pairs]).max() > 1e-3
    np.testing.assert_allclose(plain.distances(K)[layout.edge_pairs], lengths)
    assert np.trace(K) == pytest.approx(trace)


@pytest.mark.slow
def test_compiled_code_stays_in_bounds(tmp_path):
    code = (
        "import lsde, numpy, threadpoolctl\n"
        "X = lsde.datasets.make_s_curve(900, random_state=0)[0]\n"
        "with threadpoolctl.threadpool_limits(2):\n"
        "  for n, k in (2, 1), (9, 8), (40, 1), (60, 9), (400, 4):\n"
        "    for solver in 'patch', 'lowrank':\n"
        "      lsde.SDE(1, n_neighbors=k, solver=solver, max_iter=4).fit(X[:n]).kernel()\n"
        "from lsde.sdp.solvers.patch import passes, layout\n"
        "patches = numpy.zeros(1, layout.PATCH); patches['size'] = 3\n"
        "try: passes.grams(patches, numpy.ones(2), numpy.ones(4))\n"
        "except IndexError: print('checked')"
    )
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python("-c", code, env=checked).strip() == "checked"
