"""The recipe for a sparse graph of distances, in which paths stand in for the missing distances.

Every row is an anchor, and every stored distance an edge. There are no rows to fit tangent planes
to, so the graph is told from a cloud's by how fast its neighbourhoods grow.
``recipe.Recipe`` defines the steps.
"""

from dataclasses import replace
from functools import partial

from lsde.embed.isometric.carry import carry_along_paths
from lsde.embed.isometric.refinement import Placement, polish_given_graph
from lsde.embed.misfit import measure_misfit_by_paths
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import Unfold
from lsde.embed.verdict.wrong_rods import unfold_without_wrong_rods
from lsde.graph.farthest import farthest_points
from lsde.graph.sheet_checks import is_a_small_sheet, looks_like_a_sheet
from lsde.recipes.recipe import GraphOptions
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph, Anchors, refuse_a_capped_graph
from lsde.sample.links import stored_links
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.bracing import shortest_cell_rods, two_cell_path_rods
from lsde.skeleton.exact import exact_skeleton
from lsde.skeleton.landmarks import CLOUD_LANDMARKS, MOST_LANDMARKS, landmark_skeleton
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import SolveOptions

# The greatest stiffness C of the rods between landmarks, whose lengths are those of paths. No
# points have such lengths, so stiff rods would crumple the map, while soft ones stretch.
_MAX_PATH_C = 100.0


class GivenGraph:
    """The ``Recipe`` for a sparse graph of distances."""

    def link(self, sample: Neighborhoods, options: GraphOptions) -> AnchorGraph:
        """Take the stored distances as edges. A small sheet is solved on every row by default."""
        refuse_a_capped_graph(len(sample.rows), options.max_anchors, options.n_landmarks)
        links = stored_links(sample, options.n_neighbors)
        every_row = options.every_row or (not options.n_landmarks and is_a_small_sheet(links))
        return AnchorGraph(sample, Anchors.of(sample), links, options.n_neighbors, every_row)

    def landmark_order(self, graph: AnchorGraph) -> Array:
        """Order a cloud's points as peaks of density, and others by farthest-point sampling."""
        if graph.grows_fast:
            return graph.peaks
        return farthest_points(graph.links, graph.links.n)

    def skeleton(
        self, graph: AnchorGraph, n_landmarks: int | None, options: SolveOptions
    ) -> Skeleton:
        """Take every row with the stored edges, or landmarks with soft rods as long as paths."""
        if graph.every_row:
            skeleton = exact_skeleton(graph, graph.links, options)
            return skeleton._replace(plan=skeleton.plan.with_matching_slack())
        order = self.landmark_order(graph)
        options = replace(options, rods=options.rods.at_most(_MAX_PATH_C))
        if graph.grows_fast:
            count = n_landmarks or CLOUD_LANDMARKS
            return landmark_skeleton(
                graph, order, partial(shortest_cell_rods, graph), count, options
            )
        max_landmarks = MOST_LANDMARKS if looks_like_a_sheet(graph.links) else CLOUD_LANDMARKS
        rods_among = partial(two_cell_path_rods, graph)
        return landmark_skeleton(graph, order, rods_among, n_landmarks, options, max_landmarks)

    def overrule(self, graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
        """Try the graph without the distances that contradict the others."""
        return unfold_without_wrong_rods(graph, unfold)

    def polish(self, unfolding: Unfolding) -> Placement:
        """Restore the lengths among the solved points."""
        # A few landmarks of a cloud lie in a few dimensions, where its other rows have no room.
        is_undersampled_cloud = unfolding.skeleton.has_few_landmarks and unfolding.graph.grows_fast
        if not unfolding.is_worth_polishing or is_undersampled_cloud:
            return unfolding.unpolished
        return polish_given_graph(unfolding.framework(), unfolding.polish_settings)

    def carry(self, unfolding: Unfolding, solved: Placement) -> Placement:
        """Interpolate the other points between the landmarks, along the graph."""
        return carry_along_paths(unfolding.skeleton, solved, unfolding.polish_settings)

    measure_misfit = staticmethod(measure_misfit_by_paths)

    def rows_to_lay_out(self, neighbors: Neighborhoods, graph: AnchorGraph) -> Neighborhoods:
        """Return all the rows, as a graph cannot be sampled."""
        return neighbors
