"""Cut the rods of bridges, in data that does not lie flat.

A *bridge* is a row that joins two regions which are otherwise far apart along the graph, as a blend
of two rows does. No flat map can judge it in such data, so the path lengths do. Shortcuts raise the
*stress* of their classical MDS in three dimensions, which is its relative error in those lengths.
If that is clearly lower without the bridges, they are cut.

A bridge keeps one rod and its place in a layout, so a false alarm among true ones costs little.
"""

from dataclasses import replace

import numpy as np

from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import Unfold, edges_worst_first
from lsde.graph.bridges import bridge_scores, cut_loose
from lsde.graph.cells import cell_graph
from lsde.graph.edges import are_linked, within_hops
from lsde.graph.geometry import CLOUD_NEIGHBORS
from lsde.graph.mds_stress import classical_mds_stress
from lsde.graph.tangents import SOLID_DIMENSION
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, label_components
from lsde.sample.anchor_graph import OVERVIEW_CELLS, AnchorGraph

# The share of the graph's largest piece that must still hang together without the bridges. If less
# does, they are the data's own narrow necks.
_MIN_CONNECTED_SHARE = 0.87
# The most stress that may be left without the bridges, as a share of that with them. A smaller gain
# does not show that they did harm.
_MAX_STRESS_RATIO = 0.9
# The most stress that real surfaces have. With more than this left, there is nothing to unfold.
_MAX_SURFACE_STRESS = 0.125


def unfold_without_bridges(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold the graph without the rods of its bridges, or return None if they do it no harm.

    An integer ``n_neighbors`` is obeyed. Where neighbourhoods grow faster than a sheet's, few
    neighbours are alike, and a bridge does not stand out.
    """
    if graph.k or not graph.grows_like_a_sheet:
        return None
    anchors = graph.anchors
    links = graph.links
    row_scores = bridge_scores(anchors.near)
    is_bridge = row_scores > 1
    if not is_bridge.any():
        return None

    cut_links = cut_loose(links, anchors.points, anchors.near, is_bridge)
    # The paths are measured between the same landmarks as in ``graph.overview``.
    landmarks = graph.peaks[:OVERVIEW_CELLS]
    stress_after = classical_mds_stress(
        cell_graph(anchors.points, cut_links, landmarks), SOLID_DIMENSION
    )
    if stress_after > _MAX_SURFACE_STRESS or _are_necks(is_bridge, anchors.near):
        return None
    stress_before = classical_mds_stress(graph.overview, SOLID_DIMENSION)
    if stress_after > _MAX_STRESS_RATIO * stress_before or unfold(graph).lies_flat:
        return None

    edge_scores = row_scores[links.edges].max(axis=1)
    is_kept = are_linked(within_hops(cut_links.n, cut_links.edges, 1), links.edges)
    rejected = edges_worst_first(graph, edge_scores, (edge_scores > 1) & ~is_kept)
    return unfold(replace(graph, links=cut_links)).with_rejected(rejected)


def _are_necks(is_suspect: Array, near: Neighbors) -> bool:
    """Tell whether the data falls apart without the suspects. A shortcut has a way round it."""
    n = len(is_suspect)
    pairs = near.first(CLOUD_NEIGHBORS).pairs()[0]
    trusted_pairs = pairs[~is_suspect[pairs].any(axis=1)]
    largest_before = np.bincount(label_components(n, pairs)).max()
    largest_after = np.bincount(label_components(n, trusted_pairs)).max()
    return bool(largest_after < _MIN_CONNECTED_SHARE * largest_before)
