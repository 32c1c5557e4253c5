"""The one fit that all estimators run: the stages in order, ending at true scale or in a layout.

``parameters`` here are an estimator's own, as the user gave them. Each stage checks those that it
takes.
"""

import inspect
from collections.abc import Callable
from typing import Any

from lsde import stages
from lsde.data.validation import CheckedRows
from lsde.embed.layout.starting_map import resembles_start
from lsde.parameters import (
    Parameters,
    check_parameters,
    may_lay_out,
    search_from,
    solve_options_from,
)
from lsde.runtime.arrays import Rows
from lsde.skeleton.forecast import refuse_too_many_landmarks, refuse_too_many_rows


def fit(X: Rows, parameters: Parameters, y: Any = None, given: Any = None) -> stages.Map:
    """Make a map of the rows X, which an estimator has checked already.

    ``y`` holds any labels, and ``given`` is the user's own neighbour graph. ``SDE`` adds
    ``exact=True`` to its parameters, for a solve on every row.
    """
    if given is None:
        _refuse_too_large_a_solve(X, check_parameters(parameters))
    neighbors = run_stage(stages.neighbors, parameters, CheckedRows(X), neighbors=given)
    graph = run_stage(stages.graph, parameters, neighbors)
    unfolding = run_stage(stages.unfold, parameters, graph)
    return restore_or_lay_out(neighbors, unfolding, parameters, y)


def restore_or_lay_out(
    neighbors: stages.Neighborhoods,
    unfolding: stages.Unfolding,
    parameters: Parameters,
    y: Any = None,
) -> stages.Map:
    """Turn a solve into a map: at true scale if that will do, and otherwise as a layout."""
    restored = try_true_scale(unfolding, parameters)
    if restored is not None:
        return restored
    return run_stage(stages.layout, parameters, neighbors, unfolding, y=y)


def try_true_scale(unfolding: stages.Unfolding, parameters: Parameters) -> stages.Map | None:
    """Return the map of ``stages.restore``, or None if data or parameters call for a layout."""
    params = check_parameters(parameters)
    if not may_lay_out(params) or len(unfolding.graph.sample.rows) < 2:
        return run_stage(stages.restore, parameters, unfolding)
    if params["layout"] or params.get("label_weight") or not unfolding.fits:
        return None
    restored = run_stage(stages.restore, parameters, unfolding)
    # A map at true scale can be turned on to a starting map, but only a layout can take its shape.
    return restored if resembles_start(params.get("init"), restored.fitted) else None


def run_stage(
    stage: Callable[..., Any], parameters: Parameters, *inputs: Any, **keywords: Any
) -> Any:
    """Call a stage on ``inputs``, with ``keywords`` and those of the parameters that it takes."""
    names = parameters.keys() & inspect.signature(stage).parameters.keys()
    return stage(*inputs, **{name: parameters[name] for name in names}, **keywords)


def _refuse_too_large_a_solve(X: Rows, params: Parameters) -> None:
    """Raise before the real work begins, if checked parameters forecast a solve past the limits."""
    search = search_from(params)
    options = solve_options_from(params, verbose=False)
    if params.get("exact"):
        refuse_too_many_rows(X, params["metric"], params["n_neighbors"], search, options)
    else:
        refuse_too_many_landmarks(X, params["metric"], params["n_landmarks"], search, options)
