"""Overrule the rows and distances that tie a sheet together.

A kernel that is a sheet, with lengths that agree, has nothing to answer for. Otherwise whatever its
surroundings do not bear out is suspect, and the rest is unfolded. If that lies flat it can judge:
all the rods are put back with slack, and those that give way are rejected. Data that is no sheet
without its suspects either keeps them all.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsde.embed.isometric.slack import length_errors
from lsde.embed.misfit import FITS, misfit
from lsde.embed.unfolding import Unfolding
from lsde.graph.edges import is_realisable
from lsde.graph.geometry import Geometry
from lsde.graph.support import holding_together, looks_like_a_sheet, widening_suspicion
from lsde.graph.tangents import typical_dimension
from lsde.graph.votes import are_strays
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import SMALL, AnchorGraph

Unfold = Callable[[AnchorGraph], Unfolding]
_GIVEN_WAY = 0.1  # an error in a length, over the usual length there,
_SCATTER = 12  # and over the median error, which noise in all of them raises
_TORN = 4  # the same for a suspect. Without a true one, the map opens a little there
_TRIALS, _HOPELESS = 3, 2 * FITS  # and the misfit at which more are no use
_FEWEST = 250  # anchors; fewer cannot show which are out of place


def overruling(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """The unfolding of what remains, or None if the graph stands as it is."""
    geometry = graph.sample.geometry
    if geometry is Geometry.CLOUD or graph.links.n < _FEWEST or graph.edited:
        return None
    return (_without_wrong_rods if geometry is Geometry.GRAPH else _without_strays)(graph, unfold)


def _without_strays(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Rows have true distances, so a wrong rod is one that runs through a stray row."""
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
    if not (remaining := graph.without_rows(graph.rows[stray])).is_two_dimensional:
        return None
    if not ((trial := unfold(remaining)).is_a_sheet or (trial.fits and not first.fits)):
        return None
    errors = length_errors(graph.links, trial.as_map(True).extension.place(anchors.points.rows))
    one, other = stray[graph.links.edges.T]
    return trial.rejecting(_worst_first(graph, errors, one | other))


def _without_wrong_rods(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Landmarks stand in while the graph may be tangled, as a solve on every row is then slow."""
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
            left = misfit(trusted.anchors.points, trusted.links, coordinates, Geometry.GRAPH)
            if not wrong.any() or left > _HOPELESS:
                break
        if left <= FITS:
            if trusted.every_row != graph.every_row:
                trusted = replace(trusted, every_row=True)
            return unfold(trusted).rejecting(_worst_first(graph, errors, wrong))
    return None


def _without(graph: AnchorGraph, dropped: Array) -> AnchorGraph:
    return graph.without_distances(graph.edges[dropped]) if dropped.any() else graph


def _worst_first(graph: AnchorGraph, errors: Array, rejected: Array) -> Array:
    return graph.edges[rejected][np.argsort(-errors[rejected], kind="stable")]
