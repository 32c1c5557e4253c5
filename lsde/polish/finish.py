"""From a solve to a map, in every mode. If the kernel fits the columns shown, the rods' lengths are
restored in them. If not, the rows are laid out, with the kernel as their outline.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.fitting.alignment import align
from lsde.fitting.quality import NEAREST
from lsde.fitting.result import FittedMap
from lsde.fitting.settings import ATTRACTED, Settings
from lsde.fitting.skeleton import Anchors, Skeleton
from lsde.fitting.unfolding import Unfolding
from lsde.graph.builder import neighbors_among
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.graph.tangents import SOLID
from lsde.layout.outline import outline_of
from lsde.numerics.arrays import Array
from lsde.parallel.blocks import map_rows
from lsde.placement.extension import Extension
from lsde.polish.levels import carry_down, spread_over
from lsde.polish.misfit import FITS, misfit
from lsde.polish.refinement import refine, worth_refining

_KNOWN = 0.75  # share of the rows below which a layout starts afresh
_LEEWAY = 0.035  # of the map's spread: how far a row that is already on it may move


class LayoutRows(NamedTuple):
    """The rows that a layout takes. They include the anchors."""

    points: Points
    rows: Array
    near: Neighbors
    whole: bool = False  # whether only copies and outliers were left out

    @classmethod
    def of(
        cls,
        points: Points,
        rows: Array,
        near: Neighbors | None,
        settings: Settings,
        whole: bool = False,
    ) -> "LayoutRows":
        return cls(points, rows, near or settings.search.neighbors(points, ATTRACTED), whole)


def finish(
    anchors: Anchors,
    skeleton: Skeleton,
    laid: Callable[[], LayoutRows],
    settings: Settings,
    present: FittedMap | None = None,
) -> FittedMap:
    """A layout starts from the ``present`` one, if that has most of its rows."""
    unfolding, width = skeleton.unfolding, skeleton.unfolding.width(settings)
    shown, refinement = max(width, 2), None  # a sheet is a sheet, even if one column is asked for
    if skeleton.graph is None or skeleton.rods is None:
        fits = not skeleton.coordinates[:, shown:].any()
    elif fits := settings.refine_patches:
        solved, restored = anchors.points.take(skeleton.solved), skeleton.coordinates
        if worth_refining(unfolding):
            graphs = skeleton.graph, skeleton.rods
            restored, refinement = refine(solved, *graphs, restored, unfolding, settings)
        if fits := misfit(solved, skeleton.graph, restored[:, :shown]) <= FITS:
            skeleton = skeleton._replace(coordinates=restored)
    if not fits and settings.polish:
        return _laid_out(anchors, skeleton, laid(), settings, present)
    kept, kernel, refinement = carry_down(anchors, skeleton, refinement if fits else None, settings)
    points = anchors.points if len(kept) == len(anchors.rows) else anchors.points.take(kept)
    extension = Extension(points, kernel, neighbors=Extension.neighbors_for(width))
    return FittedMap(unfolding, extension, anchors.rows[kept], None, width, refinement)


def _laid_out(
    anchors: Anchors,
    skeleton: Skeleton,
    laid: LayoutRows,
    settings: Settings,
    present: FittedMap | None,
) -> FittedMap:
    from lsde.layout.levels import lay_out_by_levels, lay_out_from

    kernel, width = spread_over(anchors.graph, skeleton), skeleton.unfolding.width(settings)
    if not np.array_equal(laid.rows, anchors.rows):
        kernel = _carried(Extension(anchors.points, kernel), anchors.rows, laid, settings)
    points, laid = (
        laid.points.in_brief(),
        laid._replace(near=laid.near.first(neighbors_among(len(laid.rows), ATTRACTED))),
    )
    known = 0 if present is None else np.isin(laid.rows, present.rows).sum()
    if present is None or present.kernel is None or known < _KNOWN * len(laid.rows):
        outline = outline_of(points, kernel, laid.near, width)
        Y = lay_out_by_levels(points, outline, laid.near, settings)
    else:
        start, earlier, _ = _continued(present, laid, settings)
        outline = outline_of(points, kernel, laid.near, width, earlier)
        outline = align(outline, width, np.arange(len(outline)), earlier)[0]
        Y = lay_out_from(start, outline, laid.near, settings, _leeway(present, laid))
    return _as_map(skeleton.unfolding, laid, Y, outline, kernel)


def settled(present: FittedMap, laid: LayoutRows, settings: Settings) -> FittedMap:
    """A layout that has taken in new rows, without a new solve."""
    from lsde.layout.levels import lay_out_from

    start, outline, kernel = _continued(present, laid, settings)
    Y = lay_out_from(start, outline, laid.near, settings, _leeway(present, laid))
    return _as_map(present.unfolding, laid, Y, outline, kernel)


def _leeway(present: FittedMap, laid: LayoutRows) -> Array:
    return np.where(np.isin(laid.rows, present.rows), _LEEWAY, np.inf)


def _continued(present: FittedMap, laid: LayoutRows, settings: Settings) -> list[Array]:
    """The rows' places on the present map, in its outline and in its kernel."""
    assert present.kernel is not None
    shown, extension = present.shown, present.extension
    outline = shown if present.outline is None else present.outline
    columns = np.hstack([shown / extension.scale, outline, present.kernel])
    extension = replace(extension, coordinates=columns, scale=1.0)
    carried = _carried(extension, present.rows, laid, settings, roughly=True)
    return np.hsplit(carried, [present.width, 2 * present.width])


def _carried(
    extension: Extension, rows: Array, laid: LayoutRows, settings: Settings, roughly: bool = False
) -> Array:
    """Coordinates for the rows to lay out: their own if they are among these, or else placed.

    ``roughly`` starts a row beside its neighbours, if most of those have coordinates.
    """
    _, here, there = np.intersect1d(laid.rows, rows, assume_unique=True, return_indices=True)
    carried = np.zeros((len(laid.rows), extension.coordinates.shape[1]))
    carried[here] = extension.coordinates[there]
    others = np.delete(np.arange(len(carried)), here)
    if roughly:
        around = laid.near.indices[others]
        known = np.isin(around, here)
        among = known.mean(axis=1) > 0.5
        weights = known[among] / known[among].cumsum(axis=1).clip(1) ** 3
        weights /= weights.sum(axis=1, keepdims=True)
        carried[others[among]] = np.einsum("nk,nkc->nc", weights, carried[around[among]])
        others = others[~among]
    if len(others):
        queries, workers = laid.points.take(others).rows, settings.workers.on_all_cores()
        carried[others] = map_rows(Extension.place, extension, queries, workers, "Placing")
    return carried


def _as_map(
    unfolding: Unfolding, laid: LayoutRows, Y: Array, outline: Array, kernel: Array
) -> FittedMap:
    width = Y.shape[1]
    spacing = laid.near.spacing(NEAREST) if width <= SOLID else None
    extension = Extension(laid.points, Y, neighbors=Extension.neighbors_for(width), spacing=spacing)
    return FittedMap(unfolding, extension, laid.rows, None, width, None, kernel, outline)
