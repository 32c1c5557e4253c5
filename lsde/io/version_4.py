"""The migration from format version 4, which lsde 0.4 wrote."""

from typing import Any

import numpy as np

from lsde.io import schema, version_4_streams
from lsde.io.row_table import Tree, unpacked
from lsde.runtime.arrays import Array

_EMBEDDERS = "SDE", "LandmarkSDE", "IncrementalSDE"


def upgrade(estimator: Tree) -> Tree:
    """Turn an estimator's record of version 4 into one of version 5."""
    added = {"standardize": False} | ({"layout": "auto"} if estimator["type"] in _EMBEDDERS else {})
    fields = added | _with_todays_limits(estimator)["fields"]
    if "_state" in fields:
        fields["_state"] = schema.record("model", _model(fields["_state"]["fields"]))
    return schema.record(estimator["type"], fields)


def _model(fields: Tree) -> Tree:
    if "stream" in fields or "empty" in fields:
        plain = unpacked({name: schema.decode(member) for name, member in fields.items()})
        return {"stream": schema.encode(version_4_streams.upgraded(plain))}
    # A detector has no map, and the embedder within an older kernel has been upgraded already.
    if "map" not in fields or "outline" not in fields["map"]["fields"]:
        return fields
    old = fields["map"]["fields"]
    kept = {name: old[name] for name in old if name not in ("outline", "kernel", "strain")}
    added = {"laid_out": old["outline"] is not None, "misfit": np.nan}
    return fields | {"map": schema.record("dict", kept | added)}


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
