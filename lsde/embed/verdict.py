"""Overrule the rows and distances that tie a sheet together.

A kernel that is a sheet, with lengths that agree, has nothing to answer for. Otherwise whatever its
surroundings do not bear out is suspect, and the rest is unfolded. If that lies flat it can judge:
all the rods are put back with slack, and those that give way are rejected. Data that is no sheet
without its suspects either keeps them all.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsde.data.precomputed import DistanceGraph
from lsde.embed.isometric.slack import length_errors
from lsde.embed.misfit import FITS, misfit_of_paths
from lsde.embed.unfolding import Unfolding
from lsde.graph.edges import is_realisable
from lsde.graph.support import holding_together, looks_like_a_sheet, widening_suspicion
from lsde.graph.tangents import typical_dimension
from lsde.graph.votes import are_strays
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import SMALL, AnchorGraph
from lsde.sample.links import clique_graph, stored_links, witnessed_links

Unfold = Callable[[AnchorGraph], Unfolding]
_GIVEN_WAY = 0.1  # an error in a length, over the usual length there,
_SCATTER = 12  # and over the median error, which noise in all of them raises
_TORN = 4  # the same for a suspect. Without a true one, the map opens a little there
_TRIALS, _HOPELESS = 3, 2 * FITS  # and the misfit at which more are no use
_FEWEST = 250  # anchors; fewer cannot show which are out of place


def without_stray_rows(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold a surface without the rows that tie it, or return None if it stands as it is.

    Rows have true distances, so a wrong rod is one that runs through a stray row.
    """
    if not _can_be_judged(graph):
        return None
    first, anchors = unfold(graph), graph.anchors
    if first.skeleton.flat is not None and first.fits:
        return None
    # A small fit, or one of the original method, may never be polished. There votes cost less.
    if not graph.k and graph.links.n > SMALL and first.is_a_sheet:
        return None
    if typical_dimension(graph.sample.points, graph.sample.near) == 1:
        return None  # a sharp turn of a loop would pass for a stray
    rows = np.ones(graph.links.n, int) + (anchors.counts.population if anchors.counts else 0)
    if not (stray := are_strays(anchors.points, anchors.near, rows)).any() or first.is_a_sheet:
        return None
    if not (remaining := _without_rows(graph, graph.rows[stray])).is_two_dimensional:
        return None
    trial = unfold(remaining)
    if not (trial.is_a_sheet or (trial.fits and not first.fits)):
        return None
    fitted = trial.as_map(restored=trial.fits, parts_apart=True)
    errors = length_errors(graph.links, fitted.extension.place(anchors.points.rows))
    one, other = stray[graph.links.edges.T]
    return trial.rejecting(_worst_first(graph, errors, one | other))


def without_wrong_rods(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold a given graph without its wrong distances, or return None if it stands as it is.

    Landmarks stand in while the graph may be tangled, as a solve on every row is then slow.
    """
    if not _can_be_judged(graph) or not looks_like_a_sheet(links := graph.links):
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
            return unfold(trusted).rejecting(_worst_first(graph, errors, wrong))
    return None


def _can_be_judged(graph: AnchorGraph) -> bool:
    return graph.links.n >= _FEWEST and not graph.edited


def _without_rows(graph: AnchorGraph, rows: Array) -> AnchorGraph:
    """Make outliers of these anchors of a surface, and link the others anew."""
    sample, drawn = graph.sample.without(rows), graph.drawn or graph.sample
    if graph.every_row and graph.k:
        return replace(clique_graph(sample, graph.k), drawn=drawn)
    anchors = graph.anchors.without(rows)
    links = witnessed_links(anchors, graph.k)
    return replace(graph, sample=sample, anchors=anchors, links=links, drawn=drawn)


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


def _worst_first(graph: AnchorGraph, errors: Array, rejected: Array) -> Array:
    return graph.edges[rejected][np.argsort(-errors[rejected], kind="stable")]
