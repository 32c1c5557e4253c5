"""Check an estimator's parameters and turn them into settings."""

from collections.abc import Mapping
from copy import deepcopy
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from lsde import limits
from lsde.exceptions import ProblemTooLargeError
from lsde.fitting.settings import Settings
from lsde.parallel.workers import Workers
from lsde.sdp.problem import Rods
from lsde.sdp.solvers.base import Stopping

Parameters = Mapping[str, Any]
_MOST_COMPONENTS = 1000


def settings_from(p: Parameters) -> Settings:
    _check_metric(p["metric"])
    n_jobs = p["n_jobs"]
    if not isinstance(n_jobs, Integral | None) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None, -1 or a number of threads, not {n_jobs!r}.")
    equality = choice(p, "constraints", "equality", "inequality") == "equality"
    C = positive(p, "C")
    settings = Settings(
        n_components=count(p, "n_components", 1, "auto", most=_MOST_COMPONENTS),
        n_neighbors=count(p, "n_neighbors", 1, "auto"),
        rods=Rods(C, choice(p, "loss", "squared", "absolute"), C if equality else 0.0),
        robust=choice(p, "robust", False, True),
        contamination=_contamination(p["contamination"]),
        solver=choice(p, "solver", "auto", "patch", "dense", "lowrank", "scs"),
        stop=Stopping(positive(p, "tol"), count(p, "max_iter", 1, None)),
        neighbor_search=choice(p, "neighbor_search", "auto", "exact", "approximate"),
        seed=_seed(p["random_state"]),
        workers=Workers(p["n_jobs"], bool(p["verbose"])),
        polish=choice(p, "polish", False, True) and bool(p.get("refine_patches", True)),
        separation=share(p, "separation"),
        **_landmark_settings(p),
    )
    _refuse_contradictions(settings)
    return settings


def _refuse_contradictions(settings: Settings) -> None:
    """A parameter that another turns off would be ignored in silence."""
    if settings.contamination is not None and not settings.robust:
        raise ValueError(
            f"contamination={settings.contamination:g} is a share of outliers to flag, but with "
            "robust=False none are looked for. Set robust=True, or leave contamination 'auto'."
        )
    if settings.separation != Settings.separation and not settings.polish:
        raise ValueError(
            f"separation={settings.separation:g} shapes a layout, but without the polish there is "
            f"none. Set polish=True, or leave separation at {Settings.separation}."
        )
    if settings.method == "factorized" and settings.solver not in ("auto", "scs"):
        raise ValueError(
            f"method='factorized' is solved by SCS, not by solver={settings.solver!r}. Leave "
            "solver 'auto', or use method='skeleton'."
        )


def _landmark_settings(p: Parameters) -> dict[str, Any]:
    """Those of the landmark parameters that this estimator has."""
    checked: dict[str, Any] = {}
    if "n_landmarks" in p:
        checked["n_landmarks"] = count(p, "n_landmarks", 2, "auto")
        checked["max_anchors"] = count(p, "max_anchors", 50, "auto")
    if "window" in p:
        checked["window"] = count(p, "window", 2, None)
    if "method" in p:
        checked["method"] = choice(p, "method", "skeleton", "factorized")
        checked["refine_patches"] = choice(p, "refine_patches", False, True)
        if (
            p["method"] == "factorized"
            and (checked["n_landmarks"] or 0) > limits.FACTORIZED_LANDMARKS
        ):
            raise ProblemTooLargeError(
                f"method='factorized' takes at most {limits.FACTORIZED_LANDMARKS} landmarks. Lower "
                "n_landmarks or use method='skeleton'."
            )
    return checked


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


def _check_metric(metric: Any) -> None:
    if not isinstance(metric, str) and not callable(metric):
        raise ValueError(
            f"metric must be a scikit-learn metric name or a callable, not {metric!r}."
        )
    if metric in ("seuclidean", "mahalanobis"):
        raise ValueError(
            f"metric={metric!r} would change with every batch of rows. Put StandardScaler or "
            "PCA(whiten=True) before the estimator and keep metric='euclidean'."
        )
