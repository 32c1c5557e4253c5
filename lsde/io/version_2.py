"""The migration from format version 2, which lsde 0.2 wrote. Its pickles hold the same records.

The types and field names here are those of the classes of 0.2 and 0.3, and not of today's.
"""

from typing import Any

import numpy as np

from lsde.io.parts import Tree, omit
from lsde.io.schema import decode, encode, record

# The latest rows that a stream of version 3 keeps, to screen them for outliers.
_LATEST_ROWS = 2000

# The fields that version 3 added to each type of record, with their values for an older model.
_ADDED_FIELDS: dict[str, Tree] = {
    "SDE": {"separation": 0.5},
    "LandmarkSDE": {"separation": 0.5},
    "IncrementalSDE": {"separation": 0.5},
    "extension": {"extrapolates": False, "neighbors": 12, "spacing": None, "scale": 1.0},
    "screen": {"limits": None, "unit": 1.0},
    "map": {"outline": None},
    "quality": dict.fromkeys(
        ["density", "global_correlation", "pca_density", "pca_global_correlation"], np.nan
    ),
    "stream": {"gaps": np.zeros((0, 2), np.intp), "near": None, "many_dimensions": False},
}


def upgrade(node: Any) -> Any:
    """Turn a record of version 2, or any node within one, into that of version 3."""
    if isinstance(node, list):
        return [upgrade(item) for item in node]
    if not isinstance(node, dict):
        return node
    kind = node["type"]
    fields = {name: upgrade(value) for name, value in node["fields"].items()}
    fields = _ADDED_FIELDS.get(kind, {}) | fields
    if kind == "stream":
        fields = _upgrade_stream(fields)
    if kind in ("fit", "stream"):
        fields["novelty"] = _novelty_record(fields)
    return record(kind, fields)


def _novelty_record(state: Tree) -> Tree:
    """Return what the p-values of a fit or a stream with these fields are to be calibrated from.

    The calibration of 0.2 was for another score, so only its points are kept. A model of 0.1 has
    none, and its anchors serve.
    """
    holder = state["novelty"]
    if holder is None:
        holder = state["map"]["fields"]["extension"]
    points = holder["fields"]["points"]
    return record(
        "novelty", {"points": points, "counts": None, "rows": [], "screen": None, "scores": None}
    )


def _upgrade_stream(fields: Tree) -> Tree:
    """Return a stream's fields in version 3, which keeps the anchors in a "cover" beside the map.

    The map's points were the anchors. The last few were "pending". Of the others, those that were
    not "settled" were strays, which had no edges in the graph.
    """
    old_map = fields["map"]["fields"]
    anchor_numbers = old_map["rows"]
    cover = {
        "points": old_map["extension"]["fields"]["points"],
        "rows": anchor_numbers,
        "memory": fields["memory"],
        "radius": fields["radius"],
    }
    n_older = len(anchor_numbers) - fields["pending"]
    spacing = 0.0
    if fields["novelty"] is not None:
        spacing = float(np.median(fields["novelty"]["fields"]["spacing"]))
    return {
        **omit(fields, "recent"),  # version 3 has no such type of record
        "cover": record("cover", cover),
        "strays": anchor_numbers[:n_older][~fields["settled"][:n_older]],
        "spacing": spacing,
        "mapped": fields["seen"],
        "solved": fields["seen"],
        **_screening_fields(fields["recent"], fields["seen"]),
    }


def _screening_fields(recent_rows: Tree | None, n_seen: int) -> Tree:
    """Return the fields that replace the record of recent rows, which a robust stream had."""
    if recent_rows is None:
        return {"latest": [], "admission": None, "overruled": None}
    recent = recent_rows["fields"]
    numbers = recent["numbers"][-_LATEST_ROWS:]
    admission = {
        "numbers": numbers,
        "counted": np.ones(len(numbers), bool),
        "screened_at": n_seen,
        "rejections": 0,
        "suspects": 0,
    }
    return {
        "latest": [encode(decode(recent["rows"])[-_LATEST_ROWS:])],
        "admission": record("admission", admission),
        "overruled": [recent["rejected"], recent["clearances"]],
    }
