"""The errors and warnings that callers may want to single out."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_INSIDE = "lsde.", "sklearn.utils", "contextlib"
Held = list[tuple[str, type[Warning]]]
_held = ContextVar[Held | None]("held", default=None)


class ProblemTooLargeError(ValueError):
    """The predicted memory or time is past a limit in ``lsde.limits``."""


class DisconnectedGraphWarning(UserWarning):
    """The neighbour graph fell into parts, which were joined by extra rods."""


class NonEuclideanWarning(UserWarning):
    """No configuration of points has the given distances, so some rods must bend."""


@contextmanager
def held_back() -> Iterator[Held]:
    """Collect lsde's warnings instead of giving them. ``catch_warnings`` is not thread-safe."""
    token = _held.set(held := Held())
    try:
        yield held
    finally:
        _held.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside lsde, however deep the stage that noticed."""
    if (held := _held.get()) is not None:
        return held.append((message, category))
    depth, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_INSIDE):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(message, category, stacklevel=depth)
