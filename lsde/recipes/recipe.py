"""The steps that every recipe has, in the order in which a fit takes them."""

from typing import NamedTuple, Protocol

from lsde.embed.unfolding import Polish, Unfolding
from lsde.embed.verdict.trial import Unfold
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import Solving


class Linking(NamedTuple):
    """What the user asked of the graph. None stands for "auto"."""

    every_row: bool  # whether all the rows go into the solve, in place of landmarks
    n_neighbors: int | None
    n_landmarks: int | None
    max_anchors: int | None


class Recipe(Polish, Protocol):
    """How one kind of data is embedded. ``Polish`` has the steps that restore the lengths."""

    def link(self, sample: Neighborhoods, asked: Linking) -> AnchorGraph:
        """Choose the anchors, and join those that are adjacent."""

    def spread(self, graph: AnchorGraph) -> Array:
        """Order the anchors so that any number of the first will do as landmarks."""

    def skeleton(self, graph: AnchorGraph, n_landmarks: int | None, solving: Solving) -> Skeleton:
        """Choose the points that go into the solve, and their rods."""

    def overrule(self, graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
        """Unfold the graph without what ties it together, or return None if nothing does."""

    def rows_to_lay_out(self, neighbors: Neighborhoods, graph: AnchorGraph) -> Neighborhoods:
        """Find the rows of a layout, and their neighbours."""
