"""Refuse a solve that is too large before its neighbours are sought, which could take minutes."""

import numpy as np
from scipy import sparse

from lsde import limits
from lsde.data.points import Metric
from lsde.exceptions import ProblemTooLargeError
from lsde.graph.cells import cell_graph
from lsde.graph.connect import connect
from lsde.graph.edges import clique_pairs
from lsde.graph.farthest import farthest_points
from lsde.neighbors.search import Search
from lsde.runtime.arrays import Array, Rows
from lsde.sample.draw import sample_size
from lsde.sample.links import refuse_wide_cliques
from lsde.sample.neighborhoods import Neighborhoods, list_length, neighborhoods_of
from lsde.sample.source import gather
from lsde.solve.plan import Solving

_PROBE_ROWS = 6000
_PROBES = 625, 2500, 10_000  # landmarks


def refuse_past_exact_rows(n: int) -> None:
    if n > limits.EXACT_ROWS:
        raise ProblemTooLargeError(
            f"SDE takes at most {limits.EXACT_ROWS:,} rows, not {n:,}. Use LandmarkSDE."
        )


def refuse_too_many_rows(
    X: Rows, metric: Metric, k: int | None, search: Search, solving: Solving
) -> None:
    """For a solve on every row, see if the first are already too much."""
    refuse_past_exact_rows(n := X.shape[0])
    if metric != "precomputed" or not sparse.issparse(X):
        refuse_wide_cliques(n, k)
    if n <= 3 * _PROBE_ROWS or metric == "precomputed":
        return
    probe = _probe(X, np.arange(_PROBE_ROWS), metric, k, search)
    solver = solving.solver_for(connect(probe.points, clique_pairs(probe.nearest(k or 4))))
    # On a wide graph, the dense factor of the proof grows with the square of the points.
    operations = solver.operations * solver.iterations * (n / _PROBE_ROWS) ** 2
    if not solver.allowed or (
        solver.wide and (8.0 * n**2 > limits.MEMORY_BYTES or operations > limits.OPERATIONS)
    ):
        raise ProblemTooLargeError(
            f"Judged by the first {_PROBE_ROWS:,} rows, an exact solve on all {n:,} is "
            f"predicted to need over {8e-9 * n**2:,.1f} GB of memory or "
            f"{operations:.1e} operations, which is past lsde.limits. Use LandmarkSDE."
        )


def refuse_too_many_landmarks(
    X: Rows, metric: Metric, n_landmarks: int | None, search: Search, solving: Solving
) -> None:
    """Cost three smaller skeletons on a sample, and follow a power law whose exponent may rise."""
    asked = min(n_landmarks or 0, X.shape[0])
    if asked <= _PROBES[-1] or (metric == "precomputed" and sparse.issparse(X)):
        return
    probe = _probe(X, search.sample(X.shape[0], sample_size(False)), metric, None, search)
    if len(probe.rows) <= _PROBES[-1]:
        return
    graph = connect(probe.points, probe.nearest(8).pairs()[0])
    order, costs = farthest_points(graph, _PROBES[-1]), []
    for count in _PROBES:
        solver = solving.solver_for(cell_graph(probe.points, graph, order[:count]))
        costs.append([solver.bytes, solver.operations * solver.iterations])
    steps = np.log(_PROBES) - np.log(asked)
    memory, operations = np.exp(np.polynomial.polynomial.polyfit(steps, np.log(costs), 2)[0])
    if memory > limits.MEMORY_BYTES or operations > limits.OPERATIONS:
        raise ProblemTooLargeError(
            f"A solve on {asked:,} landmarks is predicted to need {memory / 1e9:,.1f} GB of memory "
            f"and {operations:.1e} operations, which is past lsde.limits. Lower n_landmarks or "
            "leave it 'auto'; the anchors resolve finer detail than the landmarks do."
        )


def _probe(X: Rows, numbers: Array, metric: Metric, k: int | None, search: Search) -> Neighborhoods:
    points, numbers = gather(X, numbers, metric, search, robust=True)  # the fit judges far groups
    return neighborhoods_of(points, numbers, search, list_length(k))
