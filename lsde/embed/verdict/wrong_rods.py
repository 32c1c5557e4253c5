"""Reject the distances of a given graph that contradict the sheet which the others form.

An edge that its surroundings do not bear out is *suspect*, and the *trusted* rest is unfolded. If
that lies flat it can judge: all the rods are put back on its map with slack, and those that give
way are rejected. Several sets of suspects are tried in turn, starting with none.

Lengths are *realisable* if some points in a Euclidean space have them all. If the trusted ones are,
only a suspect can be wrong, and otherwise any rod can. A rod's error is that in its length on the
map, over the usual length of the rods nearby.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.data.precomputed import DistanceGraph
from lsde.embed.isometric.slack import length_errors
from lsde.embed.misfit import MAX_MISFIT, measure_misfit_by_paths
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import Unfold, edges_worst_first
from lsde.graph.edges import is_realisable
from lsde.graph.sheet_checks import edges_to_keep, looks_like_a_sheet, suspect_edge_masks
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import AnchorGraph
from lsde.sample.links import stored_links

# The error past which a suspect has given way. It is large because the map opens a little where a
# true edge was left out as suspect.
_MAX_SUSPECT_ERROR = 4
# The error past which any other rod has given way, if the trusted lengths are not realisable.
_MAX_ERROR = 0.1
# That limit rises to this multiple of the median error, so that noise in all the lengths does not
# condemn them.
_MAX_ERROR_IN_MEDIANS = 12
# The most trials of lengths that are not realisable. Each clears the next of more wrong rods, and
# takes back some true ones, at the cost of a solve.
_MAX_TRIALS = 3
# The misfit past which a map is too folded for slack, or for another trial, to find the wrong rods.
_HOPELESS_MISFIT = 2 * MAX_MISFIT


class _Verdict(NamedTuple):
    """The outcome of trials with slack. Its arrays run over the edges of the full graph."""

    trusted: AnchorGraph  # the graph without its wrong edges
    is_wrong: Array
    errors: Array
    misfit: float  # of the last trial's map, along the trusted edges


def unfold_without_wrong_rods(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold a given graph without its wrong distances, or return None if it stands as it is."""
    if not looks_like_a_sheet(graph.links):
        return None
    # Landmarks stand in while the graph may have shortcuts, as a solve on every row is then slow.
    on_landmarks = replace(graph, every_row=False) if graph.every_row else graph
    for is_suspect in suspect_edge_masks(graph.links):
        trusted = _graph_without(on_landmarks, is_suspect)
        realisable = is_realisable(trusted.links)
        if realisable and not is_suspect.any():  # no rod could be found wrong
            if unfold(on_landmarks).is_a_sheet:
                return None
            continue
        trusted = replace(trusted, every_row=graph.every_row and realisable)
        if realisable and unfold(trusted).misfit_in(columns=2) > _HOPELESS_MISFIT:
            continue
        verdict = _judge_with_slack(on_landmarks, trusted, is_suspect, realisable, unfold)
        if verdict.misfit <= MAX_MISFIT:
            trusted = verdict.trusted
            if graph.every_row and not trusted.every_row:
                trusted = replace(trusted, every_row=True)
            rejected = edges_worst_first(graph, verdict.errors, verdict.is_wrong)
            return unfold(trusted).with_rejected(rejected)
    return None


def _judge_with_slack(
    full: AnchorGraph, trusted: AnchorGraph, is_suspect: Array, realisable: bool, unfold: Unfold
) -> _Verdict:
    """Put all the rods of ``full`` back on the map of ``trusted``, and find those that give way.

    ``trusted`` lacks the edges in the mask ``is_suspect``. Unless its lengths are ``realisable``,
    the trial is repeated without the rods that gave way.
    """
    links = full.links
    n_trials = 1 if realisable else _MAX_TRIALS
    for _ in range(n_trials):
        coordinates = unfold(trusted).coordinates_with_slack(links)
        errors = length_errors(links, coordinates)
        limit = np.inf if realisable else max(_MAX_ERROR, _MAX_ERROR_IN_MEDIANS * np.median(errors))
        has_given_way = errors > np.where(is_suspect, _MAX_SUSPECT_ERROR, limit)
        is_wrong = ~edges_to_keep(links, has_given_way)  # the graph is never split in two
        # If just the suspects are wrong, the graph that was solved already will do.
        if not (realisable and np.array_equal(is_wrong, is_suspect)):
            trusted = _graph_without(full, is_wrong)
        misfit = measure_misfit_by_paths(trusted.anchors.points, trusted.links, coordinates)
        if not is_wrong.any() or misfit > _HOPELESS_MISFIT:
            break
    return _Verdict(trusted, is_wrong, errors, misfit)


def _graph_without(graph: AnchorGraph, is_dropped: Array) -> AnchorGraph:
    """Return a given graph as if it had not stored the edges in the mask ``is_dropped``."""
    if not is_dropped.any():
        return graph
    points = graph.anchors.points
    assert isinstance(points, DistanceGraph)
    points = points.without(graph.links.edges[is_dropped])
    near = graph.anchors.search.neighbors(points, graph.anchors.indices.shape[1])
    anchors = replace(graph.anchors, points=points, near=near)
    return replace(graph, sample=anchors, anchors=anchors, links=stored_links(anchors, graph.k))
