"""Whether a kernel fits the columns shown: the one decision after the solve."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from lsde.data.points import Points
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph, within_hops
from lsde.graph.geometry import Geometry
from lsde.graph.tangents import MOST_DIMENSIONS, SOLID, typical_dimension
from lsde.neighbors.lists import NEIGHBORS
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, adjacency, squared_edge_lengths

FITS = 0.13  # unfolded sheets measure under 0.1, however noisy, and real clouds over 0.16
_CELLS = 200  # noise averages out at their spacing
_NOISE = 0.25  # the most of a squared length there that may be noise; a cloud has more
_DIRECT = 0.7  # a distance over the path along a sparse graph; less is a fold
_USED = 0.99  # of the variance


def misfit(points: Points, graph: Graph, Y: Array, geometry: Geometry) -> float:
    """The mean error in the log of the distance between cells that are near, in data or map.

    A kernel of more dimensions than the map crushes some rods, and lays distant cells together.
    Noise is forgiven only around a sheet, which the first two columns show. Otherwise any cloud
    would pass for a noisy solid once enough columns were asked for. A layout keeps lengths better
    the more columns it has, so a kernel that uses over three must do so too.
    """
    from lsde.graph.farthest import farthest_points

    if graph.n <= NEIGHBORS:
        return 0.0
    cells = cell_graph(points, graph, chosen := farthest_points(graph, _CELLS))
    # Cells of another layer may be nearer, but they are not within two steps.
    linked = within_hops(cells.n, cells.inner().edges, 2).toarray() & ~np.eye(cells.n, dtype=bool)
    # The solve does not say where hinged parts lie.
    ignored = np.eye(cells.n, dtype=bool) | graph.hinged & (cells.parts[:, None] != cells.parts)

    def error(view: Array, most_noise: float) -> float:
        def between(i: Array, j: Array) -> Array:
            if geometry is Geometry.GRAPH:
                return _straightened(cells, graph, chosen, view)[i, j]
            return points.between(chosen[i], chosen[j])

        mapped = np.where(ignored, np.inf, cdist(view[chosen], view[chosen]))
        return _error(between, linked, mapped, most_noise)

    sheet = error(Y[:, :2], _NOISE)
    if Y.shape[1] <= 2 or (geometry is not Geometry.GRAPH and _is_shapeless(points, graph)):
        return sheet
    variances = Y[chosen].var(axis=0)
    used = 1 + np.searchsorted(variances.cumsum(), _USED * variances.sum())
    return min(sheet, error(Y, 0.0) * max(1, used / SOLID))


def _straightened(cells: Graph, graph: Graph, chosen: Array, Y: Array) -> Array:
    """The paths between the cells, less the detours that they make on the map too."""
    drawn = graph._replace(distances=np.sqrt(squared_edge_lengths(Y, graph.edges)).clip(1e-150))
    given, mapped = (
        csgraph.dijkstra(adjacency(*among[:3]))
        for among in (cells, cell_graph(drawn.as_points(), drawn, chosen))
    )
    return given * (cdist(Y[chosen], Y[chosen]) / mapped.clip(1e-150)).clip(_DIRECT, 1)


def _is_shapeless(points: Points, graph: Graph) -> bool:
    """Enough columns hold any few points of a cloud, but not the rows between them."""
    return typical_dimension(points, graph.nearest(NEIGHBORS)) == MOST_DIMENSIONS


def _error(
    between: Callable[[Array, Array], Array], linked: Array, mapped: Array, most_noise: float
) -> float:
    true = np.full(linked.shape, np.inf)
    counts = linked.sum(axis=1).clip(max=NEAREST)
    adjacent = _least(mapped, counts)
    i, j = np.nonzero(linked | adjacent)
    true[i, j] = between(i, j)
    near = _least(np.where(linked, true, np.inf), counts)
    if not near.any():
        return 0.0
    # Noise off the surface adds the same to every squared length.
    noise = np.median(true[near] ** 2 - mapped[near] ** 2)
    noise = noise.clip(0, most_noise * np.median(true[near]) ** 2)
    ratios = np.sqrt(mapped[near | adjacent] ** 2 + noise) / true[near | adjacent]
    return float(np.abs(np.log(ratios.clip(1e-3, 1e3))).mean())


def _least(table: Array, counts: Array) -> Array:
    """The mask of so many of the least entries in each row."""
    return table.argsort(axis=1).argsort(axis=1) < counts[:, None]
