"""What a compiled pass depends on, so that a change to any of it is noticed.

numba copies steps and constants from other files into a pass, and fixes the place of each field of
a named tuple. It watches none of these.
"""

import sys
from collections.abc import Iterator
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib
import numpy as np

_CONSTANT = Number | str | tuple | np.generic | np.ndarray


def stamp_of(namespace: dict[str, Any]) -> str:
    """A digest of a module, and of the modules with compiled code that it draws on."""
    return joblib.hash(list(_ingredients(namespace, set())))


def _ingredients(namespace: dict[str, Any], seen: set[str]) -> Iterator[Any]:
    source = Path(namespace["__file__"]).read_bytes()
    if b"numba" not in source and b"runtime.compiler" not in source:
        source = b""  # only its constants can reach a pass
    yield source
    for name, value in list(namespace.items()):
        if name.startswith("__"):
            continue
        if isinstance(value, _CONSTANT):
            yield name, value
        elif isinstance(value, type) and issubclass(value, tuple):
            yield name, getattr(value, "_fields", ())
        elif source or isinstance(value, ModuleType):
            home = value.__name__ if isinstance(value, ModuleType) else _home(value)
            if home.startswith("lsde.") and home not in seen:
                seen.add(home)
                yield from _ingredients(vars(sys.modules[home]), seen)


def _home(value: Any) -> str:
    return getattr(value, "__module__", None) or ""


def spelled_out(kind: Any) -> str:
    """A numba type, with the fields of named tuples, which its name leaves out."""
    parts = [spelled_out(part) for part in getattr(kind, "types", ())]
    return f"{kind} {getattr(kind, 'instance_class', '')} {getattr(kind, 'fields', '')} {parts}"
