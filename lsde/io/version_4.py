"""The migration from format version 4, which lsde 0.4 wrote.

A batch model changes little. A stream of version 4 had the "map", "solve" and "outliers" of a batch
model, and a "stream" with what it had measured. It held rows in five places:

- "history": all rows as they came, or none without history;
- "anchors": the rows that covered the data, of which "strays" had no edges in the graph;
- "map": the rows that the map was last fitted on;
- "latest": the most recent rows;
- "visitors": with a window and no history, the most recent row near each anchor, to replace it.

Its "keys" had an entry for each row, and its "gaps" the arrival number and the column of each value
that had been filled in. In version 5 the rows go into one store, and the answers that today's
methods would change are kept under "as_saved", from which the stream gives them until it changes.

A *record* is a value as ``schema`` encodes it, and a *plain tree* is its decoded dictionaries and
arrays. A *screen* is the reference rows and limits of the outlier score.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lsde.embed.alignment import principal_axes
from lsde.io import parts, schema
from lsde.io.parts import Tree, apply_unless_none, omit, pick
from lsde.io.row_table import unpack_rows
from lsde.outliers.novelty import GROSS_SCORE
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows, positions_in, stack

_EMBEDDERS = "SDE", "LandmarkSDE", "IncrementalSDE"

# A screen of version 4 could have a limit for each of four figures. The third, a relative height,
# is no longer part of the outlier score.
_N_OLD_FIGURES = 4
_UNUSED_FIGURE = 2

# The metric of each "form" of points that is not named after its metric.
_METRIC_OF_FORM = {"filled": "nan_euclidean", "incomplete": "nan_euclidean"}

# The settings that a stream gets where its state does not show them. Its first change replaces them
# with the estimator's parameters.
_DEFAULT_SEARCH = {"method": "auto", "seed": 0, "n_jobs": None}
_DEFAULT_SETTINGS = {
    "metric": "euclidean",
    "robust": False,
    "contamination": None,
    "keep_history": True,
}


def upgrade(estimator: Tree) -> Tree:
    """Turn an estimator's record of version 4 into one of version 5."""
    added_parameters: Tree = {"standardize": False}
    if estimator["type"] in _EMBEDDERS:
        added_parameters["layout"] = "auto"
    fields = added_parameters | _upgrade_screens(estimator)["fields"]
    if "_state" in fields:
        fields["_state"] = schema.record("model", _upgrade_model(fields["_state"]["fields"]))
    return schema.record(estimator["type"], fields)


def drop_unused_limit(limits: Array) -> Array:
    """Return a screen's limits without the column for the relative height, if they have it."""
    if limits.shape[1] == _N_OLD_FIGURES:
        return np.delete(limits, _UNUSED_FIGURE, axis=1)
    return limits


def _upgrade_screens(node: Any) -> Any:
    """Drop the unused limit from every outlier screen within a record."""
    if not isinstance(node, dict):
        return node
    fields = {name: _upgrade_screens(member) for name, member in node["fields"].items()}
    if "limits" in fields:
        fields["limits"] = drop_unused_limit(fields["limits"])
    return schema.record(node["type"], fields)


def _upgrade_model(fields: Tree) -> Tree:
    """Convert the encoded fields of a fitted state."""
    if "stream" in fields or "empty" in fields:
        model = unpack_rows(schema.decode_fields(fields))
        stream = _empty_stream_tree(model["empty"]) if "empty" in model else _stream_tree(model)
        return {"stream": schema.encode(stream)}
    # A detector has no map, and the embedder within an older kernel has been upgraded already.
    if "map" not in fields or "outline" not in fields["map"]["fields"]:
        return fields
    old_map = fields["map"]["fields"]
    new_map = {
        **omit(old_map, "outline", "kernel", "strain"),
        "laid_out": old_map["outline"] is not None,
        "misfit": np.nan,
    }
    return fields | {"map": schema.record("dict", new_map)}


