"""The graph among a stream's anchors."""

from dataclasses import dataclass

import numpy as np

from lsde.fitting.settings import ATTRACTED, Settings
from lsde.graph.builder import has_many_dimensions, neighbor_graph
from lsde.graph.edges import Graph
from lsde.graph.hubs import hubs
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.graph.strays import without_strays
from lsde.graph.witness import Witnesses
from lsde.landmarks.anchors import warn_of_folds
from lsde.numerics.arrays import Array
from lsde.stream.memory import Memory

_SPARED = 0.05  # share of the cap that strays may hold; an endless stream would fill it with them


@dataclass(frozen=True)
class Links:
    """The anchors that are not strays, and what joins them."""

    linked: Array  # their places among all anchors
    points: Points
    graph: Graph  # as the rows have borne it out
    nearest: Neighbors  # by distance alone, and as many as a layout takes
    many_dimensions: bool  # if so, the graph is that of the closest

    @property
    def spacing(self) -> float:
        return float(np.median(self.nearest.spacing(2)))

    @property
    def pieces(self) -> int:
        return len(np.unique(self.graph.parts))


def link_anchors(
    points: Points, memory: Memory, settings: Settings, merging: bool = False
) -> Links:
    """In many dimensions ordinary rows are nobody's neighbour, so only a merge drops strays.

    On a surface a merge spares the latest, which may be the first rows of thinly sampled ground.
    """
    census, linked = memory.counted().census, np.arange(len(points))
    k, full = max(settings.neighbors_sought, ATTRACTED), len(points) >= settings.anchor_cap
    nearest = settings.exact_search.neighbors(points, k)
    many = len(points) > k and has_many_dimensions(points, nearest.first(NEIGHBORS))
    if merging or not many:
        linked = without_strays(points, nearest.first(NEIGHBORS), census.company)
    if merging and not many:
        strays = np.setdiff1d(np.arange(len(points)), linked)
        latest = strays[np.argsort(-memory.visited[strays])]
        linked = np.union1d(linked, latest[: int(_SPARED * settings.anchor_cap)])
    linked = linked[~np.isin(linked, hubs(nearest, len(points)))]
    if len(linked) < len(points):
        nearest = settings.exact_search.among(points, nearest, linked)
        points, census = points.take(linked), census.take(linked)
    near = nearest.first(settings.neighbors_sought)
    if many:
        return Links(
            linked, points, neighbor_graph(points, near, settings.n_neighbors), nearest, True
        )
    witnesses = Witnesses.of(points, census)
    if witnesses.folded and full:
        warn_of_folds(witnesses, settings)
    return Links(
        linked, points, witnesses.graph(points, near, settings.n_neighbors), nearest, False
    )
