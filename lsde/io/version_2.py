"""The migration from format version 2, which lsde 0.2 wrote. Its pickles hold the same tree."""

from typing import Any

import numpy as np

from lsde.io.schema import record

# The fields to add to each type of record.
_ADDED: dict[str, dict[str, Any]] = {
    "extension": {"extrapolates": False, "neighbors": 12, "spacing": None},
    **{name: {"separation": 0.5} for name in ("SDE", "LandmarkSDE", "IncrementalSDE")},
    "quality": dict.fromkeys(
        ["density", "global_correlation", "pca_density", "pca_global_correlation"], np.nan
    ),
    "stream": {"gaps": np.zeros((0, 2), np.intp)},
}


def upgrade(node: Any) -> Any:
    """Turn a tree of version 2 into one of version 3."""
    if isinstance(node, list):
        return [upgrade(item) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {name: upgrade(value) for name, value in node["fields"].items()}
    return record(node["type"], _ADDED.get(node["type"], {}) | fields)
