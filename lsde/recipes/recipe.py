"""The steps that every recipe has.

*Anchors* are the rows that the graph joins, each of which stands for the rows around it.
*Landmarks* are the anchors that go into the solve, unless every row does. *Rods* are the edges
among the solved points, whose lengths the solve tries to keep.
"""

from typing import NamedTuple, Protocol

from lsde.embed.unfolding import PolishSteps, Unfolding
from lsde.embed.verdict.trial import Unfold
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import SolveOptions


class GraphOptions(NamedTuple):
    """The user's options for the graph. None stands for "auto"."""

    every_row: bool  # whether all the rows go into the solve, in place of landmarks
    n_neighbors: int | None
    n_landmarks: int | None
    max_anchors: int | None


class Recipe(PolishSteps, Protocol):
    """The steps that embed one kind of data, in the order in which a fit takes them.

    ``PolishSteps`` adds those that restore the lengths after the solve.
    """

    def link(self, sample: Neighborhoods, options: GraphOptions) -> AnchorGraph:
        """Choose the anchors, and join those that are adjacent."""

    def landmark_order(self, graph: AnchorGraph) -> Array:
        """Return the anchors' positions, in an order of which any prefix will do as landmarks."""

    def skeleton(
        self, graph: AnchorGraph, n_landmarks: int | None, options: SolveOptions
    ) -> Skeleton:
        """Choose the points that go into the solve, and their rods."""

    def overrule(self, graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
        """Unfold the graph without the rows or distances that would fold the map.

        Return None if there are none, so that the graph is to be solved as it is.
        """

    def rows_to_lay_out(self, neighbors: Neighborhoods, graph: AnchorGraph) -> Neighborhoods:
        """Return the rows that a layout takes, with their neighbours."""
