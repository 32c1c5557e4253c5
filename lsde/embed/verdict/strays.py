"""Set aside the anchors that lie off a curve or a sheet, if the rest then lies flat.

The *anchors* are the rows in the neighbour graph, and a *rod* is one of its edges. A distance that
is measured between two rows is never wrong, so a rod that ties two layers together must end at a
*stray* row between them. Off a sheet, strays are found by tensor voting: they do not lie in their
neighbours' tangent planes. Off a curve, they are far from their neighbours and from those
neighbours' line.
"""

from dataclasses import replace

import numpy as np

from lsde.embed.isometric.slack import length_errors
from lsde.embed.misfit import CLEAR_MISFIT, MAX_MISFIT
from lsde.embed.unfolding import Unfolding
from lsde.embed.verdict.trial import Unfold, edges_worst_first
from lsde.graph.tensor_voting import SMALL_STRAY_SHARE, are_off_the_curve, are_off_the_sheet
from lsde.runtime.arrays import Array
from lsde.sample.anchor_graph import SMALL_FIT_ROWS, AnchorGraph
from lsde.sample.links import clique_graph, witnessed_links

# The greatest misfit, in two columns, of what is left once many rows are set aside. It is strict
# because a heavy-tailed solid without many of its rows is roughly a sheet too.
_MAX_MISFIT_WITHOUT_MANY = MAX_MISFIT / 4


def unfold_sheet_without_strays(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold a sheet without the rows that tie its layers, or return None to keep every row."""
    with_all_rows = unfold(graph)
    if with_all_rows.skeleton.flat is not None and with_all_rows.fits:
        return None
    # Nothing is set aside if the kernel is already a sheet, or if the voting finds no stray, so the
    # cheaper test goes first. ``is_a_sheet`` may need the polish that restores the rods' lengths,
    # which a small fit, or one with an integer n_neighbors (``graph.k``), might otherwise skip.
    voting_is_cheaper = bool(graph.k) or graph.links.n <= SMALL_FIT_ROWS
    if not voting_is_cheaper and with_all_rows.is_a_sheet:
        return None

    anchors = graph.anchors
    rows_per_anchor = np.ones(graph.links.n, int)
    if anchors.counts:
        rows_per_anchor = rows_per_anchor + anchors.counts.population
    is_stray = are_off_the_sheet(anchors.points, anchors.near, rows_per_anchor)
    if is_stray is None or not is_stray.any() or with_all_rows.is_a_sheet:
        return None

    remaining = _graph_without(graph, graph.rows[is_stray])
    if not remaining.is_two_dimensional:
        return None
    trial = unfold(remaining)
    is_better = trial.is_a_sheet or (trial.fits and not with_all_rows.fits)
    if not is_better:
        return None
    are_many = rows_per_anchor[is_stray].sum() > SMALL_STRAY_SHARE * rows_per_anchor.sum()
    if are_many and trial.misfit_in(2) > _MAX_MISFIT_WITHOUT_MANY:
        return None
    return _with_stray_rods_rejected(trial, graph, is_stray)


def unfold_curve_without_strays(graph: AnchorGraph, unfold: Unfold) -> Unfolding | None:
    """Unfold a curve without the rows that lie off it, or return None to keep every row."""
    is_stray = are_off_the_curve(graph.anchors.points, graph.anchors.near)
    if not is_stray.any():
        return None
    trial = unfold(_graph_without(graph, graph.rows[is_stray]))
    if not trial.fits:
        return None
    # The first long steps out of a dense stretch look like strays, but the curve runs through them.
    # So a curve that only just fits without its suspects must fit better than it does with them.
    if trial.misfit > CLEAR_MISFIT and trial.misfit >= unfold(graph).misfit:
        return None
    return _with_stray_rods_rejected(trial, graph, is_stray)


def _with_stray_rods_rejected(trial: Unfolding, graph: AnchorGraph, is_stray: Array) -> Unfolding:
    """Return the ``trial`` with the edges that the strays had in ``graph`` listed as rejected.

    They are ranked by their errors once the strays are placed on the trial's map.
    """
    fitted = trial.as_map(polished=trial.fits, parts_apart=True)
    coordinates = fitted.extension.place(graph.anchors.points.rows)
    errors = length_errors(graph.links, coordinates)
    i, j = graph.links.edges.T
    touches_a_stray = is_stray[i] | is_stray[j]
    return trial.with_rejected(edges_worst_first(graph, errors, touches_a_stray))


def _graph_without(graph: AnchorGraph, rows: Array) -> AnchorGraph:
    """Make outliers of the anchors with these input row numbers, and link the others anew."""
    sample = graph.sample.without(rows)
    first_sample = graph.first_sample or graph.sample
    if graph.every_row and graph.k:
        return replace(clique_graph(sample, graph.k), first_sample=first_sample)
    anchors = graph.anchors.without(rows)
    links = witnessed_links(anchors, graph.k)
    return replace(graph, sample=sample, anchors=anchors, links=links, first_sample=first_sample)
