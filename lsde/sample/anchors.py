"""The anchors, which are defined beside their graph."""

from lsde.sample.anchor_graph import Anchors

__all__ = ["Anchors"]
