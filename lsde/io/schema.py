"""Stable names for everything that a model stores, and trees of plain values that use them.

A *record* is ``{"type": name, "fields": {...}}``. Classes and their attributes may be renamed or
moved freely, by editing the right-hand sides below. Changing a stored name, or what it means, needs
a new ``VERSION`` and a migration.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy import sparse

VERSION = 4

# Stored name: the class, and its fields as "stored" or "stored=attribute".
STATES = {
    "fit": (
        "fitting.result:FitResult",
        "map embedding scores novelty expansion distortion quality",
    ),
    "quality": (
        "fitting.quality:Quality",
        "recall distortion pca_recall pca_distortion density global_correlation "
        "pca_density pca_global_correlation",
    ),
    "stream": (
        "stream.state:Stream",
        "map cover novelty seen history latest latest_numbers admission strays near mapped solved "
        "added pieces many_dimensions spacing solves drift warned overruled gaps visitors "
        "screened_from",
    ),
    "cover": ("stream.cover:Cover", "points rows memory radius"),
    "memory": ("stream.memory:Memory", "census visited nearest distances"),
    "census": ("graph.census:Census", "population closest pairs witnesses approach offered"),
    "admission": ("stream.state:Admission", "counted screened_at rejections suspects"),
    "novelty": ("outliers.novelty:Novelty", "points counts rows screen scores exact"),
    "detection": ("estimators.detector:Detection", "novelty scores"),
    "mixture": ("estimators.kernel:Mixture", "embedder rows"),
    "map": (
        "fitting.result:FittedMap",
        "unfolding extension rows screen width refinement unpressed=kernel outline",
    ),
    "refinement": ("fitting.result:Refinement", "before after"),
    "extension": (
        "placement.extension:Extension",
        "points coordinates layered extrapolates neighbors spacing scale",
    ),
    "screen": ("outliers.screen:Screen", "points dimension heights gaps limits unit"),
    "unfolding": (
        "fitting.unfolding:Unfolding",
        "rows edges solution eigenvalues coordinates connectivity n_neighbors landmarks",
    ),
    "solution": (
        "sdp.solution:Solution",
        "kernel unit weights strain certificate iterations=n_iter history solver",
    ),
    "certificate": (
        "sdp.certificate:Certificate",
        "trace objective upper_bound gap max_violation status C scope",
    ),
    "factored_kernel": ("sdp.kernel:FactoredKernel", "coordinates"),
    "tree_kernel": ("sdp.kernel:TreeKernel", "regression innovation nodes"),
    "euclidean_points": ("graph.points:EuclideanPoints", "rows spherical centred"),
    "indexed_points": ("graph.indexed:IndexedPoints", "rows spherical centred cells"),
    "cells": ("graph.cell_index:Cells", "centre unit axes means probes surplus"),
    "filled_points": ("graph.filled:FilledPoints", "rows spherical centred"),
    "incomplete_points": ("graph.incomplete:IncompletePoints", "rows"),
    "metric_points": ("graph.metric:MetricPoints", "rows metric"),
    "distance_table": ("graph.precomputed:DistanceTable", "rows columns"),
    "distance_graph": ("graph.precomputed:DistanceGraph", "rows nodes"),
}
# An estimator is stored under its public name, with its parameters and these attributes.
ESTIMATORS = "SDE", "LandmarkSDE", "IncrementalSDE", "SDEKernel", "OutlierDetector"
FITTED = "_state", "_begun_with", "n_features_in_", "feature_names_in_", "_sklearn_output_config"

_STORED_AS = {f"lsde.{place}": name for name, (place, _) in STATES.items()}
_SPARSE = {"csr": sparse.csr_array, "csc": sparse.csc_array}
_GENERATORS = {
    kind.__name__: kind
    for kind in (
        np.random.MT19937,
        np.random.PCG64,
        np.random.PCG64DXSM,
        np.random.Philox,
        np.random.SFC64,
    )
}


def record(kind: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": kind, "fields": dict(fields)}


def attributes(kind: str) -> dict[str, str]:
    """The attribute behind each stored field of a state."""
    return {field.split("=")[0]: field.split("=")[-1] for field in STATES[kind][1].split()}


def state_class(kind: str) -> Any:
    # By name, because the estimators import this module and some states live beside them.
    return resolve_name(f"lsde.{STATES[kind][0]}")


def encode(value: Any) -> Any:
    """A tree of records, lists, arrays and scalars. What the schema does not know stays a leaf."""
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, str):
        return str(value)  # an enumeration's value
    described = _describe(value)
    if described is None:
        return value
    return record(described[0], {name: encode(member) for name, member in described[1].items()})


def _describe(value: Any) -> tuple[str, Mapping[str, Any]] | None:
    kind = type(value)
    if name := _STORED_AS.get(f"{kind.__module__}:{kind.__qualname__}"):
        return name, {stored: getattr(value, own) for stored, own in attributes(name).items()}
    if kind.__name__ in ESTIMATORS and kind.__module__.startswith("lsde."):
        fitted = {name: member for name, member in vars(value).items() if name in FITTED}
        return kind.__name__, value.get_params(deep=False) | fitted
    if isinstance(value, dict):
        return "dict", value
    if isinstance(value, np.ndarray) and value.dtype == object:
        return "strings", {"values": value.tolist()}
    if sparse.issparse(value):
        parts = value.data, value.indices, value.indptr
        return value.format, {"parts": parts, "shape": value.shape}
    if isinstance(value, np.random.RandomState):
        return "RandomState", {"state": value.get_state(legacy=False)}
    if isinstance(value, np.random.Generator):
        return "Generator", {"state": value.bit_generator.state}
    return None


def decode(node: Any) -> Any:
    """Rebuild a value from the named types and no others."""
    if isinstance(node, list):
        return tuple(decode(item) for item in node)
    if not isinstance(node, dict):
        return node
    kind, fields = node["type"], {name: decode(member) for name, member in node["fields"].items()}
    if kind in STATES:
        return state_class(kind)(
            **{own: fields[stored] for stored, own in attributes(kind).items()}
        )
    if kind in ESTIMATORS:
        fitted = {name: fields.pop(name) for name in FITTED if name in fields}
        estimator = resolve_name(f"lsde:{kind}")(**fields)
        vars(estimator).update(fitted)
        return estimator
    if kind == "dict":
        return fields
    if kind == "strings":
        return np.array(fields["values"], object)
    if kind in _SPARSE:
        matrix = _SPARSE[kind](fields["parts"], shape=fields["shape"])
        matrix.check_format()
        return matrix
    if kind not in ("Generator", "RandomState"):
        raise ValueError(f"it names an unknown type, {kind!r}")
    bits = _GENERATORS[fields["state"]["bit_generator"]]()
    if kind == "Generator":
        bits.state = fields["state"]
        return np.random.Generator(bits)
    generator = np.random.RandomState(bits)
    generator.set_state(fields["state"])
    return generator
