"""The file: a versioned, checksummed npz that holds one tree of plain values, with no pickle."""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from lsde.io.draft import replacing
from lsde.runtime.arrays import Array


def write(path: str | os.PathLike[str], version: int, tree: Any) -> None:
    """Write beside the target and rename, so the previous file survives any failure."""
    arrays: dict[str, Any] = {}
    names: dict[int, str] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise ValueError(
                f"save cannot store a {type(value).__name__}, such as a callable metric or a "
                "subclass of an estimator. Use pickle or joblib."
            )
        # Several parts of a model may hold the same rows.
        arrays[name := names.setdefault(id(value), f"array_{len(names)}")] = value
        return {"array": name}

    manifest = json.dumps(tree, default=set_aside)
    arrays["manifest"] = np.frombuffer(manifest.encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, lsde_format_version=version, checksum=_checksum(arrays), **arrays)


def read(file: Any, newest: int) -> tuple[int, Any]:
    """The format version and the tree. A version past ``newest`` is not looked into."""
    arrays = _read_arrays(file)
    version = int(arrays.pop("lsde_format_version"))
    if version > newest:
        return version, None
    if not np.array_equal(arrays.pop("checksum"), _checksum(arrays)):
        raise ValueError("its checksum does not match")

    def put_back(node: dict[str, Any]) -> Any:
        return arrays[node["array"]] if node.keys() == {"array"} else node

    return version, json.loads(arrays["manifest"].tobytes(), object_hook=put_back)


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
