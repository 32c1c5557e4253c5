"""Re-export names that are defined in ``lsde.data.points``."""

from lsde.data.points import AveragedPoints, as_measured

__all__ = ["AveragedPoints", "as_measured"]
