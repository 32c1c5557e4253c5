"""The recipe for rows of many dimensions, which have no layers to cross and seldom lie flat."""

from functools import partial

from lsde.embed.isometric.carry import carried_by_cells
from lsde.embed.isometric.refinement import Restored, refine_surface
from lsde.embed.misfit import misfit
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.bridges import without_bridges
from lsde.embed.verdict.trial import Unfold
from lsde.recipes.recipe import Linking
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph, anchor_cap
from lsde.sample.anchors import Anchors
from lsde.sample.layout_rows import layout_rows
from lsde.sample.links import clique_graph, nearest_links, rigid_cloud_graph, takes_cliques
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.bracing import braced_cells, thinned_cells, touching_cells
from lsde.skeleton.exact import exact_skeleton
from lsde.skeleton.joints import rods_through_anchors
from lsde.skeleton.landmarks import CLOUD_LANDMARKS, landmark_skeleton
from lsde.skeleton.skeleton import FEWEST_LANDMARKS, Skeleton
from lsde.solve.plan import Solving

_ANCHORS = 5000  # that carry the kernel to the other rows, if the cloud is not laid out after all
_MOSTLY = 0.85  # the least share of its variance that a noisy sheet has in the columns shown


class Cloud:
    """Each row joined to its nearest, and a few landmarks. ``Recipe`` defines the steps."""

    def link(self, sample: Neighborhoods, asked: Linking) -> AnchorGraph:
        k = asked.n_neighbors
        if asked.every_row:
            return (
                clique_graph(sample, k) if takes_cliques(sample, k) else rigid_cloud_graph(sample)
            )
        anchors = Anchors.of(layout_rows(sample))
        if asked.max_anchors and len(anchors.rows) > anchor_cap(
            asked.max_anchors, asked.n_landmarks
        ):
            raise ValueError("A cloud's rows are its anchors. Pass max_anchors to neighbors too.")
        return AnchorGraph(sample, anchors, nearest_links(anchors, k), k, every_row=False)

    def spread(self, graph: AnchorGraph) -> Array:
        return graph.peaks

    def skeleton(self, graph: AnchorGraph, n_landmarks: int | None, solving: Solving) -> Skeleton:
        if graph.every_row:
            rods = rods_through_anchors(graph) if graph.k is None else graph.links
            return exact_skeleton(graph, rods, solving)
        count = n_landmarks or (CLOUD_LANDMARKS if graph.may_be_a_sheet else FEWEST_LANDMARKS)
        order = self.spread(graph)[: max(_ANCHORS, 4 * count)]
        # The user's own edges get no rods that do not run along them.
        rods_among = touching_cells if graph.edited else thinned_cells if graph.k else braced_cells
        return landmark_skeleton(graph, order, partial(rods_among, graph), count, solving)

    def overrule(self, graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
        return without_bridges(graph, unfold)

    def polished(self, unfolding: Unfolding) -> Restored:
        shown = unfolding.solve.ratios[: unfolding.restoring.shown].sum()
        if not unfolding.is_worth_polishing or shown < _MOSTLY:
            return unfolding.unpolished
        return refine_surface(unfolding.lattice(), unfolding.restoring)

    def carried(self, unfolding: Unfolding, solved: Restored) -> Restored:
        return carried_by_cells(unfolding.skeleton, solved, unfolding.restoring)

    misfit = staticmethod(misfit)

    def rows_to_lay_out(self, neighbors: Neighborhoods, graph: AnchorGraph) -> Neighborhoods:
        return layout_rows(neighbors)  # the anchors, whose search is remembered
