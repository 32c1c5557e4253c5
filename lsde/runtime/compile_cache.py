"""The disk cache of compiled passes, which are the compiled functions that Python calls.

numba's own cache watches only the function's file, ignores a filled folder that it cannot write to,
and fails for good on a damaged entry. Yet numba copies functions and constants from other files
into a pass, and fixes the position of each field of a named tuple.

This cache has a file for each pass and signature. The file begins with a checksum of its content
and of everything that the code depends on, so a stale or damaged entry is compiled again.

numba has no public way to store code elsewhere. Each use of its private interfaces is therefore
allowed to fail here, and then costs only a compilation.
"""

import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib
import llvmlite
import numba
import numpy as np

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The types of global values that numba freezes into compiled code.
_CONSTANT = Number | str | tuple | np.generic | np.ndarray


def keep_on_disk(dispatcher: Any, variant: Any) -> None:
    """Make a numba dispatcher load its compiled code from this cache, and save it there.

    ``variant`` is whatever the code depends on besides the source. Its ``repr`` is compared.
    """
    with suppress(Exception):
        files = _CacheFiles(dispatcher.py_func, variant)
        hook = copy(dispatcher._cache)
        hook.load_overload = files.load
        hook.save_overload = files.save
        dispatcher._cache = hook


class _CacheFiles:
    """The cache entries of one pass.

    They are read from any of the cache folders, and written to the first that allows it.
    """

    def __init__(self, function: Callable[..., Any], variant: Any) -> None:
        source = Path(function.__globals__["__file__"]).absolute()
        python = sys.implementation.cache_tag + getattr(sys, "abiflags", "")
        self._folders = _cache_folders(source.parent)
        self._prefix = f"{source.stem}.{function.__name__}.{python}"
        toolchain = numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK
        sources = joblib.hash(list(_dependencies(function.__globals__, set())))
        self._fingerprint = repr((sources, toolchain, variant)).encode()

    def load(self, signature: Any, context: Any, *_: Any) -> Any:
        """Return numba's compile result for this signature, or None if no valid one is stored."""
        for folder in self._folders:
            with suppress(Exception):
                context.refresh()
                name = self._file_name(signature, context.codegen())
                entry = (folder / name).read_bytes()
                payload = entry[_CHECKSUM_BYTES:]
                if entry == self._with_checksum(name, payload):
                    parts = pickle.loads(payload)
                    return numba.core.compiler.CompileResult._rebuild(context, *parts)
        _announce_compilation()
        return None

    def save(self, signature: Any, result: Any, *_: Any) -> None:
        """Store numba's compile result for this signature, if any folder accepts it."""
        for folder in self._folders:
            with suppress(Exception):  # as when the folder is read-only or full
                name = self._file_name(signature, result.codegen)
                payload = numba.core.serialize.dumps(result._reduce())
                _write_atomically(folder / name, self._with_checksum(name, payload))
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """Name the entry for these types of argument on this kind of processor."""
        argument_types = [_describe_type(kind) for kind in signature]
        key = repr((argument_types, codegen.magic_tuple()))
        return f"{self._prefix}.{_short_digest(key.encode())}.nbc"

    def _with_checksum(self, name: str, payload: bytes) -> bytes:
        """Return the payload, preceded by a checksum that also covers the pass's dependencies."""
        return hashlib.sha256(self._fingerprint + name.encode() + payload).digest() + payload


def _dependencies(namespace: dict[str, Any], seen: set[str]) -> Iterator[Any]:
    """Yield everything that can reach a pass from the module whose globals are ``namespace``.

    That is its constants, the fields of its named tuples, and its source if it has compiled code.
    The modules of lsde that it draws on are followed, apart from those named in ``seen``.
    """
    source = Path(namespace["__file__"]).read_bytes()
    has_compiled_code = b"numba" in source or b"runtime.compiler" in source
    yield source if has_compiled_code else b""
    for name, value in list(namespace.items()):
        if name.startswith("__"):
            continue
        if isinstance(value, _CONSTANT):
            yield name, value
        elif isinstance(value, type) and issubclass(value, tuple):
            yield name, getattr(value, "_fields", ())
        elif has_compiled_code or isinstance(value, ModuleType):
            module = _module_name(value)
            if module.startswith("lsde.") and module not in seen:
                seen.add(module)
                yield from _dependencies(vars(sys.modules[module]), seen)


def _module_name(value: Any) -> str:
    """Return the name of a module, or of the module that defines a value, or else ""."""
    if isinstance(value, ModuleType):
        return value.__name__
    return getattr(value, "__module__", None) or ""


def _describe_type(kind: Any) -> str:
    """Describe a numba type, with the fields of any named tuples, which its name leaves out."""
    parts = [_describe_type(part) for part in getattr(kind, "types", ())]
    return f"{kind} {getattr(kind, 'instance_class', '')} {getattr(kind, 'fields', '')} {parts}"


def _cache_folders(source_folder: Path) -> list[Path]:
    """Return where the passes of the modules in a folder may be kept, in order of preference."""
    subfolder = f"{source_folder.name}_{_short_digest(bytes(source_folder))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, subfolder)]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [source_folder / "__pycache__", Path(user_cache, "numba", subfolder)]


def _short_digest(content: bytes) -> str:
    """Return a hash that is short enough for a file's name."""
    return hashlib.sha256(content).hexdigest()[:16]


def _write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that no other process can see it half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@cache
def _announce_compilation() -> None:
    """Log that code is being compiled, once in each process.

    A Python warning would not do, as a strict filter would turn it into a failed fit.
    """
    logging.getLogger("lsde").warning(
        "lsde is compiling code that it has not run here before, which takes a few seconds for "
        "each stage. The result is kept; lsde.precompile() does it all in advance."
    )
