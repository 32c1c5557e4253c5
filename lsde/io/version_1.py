"""Everything that reads what lsde 0.1 wrote: format version 1, and that release's pickles.

Both name 0.1's internal classes: files as text, and pickles by their ``old_addresses``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lsde.io import schema
from lsde.io.schema import record

# 0.1's class: its module, its name in version 2, and the fields that were renamed.
CLASSES: dict[str, tuple[str, str, dict[str, str]]] = {
    "Batch": ("modes.batch", "fit", {"atlas": "map"}),
    "Stream": ("modes.stream", "stream", {"atlas": "map", "gate": "recent"}),
    "Gate": ("modes.admission", "recent_rows", {}),
    "Mixture": ("estimators.kernel", "mixture", {}),
    "Atlas": ("modes.atlas", "map", {"chart": "extension"}),
    "Refinement": ("modes.atlas", "refinement", {}),
    "Chart": ("extension", "extension", {}),
    "Screen": ("graph.outliers", "screen", {}),
    "Unfolding": ("modes.unfolding", "unfolding", {}),
    "Solution": ("sdp.certificate", "solution", {"n_iter": "iterations"}),
    "Certificate": ("sdp.certificate", "certificate", {}),
    "FactoredKernel": ("sdp.kernel", "factored_kernel", {}),
    "TreeKernel": ("sdp.kernel", "tree_kernel", {}),
    "EuclideanPoints": ("graph.points", "euclidean_points", {}),
    "MetricPoints": ("graph.points", "metric_points", {}),
    "DistanceTable": ("graph.precomputed", "distance_table", {}),
    "DistanceGraph": ("graph.precomputed", "distance_graph", {}),
}

Fields = dict[str, Any]


def upgrade(node: Any) -> Any:
    """Turn a tree of version 1 into one of version 2."""
    if isinstance(node, list):
        return [upgrade(item) for item in node]
    if not isinstance(node, dict):
        return node
    _, kind, renamed = CLASSES.get(node["type"], ("", node["type"], {}))
    fields = {renamed.get(name, name): upgrade(value) for name, value in node["fields"].items()}
    return record(kind, fields | _CHANGES[kind](fields) if kind in _CHANGES else fields)


def _tree_kernel(fields: Fields) -> Fields:
    return {"regression": schema.encode(schema.decode(fields["regression"]).tocsr())}


def _map(fields: Fields) -> Fields:
    """A screen used the anchors without holding them."""
    screen, points = fields["screen"], fields["extension"]["fields"]["points"]
    return {
        "unpressed": None,
        "screen": screen and record("screen", screen["fields"] | {"points": points}),
    }


def _stream(fields: Fields) -> Fields:
    """No row has witnessed an edge, so the graph starts from nearest neighbours, as it did."""
    n, keys = len(fields["map"]["fields"]["rows"]), np.zeros(0, np.int64)
    census = {"population": np.zeros(n, np.int64), "closest": np.full((n, 4), np.inf)}
    census |= {"pairs": keys, "witnesses": keys, "approach": np.zeros(0), "offered": keys}
    memory: Fields = {"census": record("census", census), "visited": np.full(n, fields["seen"] - 1)}
    memory |= {"nearest": np.zeros((0, 3), np.intp), "distances": np.zeros((0, 3))}
    state: Fields = {"novelty": None, "settled": np.ones(n, bool), "pending": 0, "warned": []}
    return {"memory": record("memory", memory), **state}


def _random_state(fields: Fields) -> Fields:
    if isinstance(fields["state"], dict):
        return {}
    generator = np.random.RandomState()
    generator.set_state(tuple(fields["state"]))
    return schema.encode(generator)["fields"]


# The fields to add or replace in each type of record.
_CHANGES: dict[str, Callable[[Fields], Fields]] = {
    # 0.1 had no polish, and a model goes on as it was set up.
    "SDE": lambda _: {"polish": False, "contamination": "auto"},
    "LandmarkSDE": lambda _: {"polish": False, "contamination": "auto"},
    "IncrementalSDE": lambda _: {"polish": False, "contamination": "auto", "window": None},
    "SDEKernel": lambda _: {"contamination": "auto"},
    "fit": lambda _: {"quality": None, "novelty": None},
    "map": _map,
    "stream": _stream,
    "unfolding": lambda _: {"n_neighbors": None},
    "euclidean_points": lambda _: {"centred": False},
    "extension": lambda _: {"layered": False},
    "tree_kernel": _tree_kernel,
    "RandomState": _random_state,
}


def tree_of(value: Any) -> Any:
    """The tree of version 1 for what was unpickled. An inner estimator has upgraded itself."""
    if isinstance(value, tuple):
        return [tree_of(item) for item in value]
    kind = type(value)
    if kind.__name__ in schema.ESTIMATORS:
        return value
    if kind.__name__ not in CLASSES or not kind.__module__.startswith("lsde."):
        return schema.encode(value)
    fields = {name: tree_of(member) for name, member in vars(value).items() if name[0] != "_"}
    return record(kind.__name__, fields)
