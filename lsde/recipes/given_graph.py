"""The recipe for a sparse graph of distances. Paths stand in for the distances that it lacks."""

from dataclasses import replace
from functools import partial

from lsde.embed.isometric.carry import carried_along_paths
from lsde.embed.isometric.refinement import Restored, refine_ranges
from lsde.embed.misfit import misfit_of_paths
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import Unfold
from lsde.embed.verdict.wrong_rods import without_wrong_rods
from lsde.graph.farthest import farthest_points
from lsde.graph.support import is_a_small_sheet, looks_like_a_sheet
from lsde.recipes.recipe import Linking
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph, refuse_a_capped_graph
from lsde.sample.anchors import Anchors
from lsde.sample.links import stored_links
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.bracing import cells_braced_by_paths, thinned_cells
from lsde.skeleton.exact import exact_skeleton
from lsde.skeleton.landmarks import (
    CLOUD_LANDMARKS,
    MOST_LANDMARKS,
    landmark_skeleton,
)
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import Solving

_PATH_C = 100.0  # the stiffness of rods as long as paths, whose lengths no points have


class GivenGraph:
    """Every row an anchor, and every stored distance an edge. ``Recipe`` defines the steps."""

    def link(self, sample: Neighborhoods, asked: Linking) -> AnchorGraph:
        refuse_a_capped_graph(len(sample.rows), asked.max_anchors, asked.n_landmarks)
        links = stored_links(sample, asked.n_neighbors)
        every_row = asked.every_row or (not asked.n_landmarks and is_a_small_sheet(links))
        return AnchorGraph(sample, Anchors.of(sample), links, asked.n_neighbors, every_row)

    def spread(self, graph: AnchorGraph) -> Array:
        return graph.peaks if graph.grows_fast else farthest_points(graph.links, graph.links.n)

    def skeleton(self, graph: AnchorGraph, n_landmarks: int | None, solving: Solving) -> Skeleton:
        if graph.every_row:
            skeleton = exact_skeleton(graph, graph.links, solving)
            return skeleton._replace(plan=skeleton.plan.with_matching_slack())
        order = self.spread(graph)
        solving = replace(solving, rods=solving.rods.at_most(_PATH_C))
        if graph.grows_fast:
            count = n_landmarks or CLOUD_LANDMARKS
            return landmark_skeleton(graph, order, partial(thinned_cells, graph), count, solving)
        most = MOST_LANDMARKS if looks_like_a_sheet(graph.links) else CLOUD_LANDMARKS
        rods_among = partial(cells_braced_by_paths, graph)
        return landmark_skeleton(graph, order, rods_among, n_landmarks, solving, most)

    def overrule(self, graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
        return without_wrong_rods(graph, unfold)

    def polished(self, unfolding: Unfolding) -> Restored:
        # A few landmarks of a cloud lie in a few dimensions, where its other rows have no room.
        is_hollow = unfolding.skeleton.has_few_landmarks and unfolding.graph.grows_fast
        if not unfolding.is_worth_polishing or is_hollow:
            return unfolding.unpolished
        return refine_ranges(unfolding.lattice(), unfolding.restoring)

    def carried(self, unfolding: Unfolding, solved: Restored) -> Restored:
        return carried_along_paths(unfolding.skeleton, solved, unfolding.restoring)

    misfit = staticmethod(misfit_of_paths)

    def rows_to_lay_out(self, neighbors: Neighborhoods, graph: AnchorGraph) -> Neighborhoods:
        return neighbors