def _empty_stream_tree(old: Tree) -> Tree:
    """Return the tree of version 5 for a stream whose rows had all been erased."""
    return {
        "measuring": _DEFAULT_SETTINGS,
        "search": _DEFAULT_SEARCH,
        "store": None,
        "chart": None,
        "counters": pick(old, "seen", "solves"),
        "calibration": None,
        "scaling": None,
        "as_saved": {},
        "width": old["width"],
        "drift": 0.0,
        "warned": (),
    }


def _stream_tree(model: Tree) -> Tree:
    """Return the tree of version 5 for a stream, from the plain tree of its whole old state."""
    old = model["stream"]
    points = old["anchors"]["points"]
    settings = _DEFAULT_SETTINGS | {
        "metric": points.get("metric") or _METRIC_OF_FORM.get(points["form"], points["form"]),
        "robust": model["outliers"]["screen"] is not None,
        "keep_history": bool(old["history"]["rows"]),
    }
    return {
        "measuring": settings,
        "search": _DEFAULT_SEARCH | {"method": "exact" if model["outliers"]["exact"] else "auto"},
        "store": _store_tree(model),
        "chart": _chart_tree(model),
        "counters": pick(old, "seen", "mapped", "solved", "solves") | {"calibrated": old["seen"]},
        "calibration": None,
        "scaling": None,
        "as_saved": _as_saved_tree(model),
        "width": model["map"]["width"],
        "drift": old["drift"],
        "warned": (),  # version 4 kept pieces of the messages, so each may be given once more
    }


def stream_map(model: Tree) -> FittedMap:
    """Rebuild the map of a stream of version 4, from the plain tree of its whole state."""
    old_map = model["map"]
    width = old_map["width"]
    extension = parts.extension_from_tree(old_map, width)
    solve = parts.solve_from_tree(model["solve"])
    is_laid_out = old_map["outline"] is not None
    screen = apply_unless_none(parts.screen_from_tree, model["outliers"]["screen"])
    return FittedMap(solve, extension, old_map["numbers"], width, is_laid_out, screen=screen)


def kept_rows(stream: Tree) -> tuple[tuple[Rows, ...], Array]:
    """Return the rows of ``embedding_`` in blocks, and their arrival numbers, in version 4."""
    history = stream["history"]["rows"]
    if history:
        numbers = stream["keys"]["numbers"]
        return history, numbers[numbers >= stream["keys"]["complete_from"]]
    anchors = stream["anchors"]
    (anchor_rows,) = anchors["points"]["rows"]
    order = np.argsort(anchors["numbers"])
    return (anchor_rows[order],), anchors["numbers"][order]


def _store_tree(model: Tree) -> Tree:
    """Gather into one store the rows that have a key, with their missing values open again."""
    old = model["stream"]
    keys = old["keys"]
    blocks, all_numbers = _all_copies_of_rows(model)
    numbers, first_copies = np.unique(all_numbers, return_index=True)
    has_key = np.isin(numbers, keys["numbers"])
    numbers = numbers[has_key]
    rows = stack(blocks)[first_copies[has_key]].astype(np.float64, copy=False)
    gaps = old["gaps"][np.isin(old["gaps"][:, 0], numbers)]
    if len(gaps):
        gap_numbers, gap_columns = gaps.T
        rows[positions_in(numbers, gap_numbers), gap_columns] = np.nan
    return {
        "rows": (rows,),
        "times": None,
        "held": np.isin(keys["numbers"], numbers),
        "has_given_keys": keys["given"],
        "indexed_until": 0,
        **pick(keys, "numbers", "keys", "sums", "complete_from"),
    }


