"""Measure whether a kernel fits the columns shown, which decides between true scale and a layout.

The graph is cut into evenly spread *cells*, each around a centre. The *misfit* of a map is the mean
absolute error in the log of the distance between two centres that are near, in the data or on the
map. Both kinds of pair count, as a kernel of more dimensions than the map crushes some distances,
and also lays distant cells on each other.

The map is judged in two views, and the lesser error counts:

- As a sheet, in its first two columns. There noise off the surface is forgiven.
- In all its columns, if it has more. There noise counts, or any cloud would pass for a noisy solid
  once enough columns were asked for.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from lsde.data.points import Points
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph, within_hops
from lsde.graph.farthest import farthest_points
from lsde.graph.tangents import MOST_DIMENSIONS, SOLID_DIMENSION, typical_dimension
from lsde.neighbors.lists import NEIGHBORS
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, adjacency, squared_edge_lengths

# The greatest misfit of a kernel that fits. Unfolded sheets measure under 0.1, however noisy they
# are, and real clouds over 0.16.
MAX_MISFIT = 0.13
# The greatest misfit of a kernel that fits with room to spare. One with more may hide a fault, such
# as a few shortcuts between layers, and so must pass some other test too.
CLEAR_MISFIT = MAX_MISFIT / 2
# The number of cells. They are so few that noise averages out at their spacing.
_N_CELLS = 200
# The greatest share of the typical squared distance between near cells that is forgiven as noise
# around a sheet. A cloud has more than this off any sheet.
_MAX_NOISE_SHARE = 0.25
# The share of the variance that the columns which a map really uses hold together.
_USED_VARIANCE = 0.99
# The least ratio of a straight distance to the path along a sparse graph that is put down to the
# path's detours. A lower one is a fold, and counts as an error.
_MIN_STRAIGHTNESS = 0.7
# The greatest factor by which one distance counts as wrong. It keeps the log finite where two
# cells coincide on the map.
_MAX_ERROR_FACTOR = 1e3

# A function from two arrays of cells to the true distance between each pair.
_CellDistances = Callable[[Array, Array], Array]


def measure_misfit(points: Points, graph: Graph, Y: Array) -> float:
    """Return the misfit of Y, a map of the ``points`` that ``graph`` joins.

    Points that are too few to have a neighbourhood each always fit.
    """
    if graph.n <= NEIGHBORS:
        return 0.0
    cells = _Cells.of(points, graph)
    # Enough columns hold any few points of a cloud, but not the rows between them. So data of very
    # many local dimensions is judged only as a sheet.
    if Y.shape[1] > 2 and typical_dimension(points, graph.nearest(NEIGHBORS)) == MOST_DIMENSIONS:
        Y = Y[:, :2]
    return _least_error(cells, Y, lambda view: points.take(cells.centres).between)


def measure_misfit_by_paths(points: Points, graph: Graph, Y: Array) -> float:
    """Return the misfit of a given graph's map Y, with paths for the distances between cells."""
    if graph.n <= NEIGHBORS:
        return 0.0
    cells = _Cells.of(points, graph)

    def path_distances_for(view: Array) -> _CellDistances:
        table = _straightened_paths(cells, graph, view)
        return lambda i, j: table[i, j]

    return _least_error(cells, Y, path_distances_for)


class _Cells(NamedTuple):
    """Evenly spread cells of a graph."""

    centres: Array  # as positions among the graph's points
    touching: Graph  # the graph that joins the cells which touch

    @classmethod
    def of(cls, points: Points, graph: Graph) -> "_Cells":
        centres = farthest_points(graph, _N_CELLS)
        return cls(centres, cell_graph(points, graph, centres))


