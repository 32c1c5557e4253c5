"""Models on disk: a versioned npz of plain arrays, with no pickle. See docs/saving.md."""

import hashlib
import json
import math
import os
import uuid
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from lsde.arrays import Array

FORMAT_VERSION = 1
_FITTED = {"_state", "_begun_with", "n_features_in_", "feature_names_in_", "_sklearn_output_config"}
_SPARSE = {"csr": sparse.csr_array, "csc": sparse.csc_array}


def write(path: str | os.PathLike[str], model: Any) -> None:
    """Write beside the target and rename, so the previous file survives any failure."""
    arrays: dict[str, Any] = {}
    manifest = json.dumps(_encode(model, arrays))
    arrays["manifest"] = np.frombuffer(manifest.encode(), np.uint8)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez(file, lsde_format_version=FORMAT_VERSION, checksum=_checksum(arrays), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], types: Mapping[str, type]) -> Any:
    """Rebuild a model from the named types and no others."""
    with open(path, "rb") as file:
        try:
            arrays = _read_arrays(file)
            version = int(arrays.pop("lsde_format_version"))
            if version == FORMAT_VERSION:
                if not np.array_equal(arrays.pop("checksum"), _checksum(arrays)):
                    raise ValueError("its checksum does not match")
                return _decode(json.loads(arrays["manifest"].tobytes()), arrays, types)
        except Exception as error:  # zipfile, numpy and json each fail in their own ways
            raise ValueError(
                f"{os.fspath(path)!r} is not a model saved by lsde, or it is truncated or damaged "
                f"({type(error).__name__}: {error}). Restore it from a copy or save it again."
            ) from error
    raise ValueError(
        f"{os.fspath(path)!r} has format version {version}, and this lsde reads version "
        f"{FORMAT_VERSION}. If a newer release saved it, upgrade lsde."
    )


def _read_arrays(file: Any) -> dict[str, Array]:
    """No header is believed beyond the size of the file, so a small file allocates little."""
    arrays, room = {}, os.fstat(file.fileno()).st_size
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                room -= abs(math.prod(shape)) * max(1, dtype.itemsize)
                if room < 0:
                    raise ValueError("its arrays are larger than the file")
                member.seek(0)
                array = np.lib.format.read_array(member, allow_pickle=False)
            arrays[name.removesuffix(".npy")] = array
    return arrays


def _checksum(arrays: Mapping[str, Array]) -> Array:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return np.frombuffer(digest.digest(), np.uint8)


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    def record(kind: str, members: Mapping[str, Any]) -> dict[str, Any]:
        return {"type": kind, "fields": {k: _encode(v, arrays) for k, v in members.items()}}

    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, dict):
        return record("dict", value)
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return record("strings", {"values": value.tolist()})
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if sparse.issparse(value):
        parts = value.data, value.indices, value.indptr
        return record(value.format, {"parts": parts, "shape": value.shape})
    if isinstance(value, np.random.RandomState):
        return record("RandomState", {"state": value.get_state()})
    if type(value).__module__.startswith("lsde."):
        if is_dataclass(value):
            return record(
                type(value).__name__, {f.name: getattr(value, f.name) for f in fields(value)}
            )
        fitted = {name: member for name, member in vars(value).items() if name in _FITTED}
        return record(type(value).__name__, value.get_params(deep=False) | fitted)
    raise ValueError(
        f"save cannot store a {type(value).__name__}, such as a callable metric or a subclass of "
        "an estimator. Use pickle or joblib."
    )


def _decode(node: Any, arrays: Mapping[str, Array], types: Mapping[str, type]) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, arrays, types) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    kind, members = node["type"], {k: _decode(v, arrays, types) for k, v in node["fields"].items()}
    if kind == "dict":
        return members
    if kind == "strings":
        return np.array(members["values"], object)
    if kind in _SPARSE:
        matrix = _SPARSE[kind](members["parts"], shape=members["shape"])
        matrix.check_format()
        return matrix
    if kind == "RandomState":
        generator = np.random.RandomState()
        generator.set_state(members["state"])
        return generator
    fitted = {name: members.pop(name) for name in _FITTED & members.keys()}
    value = types[kind](**members)
    if isinstance(value, BaseEstimator):
        vars(value).update(fitted)
    return value
