"""Private helpers of the graph against plain references. A test goes when its helper does.

What a user can see is tested in test_graph.py and test_builder.py, which need none of these.
"""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist, pdist
from sklearn.neighbors import radius_neighbors_graph
from support import cloud

from lsde import stages
from lsde.data.point_factory import points_from_rows
from lsde.data.points import EuclideanPoints
from lsde.graph.edges import Graph, close_cracks, unique_edges, within_hops
from lsde.graph.farthest import even_subset, farthest_points
from lsde.graph.paths import path_lengths
from lsde.graph.surface import surface_graph
from lsde.graph.tangents import pair_slopes
from lsde.neighbors.continued import ContinuedSearch
from lsde.neighbors.search import Search
from lsde.skeleton.bracing import two_cell_path_rods


def test_pruning_drops_exactly_the_edges_that_two_others_follow():
    X = np.array([[0, 0], [1, 0.1], [2, 0], [1, 2.0]])
    graph = surface_graph(points := EuclideanPoints(X), Search().neighbors(points, 12))
    assert [0, 2] in graph.edges.tolist()
    assert graph.without_chords().edges.tolist() == [e for e in graph.edges.tolist() if e != [0, 2]]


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


def random_graph(seed):
    table = radius_neighbors_graph(
        np.random.default_rng(seed).random((300, 2)), 0.15, mode="distance"
    )
    table = sparse.triu(table)
    graph = Graph(300, np.column_stack([table.row, table.col]), table.data, np.zeros(300, int))
    return graph, csgraph.dijkstra(table, False)


def test_each_farthest_point_is_the_farthest_from_those_before():
    graph, paths = random_graph(0)
    chosen = farthest_points(graph, 300)
    assert sorted(chosen) == list(range(300))
    assert all(chosen[turn] == paths[chosen[:turn]].min(axis=0).argmax() for turn in range(1, 40))


def test_thinning_evens_out_the_spacing():
    X = np.random.default_rng(0).random((3000, 2)) ** 3
    kept = even_subset(points_from_rows(X, "euclidean"), 300)
    spacing = cdist(X, X[kept]).min(axis=1).max()
    assert len(kept) == 300
    assert pdist(X[kept]).min() > 0.5 * spacing


@pytest.mark.parametrize("count", [1, 5, 40, 190])
def test_the_lists_among_some_points_are_those_of_a_fresh_search(count):
    points = EuclideanPoints(cloud(200))
    kept = np.sort(np.random.default_rng(count).choice(200, count, replace=False))
    found = Search().among(points.take(kept), Search().neighbors(points, 10), kept, 10)
    np.testing.assert_array_equal(found, Search().neighbors(points.take(kept), 10))


def test_a_pairs_slope_is_the_sine_of_its_angle_to_the_steeper_plane():
    floor = np.pad(cloud(50, 2), ((0, 0), (0, 1)))
    wall = floor[:, ::-1] + [20, 0, 5]
    points = EuclideanPoints(X := np.vstack([floor, wall]))
    pairs = np.random.default_rng(0).permutation(100).reshape(-1, 2)
    offsets = X[pairs[:, 0]] - X[pairs[:, 1]]
    heights = np.abs(np.take_along_axis(offsets, np.where(pairs < 50, 2, 0), 1)).max(axis=1)
    found = pair_slopes(points, Search().neighbors(points, 8), pairs, 2)
    np.testing.assert_allclose(found, heights / np.linalg.norm(offsets, axis=1), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_path_lengths_are_the_shortest_within_reach(seed):
    rng = np.random.default_rng(seed)
    table = sparse.triu(radius_neighbors_graph(rng.random((300, 2)), 0.1, mode="distance"))
    graph = Graph(300, np.column_stack([table.row, table.col]), table.data, np.zeros(300, int))
    starts, ends = np.sort(rng.integers(40, size=900)), rng.integers(300, size=900)
    true, reach = csgraph.dijkstra(table, False)[starts, ends], rng.random(40)[starts]
    found = path_lengths(graph, starts, ends, reach)
    np.testing.assert_allclose(found, np.where(true <= reach, true, np.inf))


@pytest.mark.parametrize("k", [3, 4, 8])
def test_rods_across_cells_are_paths_even_where_a_shorter_distance_is_stored(k):
    table = sparse.csr_array(cdist(X := cloud(300, 2, seed=k), X))
    graph = stages.graph(stages.neighbors(table, metric="precomputed"), n_neighbors=k)
    landmarks, links = np.arange(0, graph.links.n, 3), graph.links
    rods = two_cell_path_rods(graph, landmarks)
    paths = csgraph.dijkstra(sparse.csr_array((links.distances, links.edges.T), (300, 300)), False)
    inner = rods.inner()
    np.testing.assert_allclose(inner.distances, paths[tuple(landmarks[inner.edges].T)])


def test_neighbours_are_kept_up_as_rows_arrive():
    points, search = EuclideanPoints(cloud(500)), Search()
    before, true = search.neighbors(points.take(np.arange(400)), 8), search.neighbors(points, 8)
    found = ContinuedSearch(known=before).neighbors(points, 8)
    np.testing.assert_array_equal(found.indices[400:], true.indices[400:])
    own = np.arange(500)[:, None]
    np.testing.assert_allclose(found.distances, points.between(own, found.indices))
    mutual = (true.indices[true.indices] == own[:, :, None]).any(axis=2)
    assert (true.indices[:, :, None] == found.indices[:, None]).any(axis=2)[mutual].all()


@pytest.mark.parametrize("change", ["other points", "a hub"])
def test_lists_that_no_longer_hold_are_given_up(change):
    rows, search = cloud(500, 60), Search()
    before = search.neighbors(EuclideanPoints(rows[:400]), 8)
    points = EuclideanPoints(
        rows[::-1] if change == "other points" else np.vstack([rows, 0 * rows[0]])
    )
    found = ContinuedSearch(known=before).neighbors(points, 8)
    np.testing.assert_array_equal(found.indices, search.neighbors(points, 8).indices)
