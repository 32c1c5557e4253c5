"""The graph of n_neighbors="auto" has no cracks and no shortcuts, and is cheap to solve."""

import numpy as np
import pytest
import shapes
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist
from sklearn.manifold import Isomap
from sklearn.neighbors import kneighbors_graph
from support import assert_certificate_is_true, assert_optimal, cloud

from lsde import SDE, LandmarkSDE, datasets, stages
from lsde.metrics import procrustes_error
from lsde.sdp.solvers.patch.tree import build_tree

SHEETS = {
    "thin roll": lambda seed: shapes.roll(400, seed=seed),
    "thin serpentine": lambda seed: datasets.make_serpentine(500, random_state=seed),
    "hole": lambda seed: datasets.make_s_curve(
        600, hole=True, n_noise_features=5, random_state=seed
    ),
    "scan lines": lambda seed: shapes.grid_roll(200 + 20 * seed, 8),
    "coarse spiral": lambda seed: shapes.spiral(300 + 50 * seed),
}


@pytest.mark.parametrize("shape", SHEETS)
def test_edges_keep_to_the_surface_and_link_all_that_is_close_on_it(shape):
    """A shortcut is far longer in the truth, and a crack leaves close rows many edges apart."""
    faulty = []
    for seed in range(4):
        X, flat = SHEETS[shape](seed)
        graph = stages.graph(stages.neighbors(X, exact=True), exact=True)
        starts, ends = graph.edges.T
        shortcuts = np.linalg.norm(flat[starts] - flat[ends], axis=1) >= 2 * graph.distances + 0.5
        links = sparse.csr_array((graph.distances, (starts, ends)), shape=(len(X), len(X)))
        hops = dijkstra(links, False, graph.rows, unweighted=True, limit=6)[:, graph.rows]
        truth = flat[graph.rows]
        close = cKDTree(truth).query(truth, 21 if shape == "scan lines" else 7)[1]
        faulty.append(shortcuts.any() or np.isinf(np.take_along_axis(hops, close, 1)).any())
    assert not any(faulty)


@pytest.mark.slow
def test_every_row_of_a_large_sheet_is_in_the_certified_solve():
    X, flat = shapes.roll(1200)
    model = SDE().fit(X)
    assert len(np.unique(model.edges_)) == len(X)
    assert procrustes_error(flat, model.embedding_) < 0.01
    assert_optimal(model, X)


def test_fine_ripples_are_pulled_straight():
    """The ripples of this strip are finer than an even spread of the solve's points resolves."""
    x = np.linspace(0, 100 * np.pi, 40_000)
    arc = np.append(0, np.hypot(np.diff(x), np.diff(np.sin(x))).cumsum())
    flat = shapes.scatter(6000, (arc[-1], 1.5), 0)
    x = np.interp(flat[:, 0], arc, x)
    Y = SDE(polish=False).fit_transform(np.column_stack([x, np.sin(x), flat[:, 1]]))
    assert np.ptp(Y[:, 0]) > 0.93 * arc[-1] > 1.1 * x.max()


def test_a_star_makes_no_wide_patch():
    hubs, leaves = np.array([[0, 1], [0, 2], [1, 2]]), np.arange(3, 300)
    edges = np.vstack([hubs, np.column_stack([np.tile([0, 1, 2], 297), leaves.repeat(3)])])
    tree = build_tree(300, edges, np.inf)
    assert (tree.members + tree.separator).max() < 16


@pytest.mark.parametrize("seed", range(3))
def test_a_given_graph_of_a_sheet_is_unfolded_as_well_as_by_isomap(seed):
    X, flat = datasets.make_s_curve(600, random_state=seed)
    Y = LandmarkSDE(metric="precomputed").fit_transform(kneighbors_graph(X, 14, mode="distance"))
    isomap = Isomap(n_neighbors=14).fit_transform(X)
    assert procrustes_error(flat, Y) <= procrustes_error(flat, isomap)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_the_low_rank_solver_mostly_converges_on_uneven_lengths():
    """It stalls on some draws, and must then say so."""
    statuses = []
    for seed in range(3):
        X = np.exp(1.5 * np.random.default_rng(seed).normal(size=(300, 10)))
        model = SDE(n_neighbors=5, solver="lowrank", polish=False).fit(X)
        assert_certificate_is_true(model, X)
        statuses.append(model.certificate_.status)
    assert statuses.count("optimal") >= 2


def test_a_part_that_holds_much_of_the_variance_is_left_free_to_unfold():
    X = np.vstack(
        [cloud(150, 8), *(0.1 * cloud(15, 8, seed) + 6 * np.eye(8)[seed + 4] for seed in range(3))]
    )
    with pytest.warns(UserWarning, match="closest points"):
        Y = SDE(polish=False).fit_transform(X)
    assert pdist(Y).max() > 1.25 * pdist(X).max()
