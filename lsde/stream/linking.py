"""The first two stages of a fit, on a stream's anchors."""

import numpy as np

from lsde import stages
from lsde.data.points import Points
from lsde.graph.geometry import Geometry
from lsde.graph.strays import without_strays
from lsde.graph.witness import Witnesses
from lsde.neighbors.hubs import hubs
from lsde.runtime.arrays import Array
from lsde.sample.anchors import Anchors
from lsde.sample.even_anchors import warn_of_folds
from lsde.sample.neighborhoods import list_length
from lsde.stream.cell_history import CellHistory
from lsde.stream.settings import Settings

_SPARED = 0.05  # share of the cap that strays may hold; an endless stream would fill it with them


def link_anchors(
    points: Points, rows: Array, cells: CellHistory, settings: Settings, merging: bool = False
) -> stages.AnchorGraph:
    """A cloud's ordinary rows may be nobody's neighbour, so there only a merge drops strays.

    On a surface a merge spares the latest, which may be the first rows of thinly sampled ground.
    """
    k, linked = list_length(settings.n_neighbors), np.arange(len(points))
    near = settings.search.exactly().neighbors(points, k)
    geometry = Geometry.of(points, near) if len(points) > k else Geometry.SURFACE
    counts, surface = cells.counted().counts, geometry is Geometry.SURFACE
    anchors = Anchors(points, rows, near, geometry, settings.search, counts=counts)
    if merging or surface:
        linked = without_strays(points, anchors.nearest(), counts.support)
    if merging and surface:
        strays = np.setdiff1d(np.arange(len(points)), linked)
        latest = strays[np.argsort(-cells.visited[strays])]
        linked = np.union1d(linked, latest[: int(_SPARED * settings.anchor_cap)])
    anchors = anchors.linking(linked[~np.isin(linked, hubs(near, len(points)))])
    if surface and len(points) >= settings.anchor_cap and anchors.counts is not None:
        warn_of_folds(Witnesses.of(anchors.points, anchors.counts), "Raise max_anchors")
    return stages.graph(anchors, n_neighbors=settings.parameters["n_neighbors"])