def _least_error(
    cells: _Cells, Y: Array, distances_for: Callable[[Array], _CellDistances]
) -> float:
    """Judge the map Y as a sheet and in all its columns, and return the lesser error.

    ``distances_for`` takes the columns of one such view, and gives the distances to compare with.
    """
    graph = cells.touching
    diagonal = np.eye(graph.n, dtype=bool)
    # Cells of another layer may be nearer in the data, but they are not within two steps.
    within_reach = within_hops(graph.n, graph.inner().edges, 2).toarray() & ~diagonal
    ignored = diagonal
    if graph.hinged:  # the solve does not say where such parts lie relative to each other
        ignored = diagonal | (graph.parts[:, None] != graph.parts)

    def error_in(view: Array, max_noise_share: float) -> float:
        centres = view[cells.centres]
        map_distances = np.where(ignored, np.inf, cdist(centres, centres))
        return _mean_log_error(distances_for(view), within_reach, map_distances, max_noise_share)

    sheet_error = error_in(Y[:, :2], _MAX_NOISE_SHARE)
    if Y.shape[1] <= 2:
        return sheet_error
    # A layout keeps lengths better the more columns it has. So a kernel that uses more columns than
    # a solid does must do better too, in proportion.
    variances = Y[cells.centres].var(axis=0)
    used_columns = 1 + np.searchsorted(variances.cumsum(), _USED_VARIANCE * variances.sum())
    handicap = max(1, used_columns / SOLID_DIMENSION)
    return min(sheet_error, float(error_in(Y, 0.0) * handicap))


def _mean_log_error(
    distance_between: _CellDistances,
    within_reach: Array,
    map_distances: Array,
    max_noise_share: float,
) -> float:
    """Return the mean of |log(map distance / true distance)| from each cell to its nearest.

    Both arrays are square tables over the cells. A cell's nearest in the data are sought among
    those ``within_reach``, and as many again are taken on the map.
    """
    counts = within_reach.sum(axis=1).clip(max=NEAREST)
    near_on_map = _smallest_in_each_row(map_distances, counts)
    true_distances = np.full(within_reach.shape, np.inf)
    i, j = np.nonzero(within_reach | near_on_map)
    true_distances[i, j] = distance_between(i, j)
    near_in_data = _smallest_in_each_row(np.where(within_reach, true_distances, np.inf), counts)
    if not near_in_data.any():
        return 0.0
    # Noise off the surface adds the same amount to every squared distance.
    noise = np.median(true_distances[near_in_data] ** 2 - map_distances[near_in_data] ** 2)
    noise = noise.clip(0, max_noise_share * np.median(true_distances[near_in_data]) ** 2)
    judged = near_in_data | near_on_map
    ratios = np.sqrt(map_distances[judged] ** 2 + noise) / true_distances[judged]
    ratios = ratios.clip(1 / _MAX_ERROR_FACTOR, _MAX_ERROR_FACTOR)
    return float(np.abs(np.log(ratios)).mean())


def _smallest_in_each_row(table: Array, counts: Array) -> Array:
    """Return the mask of the ``counts[i]`` smallest entries in each row i."""
    ranks = table.argsort(axis=1).argsort(axis=1)
    return ranks < counts[:, None]


def _straightened_paths(cells: _Cells, graph: Graph, Y: Array) -> Array:
    """Return the table of path lengths between the cells, less the detours that they make.

    A path along a sparse graph zigzags. It does so on the map Y too, where it can be compared with
    the straight distance, and it is shortened in that ratio.
    """
    map_lengths = np.sqrt(squared_edge_lengths(Y, graph.edges)).clip(1e-150)
    graph_on_map = graph._replace(distances=map_lengths)
    cells_on_map = cell_graph(graph_on_map.as_points(), graph_on_map, cells.centres)
    given_paths = csgraph.dijkstra(adjacency(*cells.touching[:3]))
    map_paths = csgraph.dijkstra(adjacency(*cells_on_map[:3]))
    straightness = cdist(Y[cells.centres], Y[cells.centres]) / map_paths.clip(1e-150)
    return given_paths * straightness.clip(_MIN_STRAIGHTNESS, 1)
