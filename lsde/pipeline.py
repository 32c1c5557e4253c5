"""The one fit. ``SDE`` passes ``exact=True``, and a stream the stages that it keeps up to date."""

import inspect
from collections.abc import Callable
from typing import Any

from lsde import stages
from lsde.data.validation import CheckedRows
from lsde.embed.layout.starting_map import is_near
from lsde.parameters import Parameters, checked, search_of, solving_of
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Rows
from lsde.skeleton.forecast import refuse_too_many_landmarks, refuse_too_many_rows


def fit(
    X: Rows | None,
    parameters: Parameters,
    neighbors: stages.Neighborhoods | None = None,
    graph: stages.AnchorGraph | None = None,
    previous: FittedMap | None = None,
    y: Any = None,
    given: Any = None,
) -> stages.Map:
    """From checked rows to their map. A stage whose result is passed is skipped.

    ``given`` is the user's graph of neighbours.
    """
    if neighbors is None:
        if given is None:
            _refuse_too_much(X, checked(parameters))
        neighbors = run(stages.neighbors, parameters, CheckedRows(X), neighbors=given)
    graph = graph or run(stages.graph, parameters, neighbors)
    unfolding = run(stages.unfold, parameters, graph)  # the skeleton, and its solve
    labelled = parameters.get("label_weight") and len(neighbors.rows) > 1
    if not parameters["polish"] or (unfolding.fits and not labelled):
        restored = run(stages.restore, parameters, unfolding)
        if is_near(parameters.get("init"), restored.fitted):
            return restored
    return run(stages.layout, parameters, neighbors, unfolding, y=y, _previous=previous)


def run(stage: Callable[..., Any], parameters: Parameters, *values: Any, **more: Any) -> Any:
    """Call a stage with those of the parameters that it takes."""
    taken = parameters.keys() & inspect.signature(stage).parameters.keys()
    return stage(*values, **{name: parameters[name] for name in taken}, **more)


def _refuse_too_much(X: Rows, p: Parameters) -> None:
    search, solving = search_of(p), solving_of(p, verbose=False)
    if p.get("exact"):
        refuse_too_many_rows(X, p["metric"], p["n_neighbors"], search, solving)
    else:
        refuse_too_many_landmarks(X, p["metric"], p["n_landmarks"], search, solving)
