"""The migration from format version 3, which lsde 0.3 wrote. Its pickles hold the same records.

That version mirrored the classes of its day, with a type of record for each. Version 4 has one
record, "model", which holds a plain tree. What older versions left open is settled here too, so
that no other code needs to know how old a model is.

Throughout, ``old`` is an object of 0.3 as a dictionary of its fields, and a function that is named
``_..._tree`` returns a plain tree of version 4. ``version_4`` describes the tree of a stream.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lsde.data.imputation import fill_from, fill_gaps
from lsde.io import schema, version_4
from lsde.io.parts import Tree, apply_unless_none, euclidean_form, omit, pick
from lsde.neighbors.lists import NEIGHBORS
from lsde.outliers.residuals import nearest_others
from lsde.outliers.screen import NO_LIMITS
from lsde.place.fitted_map import FittedMap, KernelState
from lsde.runtime.arrays import Array, Rows, stack
from lsde.stream.keys import checksums
from lsde.stream.sampling import LATEST_ROWS

# The "form" of each class of points, apart from the Euclidean ones.
_FORM_OF_POINTS = {
    "filled_points": "filled",
    "incomplete_points": "incomplete",
    "metric_points": "metric",
    "distance_table": "table",
    "distance_graph": "graph",
}

# The parameters that version 4 added to each estimator, with their values for an older model.
_ADDED_PARAMETERS: dict[str, Tree] = {
    "SDE": {"label_weight": 0.0},
    "LandmarkSDE": {"label_weight": 0.0, "init": None},
}

# The fields of a stream that version 4 has too, with the same meaning.
_STREAM_FIELDS = "seen", "mapped", "solved", "solves", "drift", "strays", "gaps", "warned"

# The types of record that stand for ordinary values, and not for a class of 0.3.
_VALUE_TYPES = "csr", "csc", "dict", "strings"

# The least score that 0.2 gave to a row that it had rejected: just above 1, the limit for outliers.
_REJECTED_SCORE = 1 + 1e-6


def upgrade(estimator: Tree) -> Tree:
    """Turn an estimator's record of version 3 into one of version 4."""
    fields = dict(estimator["fields"])
    refined_patches = fields.pop("refine_patches", True)
    if not refined_patches:  # that turned the polish off too
        fields["polish"] = False
    fields = _ADDED_PARAMETERS.get(estimator["type"], {}) | fields
    if "_state" in fields:
        tree = _model_tree(fields["_state"])
        fields["_state"] = schema.record("model", schema.encode_fields(tree))
    return schema.record(estimator["type"], fields)


def _model_tree(record: Tree) -> Tree:
    """Convert the record of any estimator's fitted state."""
    if record["type"] == "mixture":
        return _kernel_model_tree(record["fields"])
    old = _decode_to_dicts(record)
    if old["type"] == "detection":
        outliers = _outliers_tree(old["novelty"]["screen"], old["novelty"])
        return {"outliers": outliers, "scores": old["scores"]}
    tree = {
        "map": _map_tree(old["map"]),
        "solve": _solve_tree(old["map"]["unfolding"]),
        "outliers": _outliers_tree(old["map"]["screen"], old["novelty"]),
    }
    if old["type"] != "stream":
        return {
            **tree,
            **pick(old, "embedding", "scores", "expansion"),
            "quality": apply_unless_none(_without_type, old["quality"]),
        }
    tree["stream"] = _stream_tree(old)
    tree["stream"]["keys"] = _keys_tree(tree["stream"], tree["map"])
    tree["stream"] |= _answers_of_0_2(tree, old)
    return tree


def _kernel_model_tree(fields: Tree) -> Tree:
    """Convert the state of an ``SDEKernel``. Its embedder is upgraded all the way, to version 5."""
    embedder = fields["embedder"]
    if isinstance(embedder, dict):  # if not, it comes from a pickle of 0.1 and has upgraded itself
        embedder = schema.decode(version_4.upgrade(upgrade(embedder)))
    return schema.model_to_tree(KernelState(embedder, schema.decode(fields["rows"])))


def _decode_to_dicts(node: Any) -> Any:
    """Decode a node. An object of 0.3 becomes a dictionary of its fields and its "type"."""
    if isinstance(node, list):
        return tuple(map(_decode_to_dicts, node))
    if not isinstance(node, dict) or node["type"] in _VALUE_TYPES:
        return schema.decode(node)
    fields = {name: _decode_to_dicts(value) for name, value in node["fields"].items()}
    return fields | {"type": node["type"]}


def _without_type(old: Tree) -> Tree:
    return omit(old, "type")


