"""The rods of an exact solve under ``n_neighbors="auto"``.

A patch of w points costs w^6, and rods between all close rows of a large sheet would make w as
large as the sheet is wide. So rods join evenly spread *joints*, and every other row is tied to the
few joints around it, which fix its place.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from lsde.fitting.settings import Settings
from lsde.graph.builder import LINKED, neighbor_graph, neighbors_among
from lsde.graph.cells import cell_graph, cells_of
from lsde.graph.census import Census, three_nearest
from lsde.graph.edges import Graph, clique_pairs, close_cracks, connected_graph, with_pairs
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.graph.spreading import nearest_of, spread
from lsde.graph.tangents import SOLID, typical_dimension
from lsde.graph.witness import Witnesses
from lsde.numerics.arrays import Array, adjacency

_FEWEST_JOINTS = 400  # and more as the cube root of the points
_FEWEST_ANCHORS = 1000  # or half of the points
_CUT = 1.03  # times longer that paths may get with twice the joints
_CLIQUE = 3  # neighbours, in many dimensions


class Net(NamedTuple):
    """Points without their near-copies, and the graph among them."""

    members: Array
    points: Points
    near: Neighbors
    graph: Graph

    def nearest_to(self, points: Points) -> Array:
        """For each of all the points, the place of the nearest member."""
        nearest = np.empty(len(points), np.intp)
        nearest[self.members] = np.arange(len(self.members))
        if len(others := np.delete(np.arange(len(points)), self.members)):
            nearest[others] = nearest_of(points, self.members, others)[0]
        return nearest


def net_of(points: Points, near: Neighbors, surface: bool, settings: Settings) -> Net:
    """On a ``surface`` the denser half of the points only witness the edges among the others."""
    everyone, n = np.arange(len(points)), len(points)
    count = max(_FEWEST_ANCHORS, n // 2) if surface else n
    members = np.sort(spread(points, near.spread_sample(1)[:1], everyone, count))
    own = points if len(members) == n else points.take(members)
    if len(members) < n:
        near = settings.search.neighbors(own, NEIGHBORS)
    if not surface:
        k = neighbors_among(len(own), LINKED)
        graph = with_pairs(neighbor_graph(own, near, k), own, clique_pairs(near.first(_CLIQUE)))
        return Net(members, own, near, graph)
    census = Census.of_rows(len(own), three_nearest(own, points.rows))
    return Net(members, own, near, Witnesses.of(own, census).graph(own, near))


def cloud_rods(points: Points, net: Net) -> Graph:
    return _tied(points, net.members, net.graph, net.nearest_to(points), SOLID)


def surface_rods(points: Points, net: Net, settings: Settings) -> Graph:
    """With twice the joints for as long as their rods cut across bends."""
    n, nearest = len(net.members), net.nearest_to(points)
    dimension = int(np.clip(typical_dimension(net.points, net.near), 2, SOLID))
    count = int(_FEWEST_JOINTS * np.cbrt(max(1, len(points) / _FEWEST_ANCHORS)))
    joints, rods, homes = np.arange(n), net.graph.pruned(), nearest
    if count < n and len(rods.edges) > 1.5 * n:  # a curve's patches are small anyway
        from lsde.graph.farthest import farthest_points

        order = farthest_points(net.graph, n)
        coarse, paths = _between(net, order[:count], settings)
        while count < n:
            finer, finer_paths = _between(net, order[: 2 * count], settings)
            if finer_paths[:count].sum() <= _CUT * paths.sum():
                joints, rods = order[:count], coarse.pruned()
                homes = cells_of(net.graph, joints)[0][nearest]
                break
            coarse, paths, count = finer, finer_paths, 2 * count
    return _tied(points, net.members[joints], rods, homes, dimension)


def _between(net: Net, chosen: Array, settings: Settings) -> tuple[Graph, Array]:
    """Their graph and its paths from the first. Touching cells are joined, and notches closed."""
    joints, cells = net.points.take(chosen), cell_graph(net.points, net.graph, chosen)
    pairs = settings.exact_search.neighbors(joints, NEIGHBORS).edges()[0]
    graph = with_pairs(cells, joints, close_cracks(cells.n, cells.inner().edges, pairs))
    return graph, csgraph.dijkstra(adjacency(*graph[:3]), indices=0)


def _tied(points: Points, joints: Array, graph: Graph, homes: Array, dimension: int) -> Graph:
    """The joints' rods, and those that tie the other points to them.

    ``homes`` gives a joint near each point. Those next to that one are never on another layer.
    """
    others = np.setdiff1d(np.arange(len(points)), joints)
    around = graph.inner().nearest(NEIGHBORS).take(homes[others])
    offered = joints[np.column_stack([homes[others], around.indices])]
    ties = Neighbors(offered, points.between(*np.broadcast_arrays(others[:, None], offered)))
    ties = ties.without(np.pad(np.isinf(around.distances), ((0, 0), (1, 0)))).first(dimension + 1)
    start, end = ties.pairs()[0].T
    pairs = np.vstack([joints[graph.edges], np.column_stack([others[start], end])])
    return connected_graph(points, pairs)._replace(parts=graph.parts[homes], joints=joints)
