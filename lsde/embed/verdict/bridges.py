"""Cut the rods of the rows that bridge two places, in data that does not lie flat.

No flat map can judge there. So the paths along the graph do: shortcuts tangle them, and they fit a
few dimensions clearly better without. A bridge keeps one rod and its place in a layout, so a false
alarm among true ones costs little.
"""

from dataclasses import replace

import numpy as np

from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import Unfold, worst_first
from lsde.graph.bridges import bridging, cut_loose
from lsde.graph.cells import cell_graph
from lsde.graph.edges import are_linked, within_hops
from lsde.graph.geometry import LINKED
from lsde.graph.tangents import SOLID
from lsde.graph.tangle import tangle
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, label_components
from lsde.sample.anchor_graph import OVERVIEW_CELLS, AnchorGraph

_WHOLE = 0.87  # the share of the largest piece of the graph that must hang together without them
_UNTANGLED = 0.9  # the most of the paths' tangle that may be left
_OF_A_SURFACE = 0.125  # the most tangle that real surfaces have; with more, nothing unfolds


def without_bridges(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold the graph without the rods of its bridges, or return None if they do it no harm.

    An integer ``n_neighbors`` is obeyed. Where neighbourhoods grow faster than a sheet's, few
    neighbours are alike, and a bridge does not stand out.
    """
    anchors, links = graph.anchors, graph.links
    if graph.k or not graph.grows_like_a_sheet:
        return None
    figures = bridging(anchors.near)
    if not (is_bridge := figures > 1).any():
        return None
    cut = cut_loose(links, anchors.points, anchors.near, is_bridge)
    landmarks = graph.peaks[:OVERVIEW_CELLS]
    after = tangle(cell_graph(anchors.points, cut, landmarks), SOLID)
    if after > _OF_A_SURFACE or _are_necks(is_bridge, anchors.near):
        return None
    before = tangle(graph.overview, SOLID)
    if after > _UNTANGLED * before or unfold(graph).lies_flat:
        return None
    worst = figures[links.edges].max(axis=1)
    is_rejected = (worst > 1) & ~are_linked(within_hops(cut.n, cut.edges, 1), links.edges)
    return unfold(replace(graph, links=cut)).rejecting(worst_first(graph, worst, is_rejected))


def _are_necks(suspect: Array, near: Neighbors) -> bool:
    """Whether the data falls apart without these points. A shortcut has a way round it."""
    pairs = near.first(LINKED).pairs()[0]
    others = pairs[~suspect[pairs].any(axis=1)]
    before, after = (np.bincount(label_components(len(suspect), p)).max() for p in (pairs, others))
    return bool(after < _WHOLE * before)
