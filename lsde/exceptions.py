"""The errors and warnings that callers may want to single out, and how lsde gives a warning."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

# The prefixes of the modules that a warning is not attributed to: lsde itself, and the wrappers
# that come between the user's call and lsde.
_INTERNAL_MODULES = "lsde.", "sklearn.utils", "contextlib"


class Notice(NamedTuple):
    """A warning that was collected and not given. ``warn(*notice)`` gives it."""

    topic: str  # a fixed name for its cause, by which a stream remembers having given it
    message: str
    category: type[Warning]


Notices = list[Notice]
# The list that collects warnings in the present thread or task, or None if they are to be given.
_collector = ContextVar[Notices | None]("collector", default=None)


class ProblemTooLargeError(ValueError):
    """The predicted memory or time is past a limit in ``lsde.limits``."""


class FarGroupsError(ValueError):
    """Groups of rows lie so far apart that one map cannot show the shape of each.

    The usual cause is a fill value, such as 2147483647, that stands for a missing one.

    Attributes
    ----------
    column : int, str or None
        The position or the name of the column in which the groups differ most. It is None for a
        table of distances.
    usual : float
        A value of that column in the largest group.
    far : float
        A value of that column in a far group.
    """

    def __init__(self, column: int | str | None, usual: float, far: float) -> None:
        super().__init__(column, usual, far)
        self.column = column
        self.usual = usual
        self.far = far

    def __str__(self) -> str:
        too_far = "so much farther apart than they are wide that one map cannot show their shapes"
        if self.column is None:
            return (
                f"Some groups of rows lie {abs(self.far - self.usual):.3g} apart, {too_far}. Embed "
                "them separately, or pass a sparse matrix without distances that were not measured."
            )
        return (
            f"X's column {self.column!r} holds values such as {self.usual:.10g} in one group of "
            f"rows and {self.far:.10g} in another. That puts them {too_far}. If a value stands "
            "for a missing one, make it NaN and use metric='nan_euclidean'. Otherwise rescale the "
            "column, or embed the groups separately."
        )


class DisconnectedGraphWarning(UserWarning):
    """The neighbour graph fell into parts, which were joined by extra edges."""


class NonEuclideanWarning(UserWarning):
    """No configuration of points has the given distances, so the map must change some of them."""


@contextmanager
def collect_warnings() -> Iterator[Notices]:
    """Collect lsde's warnings in the list that is yielded, instead of giving them.

    This affects only the present thread, whereas ``warnings.catch_warnings`` is not thread-safe.
    """
    notices: Notices = []
    token = _collector.set(notices)
    try:
        yield notices
    finally:
        _collector.reset(token)


def warn(topic: str, message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning at the first caller outside lsde, or collect it inside ``collect_warnings``.

    ``topic`` is a fixed name for the cause, such as "separate_parts".
    """
    notices = _collector.get()
    if notices is not None:
        notices.append(Notice(topic, message, category))
        return
    frame = sys._getframe(1)
    stacklevel = 2  # of that frame, which called this function
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_INTERNAL_MODULES):
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(message, category, stacklevel=stacklevel)
