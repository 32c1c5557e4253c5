"""The displacement limit of a warm start, which ``constraints`` defines."""

from lsde.embed.layout.constraints import Leeway

__all__ = ["Leeway"]
