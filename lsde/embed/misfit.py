"""Whether a kernel fits the columns shown: the one decision after the solve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from lsde.data.points import Points
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph, within_hops
from lsde.graph.farthest import farthest_points
from lsde.graph.tangents import MOST_DIMENSIONS, SOLID, typical_dimension
from lsde.neighbors.lists import NEIGHBORS
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array, adjacency, squared_edge_lengths

FITS = 0.13  # unfolded sheets measure under 0.1, however noisy, and real clouds over 0.16
_CELLS = 200  # noise averages out at their spacing
_NOISE = 0.25  # the most of a squared length there that may be noise; a cloud has more
_DIRECT = 0.7  # a distance over the path along a sparse graph; less is a fold
_USED = 0.99  # of the variance

Between = Callable[[Array, Array], Array]  # from pairs of cells to their true distances


def misfit(points: Points, graph: Graph, Y: Array) -> float:
    """The mean error in the log of the distance between cells that are near, in data or map.

    A kernel of more dimensions than the map crushes some rods, and lays distant cells together.
    """
    if graph.n <= NEIGHBORS:
        return 0.0
    cells = _Cells.of(points, graph)
    if Y.shape[1] > 2 and _is_shapeless(points, graph):
        Y = Y[:, :2]
    return cells.misfit(Y, lambda _: points.take(cells.centres).between)


def misfit_of_paths(points: Points, graph: Graph, Y: Array) -> float:
    """The ``misfit`` of a given graph, in which paths stand in for the distances between cells."""
    if graph.n <= NEIGHBORS:
        return 0.0
    cells = _Cells.of(points, graph)

    def along_paths(view: Array) -> Between:
        table = _straightened(cells, graph, view)
        return lambda i, j: table[i, j]

    return cells.misfit(Y, along_paths)


class _Cells(NamedTuple):
    """Evenly spread cells of a graph."""

    centres: Array
    graph: Graph  # of those that touch

    @classmethod
    def of(cls, points: Points, graph: Graph) -> "_Cells":
        centres = farthest_points(graph, _CELLS)
        return cls(centres, cell_graph(points, graph, centres))

    def misfit(self, Y: Array, distances_for: Callable[[Array], Between]) -> float:
        """Judge the map as a sheet and in all its columns, and return the lesser error.

        Noise is forgiven only around a sheet, which the first two columns show. Otherwise any cloud
        would pass for a noisy solid once enough columns were asked for. A layout keeps lengths
        better the more columns it has, so a kernel that uses over three must do so too.
        """
        n, parts = self.graph.n, self.graph.parts
        # Cells of another layer may be nearer, but they are not within two steps.
        linked = within_hops(n, self.graph.inner().edges, 2).toarray() & ~np.eye(n, dtype=bool)
        # The solve does not say where hinged parts lie.
        ignored = np.eye(n, dtype=bool) | self.graph.hinged & (parts[:, None] != parts)

        def error(view: Array, most_noise: float) -> float:
            mapped = np.where(ignored, np.inf, cdist(view[self.centres], view[self.centres]))
            return _error(distances_for(view), linked, mapped, most_noise)

        sheet = error(Y[:, :2], _NOISE)
        if Y.shape[1] <= 2:
            return sheet
        variances = Y[self.centres].var(axis=0)
        used = 1 + np.searchsorted(variances.cumsum(), _USED * variances.sum())
        return min(sheet, float(error(Y, 0.0) * max(1, used / SOLID)))


def _straightened(cells: _Cells, graph: Graph, Y: Array) -> Array:
    """The paths between the cells, less the detours that they make on the map too."""
    drawn = graph._replace(distances=np.sqrt(squared_edge_lengths(Y, graph.edges)).clip(1e-150))
    given, mapped = (
        csgraph.dijkstra(adjacency(*among[:3]))
        for among in (cells.graph, cell_graph(drawn.as_points(), drawn, cells.centres))
    )
    direct = cdist(Y[cells.centres], Y[cells.centres])
    return given * (direct / mapped.clip(1e-150)).clip(_DIRECT, 1)


def _is_shapeless(points: Points, graph: Graph) -> bool:
    """Enough columns hold any few points of a cloud, but not the rows between them."""
    return typical_dimension(points, graph.nearest(NEIGHBORS)) == MOST_DIMENSIONS


def _error(between: Between, linked: Array, mapped: Array, most_noise: float) -> float:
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
