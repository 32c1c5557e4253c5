"""The one fit. ``SDE`` passes ``exact=True``, and a stream the stages that it keeps up to date."""

import inspect
from collections.abc import Callable
from typing import Any

from lsde import stages
from lsde.data.validation import CheckedRows
from lsde.embed.layout.starting_map import is_near
from lsde.parameters import Parameters, checked, may_lay_out, search_of, solving_of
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
    to_lay_out: Callable[[], stages.Neighborhoods] | None = None,
) -> stages.Map:
    """From checked rows to their map. A stage whose result is passed is skipped.

    ``given`` is the user's graph of neighbours. ``to_lay_out`` finds the rows of a layout, if
    those are not the ``neighbors``, as a stream's history is not its anchors.
    """
    p = checked(parameters)
    if neighbors is None:
        if given is None:
            _refuse_too_much(X, p)
        neighbors = run(stages.neighbors, parameters, CheckedRows(X), neighbors=given)
    graph = graph or run(stages.graph, parameters, neighbors)
    unfolding = run(stages.unfold, parameters, graph)  # the skeleton, and its solve
    must_restore = not may_lay_out(p) or len(neighbors.rows) < 2
    must_lay_out = p["layout"] or p.get("label_weight")
    if must_restore or (unfolding.fits and not must_lay_out):
        restored = run(stages.restore, parameters, unfolding)
        if must_restore or is_near(p.get("init"), restored.fitted):
            return restored
    rows = neighbors if to_lay_out is None else to_lay_out()
    return run(stages.layout, parameters, rows, unfolding, y=y, _previous=previous)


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