def _points_tree(old: Tree) -> Tree:
    form = _FORM_OF_POINTS.get(old["type"])
    if form is None:
        form = euclidean_form(old.get("spherical", False), old.get("centred", False))
    return {
        "rows": (old["rows"],),
        "form": form,
        "metric": old.get("metric"),
        "columns": old.get("columns", old.get("nodes")),
        "cells": apply_unless_none(_without_type, old.get("cells")),
    }


def _map_tree(old: Tree) -> Tree:
    """Convert a map. In version 4 it counts as a layout if it has an "outline"."""
    extension = old["extension"]
    outline = old["outline"]
    # The forerunner of a layout, in 0.2, pressed a map flat and had no outline.
    if outline is None and old["unpressed"] is not None:
        outline = extension["coordinates"][:, : old["width"]]
    refinement = old["refinement"]
    return {
        **omit(extension, "type", "layered", "extrapolates", "neighbors"),
        "points": _points_tree(extension["points"]),
        "numbers": old["rows"],
        "width": old["width"],
        "strain": None if refinement is None else refinement["after"],
        "kernel": old["unpressed"],
        "outline": outline,
    }


def _solve_tree(old: Tree) -> Tree:
    """Convert a solve, which 0.3 called an "unfolding"."""
    solution = old["solution"]
    return {
        **omit(old, "type", "rows", "solution"),
        **omit(solution, "type", "iterations"),
        "numbers": old["rows"],
        "rejected": np.zeros((0, 2), np.intp),
        "n_iter": solution["iterations"],
        "kernel": _without_type(solution["kernel"]),
        "certificate": _without_type(solution["certificate"]),
    }


def _outliers_tree(old_screen: Tree | None, old_novelty: Tree) -> Tree:
    """Convert a robust model's outlier screen, and what any model's p-values are made from."""
    return {
        **_without_type(old_novelty),
        "screen": apply_unless_none(_screen_tree, old_screen),
        "screened": old_novelty["screen"] is not None,
        "points": _points_tree(old_novelty["points"]),
        "exact": False,
    }


def _screen_tree(old: Tree) -> Tree:
    """Convert an outlier screen. One from before 0.3 has only a surface's terms, and no limits."""
    limits = NO_LIMITS if old["limits"] is None else version_4.drop_unused_limit(old["limits"])
    return _without_type(old) | {"points": _points_tree(old["points"]), "limits": limits}


def _stream_tree(old: Tree) -> Tree:
    """Convert a stream, apart from its map and its keys."""
    cover = old["cover"]
    is_robust = old["admission"] is not None
    n_latest = _count_rows(old["latest"])
    if is_robust:
        latest_numbers = old["admission"]["numbers"]
    else:
        latest_numbers = np.arange(old["seen"] - n_latest, old["seen"])
    stream: Tree = {
        "history": {"rows": old["history"]},
        "latest": {"rows": old["latest"], "numbers": latest_numbers},
        "visitors": None,
        "embedding": None,
        "scores": None,
        "anchors": {
            "points": _points_tree(cover["points"]),
            "numbers": cover["rows"],
            "radius": cover["radius"],
        },
        "geometry": "cloud" if old["many_dimensions"] else "surface",
        **pick(old, *_STREAM_FIELDS),
    }
    form = stream["anchors"]["points"]["form"]
    if form == "filled" and not is_robust and n_latest < old["seen"]:
        return stream | {"latest": _latest_rows_with_known_numbers(stream)}
    if form == "incomplete":
        return _fill_missing_values(stream)
    return stream


def _count_rows(blocks: tuple[Rows, ...]) -> int:
    return sum(block.shape[0] for block in blocks)


def _latest_rows_with_known_numbers(stream: Tree) -> Tree:
    """Choose the "latest" rows again, for a stream with missing values.

    0.3 left out those with too few values, and did not say which. A row with the wrong arrival
    number would outlive its erasure, so they are taken from the history. Without one the anchors
    stand in, as they alone have numbers.
    """
    anchors = stream["anchors"]
    (anchor_rows,) = anchors["points"]["rows"]
    history = stream["history"]["rows"]
    if history:
        rows, is_vague = fill_from(anchor_rows, stack(list(history))[-LATEST_ROWS:])
        numbers = np.arange(stream["seen"] - len(rows), stream["seen"])
        if not is_vague.all():
            return {"rows": (rows[~is_vague],), "numbers": numbers[~is_vague]}
    latest = np.argsort(anchors["numbers"])[-LATEST_ROWS:]
    return {"rows": (anchor_rows[latest],), "numbers": anchors["numbers"][latest]}