def _all_copies_of_rows(model: Tree) -> tuple[list[Rows], Array]:
    """Return the blocks of rows from all five places, and the arrival numbers of their rows.

    The history comes first, as it alone has no values filled in.
    """
    old = model["stream"]
    kept_blocks, kept_numbers = kept_rows(old)
    blocks = list(kept_blocks)
    numbers = [kept_numbers]
    for holder in old["anchors"], model["map"]:
        blocks.extend(holder["points"]["rows"])
        numbers.append(holder["numbers"])
    for holder in old["latest"], old["visitors"]:
        if holder is not None:
            blocks.extend(holder["rows"])
            numbers.append(holder["numbers"])
    return blocks, np.concatenate(numbers)


def _chart_tree(model: Tree) -> Tree:
    """Describe the map as a stream now stores it, with only the columns that are shown."""
    old_map = model["map"]
    return {
        "solve": model["solve"],
        "coordinates": old_map["coordinates"][:, : old_map["width"]].copy(),
        "misfit": np.nan,
        "laid_out": old_map["outline"] is not None,
        "is_a_cloud": model["stream"]["geometry"] == "cloud",
        "listed": None,
        "points": None,
        **pick(old_map, "numbers", "scale"),
    }


def _as_saved_tree(model: Tree) -> Tree:
    """Collect what a stream needs to answer as it did in version 4, until it is first changed."""
    old = model["stream"]
    fitted = stream_map(model)
    kept_blocks, kept_numbers = kept_rows(old)
    has_history = bool(old["history"]["rows"])
    # These are the rows that ``distance_to_data`` measured from.
    holder = model["map"] if has_history and fitted.laid_out else old["anchors"]
    values = {
        "kept": kept_numbers,
        "anchors": old["anchors"]["numbers"],
        "cover_radius": old["anchors"]["radius"],
        "points": holder["points"],
        "extension": pick(model["map"], "points", "coordinates", "spacing", "scale"),
        "has_traces": _has_lost_rows(old),
        **pick(old, "embedding", "scores"),
        **_spectrum(model, fitted),
    }
    if not has_history and values["embedding"] is None:
        # Place the anchors now, while their missing values are as that version filled them.
        values["embedding"] = fitted.place(kept_blocks[0])
    if fitted.screen is not None:
        latest_blocks = old["latest"]["rows"] or kept_blocks
        scores = fitted.screen.score(stack(list(latest_blocks)))
        values["calibration"] = {
            "screen": model["outliers"]["screen"],
            "ordinary": np.sort(scores[scores < GROSS_SCORE]),
        }
    return values


def _has_lost_rows(stream: Tree) -> bool:
    """Return whether a row was erased or left the window, which shows as a missing key.

    Without history, older keys were dropped anyway, so only the later ones can tell.
    """
    keys = stream["keys"]
    first = 0 if stream["history"]["rows"] else keys["complete_from"]
    return np.count_nonzero(keys["numbers"] >= first) < stream["seen"] - first


def _spectrum(model: Tree, fitted: FittedMap) -> Tree:
    """Return the "eigenvalues" and their "ratios" to the trace, as a stream of version 4 gave them.

    The leading ones were those of the anchors' coordinates in the kernel. The rest were those of
    the solve, scaled to match.
    """
    old = model["stream"]
    extension = fitted.extension
    if model["map"]["kernel"] is not None:  # a layout kept those coordinates beside its own
        extension = replace(extension, coordinates=model["map"]["kernel"])
    is_stray = np.isin(old["anchors"]["numbers"], old["strays"])
    anchor_rows = parts.points_from_tree(old["anchors"]["points"]).rows[np.flatnonzero(~is_stray)]
    leading, _ = principal_axes(extension.place(anchor_rows))
    leading_ratios, other_ratios = np.split(fitted.solve.ratios, [len(leading)])
    trace = leading.sum() / (leading_ratios.sum() or 1)
    eigenvalues = np.append(leading, other_ratios * trace)
    descending = -np.sort(-eigenvalues)
    return {"eigenvalues": descending, "ratios": descending / (trace or 1)}
