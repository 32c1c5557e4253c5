"""The graph among a stream's anchors, and merging along it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csgraph

from lsde.arrays import Array, adjacency
from lsde.fitting.result import FittedMap
from lsde.fitting.settings import ATTRACTED, Settings
from lsde.graph.cells import cell_graph
from lsde.graph.edges import Graph, within_three_hops
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.landmarks.anchors import has_many_dimensions, neighbor_graph, warn_of_folds
from lsde.landmarks.skeleton import EXACT_UP_TO
from lsde.landmarks.witness import anchor_graph, weigh_testimony
from lsde.outliers.false_edges import without_false_edges
from lsde.stream.memory import without_strays
from lsde.stream.state import Stream

_DETOUR = 2  # a rod is refuted by a shortest path this many times its length
_MOST_CHECKED = 100  # rods, as each costs a search of the whole graph


@dataclass(frozen=True)
class Links:
    """The anchors that are not strays, and what joins them."""

    linked: Array  # their places among all anchors
    points: Points
    graph: Graph  # as the rows have borne it out
    closest: Neighbors  # by distance alone
    nearest: Neighbors  # the same, and as many as a layout takes
    many_dimensions: bool  # if so, the graph is that of the closest

    @cached_property
    def rods(self) -> Graph:
        return self.graph.two_steps(self.points)

    @cached_property
    def near(self) -> Neighbors:
        """The closest within two steps, which are never on another layer."""
        return self.rods.nearest(NEIGHBORS)


def link_anchors(stream: Stream, settings: Settings, merging: bool = False) -> Links:
    """In many dimensions ordinary rows are nobody's neighbour, so only a merge drops strays."""
    points, census = stream.points, stream.memory.counted().census
    k, linked = max(settings.neighbors_sought, ATTRACTED), np.arange(len(points))
    nearest = settings.exact_search.neighbors(points, k)
    many = len(points) > EXACT_UP_TO and has_many_dimensions(points, nearest.first(NEIGHBORS))
    if merging or not many:
        linked = without_strays(nearest.first(NEIGHBORS), census.population)
    if len(linked) < len(points):
        points, census = points.take(linked), census.take(linked)
        nearest = settings.exact_search.neighbors(points, k)
    near = nearest.first(settings.neighbors_sought)
    if many:
        return Links(linked, points, neighbor_graph(points, near, settings), near, nearest, True)
    # Once rows have witnessed the edges, the screen has nothing to add.
    screen = None if stream.memory.witnessed else stream.map.screen
    true = without_false_edges(points, near, screen, settings.workers)
    testimony = weigh_testimony(points, census)
    if testimony.folded and len(stream.points) >= settings.anchor_cap:
        warn_of_folds(testimony, settings)
    graph = anchor_graph(points, testimony, settings.n_neighbors, true)
    return Links(linked, points, graph, near, nearest, False)


def merge_to_cap(stream: Stream, settings: Settings) -> tuple[Stream, float]:
    """Also returns the anchors' new spacing.

    Strays are dropped, or an endless stream would fill its cap with them.
    """
    links = link_anchors(stream, settings, merging=True)
    stream = stream.keeping(links.linked)
    kept, memory, spacing = stream.memory.merged(links.points, links.graph, settings.anchor_cap)
    return stream.keeping(kept, memory), spacing


def has_refuted_rod(fitted: FittedMap, graph: Graph) -> bool:
    """Whether the last solve tied two places that later rows have shown to be far apart."""
    unfolding, points = fitted.unfolding, fitted.extension.points
    _, solved, anchors = np.intersect1d(unfolding.rows, fitted.rows, return_indices=True)
    rods = unfolding.edges[np.isin(unfolding.edges, solved).all(axis=1)]
    if not len(rods):
        return False
    place = np.zeros(len(unfolding.rows), np.intp)
    place[solved] = np.arange(len(solved))
    cells, rods = cell_graph(points, graph, anchors).inner(), place[rods]
    rods = rods[~within_three_hops(cells.n, cells.edges, rods)]
    rods = rods[:: len(rods) // _MOST_CHECKED + 1]
    paths = csgraph.dijkstra(adjacency(cells.n, cells.edges, cells.distances), indices=rods[:, 0])
    detours = paths[np.arange(len(rods)), rods[:, 1]]
    return bool(
        (np.isfinite(detours) & (detours > _DETOUR * points.between(*anchors[rods].T))).any()
    )
