"""Re-export names that are defined in ``lsde.data.compiled_search``."""

from lsde.data.compiled_search import least_excess

__all__ = ["least_excess"]
