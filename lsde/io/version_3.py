"""The migration from format version 3, which lsde 0.3 wrote. Its pickles hold the same tree.

That version mirrored the classes of its day. What older ones left open is settled here too, so that
no other code needs to know how old a model is.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lsde.data.imputation import fill_from, fill_gaps
from lsde.io import schema, version_4
from lsde.io.row_table import Tree
from lsde.io.version_4_streams import fitted_map, kept_rows
from lsde.neighbors.lists import NEIGHBORS
from lsde.outliers.residuals import nearest_others
from lsde.outliers.screen import NO_LIMITS
from lsde.place.fitted_map import Mixture
from lsde.runtime.arrays import Array, Rows, stack
from lsde.stream.keys import checksums
from lsde.stream.sampling import LATEST

_FORMS = {
    "filled_points": "filled",
    "incomplete_points": "incomplete",
    "metric_points": "metric",
    "distance_table": "table",
    "distance_graph": "graph",
}
_ADDED: dict[str, Tree] = {
    "SDE": {"label_weight": 0.0},
    "LandmarkSDE": {"label_weight": 0.0, "init": None},
}
_COUNTERS = "seen", "mapped", "solved", "solves", "drift", "strays", "gaps", "warned"
_VALUES = "csr", "csc", "dict", "strings"  # the records that are no class of 0.3


def upgrade(estimator: Tree) -> Tree:
    """Turn an estimator's record of version 3 into one of version 4."""
    fields = dict(estimator["fields"])
    if not fields.pop("refine_patches", True):  # which turned the polish off too
        fields["polish"] = False
    fields = _ADDED.get(estimator["type"], {}) | fields
    if "_state" in fields:
        fields["_state"] = schema.record("model", schema.encode(_model(fields["_state"]))["fields"])
    return schema.record(estimator["type"], fields)


def _model(record: Tree) -> Tree:
    if record["type"] == "mixture":
        embedder, rows = record["fields"]["embedder"], schema.decode(record["fields"]["rows"])
        if isinstance(embedder, dict):  # in a pickle of 0.1 it has upgraded itself
            embedder = schema.decode(version_4.upgrade(upgrade(embedder)))
        return schema.plain(Mixture(embedder, rows))
    old = _opened(record)
    if old["type"] == "detection":
        return {
            "outliers": _outliers(old["novelty"]["screen"], old["novelty"]),
            "scores": old["scores"],
        }
    tree = {
        "map": _map(old["map"]),
        "solve": _solve(old["map"]["unfolding"]),
        "outliers": _outliers(old["map"]["screen"], old["novelty"]),
    }
    if old["type"] == "stream":
        tree["stream"] = (stream := _stream(old)) | {"keys": _arrival_keys(stream, tree["map"])}
        return tree | {"stream": tree["stream"] | _as_reported(tree, old)}
    quality = old["quality"] and _fields(old["quality"])
    return (
        tree
        | {name: old[name] for name in ("embedding", "scores", "expansion")}
        | {"quality": quality}
    )


def _opened(node: Any) -> Any:
    """With a dictionary of its fields and its "type" for each record of a class."""
    if isinstance(node, list):
        return tuple(map(_opened, node))
    if not isinstance(node, dict) or node["type"] in _VALUES:
        return schema.decode(node)
    return {name: _opened(value) for name, value in node["fields"].items()} | {"type": node["type"]}


def _fields(old: Tree, *without: str) -> Tree:
    return {name: value for name, value in old.items() if name not in ("type", *without)}


def _points(old: Tree) -> Tree:
    form = (
        "correlation" if old.get("centred") else "cosine" if old.get("spherical") else "euclidean"
    )
    return {
        "rows": (old["rows"],),
        "form": _FORMS.get(old["type"], form),
        "metric": old.get("metric"),
        "columns": old.get("columns", old.get("nodes")),
        "cells": old.get("cells") and _fields(old["cells"]),
    }


def _map(old: Tree) -> Tree:
    extension, outline = old["extension"], old["outline"]
    if outline is None and old["unpressed"] is not None:  # 0.2 pressed a map flat, with no outline
        outline = extension["coordinates"][:, : old["width"]]
    return _fields(extension, "layered", "extrapolates", "neighbors") | {
        "points": _points(extension["points"]),
        "numbers": old["rows"],
        "width": old["width"],
        "strain": old["refinement"] and old["refinement"]["after"],
        "kernel": old["unpressed"],
        "outline": outline,
    }


def _solve(old: Tree) -> Tree:
    solution = old["solution"]
    return {
        **_fields(old, "rows", "solution"),
        **_fields(solution, "iterations"),
        "numbers": old["rows"],
        "rejected": np.zeros((0, 2), np.intp),
        "n_iter": solution["iterations"],
        "kernel": _fields(solution["kernel"]),
        "certificate": _fields(solution["certificate"]),
    }


def _outliers(screen: Tree | None, novelty: Tree) -> Tree:
    if screen is not None:
        # Before 0.3 a score had only its terms for a surface.
        limits = (
            NO_LIMITS if screen["limits"] is None else version_4.todays_limits(screen["limits"])
        )
        screen = _fields(screen) | {"points": _points(screen["points"]), "limits": limits}
    screened, points = novelty["screen"] is not None, _points(novelty["points"])
    return _fields(novelty) | {
        "screen": screen,
        "screened": screened,
        "points": points,
        "exact": False,
    }


