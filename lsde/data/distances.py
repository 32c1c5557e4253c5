"""Re-export names that are defined in ``lsde.data.compiled_search``."""

from lsde.data.compiled_search import measure

__all__ = ["measure"]
