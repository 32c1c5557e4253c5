"""The graph of n_neighbors="auto" has no cracks and no shortcuts, and is cheap to solve."""

import numpy as np
import pytest
import shapes
from scipy.spatial.distance import pdist
from sklearn.manifold import Isomap
from sklearn.neighbors import kneighbors_graph
from support import assert_optimal, cloud

from lsde import SDE, LandmarkSDE, datasets
from lsde.data.points import EuclideanPoints
from lsde.graph.edges import close_cracks, unique_edges, within_hops
from lsde.graph.surface import surface_graph
from lsde.metrics import procrustes_error
from lsde.neighbors.search import Search
from lsde.runtime.arrays import squared_edge_lengths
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


def graph_of(X):
    return surface_graph(points := EuclideanPoints(X), Search().neighbors(points, 12))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHEETS)
def test_edges_keep_to_the_surface_and_link_all_that_is_close_on_it(shape, seed):
    X, flat = SHEETS[shape](seed)
    graph = graph_of(X)
    assert (np.sqrt(squared_edge_lengths(flat, graph.edges)) < 2 * graph.distances + 0.5).all()
    close = Search().neighbors(EuclideanPoints(flat), 20 if shape == "scan lines" else 6).pairs()[0]
    assert within_hops(graph.n, graph.edges, 6)[tuple(close.T)].all()


def test_pruning_drops_exactly_the_edges_that_two_others_follow():
    X = np.array([[0, 0], [1, 0.1], [2, 0], [1, 2.0]])
    assert [0, 2] in (graph := graph_of(X)).edges.tolist()
    assert graph.pruned().edges.tolist() == [e for e in graph.edges.tolist() if e != [0, 2]]


def test_every_row_of_a_large_sheet_is_in_the_certified_solve():
    X, flat = shapes.roll(1200)
    model = SDE().fit(X)
    assert len(np.unique(model.edges_)) == len(X)
    assert procrustes_error(flat, model.embedding_) < 0.01
    assert_optimal(model, X)


def test_rows_that_stand_off_their_joints_become_joints():
    """The ripples of this strip need more joints than a first draw has for them."""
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


def test_the_low_rank_solver_converges_on_uneven_lengths():
    X = np.exp(1.5 * np.random.default_rng(0).normal(size=(300, 10)))
    assert_optimal(SDE(n_neighbors=5, solver="lowrank").fit(X), X)


def test_a_part_that_holds_much_of_the_variance_is_left_free_to_unfold():
    X = np.vstack(
        [cloud(150, 8), *(0.1 * cloud(15, 8, seed) + 6 * np.eye(8)[seed + 4] for seed in range(3))]
    )
    with pytest.warns(UserWarning, match="closest points"):
        Y = SDE(polish=False).fit_transform(X)
    assert pdist(Y).max() > 1.25 * pdist(X).max()


@pytest.mark.parametrize("seed", range(4))
def test_closing_cracks_ends_where_a_plain_repetition_does(seed):
    near = Search().neighbors(EuclideanPoints(cloud(300, 2, seed)), 6)
    edges, pairs = near.first(2).pairs()[0], near.pairs()[0]
    found, links = close_cracks(300, edges, pairs), within_hops(300, edges, 1).toarray()
    for _ in range(40):
        i, j = pairs[np.linalg.matrix_power(links * 1.0, 3)[tuple(pairs.T)] > 0].T
        links[i, j] = links[j, i] = True
    assert len(edges) < len(found) < len(unique_edges(300, pairs))
    np.testing.assert_array_equal(found, np.argwhere(np.triu(links, 1)))
