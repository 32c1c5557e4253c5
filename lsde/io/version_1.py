"""The migration from format version 1, which lsde 0.1 wrote, and from that release's pickles.

Both name the internal classes of 0.1. Files have them as the types of their records. Pickles hold
their instances, for which ``old_addresses`` provides stand-ins. The field names here are those of
0.1 and 0.2, and have no counterpart in today's classes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lsde.io import schema
from lsde.io.parts import Tree
from lsde.io.schema import record


class OldClass(NamedTuple):
    """Where a class of 0.1 was, and what its record becomes in version 2."""

    module: str  # within lsde
    new_type: str
    renamed_fields: dict[str, str]  # from the old name to the new


CLASSES = {
    "Batch": OldClass("modes.batch", "fit", {"atlas": "map"}),
    "Stream": OldClass("modes.stream", "stream", {"atlas": "map", "gate": "recent"}),
    "Gate": OldClass("modes.admission", "recent_rows", {}),
    "Mixture": OldClass("estimators.kernel", "mixture", {}),
    "Atlas": OldClass("modes.atlas", "map", {"chart": "extension"}),
    "Refinement": OldClass("modes.atlas", "refinement", {}),
    "Chart": OldClass("extension", "extension", {}),
    "Screen": OldClass("graph.outliers", "screen", {}),
    "Unfolding": OldClass("modes.unfolding", "unfolding", {}),
    "Solution": OldClass("sdp.certificate", "solution", {"n_iter": "iterations"}),
    "Certificate": OldClass("sdp.certificate", "certificate", {}),
    "FactoredKernel": OldClass("sdp.kernel", "factored_kernel", {}),
    "TreeKernel": OldClass("sdp.kernel", "tree_kernel", {}),
    "EuclideanPoints": OldClass("graph.points", "euclidean_points", {}),
    "MetricPoints": OldClass("graph.points", "metric_points", {}),
    "DistanceTable": OldClass("graph.precomputed", "distance_table", {}),
    "DistanceGraph": OldClass("graph.precomputed", "distance_graph", {}),
}


def upgrade(node: Any) -> Any:
    """Turn a record of version 1, or any node within one, into that of version 2."""
    if isinstance(node, list):
        return [upgrade(item) for item in node]
    if not isinstance(node, dict):
        return node
    kind = node["type"]
    fields = {name: upgrade(value) for name, value in node["fields"].items()}
    if kind in CLASSES:
        renamed = CLASSES[kind].renamed_fields
        fields = {renamed.get(name, name): value for name, value in fields.items()}
        kind = CLASSES[kind].new_type
    if kind in _CHANGES:
        fields |= _CHANGES[kind](fields)
    return record(kind, fields)


def encode_unpickled(value: Any) -> Any:
    """Encode the objects from a pickle of 0.1 as that release would have for a file."""
    if isinstance(value, tuple):
        return [encode_unpickled(item) for item in value]
    value_class = type(value)
    if value_class.__name__ in schema.ESTIMATORS:  # it upgraded itself as it was unpickled
        return value
    if value_class.__name__ not in CLASSES or not value_class.__module__.startswith("lsde."):
        return schema.encode(value)
    fields = {
        name: encode_unpickled(member)
        for name, member in vars(value).items()
        if not name.startswith("_")
    }
    return record(value_class.__name__, fields)


def _tree_kernel_changes(fields: Tree) -> Tree:
    """Convert the kernel's matrix of regressions to CSR."""
    return {"regression": schema.encode(schema.decode(fields["regression"]).tocsr())}


def _map_changes(fields: Tree) -> Tree:
    """Give the map's outlier screen the anchors, which in 0.1 it used without holding them."""
    screen = fields["screen"]
    if screen is not None:
        anchors = fields["extension"]["fields"]["points"]
        screen = record("screen", screen["fields"] | {"points": anchors})
    return {"unpressed": None, "screen": screen}


def _stream_changes(fields: Tree) -> Tree:
    """Give a stream the "memory" that 0.2 kept of the rows around each anchor, with none in it."""
    n_anchors = len(fields["map"]["fields"]["rows"])
    no_pairs = np.zeros(0, np.int64)
    census = {
        "population": np.zeros(n_anchors, np.int64),
        "closest": np.full((n_anchors, 4), np.inf),
        "pairs": no_pairs,
        "witnesses": no_pairs,
        "approach": np.zeros(0),
        "offered": no_pairs,
    }
    memory = {
        "census": record("census", census),
        "visited": np.full(n_anchors, fields["seen"] - 1),
        "nearest": np.zeros((0, 3), np.intp),
        "distances": np.zeros((0, 3)),
    }
    return {
        "memory": record("memory", memory),
        "novelty": None,
        "settled": np.ones(n_anchors, bool),
        "pending": 0,
        "warned": [],
    }


def _random_state_changes(fields: Tree) -> Tree:
    """Convert the state of a ``RandomState`` from numpy's legacy tuple to its dictionary."""
    if isinstance(fields["state"], dict):
        return {}
    generator = np.random.RandomState()
    generator.set_state(tuple(fields["state"]))
    return schema.encode(generator)["fields"]


# For each type of record in version 2, a function from its fields to those to add or replace.
_CHANGES: dict[str, Callable[[Tree], Tree]] = {
    # 0.1 had no polish, and a model goes on as it was set up.
    "SDE": lambda _: {"polish": False, "contamination": "auto"},
    "LandmarkSDE": lambda _: {"polish": False, "contamination": "auto"},
    "IncrementalSDE": lambda _: {"polish": False, "contamination": "auto", "window": None},
    "SDEKernel": lambda _: {"contamination": "auto"},
    "fit": lambda _: {"quality": None, "novelty": None},
    "map": _map_changes,
    "stream": _stream_changes,
    "unfolding": lambda _: {"n_neighbors": None},
    "euclidean_points": lambda _: {"centred": False},
    "extension": lambda _: {"layered": False},
    "tree_kernel": _tree_kernel_changes,
    "RandomState": _random_state_changes,
}
