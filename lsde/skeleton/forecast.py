"""Refuse a solve that is too large before its neighbours are sought, which could take minutes.

The cost is extrapolated from *probes*: smaller graphs whose solves are planned, but never run.
"""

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
from lsde.sample.source import gather_points
from lsde.solve.plan import SolveOptions

# The rows in the probe of an exact solve. More would forecast better, and take longer to search.
_PROBE_ROWS = 6000
# The most rows that get no such probe. The fewer the rows, the less time a probe can save.
_UNPROBED_ROWS = 3 * _PROBE_ROWS
# The neighbours in each of that probe's cliques, under n_neighbors="auto".
_CLIQUE_NEIGHBORS = 4
# The landmarks in the probes of a landmark solve. Three sizes fix a parabola in the logarithms.
_PROBE_LANDMARKS = 625, 2500, 10_000
# The nearest neighbours along which the cells of those landmarks grow.
_CELL_NEIGHBORS = 8


def refuse_past_exact_rows(n: int) -> None:
    """Raise ``ProblemTooLargeError`` if n rows are more than an exact solve may be given."""
    if n > limits.EXACT_ROWS:
        raise ProblemTooLargeError(
            f"SDE takes at most {limits.EXACT_ROWS:,} rows, not {n:,}. Use LandmarkSDE."
        )


def refuse_too_many_rows(
    X: Rows, metric: Metric, k: int | None, search: Search, solving: SolveOptions
) -> None:
    """Raise ``ProblemTooLargeError`` if the first rows show that a solve on all is too large."""
    n = X.shape[0]
    refuse_past_exact_rows(n)
    if not _is_given_graph(X, metric):
        refuse_wide_cliques(n, k)
    if n <= _UNPROBED_ROWS or metric == "precomputed":
        return
    probe = _search_rows(X, np.arange(_PROBE_ROWS), metric, k, search)
    cliques = connect(probe.points, clique_pairs(probe.nearest(k or _CLIQUE_NEIGHBORS)))
    solver = solving.solver_for(cliques)

    # On a wide graph, the certificate needs a dense factor of n by n entries.
    dense_bytes = 8.0 * n**2
    operations = solver.operations * solver.iterations * (n / _PROBE_ROWS) ** 2
    if not solver.allowed or (solver.wide and _is_past_limits(dense_bytes, operations)):
        raise ProblemTooLargeError(
            f"Judged by the first {_PROBE_ROWS:,} rows, an exact solve on all {n:,} is "
            f"predicted to need over {8e-9 * n**2:,.1f} GB of memory or "
            f"{operations:.1e} operations, which is past lsde.limits. Use LandmarkSDE."
        )


def refuse_too_many_landmarks(
    X: Rows, metric: Metric, n_landmarks: int | None, search: Search, solving: SolveOptions
) -> None:
    """Raise ``ProblemTooLargeError`` if probes show that a solve on ``n_landmarks`` is too large.

    Their costs are extrapolated by a power law whose exponent may rise.
    """
    asked = min(n_landmarks or 0, X.shape[0])
    largest_probe = _PROBE_LANDMARKS[-1]
    if asked <= largest_probe or _is_given_graph(X, metric):
        return
    numbers = search.sample(X.shape[0], sample_size(False))
    probe = _search_rows(X, numbers, metric, None, search)
    if len(probe.rows) <= largest_probe:
        return
    graph = connect(probe.points, probe.nearest(_CELL_NEIGHBORS).pairs()[0])
    order = farthest_points(graph, largest_probe)
    costs = []
    for count in _PROBE_LANDMARKS:
        solver = solving.solver_for(cell_graph(probe.points, graph, order[:count]))
        costs.append([solver.bytes, solver.operations * solver.iterations])

    # With sizes measured from the one asked for, the parabola's constant term is the forecast.
    log_sizes = np.log(_PROBE_LANDMARKS) - np.log(asked)
    coefficients = np.polynomial.polynomial.polyfit(log_sizes, np.log(costs), 2)
    memory, operations = np.exp(coefficients[0])
    if _is_past_limits(memory, operations):
        raise ProblemTooLargeError(
            f"A solve on {asked:,} landmarks is predicted to need {memory / 1e9:,.1f} GB of memory "
            f"and {operations:.1e} operations, which is past lsde.limits. Lower n_landmarks or "
            "leave it 'auto'; the anchors resolve finer detail than the landmarks do."
        )


def _is_given_graph(X: Rows, metric: Metric) -> bool:
    return metric == "precomputed" and sparse.issparse(X)


def _is_past_limits(memory_bytes: float, operations: float) -> bool:
    return memory_bytes > limits.MEMORY_BYTES or operations > limits.OPERATIONS


def _search_rows(
    X: Rows, numbers: Array, metric: Metric, k: int | None, search: Search
) -> Neighborhoods:
    """Return the input rows with these numbers, and their neighbours among each other."""
    points, numbers = gather_points(
        X, numbers, metric, search, robust=True
    )  # the fit judges far groups
    return neighborhoods_of(points, numbers, search, list_length(k))