def _stream(old: Tree) -> Tree:
    cover, admission = old["cover"], old["admission"]
    count = sum(block.shape[0] for block in old["latest"])
    numbers = admission["numbers"] if admission else np.arange(old["seen"] - count, old["seen"])
    stream: Tree = {
        "history": {"rows": old["history"]},
        "latest": {"rows": old["latest"], "numbers": numbers},
        **dict.fromkeys(["visitors", "embedding", "scores"]),
        "anchors": {
            "points": _points(cover["points"]),
            "numbers": cover["rows"],
            "radius": cover["radius"],
        },
        "geometry": "cloud" if old["many_dimensions"] else "surface",
        **{name: old[name] for name in _COUNTERS},
    }
    form = stream["anchors"]["points"]["form"]
    if form == "filled" and not admission and count < old["seen"]:
        return stream | {"latest": _latest_with_gaps(stream)}
    return _with_gaps_filled(stream) if form == "incomplete" else stream


def _latest_with_gaps(stream: Tree) -> Tree:
    """The latest rows of a stream that left its vague rows out of them, and did not say which.

    A row with the wrong number would outlive its erasure, so they are taken from the history
    again. Without one the anchors stand in, as they alone have numbers.
    """
    anchors, kept = stream["anchors"], stream["history"]["rows"]
    (references,) = anchors["points"]["rows"]
    if kept:
        rows, vague = fill_from(references, stack(list(kept))[-LATEST:])
        numbers = np.arange(stream["seen"] - len(rows), stream["seen"])
        if not vague.all():
            return {"rows": (rows[~vague],), "numbers": numbers[~vague]}
    order = np.argsort(anchors["numbers"])[-LATEST:]
    return {"rows": (references[order],), "numbers": anchors["numbers"][order]}


def _arrival_keys(stream: Tree, fitted: Tree) -> Tree:
    """Of every row that it holds. The history has them as they came, so it counts first."""
    kept, anchors, latest = stream["history"]["rows"], stream["anchors"], stream["latest"]
    recent = latest["numbers"][::-1]
    unbroken = int((recent == stream["seen"] - 1 - np.arange(len(recent))).sum())
    first = stream["seen"] - (sum(block.shape[0] for block in kept) if kept else unbroken)
    numbers = [np.arange(first, stream["seen"])] * bool(kept)
    numbers += [latest["numbers"], anchors["numbers"], fitted["numbers"]]
    blocks = *kept, *latest["rows"], *anchors["points"]["rows"], *fitted["points"]["rows"]
    keys, places = np.unique(np.concatenate(numbers), return_index=True)
    sums = np.concatenate([checksums(block) for block in blocks])[places]
    return {"numbers": keys, "keys": keys, "sums": sums, "complete_from": first, "given": False}


def _as_reported(tree: Tree, old: Tree) -> Tree:
    """Streams worked out the places and scores of their rows when read. These do it as 0.2 did."""
    fitted, method, found = fitted_map(tree), old["map"]["extension"], dict[str, Array]()
    points, (blocks, kept) = fitted.extension.points, kept_rows(tree["stream"])

    def per_row(function: Callable[[Rows], Array]) -> Array:
        return np.concatenate([points.in_blocks(function, rows) for rows in blocks])

    if old["history"] and not method["extrapolates"]:
        layers = method["coordinates"] if method["layered"] else method["coordinates"][:, :0]
        extension = replace(fitted.extension, coordinates=layers, neighbors=method["neighbors"])
        found["embedding"] = per_row(lambda rows: extension.weights(rows) @ fitted.shown)
    if (screen := fitted.screen) is not None and old["map"]["screen"]["limits"] is None:

        def off_the_plane(rows: Rows) -> Array:
            return screen.off_the_plane(rows, nearest_others(screen.points, rows, NEIGHBORS)[0])

        scores = found["scores"] = per_row(off_the_plane) / screen.unit
        if old["overruled"] is not None:  # the verdicts of a screening among themselves
            rejected, clearances = old["overruled"]
            admitted = np.isin(kept, old["cover"]["rows"])
            scores[admitted] = scores[admitted].clip(max=1)
            _, here, there = np.intersect1d(kept, rejected, return_indices=True)
            distances = np.concatenate([fitted.distance(rows) for rows in blocks])
            still = here[distances[here] > clearances[there] / 2]
            scores[still] = scores[still].clip(1 + 1e-6)
    return found


def _with_gaps_filled(stream: Tree) -> Tree:
    """A stream of 0.2 has anchors with gaps. Its next batch solves for the filled ones."""
    anchors, latest = stream["anchors"], stream["latest"]
    (rows,) = anchors["points"]["rows"]
    i, columns = np.nonzero(np.isnan(rows))
    filled = fill_gaps(rows)[0]
    return stream | {
        "anchors": anchors | {"points": {"rows": (filled,), "form": "filled"}},
        "latest": latest | {"rows": tuple(fill_from(filled, block)[0] for block in latest["rows"])},
        "gaps": np.column_stack([anchors["numbers"][i], columns]),
        "solved": 0,
    }
