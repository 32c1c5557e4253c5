"""The errors and warnings that callers may want to single out."""


class ProblemTooLargeError(ValueError):
    """The predicted memory or time is past a limit in ``lsde.limits``."""


class DisconnectedGraphWarning(UserWarning):
    """The neighbour graph fell into parts, which were joined at their closest points."""


class NonEuclideanWarning(UserWarning):
    """No configuration of points has the given distances, so some rods must bend."""
