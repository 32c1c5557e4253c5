"""Exact mode: every distinct point goes into the semidefinite program."""

import warnings
from collections.abc import Iterator

import numpy as np

from lsde.extension import Chart
from lsde.graph.cracks import stitches, without_shortcuts
from lsde.graph.edges import Graph, clique_pairs, connected_graph
from lsde.graph.precomputed import DistanceGraph
from lsde.modes.atlas import Atlas
from lsde.modes.ground import Ground
from lsde.modes.settings import Settings
from lsde.modes.unfolding import unfold
from lsde.sdp.plan import Plan, plan

_EFFORT = 1e10  # per iteration: what n_neighbors="auto" will spend
_FEWEST, _MOST = 4, 8


def unfold_ground(ground: Ground, settings: Settings) -> Atlas:
    return unfold_planned(ground, *plan_ground(ground, settings), settings)


def unfold_planned(ground: Ground, graph: Graph, chosen: Plan, settings: Settings) -> Atlas:
    chosen.check(settings.max_iter)
    unfolding = unfold(graph, chosen.solve, ground.rows, ground.points, settings)
    unfolding = unfolding.covering("inliers" if settings.robust else "all")
    chart = Chart(ground.points, unfolding.coordinates)
    return Atlas(unfolding, chart, ground.rows, ground.screen, unfolding.width(settings))


def plan_ground(ground: Ground, settings: Settings, budget: float = np.inf) -> tuple[Graph, Plan]:
    points, neighbors, n = ground.points, ground.neighbors, len(ground.points)
    if isinstance(points, DistanceGraph):
        graph = connected_graph(points, points.edges())
    elif settings.n_neighbors is not None:
        if 1 < n <= settings.n_neighbors:
            message = f"There are only {n} distinct rows, so n_neighbors was lowered to {n - 1}."
            warnings.warn(message, UserWarning, stacklevel=2)
        graph = connected_graph(points, clique_pairs(neighbors.first(settings.n_neighbors)))
    else:
        for graph in _candidate_graphs(ground):
            if (chosen := plan(n, graph.edges, "auto", _EFFORT)).effort <= _EFFORT:
                if settings.solver == "auto":
                    return graph, chosen
                break
    return graph, plan(n, graph.edges, settings.solver, budget)


def _candidate_graphs(ground: Ground) -> Iterator[Graph]:
    """Graphs for n_neighbors="auto", from the firmest to the cheapest."""
    points, neighbors = ground.points, ground.neighbors
    sparsest = clique_pairs(neighbors.first(_FEWEST))
    # On few points, wide neighbourhoods lock the curvature in.
    most = min(_MOST, 5 + len(points) // 1000)
    safe = without_shortcuts(points, neighbors.first(most), sparsest)
    for k in range(most, _FEWEST - 1, -1):
        pairs = clique_pairs(safe.first(k))
        yield connected_graph(points, np.vstack([pairs, stitches(points, neighbors, pairs)]))
    yield connected_graph(points, sparsest)
