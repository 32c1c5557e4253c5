"""The errors and warnings that callers may want to single out."""

import sys
import warnings


class ProblemTooLargeError(ValueError):
    """The predicted memory or time is past a limit in ``lsde.limits``."""


class DisconnectedGraphWarning(UserWarning):
    """The neighbour graph fell into parts, which were joined at their closest points."""


class NonEuclideanWarning(UserWarning):
    """No configuration of points has the given distances, so some rods must bend."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside lsde, however deep the stage that noticed."""
    depth, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals["__name__"].startswith(("lsde.", "sklearn.utils")):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(message, category, stacklevel=depth)
