"""Re-export names that are defined in ``lsde.data.imputation``."""

from lsde.data.imputation import FilledPoints, warn_of_vague_rows

__all__ = ["FilledPoints", "warn_of_vague_rows"]
