"""The recipe for a cloud: data whose neighbourhoods have over three dimensions.

A cloud has no layers for a neighbour to cross, so each row is simply joined to its nearest. It
seldom lies flat, so its solve mostly gives the outline of a layout, for which a few landmarks will
do. But a very noisy sheet passes for a cloud too, and is then polished like any surface.
``recipe.Recipe`` defines the steps.
"""

from functools import partial

from lsde.embed.isometric.carry import carry_by_cells
from lsde.embed.isometric.refinement import Placement, polish_surface
from lsde.embed.misfit import measure_misfit
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.bridges import unfold_without_bridges
from lsde.embed.verdict.trial import Unfold
from lsde.recipes.recipe import GraphOptions
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import ANCHORS_PER_LANDMARK, AnchorGraph, Anchors, anchor_cap
from lsde.sample.layout_rows import choose_layout_rows
from lsde.sample.links import clique_graph, nearest_links, rigid_cloud_graph, takes_cliques
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.bracing import braced_cloud_rods, shortest_cell_rods, touching_cell_rods
from lsde.skeleton.exact import exact_skeleton, rods_through_anchors
from lsde.skeleton.landmarks import CLOUD_LANDMARKS, landmark_skeleton
from lsde.skeleton.skeleton import FEWEST_LANDMARKS, Skeleton
from lsde.solve.plan import SolveOptions

# The anchors that the kernel is carried to, and that place the other rows, if the cloud is not laid
# out after all. More would make a finer map, but a slower polish and a larger model.
_MAX_MAP_ANCHORS = 5000
# The least share of the kernel's variance that a noisy sheet has in the columns shown. A kernel
# with less is a true cloud's, and is not polished.
_MIN_SHEET_VARIANCE = 0.85


class Cloud:
    """The ``Recipe`` for data whose neighbourhoods have over three dimensions."""

    def link(self, sample: Neighborhoods, options: GraphOptions) -> AnchorGraph:
        """Join each row to its nearest. The anchors are all the rows that a layout would take."""
        k = options.n_neighbors
        if options.every_row:
            if takes_cliques(sample, k):
                return clique_graph(sample, k)
            return rigid_cloud_graph(sample)
        anchors = Anchors.of(choose_layout_rows(sample))
        cap = anchor_cap(options.max_anchors, options.n_landmarks)
        if options.max_anchors and len(anchors.rows) > cap:
            raise ValueError("A cloud's rows are its anchors. Pass max_anchors to neighbors too.")
        return AnchorGraph(sample, anchors, nearest_links(anchors, k), k, every_row=False)

    def landmark_order(self, graph: AnchorGraph) -> Array:
        """Order the anchors as peaks of density. The farthest points would be the oddest rows."""
        return graph.peaks

    def skeleton(
        self, graph: AnchorGraph, n_landmarks: int | None, options: SolveOptions
    ) -> Skeleton:
        """Take every row, or a few landmarks with rods that keep clusters from swinging."""
        if graph.every_row:
            rods = rods_through_anchors(graph) if graph.k is None else graph.links
            return exact_skeleton(graph, rods, options)
        if n_landmarks is None:
            n_landmarks = CLOUD_LANDMARKS if graph.may_be_a_sheet else FEWEST_LANDMARKS
        n_anchors = max(_MAX_MAP_ANCHORS, ANCHORS_PER_LANDMARK * n_landmarks)
        order = self.landmark_order(graph)[:n_anchors]
        if graph.edited:  # the user's own edges get no rods that do not run along them
            rods_among = partial(touching_cell_rods, graph)
        elif graph.k:
            rods_among = partial(shortest_cell_rods, graph)
        else:
            rods_among = partial(braced_cloud_rods, graph)
        return landmark_skeleton(graph, order, rods_among, n_landmarks, options)

    def overrule(self, graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
        """Try the graph without its bridges: the rows that join two distant regions."""
        return unfold_without_bridges(graph, unfold)

    def polish(self, unfolding: Unfolding) -> Placement:
        """Polish the solved points as a surface, if their kernel may be that of a noisy sheet."""
        settings = unfolding.polish_settings
        shown_variance = unfolding.solve.ratios[: settings.judged_columns].sum()
        if not unfolding.is_worth_polishing or shown_variance < _MIN_SHEET_VARIANCE:
            return unfolding.unpolished
        return polish_surface(unfolding.framework(), settings)

    def carry(self, unfolding: Unfolding, solved: Placement) -> Placement:
        """Interpolate each anchor from the landmarks around it."""
        return carry_by_cells(unfolding.skeleton, solved, unfolding.polish_settings)

    measure_misfit = staticmethod(measure_misfit)

    def rows_to_lay_out(self, neighbors: Neighborhoods, graph: AnchorGraph) -> Neighborhoods:
        """Return the rows that ``link`` takes as anchors, whose search is remembered."""
        return choose_layout_rows(neighbors)
