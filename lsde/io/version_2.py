"""The migration from format version 2, which lsde 0.2 wrote. Its pickles hold the same tree."""

from typing import Any

import numpy as np

from lsde.io.schema import record

# The fields to add to each type of record.
_ADDED: dict[str, dict[str, Any]] = {
    "extension": {"extrapolates": False, "neighbors": 12, "spacing": None, "scale": 1.0},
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
    return record(node["type"], fields | _stream(fields) if node["type"] == "stream" else fields)


def _stream(fields: dict[str, Any]) -> dict[str, Any]:
    """The map's points were the anchors. Those neither settled nor pending were strays."""
    fitted, seen, recent = fields["map"]["fields"], fields["seen"], fields["recent"]
    rows, points = fitted["rows"], fitted["extension"]["fields"]["points"]
    cover = {"points": points, "rows": rows, "memory": fields["memory"], "radius": fields["radius"]}
    older = len(rows) - fields["pending"]
    if recent is not None:
        counted = np.ones(len(recent["fields"]["numbers"]), bool)
        counts = {"counted": counted, "screened_at": seen, "rejections": 0, "suspects": 0}
        recent = record("recent_rows", recent["fields"] | counts)
    strays = rows[:older][~fields["settled"][:older]]
    return {
        "cover": record("cover", cover),
        "strays": strays,
        "mapped": seen,
        "solved": seen,
        "recent": recent,
    }
