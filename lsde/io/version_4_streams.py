"""The migration of a stream from format version 4.

That version held rows in five places, and stored what it had measured from them. The rows go into
one store. The answers that today's methods would change are kept ``as_saved``.
"""

from dataclasses import replace

import numpy as np

from lsde.embed.alignment import principal_axes
from lsde.io import parts
from lsde.io.row_table import Tree
from lsde.outliers.novelty import GROSS
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows, places_in, stack

_METRICS = {"filled": "nan_euclidean", "incomplete": "nan_euclidean"}  # by the form of the points
# The first change replaces these with the estimator's parameters.
_SEARCH = {"method": "auto", "seed": 0, "n_jobs": None}
_MEASURING = {"metric": "euclidean", "robust": False, "contamination": None, "keep_history": True}


def upgraded(model: Tree) -> Tree:
    """Turn the plain tree of a stream of version 4 into the "stream" of version 5."""
    if "empty" in model:
        old = model["empty"]
        nothing = dict.fromkeys(["store", "chart", "calibration", "scaling"])
        return (
            nothing
            | parts.only(old, "width")
            | {
                "warned": (),
                "measuring": _MEASURING,
                "search": _SEARCH,
                "counters": parts.only(old, "seen", "solves"),
                "as_saved": {},
                "drift": 0.0,
            }
        )
    old, points = model["stream"], model["stream"]["anchors"]["points"]
    measuring = _MEASURING | {
        "metric": points.get("metric") or _METRICS.get(points["form"], points["form"]),
        "robust": model["outliers"]["screen"] is not None,
        "keep_history": bool(old["history"]["rows"]),
    }
    counters = parts.only(old, "seen", "mapped", "solved", "solves")
    return {
        "measuring": measuring,
        "search": _SEARCH | {"method": "exact" if model["outliers"]["exact"] else "auto"},
        "store": _store(model),
        "chart": _chart(model),
        "counters": counters | {"calibrated": old["seen"]},
        "calibration": None,
        "scaling": None,
        "as_saved": _as_saved(model),
        "width": model["map"]["width"],
        "drift": old["drift"],
        "warned": (),  # version 4 kept pieces of the messages, so each may be given once more
    }


def fitted_map(model: Tree) -> FittedMap:
    """Rebuild the map of a stream of version 4."""
    stored = model["map"]
    extension = parts.extension_from(stored, stored["width"])
    solve, laid_out = parts.solve_from(model["solve"]), stored["outline"] is not None
    screen = parts.maybe(parts.screen_from, model["outliers"]["screen"])
    return FittedMap(solve, extension, stored["numbers"], stored["width"], laid_out, screen=screen)


def kept_rows(old: Tree) -> tuple[tuple[Rows, ...], Array]:
    """Return the rows of ``embedding_`` in blocks, and their arrival numbers."""
    if history := old["history"]["rows"]:
        numbers = old["keys"]["numbers"]
        return history, numbers[numbers >= old["keys"]["complete_from"]]
    order = np.argsort(old["anchors"]["numbers"])
    return (old["anchors"]["points"]["rows"][0][order],), old["anchors"]["numbers"][order]


def _store(model: Tree) -> Tree:
    """Of the copies of a row, the history's counts, as it alone has its gaps open."""
    old, keys = model["stream"], model["stream"]["keys"]
    holders = [kept_rows(old)]
    for holder in old["anchors"], model["map"], old["latest"], old["visitors"]:
        if holder is not None:
            holders.append((holder.get("points", holder)["rows"], holder["numbers"]))
    numbers, firsts = np.unique(np.concatenate([n for _, n in holders]), return_index=True)
    has_a_key = np.isin(numbers, keys["numbers"])
    numbers = numbers[has_a_key]
    rows = stack([block for blocks, _ in holders for block in blocks])[firsts[has_a_key]]
    rows = rows.astype(np.float64, copy=False)
    if len(gaps := old["gaps"][np.isin(old["gaps"][:, 0], numbers)]):
        rows[places_in(numbers, gaps[:, 0]), gaps[:, 1]] = np.nan
    return {
        "rows": (rows,),
        "times": None,
        "held": np.isin(keys["numbers"], numbers),
        "has_given_keys": keys["given"],
        "indexed_until": 0,
        **parts.only(keys, "numbers", "keys", "sums", "complete_from"),
    }


def _chart(model: Tree) -> Tree:
    stored = model["map"]
    return {
        "solve": model["solve"],
        "coordinates": stored["coordinates"][:, : stored["width"]].copy(),
        "misfit": np.nan,
        "laid_out": stored["outline"] is not None,
        "is_a_cloud": model["stream"]["geometry"] == "cloud",
        "listed": None,
        "points": None,
        **parts.only(stored, "numbers", "scale"),
    }


def _as_saved(model: Tree) -> Tree:
    old, fitted = model["stream"], fitted_map(model)
    blocks, kept = kept_rows(old)
    has_history = bool(old["history"]["rows"])
    measured_from = model["map"] if has_history and fitted.laid_out else old["anchors"]
    first = 0 if has_history else old["keys"]["complete_from"]
    values = {
        "kept": kept,
        "anchors": old["anchors"]["numbers"],
        "cover_radius": old["anchors"]["radius"],
        "points": measured_from["points"],
        "extension": parts.only(model["map"], "points", "coordinates", "spacing", "scale"),
        "has_traces": np.count_nonzero(old["keys"]["numbers"] >= first) < old["seen"] - first,
        **parts.only(old, "embedding", "scores"),
        **_spectrum(model, fitted),
    }
    if not has_history and values["embedding"] is None:  # from the gaps as they were filled
        values["embedding"] = fitted.place(blocks[0])
    if fitted.screen is not None:
        scores = fitted.screen.score(stack([*(old["latest"]["rows"] or blocks)]))
        screen = model["outliers"]["screen"]
        values["calibration"] = {"screen": screen, "ordinary": np.sort(scores[scores < GROSS])}
    return values


def _spectrum(model: Tree, fitted: FittedMap) -> Tree:
    """That version gave the spectrum of the anchors' coordinates, and past those, of the solve."""
    old, extension = model["stream"], fitted.extension
    if model["map"]["kernel"] is not None:
        extension = replace(extension, coordinates=model["map"]["kernel"])
    is_linked = ~np.isin(old["anchors"]["numbers"], old["strays"])
    anchors = parts.points_from(old["anchors"]["points"]).rows[np.flatnonzero(is_linked)]
    values = principal_axes(extension.place(anchors))[0]
    held, rest = np.split(fitted.solve.ratios, [len(values)])
    trace = values.sum() / (held.sum() or 1)
    values = -np.sort(-np.append(values, rest * trace))
    return {"eigenvalues": values, "ratios": values / (trace or 1)}
