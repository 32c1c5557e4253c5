"""The rods of an exact solve under ``n_neighbors="auto"``.

A patch of w points costs w^6, and rods between all close rows of a large sheet would make w as
large as the sheet is wide. So rods join evenly spread *joints*, and every other row is tied to the
few joints around it, which fix its place. A curve has joints too, since the gaps between its rows
differ so much that rods along them would stall the solver.
"""

import numpy as np
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.graph.cells import cell_graph, cells_of
from lsde.graph.connect import connect
from lsde.graph.edges import Graph, close_cracks, with_pairs
from lsde.graph.farthest import farthest_points, nearest_of
from lsde.graph.geometry import OVERVIEW
from lsde.graph.tangents import SOLID, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, adjacency, places_in
from lsde.sample.anchor_graph import AnchorGraph
from lsde.skeleton.parts import with_parts_tied

_FEWEST_JOINTS = 400  # and more as the cube root of the points
_CHAIN = 1.5  # edges for each point; a curve has one, and a sheet three
_CUT = 1.03  # times longer that paths may get with twice the joints


def rods_through_joints(graph: AnchorGraph) -> Graph:
    """Make rods on every row of a surface, with evenly spread anchors as the joints."""
    anchors = graph.anchors
    joints, rods = _joints(graph)
    dimension = int(np.clip(typical_dimension(anchors.points, anchors.near), 2, SOLID))
    if _is_a_chain(rods):  # a third tie would hold the angle at a joint
        dimension = 1
    return _on_every_row(graph, joints, rods, dimension)


def rods_through_anchors(graph: AnchorGraph) -> Graph:
    """Make rods on every row of a cloud, with all its anchors as the joints."""
    return _on_every_row(graph, np.arange(graph.links.n), graph.links, SOLID)


def _on_every_row(graph: AnchorGraph, joints: Array, rods: Graph, dimension: int) -> Graph:
    """Add ties for the other rows to the ``rods`` among these anchors."""
    points, members = graph.sample.points, places_in(graph.sample.rows, graph.rows)
    homes = np.empty(len(points), np.intp)
    homes[members] = np.arange(len(members))
    if len(others := np.delete(np.arange(len(points)), members)):
        homes[others] = nearest_of(points, members, others)[0]
    if len(joints) < graph.links.n:
        homes = cells_of(graph.links, joints)[0][homes]
    rods = _tied(points, members[joints], rods, homes, dimension)
    return with_parts_tied(rods, points, hinged=graph.edited)


def _joints(graph: AnchorGraph) -> tuple[Array, Graph]:
    """With twice the joints for as long as their rods cut across bends."""
    n, rods = graph.links.n, graph.links.pruned()
    count = int(_FEWEST_JOINTS * np.cbrt(max(1, len(graph.sample.rows) / OVERVIEW)))
    if count < n:
        order = farthest_points(graph.links, n)
        coarse, paths = _between(graph, order[:count])
        while count < n:
            finer, finer_paths = _between(graph, order[: 2 * count])
            if finer_paths[:count].sum() <= _CUT * paths.sum():
                return order[:count], coarse.pruned()
            coarse, paths, count = finer, finer_paths, 2 * count
    return np.arange(n), rods


def _is_a_chain(graph: Graph) -> bool:
    return len(graph.edges) <= _CHAIN * graph.n


def _between(graph: AnchorGraph, chosen: Array) -> tuple[Graph, Array]:
    """Their graph and its paths from the first. Touching cells are joined, and notches closed."""
    anchors = graph.anchors
    joints, rods = anchors.points.take(chosen), cell_graph(anchors.points, graph.links, chosen)
    if not graph.edited and not _is_a_chain(rods):
        pairs = anchors.search.exactly().neighbors(joints, NEIGHBORS).edges()[0]
        rods = with_pairs(rods, joints, close_cracks(rods.n, rods.inner().edges, pairs))
    return rods, csgraph.dijkstra(adjacency(*rods[:3]), indices=0)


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
    return connect(points, pairs)._replace(parts=graph.parts[homes], joints=joints)
