"""Set aside the anchors that lie off a curve or a sheet, if the rest then lies flat."""

from dataclasses import replace

import numpy as np

from lsde.embed.isometric.slack import length_errors
from lsde.embed.misfit import FITS
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import Unfold, worst_first
from lsde.graph.votes import FEW_STRAYS, are_off_the_curve, are_strays
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import SMALL, AnchorGraph
from lsde.sample.links import clique_graph, witnessed_links


def without_stray_rows(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold a sheet without the rows that tie it, or return None if it stands as it is.

    Rows have true distances, so a wrong rod is one that runs through a stray row.
    """
    first, anchors = unfold(graph), graph.anchors
    if first.skeleton.flat is not None and first.fits:
        return None
    # A small fit, or one of the original method, may never be polished. There votes cost less.
    if not graph.k and graph.links.n > SMALL and first.is_a_sheet:
        return None
    rows = np.ones(graph.links.n, int) + (anchors.counts.population if anchors.counts else 0)
    stray = are_strays(anchors.points, anchors.near, rows)
    if stray is None or not stray.any() or first.is_a_sheet:
        return None
    if not (remaining := _without_rows(graph, graph.rows[stray])).is_two_dimensional:
        return None
    trial = unfold(remaining)
    if not (trial.is_a_sheet or (trial.fits and not first.fits)):
        return None
    # Without many of its rows, a heavy-tailed solid is roughly a sheet too.
    if rows[stray].sum() > FEW_STRAYS * rows.sum() and trial.misfit_in(2) > FITS / 4:
        return None
    return _rejecting_rods_of(stray, graph, trial)


def without_rows_off_the_curve(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold a curve without the rows that lie off it, or return None if it stands as it is."""
    stray = are_off_the_curve(graph.anchors.points, graph.anchors.near)
    if not stray.any():
        return None
    trial = unfold(_without_rows(graph, graph.rows[stray]))
    return _rejecting_rods_of(stray, graph, trial) if trial.fits else None


def _rejecting_rods_of(stray: Array, graph: AnchorGraph, without: Unfolding) -> Unfolding:
    """List the rods of these anchors as rejected, by their errors on the map made without them."""
    fitted = without.as_map(restored=without.fits, parts_apart=True)
    errors = length_errors(graph.links, fitted.extension.place(graph.anchors.points.rows))
    one, other = stray[graph.links.edges.T]
    return without.rejecting(worst_first(graph, errors, one | other))


def _without_rows(graph: AnchorGraph, rows: Array) -> AnchorGraph:
    """Make outliers of these anchors of a surface, and link the others anew."""
    sample, drawn = graph.sample.without(rows), graph.drawn or graph.sample
    if graph.every_row and graph.k:
        return replace(clique_graph(sample, graph.k), drawn=drawn)
    anchors = graph.anchors.without(rows)
    links = witnessed_links(anchors, graph.k)
    return replace(graph, sample=sample, anchors=anchors, links=links, drawn=drawn)
