"""The skeleton of a solve on every row, and its rods under ``n_neighbors="auto"``.

A *rod* is an edge whose length the solve tries to keep. The solver splits the graph into patches,
and a patch of w points costs w^6. Rods between all close rows of a large sheet would make w as
large as the sheet is wide. So rods join evenly spread *joints*, and every other row is *tied* to
the few joints around it, which fix its position and add no width. A curve has joints too, since the
gaps between its rows differ so much that rods along them would stall the solver.
"""

import numpy as np
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.graph.cells import cell_graph, cells_of
from lsde.graph.connect import connect
from lsde.graph.edges import Graph, close_cracks, with_pairs
from lsde.graph.farthest import farthest_points, nearest_chosen
from lsde.graph.geometry import OVERVIEW_POINTS
from lsde.graph.tangents import SOLID_DIMENSION, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, positions_in
from lsde.sample.anchor_graph import AnchorGraph
from lsde.skeleton.parts import with_parts_tied
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import Plan, SolveOptions

# The joints that are tried first for up to 1,000 rows, past which they grow as the cube root of the
# rows. More follow bends better, and make the patches wider.
_FEWEST_JOINTS = 400
# The factor by which paths may lengthen when the joints are doubled. If they lengthen more, the
# rods were cutting across bends, and the doubling stands.
_PATH_GROWTH = 1.03
# The most edges for each point of a graph that is a chain. A curve has one, and a sheet three.
_CHAIN_EDGES = 1.5


def exact_skeleton(graph: AnchorGraph, rods: Graph, solving: SolveOptions) -> Skeleton:
    """Put all of the graph's sample into the solve, with these rods among its points."""
    sample = graph.sample
    plan = Plan.of(rods, sample.points, solving.rods, solving.solver_for(rods), solving.verbose)
    return Skeleton(sample.points, sample.rows, rods, np.arange(rods.n), plan, graph.k, graph.scope)


def rods_through_joints(graph: AnchorGraph) -> Graph:
    """Make rods on every row of a surface, with evenly spread anchors as the joints."""
    joints, rods = _choose_joints(graph)
    if _is_a_chain(rods):
        dimension = 1  # a third tie would hold the angle at a joint
    else:
        measured = typical_dimension(graph.anchors.points, graph.anchors.near)
        dimension = int(np.clip(measured, 2, SOLID_DIMENSION))
    return _rods_on_every_row(graph, joints, rods, dimension)


def rods_through_anchors(graph: AnchorGraph) -> Graph:
    """Make rods on every row of a cloud, with all its anchors as the joints."""
    return _rods_on_every_row(graph, np.arange(graph.links.n), graph.links, SOLID_DIMENSION)


def _choose_joints(graph: AnchorGraph) -> tuple[Array, Graph]:
    """Return the indices of the anchors that serve as joints, and the rods among those.

    The number of joints doubles for as long as their rods cut across bends.
    """
    n_anchors = graph.links.n
    count = int(_FEWEST_JOINTS * np.cbrt(max(1, len(graph.sample.rows) / OVERVIEW_POINTS)))
    if count < n_anchors:
        order = farthest_points(graph.links, n_anchors)
        rods = _rods_among_joints(graph, order[:count])
        paths = _paths_from_first(rods)
        while count < n_anchors:
            finer_rods = _rods_among_joints(graph, order[: 2 * count])
            finer_paths = _paths_from_first(finer_rods)
            if finer_paths[:count].sum() <= _PATH_GROWTH * paths.sum():
                return order[:count], rods.without_chords()
            rods = finer_rods
            paths = finer_paths
            count *= 2
    return np.arange(n_anchors), graph.links.without_chords()


def _rods_among_joints(graph: AnchorGraph, joints: Array) -> Graph:
    """Join those of these anchors whose cells touch, and close the notches along a sheet's rim."""
    anchors = graph.anchors
    rods = cell_graph(anchors.points, graph.links, joints)
    if graph.edited or _is_a_chain(rods):
        return rods
    points = anchors.points.take(joints)
    pairs = anchors.search.exactly().neighbors(points, NEIGHBORS).edges()[0]
    return with_pairs(rods, points, close_cracks(rods.n, rods.inner().edges, pairs))


def _paths_from_first(graph: Graph) -> Array:
    return csgraph.dijkstra(graph.length_matrix(), indices=0)


def _is_a_chain(graph: Graph) -> bool:
    return len(graph.edges) <= _CHAIN_EDGES * graph.n


def _rods_on_every_row(graph: AnchorGraph, joints: Array, rods: Graph, dimension: int) -> Graph:
    """Return a graph of the whole sample: the ``rods`` among the joints, and the other rows' ties.

    ``joints`` holds indices of anchors, and ``rods`` numbers them by their positions in it.
    """
    points = graph.sample.points
    anchors = positions_in(graph.sample.rows, graph.rows)  # as indices of the sample's points
    nearest_anchor = np.empty(len(points), np.intp)
    nearest_anchor[anchors] = np.arange(len(anchors))
    others = np.delete(np.arange(len(points)), anchors)
    if len(others):
        nearest_anchor[others] = nearest_chosen(points, anchors, others)[0]

    if len(joints) < graph.links.n:
        homes = cells_of(graph.links, joints)[0][nearest_anchor]
    else:
        homes = nearest_anchor
    tied = _tie_to_joints(points, anchors[joints], rods, homes, dimension)
    return with_parts_tied(tied, points, hinged=graph.edited)


def _tie_to_joints(
    points: Points, joints: Array, rods: Graph, homes: Array, dimension: int
) -> Graph:
    """Return the joints' ``rods``, with ties from each other point to ``dimension + 1`` joints.

    ``joints`` holds indices of ``points``. ``homes`` gives the joint in whose cell each point lies,
    as a position in ``joints``. A point is tied to the nearest among its home and the joints next
    to that, as those never lie on another layer.
    """
    others = np.setdiff1d(np.arange(len(points)), joints)
    next_to_home = rods.inner().nearest(NEIGHBORS).take(homes[others])
    candidates = joints[np.column_stack([homes[others], next_to_home.indices])]
    is_missing = np.pad(np.isinf(next_to_home.distances), ((0, 0), (1, 0)))
    distances = points.between(*np.broadcast_arrays(others[:, None], candidates))
    nearest = Neighbors(candidates, distances).without(is_missing).first(dimension + 1)

    position, joint = nearest.pairs()[0].T
    ties = np.column_stack([others[position], joint])
    graph = connect(points, np.vstack([joints[rods.edges], ties]))
    return graph._replace(parts=rods.parts[homes], joints=joints)
