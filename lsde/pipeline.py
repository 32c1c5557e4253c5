"""The one fit: the stages in order, and the choice between true scale and a layout."""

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
    """Map checked rows. ``SDE`` passes ``exact=True``, and ``given`` is the user's own graph."""
    if given is None:
        _refuse_too_much(X, checked(parameters))
    neighbors = run(stages.neighbors, parameters, CheckedRows(X), neighbors=given)
    unfolding = run(stages.unfold, parameters, run(stages.graph, parameters, neighbors))
    return mapped(neighbors, unfolding, parameters, y)


def mapped(
    neighbors: stages.Neighborhoods,
    unfolding: stages.Unfolding,
    parameters: Parameters,
    y: Any = None,
) -> stages.Map:
    """Turn a solve into a map: at true scale if that will do, and otherwise as a layout."""
    restored = at_true_scale(unfolding, parameters)
    return restored or run(stages.layout, parameters, neighbors, unfolding, y=y)


def at_true_scale(unfolding: stages.Unfolding, parameters: Parameters) -> stages.Map | None:
    """Restore the lengths, or return None if the data or the parameters call for a layout."""
    p = checked(parameters)
    if not may_lay_out(p) or len(unfolding.graph.sample.rows) < 2:
        return run(stages.restore, parameters, unfolding)
    if p["layout"] or p.get("label_weight") or not unfolding.fits:
        return None
    restored = run(stages.restore, parameters, unfolding)
    return restored if is_near(p.get("init"), restored.fitted) else None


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
