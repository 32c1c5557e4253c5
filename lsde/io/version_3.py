"""The migration from format version 3, which lsde 0.3 wrote. Its pickles hold the same tree."""

from typing import Any

import numpy as np

from lsde.io.schema import decode, record


def upgrade(node: Any) -> Any:
    """Turn a tree of version 3 into one of version 4."""
    if isinstance(node, list):
        return [upgrade(item) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {name: upgrade(value) for name, value in node["fields"].items()}
    if node["type"] == "novelty":
        fields["exact"] = False
    if node["type"] == "stream":
        fields |= {"latest_numbers": _latest_numbers(fields), "visitors": None, "screened_from": 0}
    return record(node["type"], fields)


def _latest_numbers(stream: dict[str, Any]) -> Any:
    """Only a robust stream numbered its latest rows."""
    if stream["admission"] is not None:
        return stream["admission"]["fields"].pop("numbers")
    count = sum(block.shape[0] for block in decode(stream["latest"]))
    return np.arange(stream["seen"] - count, stream["seen"])
