"""The graph of neighbourhoods that an exact solve unfolds, and the solver that suits it."""

import numpy as np

from lsde import limits
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.fitting.sample import Sample
from lsde.fitting.settings import Settings
from lsde.graph.cracks import stitches, without_shortcuts
from lsde.graph.edges import Graph, clique_pairs, connected_graph
from lsde.sdp.solvers.base import Solver

_EFFORT = 2.5e11  # what n_neighbors="auto" will spend
_FEWEST, _MOST = 4, 8


def neighborhood_graph(
    sample: Sample, settings: Settings, budget: float = np.inf
) -> tuple[Graph, Solver]:
    points, n, k = sample.points, len(sample.points), settings.n_neighbors
    if not points.complete:
        graph = connected_graph(points, points.known_pairs())
    elif k is None:
        graph, solver = _automatic_graph(sample, settings, budget)
        if settings.solver == "auto":
            return graph, solver
    else:
        refuse_wide_cliques(n, settings)
        if 1 < n <= k:
            warn(f"There are only {n} distinct rows, so n_neighbors was lowered to {n - 1}.")
        graph = connected_graph(points, clique_pairs(sample.neighbors.first(k)))
    return graph, settings.solver_for(graph, budget)


def refuse_wide_cliques(n: int, settings: Settings) -> None:
    """Refuse a k for which one neighbourhood's solve, or the list of all pairs, passes a limit."""
    k = min(settings.n_neighbors or 0, n - 1)
    pairs = k * (k + 1) / 2
    operations, memory = 25 * pairs**3 / 3, 50 * n * pairs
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


def _automatic_graph(sample: Sample, settings: Settings, budget: float) -> tuple[Graph, Solver]:
    """The firmest graph that is affordable, without shortcuts and with its cracks stitched."""
    points, neighbors, n = sample.points, sample.neighbors, len(sample.points)
    bare = connected_graph(points, clique_pairs(neighbors.first(_FEWEST)))
    fallback = settings.solver_for(bare, budget, "auto")
    if fallback.effort > 20 * _EFFORT:
        return bare, fallback
    # On few points, wide neighbourhoods lock the curvature in.
    most = min(_MOST, 5 + n // 1000) if fallback.effort < _EFFORT else _FEWEST
    safe = without_shortcuts(points, neighbors.first(most), bare.edges)
    for k in range(most, _FEWEST - 1, -1):
        pairs = clique_pairs(safe.first(k))
        graph = connected_graph(points, np.vstack([pairs, stitches(points, neighbors, pairs)]))
        allowed = _allowance(n, k, fallback.effort)
        if (chosen := settings.solver_for(graph, allowed, "auto")).effort <= allowed:
            return graph, chosen
    return bare, fallback
