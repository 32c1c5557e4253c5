"""Re-export names that are defined in ``lsde.data.metric``."""

from lsde.data.metric import IncompletePoints

__all__ = ["IncompletePoints"]
