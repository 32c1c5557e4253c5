"""The one fit that all estimators run: the stages in order, ending at true scale or in a layout.

``parameters`` here are an estimator's own, as the user gave them. Each stage checks those that it
takes.
"""

import inspect
from collections.abc import Callable
from typing import Any

from lsde import stages
from lsde.data.validation import CheckedRows
from lsde.embed.layout.starting_map import is_near
from lsde.parameters import Parameters, checked, may_lay_out, search_of, solving_of
from lsde.runtime.arrays import Rows
from lsde.skeleton.forecast import refuse_too_many_landmarks, refuse_too_many_rows


def fit(X: Rows, parameters: Parameters, y: Any = None, given: Any = None) -> stages.Map:
    """Make a map of the rows X, which an estimator has checked already.

    ``y`` holds any labels, and ``given`` is the user's own neighbour graph. ``SDE`` adds
    ``exact=True`` to its parameters, for a solve on every row.
    """
    if given is None:
        _refuse_too_large_a_solve(X, checked(parameters))
    neighbors = run(stages.neighbors, parameters, CheckedRows(X), neighbors=given)
    graph = run(stages.graph, parameters, neighbors)
    unfolding = run(stages.unfold, parameters, graph)
    return mapped(neighbors, unfolding, parameters, y)


def mapped(
    neighbors: stages.Neighborhoods,
    unfolding: stages.Unfolding,
    parameters: Parameters,
    y: Any = None,
) -> stages.Map:
    """Turn a solve into a map: at true scale if that will do, and otherwise as a layout."""
    restored = at_true_scale(unfolding, parameters)
    if restored is not None:
        return restored
    return run(stages.layout, parameters, neighbors, unfolding, y=y)


def at_true_scale(unfolding: stages.Unfolding, parameters: Parameters) -> stages.Map | None:
    """Return the map of ``stages.restore``, or None if data or parameters call for a layout."""
    params = checked(parameters)
    if not may_lay_out(params) or len(unfolding.graph.sample.rows) < 2:
        return run(stages.restore, parameters, unfolding)
    if params["layout"] or params.get("label_weight") or not unfolding.fits:
        return None
    restored = run(stages.restore, parameters, unfolding)
    # A map at true scale can be turned on to a starting map, but only a layout can take its shape.
    return restored if is_near(params.get("init"), restored.fitted) else None


def run(stage: Callable[..., Any], parameters: Parameters, *inputs: Any, **keywords: Any) -> Any:
    """Call a stage on ``inputs``, with ``keywords`` and those of the parameters that it takes."""
    names = parameters.keys() & inspect.signature(stage).parameters.keys()
    return stage(*inputs, **{name: parameters[name] for name in names}, **keywords)


def _refuse_too_large_a_solve(X: Rows, params: Parameters) -> None:
    """Raise before the real work begins, if checked parameters forecast a solve past the limits."""
    search = search_of(params)
    options = solving_of(params, verbose=False)
    if params.get("exact"):
        refuse_too_many_rows(X, params["metric"], params["n_neighbors"], search, options)
    else:
        refuse_too_many_landmarks(X, params["metric"], params["n_landmarks"], search, options)
