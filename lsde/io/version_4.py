"""The migration from format version 4, which lsde 0.4 wrote."""

from typing import Any

import numpy as np

from lsde.io import schema
from lsde.io.row_table import Tree
from lsde.runtime.arrays import Array

_EMBEDDERS = "SDE", "LandmarkSDE", "IncrementalSDE"


def upgrade(estimator: Tree) -> Tree:
    """Turn an estimator's record of version 4 into one of version 5."""
    added = {"layout": "auto"} if estimator["type"] in _EMBEDDERS else {}
    return schema.record(estimator["type"], added | _with_todays_limits(estimator)["fields"])


def todays_limits(limits: Array) -> Array:
    """Drop a screen's limit on the third of four figures, a relative height that is now unused."""
    return np.delete(limits, 2, axis=1) if limits.shape[1] == 4 else limits


def _with_todays_limits(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    fields = {name: _with_todays_limits(member) for name, member in node["fields"].items()}
    if "limits" in fields:
        fields["limits"] = todays_limits(fields["limits"])
    return schema.record(node["type"], fields)
