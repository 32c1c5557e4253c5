"""Check the parameters of an estimator or a stage, and bring them into the form that is used.

Among *checked* parameters, None stands for "auto", ``C`` is a number, and ``random_state`` is an
integer seed. The checks of single values return the value in that form, or raise a ValueError.
"""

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
from lsde.solve.plan import SolveOptions

Parameters = Mapping[str, Any]

# The default ``separation``: the middle of its range.
SEPARATION = 0.5
# The stiffness for C="auto", by loss. Under squared loss the rods are then nearly rigid. Absolute
# loss is an exact penalty: above a C of about 100, no rod would give way at all.
_DEFAULT_C = {"squared": 1e6, "absolute": 10.0}
# The greatest ``n_components``. Time and memory grow with it for every row.
_MAX_COMPONENTS = 1000
# The least ``max_anchors``. Fewer anchors make a smaller model, and a rougher map.
_MIN_ANCHOR_CAP = 50
# The greatest ``contamination``. Outliers cannot be the majority.
_MAX_CONTAMINATION = 0.5
# numpy's units of time that have no fixed length.
_UNFIXED_TIME_UNITS = "Y", "M", "generic"

# The check of each parameter, in the order in which they run. Each is given all the parameters.
_CHECKS: dict[str, Callable[[Parameters], Any]] = {
    "metric": lambda p: _check_metric(p["metric"]),
    "n_jobs": lambda p: _check_n_jobs(p["n_jobs"]),
    "n_components": lambda p: check_count(p, "n_components", 1, "auto", most=_MAX_COMPONENTS),
    "n_neighbors": lambda p: check_count(p, "n_neighbors", 1, "auto"),
    "C": lambda p: _check_stiffness(p),
    "loss": lambda p: check_choice(p, "loss", "squared", "absolute"),
    "constraints": lambda p: check_choice(p, "constraints", "equality", "inequality"),
    "robust": lambda p: _check_switch(p, "robust"),
    "contamination": lambda p: _check_contamination(p["contamination"]),
    "solver": lambda p: check_choice(p, "solver", "auto", "patch", "dense", "lowrank", "scs"),
    "tol": lambda p: check_positive(p, "tol"),
    "max_iter": lambda p: check_count(p, "max_iter", 1, None),
    "neighbor_search": lambda p: check_choice(p, "neighbor_search", "auto", "exact", "approximate"),
    "random_state": lambda p: _seed_from(p["random_state"]),
    "verbose": lambda p: bool(p["verbose"]),
    "polish": lambda p: check_choice(p, "polish", False, True),
    "layout": lambda p: _check_switch(p, "layout"),
    "separation": lambda p: check_share(p, "separation"),
    "label_weight": lambda p: check_share(p, "label_weight"),
    "init": lambda p: p["init"],
    "n_landmarks": lambda p: check_count(p, "n_landmarks", 2, "auto"),
    "max_anchors": lambda p: check_count(p, "max_anchors", _MIN_ANCHOR_CAP, "auto"),
    "method": lambda p: check_choice(p, "method", "skeleton", "factorized"),
    "exact": lambda p: check_choice(p, "exact", False, True),
    "standardize": lambda p: check_choice(p, "standardize", False, True),
    "window": lambda p: check_window(p["window"]),
    "keep_history": lambda p: check_choice(p, "keep_history", False, True),
}


def check_parameters(parameters: Parameters) -> dict[str, Any]:
    """Return the checked form of all the parameters that have a check, and drop any others."""
    params = {name: check(parameters) for name, check in _CHECKS.items() if name in parameters}
    _refuse_contradictions(params)
    return params


def search_from(params: Parameters) -> Search:
    """Return the neighbour search that checked parameters ask for, with its seed and threads."""
    method = params.get("neighbor_search", "auto")
    return Search(method, params["random_state"], Workers(params["n_jobs"], params["verbose"]))


def solve_options_from(params: Parameters, verbose: bool) -> SolveOptions:
    """Return the options for a solve that checked parameters ask for."""
    # Under inequality constraints, a rod does not resist shrinking.
    shrink_C = params["C"] if params["constraints"] == "equality" else 0.0
    rods = Rods(params["C"], params["loss"], shrink_C)
    return SolveOptions(
        rods, params["solver"], Stopping(params["tol"], params["max_iter"]), verbose
    )


def may_lay_out(params: Parameters) -> bool:
    """Tell whether checked parameters allow a layout."""
    return params["polish"] and params["layout"] is not False


def _refuse_contradictions(params: Parameters) -> None:
    """Raise if one checked parameter turns another off, which would be ignored in silence."""
    _refuse_unused_input_options(params)
    _refuse_unused_layout_options(params)
    _refuse_unused_solve_options(params)


def _refuse_unused_input_options(params: Parameters) -> None:
    """Refuse to scale distances, or to flag outliers among rows that are not screened."""
    if params.get("standardize") and params["metric"] == "precomputed":
        raise ValueError(
            "standardize=True scales columns, but with metric='precomputed' X holds distances. "
            "Scale the rows before you measure them."
        )
    if params.get("contamination") is not None and not params.get("robust", True):
        raise ValueError(
            f"contamination={params['contamination']:g} is a share of outliers to flag, but the "
            "rows are not being screened. Set robust=True, or leave contamination 'auto'."
        )


