"""Check the parameters of an estimator or a stage, and bring them into the form that is used."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from lsde import limits
from lsde.exceptions import ProblemTooLargeError
from lsde.neighbors.search import Search
from lsde.runtime.workers import Workers
from lsde.sdp.problem import Rods
from lsde.sdp.solvers.base import Stopping
from lsde.solve.plan import Solving

Parameters = Mapping[str, Any]
SEPARATION = 0.5
_MOST_COMPONENTS = 1000
# Absolute loss is an exact penalty: above a C of about 100, no rod would give way at all.
_DEFAULT_C = {"squared": 1e6, "absolute": 10.0}
_VAGUE = "Y", "M", "generic"  # numpy's units of time that have no fixed length

_CHECKS: dict[str, Callable[[Parameters], Any]] = {
    "metric": lambda p: _metric(p["metric"]),
    "n_jobs": lambda p: _n_jobs(p["n_jobs"]),
    "n_components": lambda p: count(p, "n_components", 1, "auto", most=_MOST_COMPONENTS),
    "n_neighbors": lambda p: count(p, "n_neighbors", 1, "auto"),
    "C": lambda p: _stiffness(p),
    "loss": lambda p: choice(p, "loss", "squared", "absolute"),
    "constraints": lambda p: choice(p, "constraints", "equality", "inequality"),
    "robust": lambda p: _switch(p, "robust"),
    "contamination": lambda p: _contamination(p["contamination"]),
    "solver": lambda p: choice(p, "solver", "auto", "patch", "dense", "lowrank", "scs"),
    "tol": lambda p: positive(p, "tol"),
    "max_iter": lambda p: count(p, "max_iter", 1, None),
    "neighbor_search": lambda p: choice(p, "neighbor_search", "auto", "exact", "approximate"),
    "random_state": lambda p: _seed(p["random_state"]),
    "verbose": lambda p: bool(p["verbose"]),
    "polish": lambda p: choice(p, "polish", False, True),
    "layout": lambda p: _switch(p, "layout"),
    "separation": lambda p: share(p, "separation"),
    "label_weight": lambda p: share(p, "label_weight"),
    "init": lambda p: p["init"],
    "n_landmarks": lambda p: count(p, "n_landmarks", 2, "auto"),
    "max_anchors": lambda p: count(p, "max_anchors", 50, "auto"),
    "method": lambda p: choice(p, "method", "skeleton", "factorized"),
    "exact": lambda p: choice(p, "exact", False, True),
    "standardize": lambda p: choice(p, "standardize", False, True),
    "window": lambda p: window_of(p["window"]),
    "keep_history": lambda p: choice(p, "keep_history", False, True),
}


def checked(given: Parameters) -> dict[str, Any]:
    """Those that have a check. None then stands for "auto", and ``random_state`` is a seed."""
    found = {name: check(given) for name, check in _CHECKS.items() if name in given}
    _refuse_contradictions(found)
    return found


def search_of(p: Parameters) -> Search:
    """From checked parameters, as is the next."""
    method = p.get("neighbor_search", "auto")
    return Search(method, p["random_state"], Workers(p["n_jobs"], p["verbose"]))


def solving_of(p: Parameters, verbose: bool) -> Solving:
    rods = Rods(p["C"], p["loss"], p["C"] if p["constraints"] == "equality" else 0.0)
    return Solving(rods, p["solver"], Stopping(p["tol"], p["max_iter"]), verbose)


def may_lay_out(p: Parameters) -> bool:
    """Whether these checked parameters allow a layout."""
    return p["polish"] and p["layout"] is not False


def _refuse_contradictions(p: Parameters) -> None:
    """A parameter that another turns off would be ignored in silence."""
    if p.get("standardize") and p["metric"] == "precomputed":
        raise ValueError(
            "standardize=True scales columns, but with metric='precomputed' X holds distances. "
            "Scale the rows before you measure them."
        )
    if p.get("contamination") is not None and not p.get("robust", True):
        raise ValueError(
            f"contamination={p['contamination']:g} is a share of outliers to flag, but the "
            "rows are not being screened. Set robust=True, or leave contamination 'auto'."
        )
    if p.get("separation", SEPARATION) != SEPARATION and not p.get("polish", True):
        raise ValueError(
            f"separation={p['separation']:g} shapes a layout, but without the polish there is "
            f"none. Set polish=True, or leave separation at {SEPARATION}."
        )
    if (p.get("label_weight") or p.get("init") is not None) and not p.get("polish", True):
        raise ValueError(
            "label_weight and init shape a layout, but without the polish there is none. Set "
            "polish=True, or leave them at 0 and None."
        )
    if p.get("layout") and not p.get("polish", True):
        raise ValueError(
            "layout=True asks for a layout, but without the polish there is none. Set polish=True, "
            "or leave layout 'auto'."
        )
    shapes_a_layout = p.get("label_weight") or p.get("separation", SEPARATION) != SEPARATION
    if p.get("layout") is False and shapes_a_layout:
        raise ValueError(
            "separation and label_weight shape a layout, but layout=False forbids one. Leave "
            f"layout 'auto', or leave them at {SEPARATION} and 0."
        )
    if p.get("exact") and (p.get("n_landmarks") or p.get("max_anchors")):
        raise ValueError(
            "exact=True solves for every row, so it has no landmarks or cap on its anchors. Leave "
            "n_landmarks and max_anchors 'auto'."
        )
    if p.get("method") != "factorized":
        return
    if p["solver"] not in ("auto", "scs"):
        raise ValueError(
            f"method='factorized' is solved by SCS, not by solver={p['solver']!r}. Leave "
            "solver 'auto', or use method='skeleton'."
        )
    if (p["n_landmarks"] or 0) > limits.FACTORIZED_LANDMARKS:
        raise ProblemTooLargeError(
            f"method='factorized' takes at most {limits.FACTORIZED_LANDMARKS} landmarks. Lower "
            "n_landmarks or use method='skeleton'."
        )


def window_of(value: Any) -> int | np.timedelta64 | None:
    """Check a stream's window: a number of rows, or a span of time."""
    if isinstance(value, timedelta | np.timedelta64):
        is_fixed = isinstance(value, timedelta) or np.datetime_data(value.dtype)[0] not in _VAGUE
        if is_fixed and (span := np.timedelta64(value, "us")) > np.timedelta64(0, "us"):
            return span
    elif value is None:
        return None
    elif isinstance(value, Integral) and int(value) >= 2:
        return int(value)
    raise ValueError(
        "window must be a whole number of at least 2, a positive timedelta such as "
        f"timedelta(days=7), or None, not {value!r}."
    )


