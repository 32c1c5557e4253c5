"""The choice of a layout's rows, which is defined beside their limit."""

from lsde.sample.layout_limit import choose_layout_rows as layout_rows

__all__ = ["layout_rows"]
