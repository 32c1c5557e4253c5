"""Another address for the rods of an exact solve."""

from lsde.skeleton.exact import rods_through_anchors, rods_through_joints

__all__ = ["rods_through_anchors", "rods_through_joints"]
