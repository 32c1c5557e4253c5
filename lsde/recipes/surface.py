"""The recipe for a curve, a sheet or a solid, whose nearest neighbours may cross between layers."""

from functools import partial

from lsde.embed.isometric.carry import carried_by_cells
from lsde.embed.isometric.refinement import Restored, refine_surface
from lsde.embed.misfit import misfit
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.bridges import without_bridges
from lsde.embed.verdict.strays import without_rows_off_the_curve, without_stray_rows
from lsde.embed.verdict.trial import Unfold
from lsde.graph.farthest import farthest_points
from lsde.graph.tangents import typical_dimension
from lsde.recipes.recipe import Linking
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sample.even_anchors import anchors_for_every_row, anchors_for_landmarks
from lsde.sample.layout_rows import layout_rows
from lsde.sample.links import clique_graph, takes_cliques, witnessed_links
from lsde.sample.neighborhoods import Neighborhoods
from lsde.skeleton.bracing import touching_cells
from lsde.skeleton.exact import exact_skeleton
from lsde.skeleton.flat import flat_skeleton
from lsde.skeleton.joints import rods_through_joints
from lsde.skeleton.landmarks import landmark_skeleton
from lsde.skeleton.skeleton import Skeleton
from lsde.solve.plan import Solving


class Surface:
    """Evenly spread anchors, joined where rows lie between them. ``Recipe`` defines the steps."""

    def link(self, sample: Neighborhoods, asked: Linking) -> AnchorGraph:
        k = asked.n_neighbors
        if not asked.every_row:
            anchors = anchors_for_landmarks(sample, asked.n_landmarks, asked.max_anchors)
        elif takes_cliques(sample, k):
            return clique_graph(sample, k)
        else:
            anchors = anchors_for_every_row(sample)
        return AnchorGraph(sample, anchors, witnessed_links(anchors, k), k, asked.every_row)

    def spread(self, graph: AnchorGraph) -> Array:
        return farthest_points(graph.links, graph.links.n)

    def skeleton(self, graph: AnchorGraph, n_landmarks: int | None, solving: Solving) -> Skeleton:
        if flat := flat_skeleton(graph, n_landmarks, solving):
            return flat
        if graph.every_row:
            rods = rods_through_joints(graph) if graph.k is None else graph.links
            return exact_skeleton(graph, rods, solving)
        rods_among = partial(touching_cells, graph)
        return landmark_skeleton(graph, self.spread(graph), rods_among, n_landmarks, solving)

    def overrule(self, graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
        if typical_dimension(graph.sample.points, graph.sample.near) == 1:
            return without_rows_off_the_curve(graph, unfold)
        return without_stray_rows(graph, unfold) or without_bridges(graph, unfold)

    def polished(self, unfolding: Unfolding) -> Restored:
        if not unfolding.is_worth_polishing:
            return unfolding.unpolished
        return refine_surface(unfolding.lattice(), unfolding.restoring, _is_a_sheet(unfolding))

    def carried(self, unfolding: Unfolding, solved: Restored) -> Restored:
        return carried_by_cells(
            unfolding.skeleton, solved, unfolding.restoring, _is_a_sheet(unfolding)
        )

    misfit = staticmethod(misfit)

    def rows_to_lay_out(self, neighbors: Neighborhoods, graph: AnchorGraph) -> Neighborhoods:
        return layout_rows(neighbors, including=graph.rows)


def _is_a_sheet(unfolding: Unfolding) -> bool:
    """Whether the anchors show a sheet, even if it is so narrow that its landmarks are a line."""
    return not unfolding.graph.every_row and unfolding.graph.is_two_dimensional
