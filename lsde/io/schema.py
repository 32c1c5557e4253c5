"""Turn an estimator into a tree that JSON and numpy can hold, and back.

A *record* is ``{"type": name, "fields": {...}}``. It stands for an estimator, a dictionary, a
sparse matrix or a random generator. ``state`` says what an estimator's fitted state consists of.
"""

from collections.abc import Mapping
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.containers import computed
from lsde.data.conversion import as_floats
from lsde.io.row_table import Tree, packed, unpacked
from lsde.io.state import State, state_of, tree_of
from lsde.place.fitted_map import Mixture

VERSION = 5

# An estimator is stored under its public name, with its parameters and these attributes.
ESTIMATORS = "SDE", "LandmarkSDE", "IncrementalSDE", "SDEKernel", "OutlierDetector"
FITTED = (
    "_state",
    "_scales",
    "_begun_with",
    "n_features_in_",
    "feature_names_in_",
    "_sklearn_output_config",
)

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
    if isinstance(value, State | Mixture):
        return "model", packed(plain(value))
    if kind.__name__ in ESTIMATORS and kind.__module__.startswith("lsde."):
        fitted = {name: member for name, member in vars(value).items() if name in FITTED}
        if getattr(value, "init", None) is not None:  # it may be any kind of table
            fitted["init"] = as_floats(computed(value.init)).astype(np.float64)
        return kind.__name__, value.get_params(deep=False) | fitted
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


def plain(state: State | Mixture) -> Tree:
    """A kernel's embedder gives up its own state, so that the two share their rows."""
    if not isinstance(state, Mixture):
        return tree_of(state)
    embedder = object.__new__(type(state.embedder))
    vars(embedder).update(vars(state.embedder))
    return tree_of(vars(embedder).pop("_state")) | {"embedder": embedder, "rows": (state.rows,)}


def _from_plain(tree: Tree) -> State | Mixture:
    if "embedder" not in tree:
        return state_of(tree)
    tree["embedder"]._state = state_of(tree)
    return Mixture(tree["embedder"], *tree["rows"])


def decode(node: Any) -> Any:
    """Rebuild a value from the named types and no others."""
    if isinstance(node, list):
        return tuple(decode(item) for item in node)
    if not isinstance(node, dict):
        return node
    kind, fields = node["type"], {name: decode(member) for name, member in node["fields"].items()}
    if kind == "model":
        return _from_plain(unpacked(fields))
    if kind in ESTIMATORS:
        fitted = {name: fields.pop(name) for name in FITTED if name in fields}
        estimator = resolve_name(f"lsde:{kind}")(**fields)
        vars(estimator).update(fitted)
        return estimator
    if kind == "dict":
        return fields
    if kind == "strings":
        return np.array(fields["values"], object)
    if kind == "timedelta":
        return timedelta(**fields)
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
