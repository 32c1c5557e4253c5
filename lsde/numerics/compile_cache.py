"""The disk cache of compiled passes: numba's files, without its ways of going wrong.

numba watches only the function's own file, ignores a filled folder that it cannot write to, and
fails for good on a damaged entry. It also writes its index before its data and reuses file names,
so after a failed write the index can point at older code.
"""

import hashlib
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

_SHARED_FILES = "compiler.py", "simd.py", "../parallel/team.py"  # which end up inside passes


@cache
def _shared_digest() -> str:
    sources = (Path(__file__).parent.joinpath(name).read_bytes() for name in _SHARED_FILES)
    return hashlib.sha256(b"".join(sources)).hexdigest()


@cache
def _announce() -> None:
    """Once a process. It is no warning, which a strict filter would turn into a failed fit."""
    logging.getLogger("lsde").warning(
        "lsde is compiling code that it has not run here before, which takes a few seconds for "
        "each stage. The result is kept; lsde.precompile() does it all in advance."
    )


class PassCache(caching.NullCache):
    """Reads from the package's folder or the user's, and writes to the first that allows it."""

    def __init__(self, function: Callable[..., Any], variant: Any) -> None:
        """``variant`` is whatever else the compiled code depends on."""
        source = Path(function.__code__.co_filename)
        kinds = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        if numba.config.CACHE_DIR:
            kinds = [caching.UserProvidedCacheLocator]
        self._folders = [Path(kind(function, str(source)).get_cache_path()) for kind in kinds]
        self._name = f"{source.stem}.{function.__qualname__}"
        digest = hashlib.sha256(source.read_bytes()).hexdigest()
        self._stamp = digest, _shared_digest(), numba.config.BOUNDSCHECK, variant

    def _file(self, folder: Path) -> Any:
        name = f"{self._name}.{sys.implementation.cache_tag}"
        return caching.IndexDataCacheFile(str(folder), name, self._stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        key = signature, context.codegen().magic_tuple()
        for folder in self._folders:
            with suppress(Exception):  # a missing or damaged entry fails in many ways
                label, payload = self._file(folder).load(key)
                if label == (numba.__version__, self._stamp, key):
                    return numba.core.compiler.CompileResult._rebuild(context, *payload)
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        key = signature, result.codegen.magic_tuple()
        entry = (numba.__version__, self._stamp, key), result._reduce()
        for folder in self._folders:
            with suppress(OSError):  # read-only or full: the next process compiles again
                folder.mkdir(parents=True, exist_ok=True)
                file = self._file(folder)
                try:
                    file.load(key)
                except Exception:
                    file.flush()
                return file.save(key, entry)
