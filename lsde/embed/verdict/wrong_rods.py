"""Reject the distances of a given graph that contradict the sheet which the others form.

Whatever its surroundings do not bear out is suspect, and the rest is unfolded. If that lies flat it
can judge: all the rods are put back with slack, and those that give way are rejected.
"""

from dataclasses import replace

import numpy as np

from lsde.data.precomputed import DistanceGraph
from lsde.embed.isometric.slack import length_errors
from lsde.embed.misfit import FITS, misfit_of_paths
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import Unfold, worst_first
from lsde.graph.edges import is_realisable
from lsde.graph.support import holding_together, looks_like_a_sheet, widening_suspicion
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sample.links import stored_links

_GIVEN_WAY = 0.1  # an error in a length, over the usual length there,
_SCATTER = 12  # and over the median error, which noise in all of them raises
_TORN = 4  # the same for a suspect. Without a true one, the map opens a little there
_TRIALS, _HOPELESS = 3, 2 * FITS  # and the misfit at which more are no use


def without_wrong_rods(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold a given graph without its wrong distances, or return None if it stands as it is.

    Landmarks stand in while the graph may be tangled, as a solve on every row is then slow.
    """
    if not looks_like_a_sheet(links := graph.links):
        return None
    coarse = replace(graph, every_row=False) if graph.every_row else graph
    for suspect in widening_suspicion(links):
        trusted = _without(coarse, suspect)
        if (consistent := is_realisable(trusted.links)) and not suspect.any():
            if unfold(coarse).is_a_sheet:
                return None
            continue
        trusted = replace(trusted, every_row=graph.every_row and consistent)
        if consistent and unfold(trusted).misfit_in(2) > _HOPELESS:
            continue  # slack would find no rod that gives way
        # Each verdict clears the next trial of more wrong rods, and takes back some true ones.
        for _ in range(1 if consistent else _TRIALS):
            errors = length_errors(links, coordinates := unfold(trusted).with_slack(links))
            limit = np.inf if consistent else max(_GIVEN_WAY, _SCATTER * np.median(errors))
            wrong = ~holding_together(links, errors > np.where(suspect, _TORN, limit))
            if not (consistent and np.array_equal(wrong, suspect)):
                trusted = _without(coarse, wrong)
            left = misfit_of_paths(trusted.anchors.points, trusted.links, coordinates)
            if not wrong.any() or left > _HOPELESS:
                break
        if left <= FITS:
            if trusted.every_row != graph.every_row:
                trusted = replace(trusted, every_row=True)
            return unfold(trusted).rejecting(worst_first(graph, errors, wrong))
    return None


def _without(graph: AnchorGraph, dropped: Array) -> AnchorGraph:
    """Return a given graph as if it had not stored the edges in this mask."""
    if not dropped.any():
        return graph
    points = graph.anchors.points
    assert isinstance(points, DistanceGraph)
    points = points.without(graph.links.edges[dropped])
    near = graph.anchors.search.neighbors(points, graph.anchors.indices.shape[1])
    anchors = replace(graph.anchors, points=points, near=near)
    return replace(graph, sample=anchors, anchors=anchors, links=stored_links(anchors, graph.k))
