"""Exact mode: every distinct point goes into the semidefinite program."""

import numpy as np

from lsde import limits
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.extension import Chart
from lsde.graph.cracks import stitches, without_shortcuts
from lsde.graph.edges import Graph, clique_pairs, connected_graph
from lsde.modes.atlas import Atlas
from lsde.modes.ground import Ground
from lsde.modes.settings import Settings
from lsde.modes.unfolding import unfold
from lsde.sdp.plan import TYPICAL_ITERATIONS, Plan, plan

_EFFORT = 1e10  # per iteration: what n_neighbors="auto" will spend
_FEWEST, _MOST = 4, 8


def unfold_ground(ground: Ground, settings: Settings) -> Atlas:
    return unfold_planned(ground, *plan_ground(ground, settings), settings)


def unfold_planned(ground: Ground, graph: Graph, chosen: Plan, settings: Settings) -> Atlas:
    solver = chosen.checked(settings.max_iter).solve
    unfolding = unfold(graph, solver, ground.rows, ground.points, settings)
    unfolding = unfolding.covering("inliers" if settings.robust else "all")
    chart = Chart(ground.points, unfolding.coordinates)
    return Atlas(unfolding, chart, ground.rows, ground.screen, unfolding.width(settings))


def plan_ground(ground: Ground, settings: Settings, budget: float = np.inf) -> tuple[Graph, Plan]:
    points, n, k = ground.points, len(ground.points), settings.n_neighbors
    if not points.complete:
        graph = connected_graph(points, points.known_pairs())
    elif k is None:
        graph, chosen = _automatic_graph(ground, budget)
        if settings.solver == "auto":
            return graph, chosen
    else:
        refuse_wide_cliques(n, settings)
        if 1 < n <= k:
            warn(f"There are only {n} distinct rows, so n_neighbors was lowered to {n - 1}.")
        graph = connected_graph(points, clique_pairs(ground.neighbors.first(k)))
    return graph, plan(n, graph.edges, settings.solver, budget)


def refuse_wide_cliques(n: int, settings: Settings) -> None:
    """Refuse a k for which one neighbourhood's solve, or the list of all pairs, passes a limit."""
    k = min(settings.n_neighbors or 0, n - 1)
    pairs = k * (k + 1) / 2
    operations, memory = TYPICAL_ITERATIONS * pairs**3 / 3, 50 * n * pairs
    if operations > limits.OPERATIONS or memory > limits.MEMORY_BYTES:
        raise ProblemTooLargeError(
            f"n_neighbors={k} on {n:,} points is predicted to need more than {operations:.1e} "
            f"operations and {memory / 1e9:,.1f} GB, which is past lsde.limits. Lower n_neighbors "
            "or use LandmarkSDE."
        )


def _allowance(n: int, k: int, bare_effort: float) -> float:
    """A sixth neighbour gains little. A fifth is worth more, and stitches most of all."""
    if k > 5:
        return _EFFORT
    generous = _EFFORT * float(np.clip(n / 400, 1, 5))
    return generous if k == 5 else max(generous, 8 * bare_effort)


def _automatic_graph(ground: Ground, budget: float) -> tuple[Graph, Plan]:
    """The firmest graph that is affordable, without shortcuts and with its cracks stitched."""
    points, neighbors, n = ground.points, ground.neighbors, len(ground.points)
    bare = connected_graph(points, clique_pairs(neighbors.first(_FEWEST)))
    fallback = plan(n, bare.edges, "auto", budget)
    if fallback.effort > 20 * _EFFORT:
        return bare, fallback
    # On few points, wide neighbourhoods lock the curvature in.
    most = min(_MOST, 5 + n // 1000) if fallback.effort < _EFFORT else _FEWEST
    safe = without_shortcuts(points, neighbors.first(most), bare.edges)
    for k in range(most, _FEWEST - 1, -1):
        pairs = clique_pairs(safe.first(k))
        graph = connected_graph(points, np.vstack([pairs, stitches(points, neighbors, pairs)]))
        allowed = _allowance(n, k, fallback.effort)
        if (chosen := plan(n, graph.edges, "auto", allowed)).effort <= allowed:
            return graph, chosen
    return bare, fallback