def _fill_missing_values(stream: Tree) -> Tree:
    """Fill the missing values that a stream of 0.2 left in its anchors and its latest rows.

    Its last solve did not use the filled values, so it is marked as out of date.
    """
    anchors = stream["anchors"]
    latest = stream["latest"]
    (anchor_rows,) = anchors["points"]["rows"]
    gap_rows, gap_columns = np.nonzero(np.isnan(anchor_rows))
    filled = fill_gaps(anchor_rows)[0]
    return stream | {
        "anchors": anchors | {"points": {"rows": (filled,), "form": "filled"}},
        "latest": latest | {"rows": tuple(fill_from(filled, block)[0] for block in latest["rows"])},
        "gaps": np.column_stack([anchors["numbers"][gap_rows], gap_columns]),
        "solved": 0,
    }


def _keys_tree(stream: Tree, map_tree: Tree) -> Tree:
    """Give every row that a stream holds a checksum, and its arrival number for a key.

    A row may be held several times. The history has it as it came, so that copy counts first.
    """
    seen = stream["seen"]
    history = stream["history"]["rows"]
    latest = stream["latest"]
    anchors = stream["anchors"]
    numbers = [latest["numbers"], anchors["numbers"], map_tree["numbers"]]
    if history:
        complete_from = seen - _count_rows(history)
        numbers.insert(0, np.arange(complete_from, seen))
    else:  # the keys are complete as far back as the latest rows have no number missing
        newest_first = latest["numbers"][::-1]
        is_unbroken = newest_first == seen - 1 - np.arange(len(newest_first))
        complete_from = seen - int(is_unbroken.sum())
    blocks = *history, *latest["rows"], *anchors["points"]["rows"], *map_tree["points"]["rows"]
    keys, first_copies = np.unique(np.concatenate(numbers), return_index=True)
    return {
        "numbers": keys,
        "keys": keys,
        "sums": np.concatenate([checksums(block) for block in blocks])[first_copies],
        "complete_from": complete_from,
        "given": False,
    }


def _answers_of_0_2(model: Tree, old: Tree) -> Tree:
    """Return the "embedding" and the "scores" of a stream from before 0.3, where it needs them.

    A stream worked those out when they were read, by methods that have since been replaced. So they
    are worked out here as 0.2 did, and stored. ``model`` is the stream's whole tree of version 4.
    """
    fitted = version_4.stream_map(model)
    answers = {}
    old_extension = old["map"]["extension"]
    if old["history"] and not old_extension["extrapolates"]:
        answers["embedding"] = _embedding_of_0_2(model["stream"], fitted, old_extension)
    if fitted.screen is not None and old["map"]["screen"]["limits"] is None:
        answers["scores"] = _scores_of_0_2(model["stream"], fitted, old)
    return answers


def _embedding_of_0_2(stream: Tree, fitted: FittedMap, old_extension: Tree) -> Array:
    """Place the kept rows by their affine weights over the nearest anchors alone."""
    # Only a "layered" extension used the anchors' coordinates to choose among the neighbours.
    coordinates = old_extension["coordinates"]
    if not old_extension["layered"]:
        coordinates = coordinates[:, :0]
    extension = replace(
        fitted.extension, coordinates=coordinates, neighbors=old_extension["neighbors"]
    )
    blocks, _ = version_4.kept_rows(stream)
    return _apply_to_blocks(lambda rows: extension.weights(rows) @ fitted.shown, blocks, fitted)


def _scores_of_0_2(stream: Tree, fitted: FittedMap, old: Tree) -> Array:
    """Score the kept rows by their height over the surface, and keep the verdicts of 0.2.

    That release also screened recent rows among themselves, which could overrule a score. The rows
    that it let in became anchors. One that it rejected stayed an outlier until an anchor came
    within half of its "clearance", which was its distance from the inliers at the time.
    """
    screen = fitted.screen
    assert screen is not None

    def height_score(rows: Rows) -> Array:
        return screen.score_by_plane(rows, nearest_others(screen.points, rows, NEIGHBORS)[0])

    blocks, numbers = version_4.kept_rows(stream)
    scores = _apply_to_blocks(height_score, blocks, fitted) / screen.unit
    if old["overruled"] is None:
        return scores
    is_anchor = np.isin(numbers, old["cover"]["rows"])
    scores[is_anchor] = scores[is_anchor].clip(max=1)
    rejected, clearances = old["overruled"]
    _, in_kept, in_rejected = np.intersect1d(numbers, rejected, return_indices=True)
    distances = np.concatenate([fitted.distance(rows) for rows in blocks])
    still_rejected = in_kept[distances[in_kept] > clearances[in_rejected] / 2]
    scores[still_rejected] = scores[still_rejected].clip(_REJECTED_SCORE)
    return scores


def _apply_to_blocks(
    function: Callable[[Rows], Array], blocks: tuple[Rows, ...], fitted: FittedMap
) -> Array:
    """Return a function's result for every row, once that is in the form of the map's points."""
    points = fitted.extension.points
    return np.concatenate([points.in_blocks(function, rows) for rows in blocks])
