"""Foresee the cost of a solve on very many landmarks, before anything of that size is built."""

from dataclasses import replace

import numpy as np

from lsde import limits
from lsde.exceptions import ProblemTooLargeError
from lsde.fitting.sample import draw_sample, gather_points, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.cells import cell_graph
from lsde.graph.edges import connected_graph
from lsde.graph.points import Metric
from lsde.numerics.arrays import Rows

_PROBES = 625, 2500, 10_000  # landmarks


def refuse_too_many_landmarks(X: Rows, metric: Metric, settings: Settings) -> None:
    """Cost three smaller skeletons on a sample, and follow a power law whose exponent may rise."""
    asked = min(settings.n_landmarks or 0, X.shape[0])
    if asked <= _PROBES[-1]:
        return
    from lsde.graph.farthest import farthest_points

    plain = replace(settings, n_landmarks=None, robust=False)
    drawn = gather_points(X, draw_sample(X.shape[0], plain), metric, plain)[0]
    sample = prepare_sample(drawn, plain)
    if len(sample.points) <= _PROBES[-1]:
        return
    graph = connected_graph(sample.points, sample.neighbors.first(8).pairs()[0])
    order, costs = farthest_points(graph, _PROBES[-1]), []
    for count in _PROBES:
        solver = settings.solver_for(cell_graph(sample.points, graph, order[:count]))
        costs.append([solver.bytes, solver.operations * solver.iterations])
    steps = np.log(_PROBES) - np.log(asked)
    memory, operations = np.exp(np.polynomial.polynomial.polyfit(steps, np.log(costs), 2)[0])
    if memory > limits.MEMORY_BYTES or operations > limits.OPERATIONS:
        raise ProblemTooLargeError(
            f"A solve on {asked:,} landmarks is predicted to need {memory / 1e9:,.1f} GB of memory "
            f"and {operations:.1e} operations, which is past lsde.limits. Lower n_landmarks or "
            "leave it 'auto'; the anchors resolve finer detail than the landmarks do."
        )
