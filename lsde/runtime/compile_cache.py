"""The disk cache of compiled passes: a file for each signature, sealed with what it depends on.

numba's own cache watches only the function's file, ignores a filled folder that it cannot write to,
and fails for good on a damaged entry. It has no public way to store code elsewhere, so each use of
its private ones may fail here, and then costs only a compilation.
"""

import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba

from lsde.runtime.stamp import spelled_out, stamp_of


def keep_on_disk(dispatcher: Any, variant: Any) -> None:
    """``variant`` is whatever the compiled code depends on outside the source."""
    with suppress(Exception):
        files, hook = _Files(dispatcher.py_func, variant), copy(dispatcher._cache)
        hook.load_overload, hook.save_overload = files.load, files.save
        dispatcher._cache = hook


@cache
def _announce() -> None:
    """Once a process. It is no warning, which a strict filter would turn into a failed fit."""
    logging.getLogger("lsde").warning(
        "lsde is compiling code that it has not run here before, which takes a few seconds for "
        "each stage. The result is kept; lsde.precompile() does it all in advance."
    )


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _folders(home: Path) -> list[Path]:
    """Where the passes of the source files in ``home`` may be kept, in order of preference."""
    own = f"{home.name}_{_digest(bytes(home)).hex()[:16]}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, own)]
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [home / "__pycache__", Path(users, "numba", own)]


class _Files:
    """Reads from any of the folders, and writes to the first that allows it."""

    def __init__(self, function: Callable[..., Any], variant: Any) -> None:
        source = Path(function.__globals__["__file__"]).absolute()
        python = sys.implementation.cache_tag + getattr(sys, "abiflags", "")
        self._folders = _folders(source.parent)
        self._name = f"{source.stem}.{function.__name__}.{python}"
        tools = numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK
        self._stamp = repr((stamp_of(function.__globals__), tools, variant)).encode()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = repr(([spelled_out(kind) for kind in signature], codegen.magic_tuple()))
        return f"{self._name}.{_digest(key.encode()).hex()[:16]}.nbc"

    def _seal(self, name: str, payload: bytes) -> bytes:
        return _digest(self._stamp + name.encode() + payload) + payload

    def load(self, signature: Any, context: Any, *_: Any) -> Any:
        for folder in self._folders:
            with suppress(Exception):
                context.refresh()
                name = self._file_name(signature, context.codegen())
                entry = (folder / name).read_bytes()
                if entry == self._seal(name, payload := entry[32:]):
                    parts = pickle.loads(payload)
                    return numba.core.compiler.CompileResult._rebuild(context, *parts)
        _announce()
        return None

    def save(self, signature: Any, result: Any, *_: Any) -> None:
        for folder in self._folders:
            with suppress(Exception):  # as where it is read-only or full
                name = self._file_name(signature, result.codegen)
                entry = self._seal(name, numba.core.serialize.dumps(result._reduce()))
                folder.mkdir(parents=True, exist_ok=True)
                draft = folder / f"{uuid.uuid4().hex}.tmp"
                try:
                    draft.write_bytes(entry)
                    draft.replace(folder / name)
                finally:
                    draft.unlink(missing_ok=True)
                return