def _refuse_unused_layout_options(params: Parameters) -> None:
    """Refuse the options that shape a layout, where there can be none."""
    polishes = params.get("polish", True)
    sets_separation = params.get("separation", SEPARATION) != SEPARATION
    if sets_separation and not polishes:
        raise ValueError(
            f"separation={params['separation']:g} shapes a layout, but without the polish there is "
            f"none. Set polish=True, or leave separation at {SEPARATION}."
        )
    if (params.get("label_weight") or params.get("init") is not None) and not polishes:
        raise ValueError(
            "label_weight and init shape a layout, but without the polish there is none. Set "
            "polish=True, or leave them at 0 and None."
        )
    if params.get("layout") and not polishes:
        raise ValueError(
            "layout=True asks for a layout, but without the polish there is none. Set polish=True, "
            "or leave layout 'auto'."
        )
    if params.get("layout") is False and (params.get("label_weight") or sets_separation):
        raise ValueError(
            "separation and label_weight shape a layout, but layout=False forbids one. Leave "
            f"layout 'auto', or leave them at {SEPARATION} and 0."
        )


def _refuse_unused_solve_options(params: Parameters) -> None:
    """Refuse the options that an exact solve or the factorised method cannot obey."""
    if params.get("exact") and (params.get("n_landmarks") or params.get("max_anchors")):
        raise ValueError(
            "exact=True solves for every row, so it has no landmarks or cap on its anchors. Leave "
            "n_landmarks and max_anchors 'auto'."
        )
    if params.get("method") != "factorized":
        return
    if params["solver"] not in ("auto", "scs"):
        raise ValueError(
            f"method='factorized' is solved by SCS, not by solver={params['solver']!r}. Leave "
            "solver 'auto', or use method='skeleton'."
        )
    if (params["n_landmarks"] or 0) > limits.FACTORIZED_LANDMARKS:
        raise ProblemTooLargeError(
            f"method='factorized' takes at most {limits.FACTORIZED_LANDMARKS} landmarks. Lower "
            "n_landmarks or use method='skeleton'."
        )


def check_choice(parameters: Parameters, name: str, *options: Any) -> Any:
    """Return the parameter ``name``, which must be one of the ``options``."""
    value = parameters[name]
    if not np.isscalar(value) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def check_count(
    parameters: Parameters, name: str, least: int, *words: Any, most: float = np.inf
) -> int | None:
    """Return the parameter ``name`` as a whole number, or None if it is one of the ``words``."""
    value = parameters[name]
    if isinstance(value, str | None) and value in words:
        return None
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    bounds = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
    others = "".join(f" or {word!r}" for word in words)
    raise ValueError(f"{name} must be a whole number {bounds}{others}, not {value!r}.")


def check_share(parameters: Parameters, name: str) -> float:
    """Return the parameter ``name``, which must be a number from 0 to 1."""
    value = parameters[name]
    if isinstance(value, Real) and 0 <= float(value) <= 1:
        return float(value)
    raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}.")


def check_positive(parameters: Parameters, name: str) -> float:
    """Return the parameter ``name``, which must be a number above 0."""
    value = parameters[name]
    if isinstance(value, Real) and float(value) > 0:
        return float(value)
    raise ValueError(f"{name} must be a number above 0, not {value!r}.")


def check_window(value: Any) -> int | np.timedelta64 | None:
    """Return a stream's window as a number of rows, as a span in microseconds, or as None."""
    if value is None:
        return None
    if isinstance(value, timedelta | np.timedelta64):  # first, as numpy's is an integer too
        has_fixed_length = (
            isinstance(value, timedelta)
            or np.datetime_data(value.dtype)[0] not in _UNFIXED_TIME_UNITS
        )
        if has_fixed_length:
            span = np.timedelta64(value, "us")
            if span > np.timedelta64(0, "us"):
                return span
    elif isinstance(value, Integral) and int(value) >= 2:
        return int(value)
    raise ValueError(
        "window must be a whole number of at least 2, a positive timedelta such as "
        f"timedelta(days=7), or None, not {value!r}."
    )


def _check_switch(parameters: Parameters, name: str) -> bool | None:
    """Return the parameter ``name`` as True or False, or None if it is "auto"."""
    value = check_choice(parameters, name, "auto", False, True)
    return None if value == "auto" else bool(value)


def _check_stiffness(parameters: Parameters) -> float:
    """Return ``C`` as a number. The default depends on ``loss``."""
    value = parameters["C"]
    if isinstance(value, str) and value == "auto":
        return _DEFAULT_C[check_choice(parameters, "loss", *_DEFAULT_C)]
    if isinstance(value, Real) and float(value) > 0:
        return float(value)
    raise ValueError(f"C must be 'auto' or a number above 0, not {value!r}.")


def _check_n_jobs(value: Any) -> Any:
    if not isinstance(value, Integral | None) or value == 0:
        raise ValueError(f"n_jobs must be None, -1 or a number of threads, not {value!r}.")
    return value


def _check_contamination(value: Any) -> float | None:
    if isinstance(value, str) and value == "auto":
        return None
    if isinstance(value, Real) and 0 < float(value) <= _MAX_CONTAMINATION:
        return float(value)
    raise ValueError(
        f"contamination must be 'auto' or a share above 0, up to {_MAX_CONTAMINATION}, "
        f"not {value!r}."
    )


def _check_metric(metric: Any) -> Any:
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


def _seed_from(random_state: Any) -> int:
    """Return an integer seed, which is a fixed one for None.

    A generator is copied, so that not even a failed call advances it.
    """
    if random_state is None:
        return 0
    if isinstance(random_state, np.random.Generator):
        return int(deepcopy(random_state).integers(2**31))
    return int(deepcopy(check_random_state(random_state)).randint(2**31))
