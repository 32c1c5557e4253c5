"""The errors and warnings that callers may want to single out."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_INSIDE = "lsde.", "sklearn.utils", "contextlib"


class Notice(NamedTuple):
    """A warning. Its ``topic`` names its cause, and is what a stream's file remembers of it."""

    topic: str
    message: str
    category: type[Warning]


Held = list[Notice]
_held = ContextVar[Held | None]("held", default=None)


class ProblemTooLargeError(ValueError):
    """The predicted memory or time is past a limit in ``lsde.limits``."""


class FarGroupsError(ValueError):
    """Groups of rows lie too far apart for one map. ``column`` is None for a table of distances."""

    def __init__(self, column: int | str | None, usual: float, far: float) -> None:
        super().__init__(column, usual, far)
        self.column, self.usual, self.far = column, usual, far

    def __str__(self) -> str:
        loss = "so much farther apart than they are wide that one map cannot show their shapes"
        if self.column is None:
            return (
                f"Some groups of rows lie {abs(self.far - self.usual):.3g} apart, {loss}. Embed "
                "them separately, or pass a sparse matrix without distances that were not measured."
            )
        return (
            f"X's column {self.column!r} holds values such as {self.usual:.10g} in one group of "
            f"rows and {self.far:.10g} in another. That puts them {loss}. If a value stands for a "
            "missing one, make it NaN and use metric='nan_euclidean'. Otherwise rescale the "
            "column, or embed the groups separately."
        )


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


def warn(topic: str, message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside lsde, however deep the stage that noticed."""
    if (held := _held.get()) is not None:
        return held.append(Notice(topic, message, category))
    depth, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_INSIDE):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(message, category, stacklevel=depth)
