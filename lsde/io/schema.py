"""Encode an estimator as a tree that JSON and numpy can hold, and decode it again.

Such a tree consists of scalars, arrays, lists and *records*. A record is ``{"type": name, "fields":
{...}}``, and stands for an estimator, a fitted state (the type "model"), a dictionary, an array of
objects, a sparse matrix, a span of time or a random generator. ``state`` says what a fitted state
consists of.
"""

from collections.abc import Mapping
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.containers import compute_if_lazy
from lsde.data.conversion import as_floats
from lsde.io.parts import Tree
from lsde.io.row_table import pack_rows, unpack_rows
from lsde.io.state import State, state_from_tree, state_to_tree
from lsde.place.fitted_map import KernelState

VERSION = 5  # of the format that is written

# An estimator is stored under its public name, with its parameters and these attributes.
ESTIMATORS = "SDE", "LandmarkSDE", "IncrementalSDE", "SDEKernel", "OutlierDetector"
_FITTED_ATTRIBUTES = (
    "_state",
    "_scales",
    "_begun_with",
    "n_features_in_",
    "feature_names_in_",
    "_sklearn_output_config",
)

_SPARSE_CLASSES = {"csr": sparse.csr_array, "csc": sparse.csc_array}
_BIT_GENERATORS = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}


def record(kind: str, fields: Mapping[str, Any]) -> Tree:
    """Make a record of this type, from fields that are encoded already."""
    return {"type": kind, "fields": dict(fields)}


def encode(value: Any) -> Any:
    """Turn a value into records, lists, arrays and scalars. Unknown types are left as they are."""
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, str):
        return str(value)  # a member of a string enumeration becomes its value
    description = _describe(value)
    if description is None:
        return value
    kind, fields = description
    return record(kind, encode_fields(fields))


def encode_fields(fields: Mapping[str, Any]) -> Tree:
    return {name: encode(value) for name, value in fields.items()}


def _describe(value: Any) -> tuple[str, Mapping[str, Any]] | None:
    """Return the type and the unencoded fields of a value's record, or None if it has no record."""
    if isinstance(value, State | KernelState):
        return "model", pack_rows(model_to_tree(value))
    value_class = type(value)
    if value_class.__name__ in ESTIMATORS and value_class.__module__.startswith("lsde."):
        return value_class.__name__, _estimator_fields(value)
    if isinstance(value, dict):
        return "dict", value
    if isinstance(value, np.ndarray) and value.dtype == object:
        return "strings", {"values": value.tolist()}
    if sparse.issparse(value):
        parts = value.data, value.indices, value.indptr
        return value.format, {"parts": parts, "shape": value.shape}
    if isinstance(value, timedelta | np.timedelta64):
        return "timedelta", {"microseconds": int(np.timedelta64(value, "us").astype(np.int64))}
    if isinstance(value, np.random.RandomState):
        return "RandomState", {"state": value.get_state(legacy=False)}
    if isinstance(value, np.random.Generator):
        return "Generator", {"state": value.bit_generator.state}
    return None


def _estimator_fields(estimator: Any) -> Tree:
    """Return an estimator's parameters, and those fitted attributes that it has."""
    fitted = {name: value for name, value in vars(estimator).items() if name in _FITTED_ATTRIBUTES}
    fields = estimator.get_params(deep=False) | fitted
    if getattr(estimator, "init", None) is not None:  # it may be any kind of table
        fields["init"] = as_floats(compute_if_lazy(estimator.init)).astype(np.float64)
    return fields


def model_to_tree(state: State | KernelState) -> Tree:
    """Return the plain tree of any estimator's fitted state.

    The state of an ``SDEKernel`` holds a fitted embedder. Its tree is that of the embedder's state,
    with the training rows and a stateless copy of the embedder, so that all rows share one table.
    """
    if not isinstance(state, KernelState):
        return state_to_tree(state)
    embedder = object.__new__(type(state.embedder))
    vars(embedder).update(vars(state.embedder))
    embedder_state = vars(embedder).pop("_state")
    return state_to_tree(embedder_state) | {"embedder": embedder, "rows": (state.rows,)}


def _model_from_tree(tree: Tree) -> State | KernelState:
    """Rebuild any estimator's fitted state from its plain tree."""
    state = state_from_tree(tree)
    if "embedder" not in tree:
        return state
    embedder = tree["embedder"]
    embedder._state = state
    (rows,) = tree["rows"]
    return KernelState(embedder, rows)


def decode(node: Any) -> Any:
    """Rebuild an encoded value. Lists become tuples, and only the known types are ever made."""
    if isinstance(node, list):
        return tuple(decode(item) for item in node)
    if not isinstance(node, dict):
        return node
    kind = node["type"]
    fields = decode_fields(node["fields"])
    if kind == "model":
        return _model_from_tree(unpack_rows(fields))
    if kind in ESTIMATORS:
        return _estimator_from_fields(kind, fields)
    if kind == "dict":
        return fields
    if kind == "strings":
        return np.array(fields["values"], object)
    if kind == "timedelta":
        return timedelta(**fields)
    if kind in _SPARSE_CLASSES:
        matrix = _SPARSE_CLASSES[kind](fields["parts"], shape=fields["shape"])
        matrix.check_format()
        return matrix
    if kind in ("Generator", "RandomState"):
        return _generator_from_state(kind, fields["state"])
    raise ValueError(f"it names an unknown type, {kind!r}")


def decode_fields(fields: Mapping[str, Any]) -> Tree:
    return {name: decode(value) for name, value in fields.items()}


def _estimator_from_fields(class_name: str, fields: Tree) -> Any:
    """Construct the public estimator of this name, and give it its fitted attributes."""
    fitted = {name: fields[name] for name in _FITTED_ATTRIBUTES if name in fields}
    parameters = {name: value for name, value in fields.items() if name not in fitted}
    # The class is found by name, as the estimators import this module.
    estimator = resolve_name(f"lsde:{class_name}")(**parameters)
    vars(estimator).update(fitted)
    return estimator


def _generator_from_state(kind: str, state: Any) -> np.random.Generator | np.random.RandomState:
    """Make a "Generator" or a "RandomState" that goes on from this state."""
    bit_generator = _BIT_GENERATORS[state["bit_generator"]]()
    if kind == "Generator":
        bit_generator.state = state
        return np.random.Generator(bit_generator)
    generator = np.random.RandomState(bit_generator)
    generator.set_state(state)
    return generator
