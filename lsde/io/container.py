"""The file format: a versioned, checksummed npz archive that holds one tree, with no pickle.

The tree's structure and scalars are in the *manifest*, as JSON. Each array is a member of the
archive, for which the manifest has ``{"array": name}``.
"""

import hashlib
import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from lsde.io.atomic_write import replace_atomically
from lsde.runtime.arrays import Array


def write(path: str | os.PathLike[str], version: int, tree: Any) -> None:
    """Write a tree to a file of this format version. Any previous file survives a failure."""
    arrays: dict[str, Any] = {}
    name_by_id: dict[int, str] = {}

    def to_json(value: Any) -> Any:
        """Convert a value that JSON cannot hold, and collect it if it is an array."""
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise ValueError(
                f"save cannot store a {type(value).__name__}, such as a callable metric or a "
                "subclass of an estimator. Use pickle or joblib."
            )
        # An array that several parts of a model share is stored once.
        name = name_by_id.setdefault(id(value), f"array_{len(name_by_id)}")
        arrays[name] = value
        return {"array": name}

    manifest = json.dumps(tree, default=to_json)
    arrays["manifest"] = np.frombuffer(manifest.encode(), np.uint8)
    with replace_atomically(path) as file:
        np.savez(file, lsde_format_version=version, checksum=_checksum(arrays), **arrays)


def read(file: Any, newest: int) -> tuple[int, Any]:
    """Return an open file's format version and its tree, or None for a version past ``newest``."""
    arrays = _read_arrays(file)
    version = int(arrays.pop("lsde_format_version"))
    if version > newest:
        return version, None
    stored_checksum = arrays.pop("checksum")
    if not np.array_equal(stored_checksum, _checksum(arrays)):
        raise ValueError("its checksum does not match")

    def from_json(node: dict[str, Any]) -> Any:
        return arrays[node["array"]] if node.keys() == {"array"} else node

    return version, json.loads(arrays["manifest"].tobytes(), object_hook=from_json)


def _read_arrays(file: Any) -> dict[str, Array]:
    """Read every member of the archive, by name.

    The arrays must fit in the file, so that a damaged header cannot ask for much memory.
    """
    arrays = {}
    bytes_left = os.fstat(file.fileno()).st_size
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                bytes_left -= abs(math.prod(shape)) * max(1, dtype.itemsize)
                if bytes_left < 0:
                    raise ValueError("its arrays are larger than the file")
                member.seek(0)
                array = np.lib.format.read_array(member, allow_pickle=False)
            arrays[name.removesuffix(".npy")] = array
    return arrays


def _checksum(arrays: Mapping[str, Array]) -> Array:
    """Return the SHA-256 of the arrays' names, dtypes, shapes and values, as an array of bytes."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return np.frombuffer(digest.digest(), np.uint8)
