"""The recipe for a curve, a sheet or a solid, whose nearest neighbours may cross between layers.

The anchors are evenly spread rows, and an anchor's *cell* is the rows that are nearest to it. Two
anchors are joined if rows lie between them, as *witnesses* that no empty space parts them.
``recipe.Recipe`` defines the steps.
"""

from functools import partial

from lsde.embed.isometric.carry import carry_by_cells
from lsde.embed.isometric.refinement import Placement, polish_surface
from lsde.embed.misfit import measure_misfit
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.bridges import unfold_without_bridges
from lsde.embed.verdict.strays import unfold_curve_without_strays, unfold_sheet_without_strays
from lsde.embed.verdict.trial import Unfold
from lsde.graph.farthest import farthest_points
from lsde.graph.tangents import typical_dimension
from lsde.recipes.recipe import GraphOptions
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sample.even_anchors import anchors_for_every_row, anchors_for_landmarks
from lsde.sample.layout_rows import choose_layout_rows
from lsde.sample.links import clique_graph, takes_cliques, witnessed_links
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.bracing import touching_cell_rods
from lsde.skeleton.exact import exact_skeleton, rods_through_joints
from lsde.skeleton.flat import flat_skeleton
from lsde.skeleton.landmarks import landmark_skeleton
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import SolveOptions


class Surface:
    """The ``Recipe`` for data whose neighbourhoods have at most three dimensions."""

    def link(self, sample: Neighborhoods, options: GraphOptions) -> AnchorGraph:
        """Join evenly spread anchors where rows lie between them.

        A solve on every row by the original method joins cliques of neighbours instead.
        """
        k = options.n_neighbors
        if options.every_row and takes_cliques(sample, k):
            return clique_graph(sample, k)
        if options.every_row:
            anchors = anchors_for_every_row(sample)
        else:
            anchors = anchors_for_landmarks(sample, options.n_landmarks, options.max_anchors)
        return AnchorGraph(sample, anchors, witnessed_links(anchors, k), k, options.every_row)

    def landmark_order(self, graph: AnchorGraph) -> Array:
        """Order the anchors by farthest-point sampling along the graph."""
        return farthest_points(graph.links, graph.links.n)

    def skeleton(
        self, graph: AnchorGraph, n_landmarks: int | None, options: SolveOptions
    ) -> Skeleton:
        """Keep flat data as it is. Else take every row, or join landmarks whose cells touch."""
        if (flat := flat_skeleton(graph, n_landmarks, options)) is not None:
            return flat
        if graph.every_row:
            rods = rods_through_joints(graph) if graph.k is None else graph.links
            return exact_skeleton(graph, rods, options)
        order = self.landmark_order(graph)
        rods_among = partial(touching_cell_rods, graph)
        return landmark_skeleton(graph, order, rods_among, n_landmarks, options)

    def overrule(self, graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
        """Try the graph without the rows that lie off the surface, and then without bridges."""
        if typical_dimension(graph.sample.points, graph.sample.near) == 1:
            return unfold_curve_without_strays(graph, unfold)
        if (unfolding := unfold_sheet_without_strays(graph, unfold)) is not None:
            return unfolding
        return unfold_without_bridges(graph, unfold)

    def polish(self, unfolding: Unfolding) -> Placement:
        """Remove the creases among the solved points, and restore their lengths."""
        if not unfolding.is_worth_polishing:
            return unfolding.unpolished
        framework = unfolding.framework()
        return polish_surface(framework, unfolding.polish_settings, _anchors_form_sheet(unfolding))

    def carry(self, unfolding: Unfolding, solved: Placement) -> Placement:
        """Interpolate each anchor from the landmarks around it."""
        settings = unfolding.polish_settings
        return carry_by_cells(unfolding.skeleton, solved, settings, _anchors_form_sheet(unfolding))

    measure_misfit = staticmethod(measure_misfit)

    def rows_to_lay_out(self, neighbors: Neighborhoods, graph: AnchorGraph) -> Neighborhoods:
        """Return as many rows as a layout can take, including all the anchors."""
        return choose_layout_rows(neighbors, including=graph.rows)


def _anchors_form_sheet(unfolding: Unfolding) -> bool:
    """Tell whether the anchors show a sheet, even one so narrow that its landmarks are a line."""
    return not unfolding.graph.every_row and unfolding.graph.is_two_dimensional
