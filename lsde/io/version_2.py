"""The migration from format version 2, which lsde 0.2 wrote. Its pickles hold the same tree."""

from typing import Any

import numpy as np

from lsde.io.schema import decode, encode, record

_LATEST = 2000  # rows that a stream keeps for screening

# The fields to add to each type of record.
_ADDED: dict[str, dict[str, Any]] = {
    "extension": {"extrapolates": False, "neighbors": 12, "spacing": None, "scale": 1.0},
    "screen": {"limits": None, "unit": 1.0},
    "map": {"outline": None},
    **{name: {"separation": 0.5} for name in ("SDE", "LandmarkSDE", "IncrementalSDE")},
    "quality": dict.fromkeys(
        ["density", "global_correlation", "pca_density", "pca_global_correlation"], np.nan
    ),
    "stream": {"gaps": np.zeros((0, 2), np.intp), "near": None, "many_dimensions": False},
}


def upgrade(node: Any) -> Any:
    """Turn a tree of version 2 into one of version 3."""
    if isinstance(node, list):
        return [upgrade(item) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {name: upgrade(value) for name, value in node["fields"].items()}
    fields = _ADDED.get(node["type"], {}) | fields
    if node["type"] in ("fit", "stream"):
        stream = _stream(fields) if node["type"] == "stream" else {}
        fields |= stream | {"novelty": _novelty(fields)}
    return record(node["type"], fields)


def _novelty(fields: dict[str, Any]) -> dict[str, Any]:
    """Its calibration was of another score, and is made again from its points. 0.1 kept none."""
    points = (fields["novelty"] or fields["map"]["fields"]["extension"])["fields"]["points"]
    return record(
        "novelty", {"points": points, "counts": None, "rows": [], "screen": None, "scores": None}
    )


def _stream(fields: dict[str, Any]) -> dict[str, Any]:
    """The map's points were the anchors. Those neither settled nor pending were strays.

    The field "recent" is removed, as its type is gone.
    """
    fitted, seen, novelty = fields["map"]["fields"], fields["seen"], fields["novelty"]
    rows, points = fitted["rows"], fitted["extension"]["fields"]["points"]
    cover = {"points": points, "rows": rows, "memory": fields["memory"], "radius": fields["radius"]}
    older = len(rows) - fields["pending"]
    changes = {
        "cover": record("cover", cover),
        "strays": rows[:older][~fields["settled"][:older]],
        "spacing": float(np.median(novelty["fields"]["spacing"])) if novelty else 0.0,
        **{"mapped": seen, "solved": seen, "latest": [], "admission": None, "overruled": None},
    }
    if (recent := fields.pop("recent")) is None:
        return changes
    recent = recent["fields"]
    numbers = recent["numbers"][-_LATEST:]
    admission = {"numbers": numbers, "counted": np.ones(len(numbers), bool), "screened_at": seen}
    return changes | {
        "latest": [encode(decode(recent["rows"])[-_LATEST:])],
        "admission": record("admission", admission | {"rejections": 0, "suspects": 0}),
        "overruled": [recent["rejected"], recent["clearances"]],
    }