def _stiffness(parameters: Parameters) -> float:
    value = parameters["C"]
    if isinstance(value, str) and value == "auto":
        return _DEFAULT_C[choice(parameters, "loss", *_DEFAULT_C)]
    if isinstance(value, Real) and float(value) > 0:
        return float(value)
    raise ValueError(f"C must be 'auto' or a number above 0, not {value!r}.")


def _n_jobs(value: Any) -> Any:
    if not isinstance(value, Integral | None) or value == 0:
        raise ValueError(f"n_jobs must be None, -1 or a number of threads, not {value!r}.")
    return value


def _switch(parameters: Parameters, name: str) -> bool | None:
    value = choice(parameters, name, "auto", False, True)
    return None if value == "auto" else bool(value)


def _contamination(value: Any) -> float | None:
    if isinstance(value, str) and value == "auto":
        return None
    if isinstance(value, Real) and 0 < float(value) <= 0.5:
        return float(value)
    raise ValueError(f"contamination must be 'auto' or a share above 0, up to 0.5, not {value!r}.")


def _seed(random_state: Any) -> int:
    """None is a fixed seed. A generator is copied, so that not even a failed call advances it."""
    if random_state is None:
        return 0
    if isinstance(random_state, np.random.Generator):
        return int(deepcopy(random_state).integers(2**31))
    return int(deepcopy(check_random_state(random_state)).randint(2**31))


def choice(parameters: Parameters, name: str, *options: Any) -> Any:
    value = parameters[name]
    if not np.isscalar(value) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def count(
    parameters: Parameters, name: str, least: int, *words: Any, most: float = np.inf
) -> int | None:
    """A whole number, or None for one of the ``words``."""
    value = parameters[name]
    if isinstance(value, str | None) and value in words:
        return None
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    bounds = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
    others = "".join(f" or {word!r}" for word in words)
    raise ValueError(f"{name} must be a whole number {bounds}{others}, not {value!r}.")


def share(parameters: Parameters, name: str) -> float:
    value = parameters[name]
    if isinstance(value, Real) and 0 <= float(value) <= 1:
        return float(value)
    raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}.")


def positive(parameters: Parameters, name: str) -> float:
    value = parameters[name]
    if isinstance(value, Real) and float(value) > 0:
        return float(value)
    raise ValueError(f"{name} must be a number above 0, not {value!r}.")


def _metric(metric: Any) -> Any:
    if not isinstance(metric, str) and not callable(metric):
        raise ValueError(
            f"metric must be a scikit-learn metric name or a callable, not {metric!r}."
        )
    if metric in ("seuclidean", "mahalanobis"):
        raise ValueError(
            f"metric={metric!r} would change with every batch of rows. Keep metric='euclidean', "
            "and set standardize=True or put PCA(whiten=True) before the estimator."
        )
    return metric
