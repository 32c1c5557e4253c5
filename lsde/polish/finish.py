"""From a solve to a map, in every mode. If the kernel fits the columns shown, the rods' lengths are
restored in them. If not, the rows are laid out, with the kernel as their outline.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeGuard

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
from lsde.layout.new_rows import extend_to_all, new_ground
from lsde.layout.outline import outline_of
from lsde.numerics.arrays import Array
from lsde.parallel.blocks import map_rows
from lsde.placement.extension import Extension
from lsde.polish.levels import carry_down, spread_over
from lsde.polish.misfit import FITS, misfit
from lsde.polish.refinement import refine, worth_refining

_KNOWN = 0.75  # share of the rows below which a layout starts afresh
_OTHER_GROUND = 0.1  # share on new ground above which it does
_LEEWAY = 0.035  # of the map's spread: how far a row may move while the ground is the same


class LayoutRows(NamedTuple):
    """The rows that a layout takes. They include the anchors."""

    points: Points
    rows: Array
    near: Neighbors
    whole: bool = False  # whether only copies and outliers were left out

    def attracted(self, settings: Settings) -> "LayoutRows":
        """With only the neighbours that a layout draws together."""
        k = settings.n_neighbors or neighbors_among(len(self.rows), ATTRACTED)
        return self._replace(near=self.near.first(k))

    def has_moved_on(self) -> bool:
        """Whether the later half of the rows come from another distribution than the first."""
        later = self.rows > np.median(self.rows)
        return new_ground(self.near.first(NEAREST), later) > _OTHER_GROUND


def finish(
    anchors: Anchors,
    skeleton: Skeleton,
    laid: Callable[[], LayoutRows],
    settings: Settings,
    present: FittedMap | None = None,
) -> FittedMap:
    """A layout starts from the ``present`` one, if little has changed."""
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
    points, laid = laid.points.in_brief(), laid.attracted(settings)
    if _goes_on(present, laid):
        start, earlier, _ = _continued(present, laid)
        outline = outline_of(points, kernel, laid.near, width, earlier)
        outline = align(outline, width, np.arange(len(outline)), earlier)[0]
        Y = lay_out_from(start, outline, laid.near, settings, _leeway(present, laid))
    else:
        outline = outline_of(points, kernel, laid.near, width)
        Y = lay_out_by_levels(points, outline, laid.near, settings)
    return _as_map(skeleton.unfolding, laid, Y, outline, kernel)


def settled(present: FittedMap, laid: LayoutRows, settings: Settings) -> FittedMap:
    """A layout that has taken in new rows, without a new solve."""
    from lsde.layout.levels import lay_out_from

    laid = laid.attracted(settings)
    start, outline, kernel = _continued(present, laid)
    Y = lay_out_from(start, outline, laid.near, settings, _leeway(present, laid))
    return _as_map(present.unfolding, laid, Y, outline, kernel)


def _goes_on(present: FittedMap | None, laid: LayoutRows) -> TypeGuard[FittedMap]:
    """Whether it is a layout of most of these rows, on the same ground."""
    return (
        present is not None
        and present.kernel is not None
        and np.isin(laid.rows, present.rows).mean() >= _KNOWN
        and not laid.has_moved_on()
    )


def _leeway(present: FittedMap, laid: LayoutRows) -> Array:
    """The old rows make room for new ground."""
    new = ~np.isin(laid.rows, present.rows)
    return np.where(new, np.inf, _LEEWAY + new_ground(laid.near.first(NEAREST), new))


def _continued(present: FittedMap, laid: LayoutRows) -> list[Array]:
    """The rows' places on the present map, in its outline and in its kernel."""
    assert present.kernel is not None
    outline = present.shown if present.outline is None else present.outline
    maps = present.shown / present.extension.scale, outline, present.kernel
    _, here, there = np.intersect1d(laid.rows, present.rows, True, return_indices=True)
    return extend_to_all(laid.points.in_brief(), laid.near, here, [Y[there] for Y in maps])


def _carried(extension: Extension, rows: Array, laid: LayoutRows, settings: Settings) -> Array:
    """Coordinates for the rows to lay out: their own if they are among these, or else placed."""
    _, here, there = np.intersect1d(laid.rows, rows, assume_unique=True, return_indices=True)
    carried = np.zeros((len(laid.rows), extension.coordinates.shape[1]))
    carried[here] = extension.coordinates[there]
    if len(others := np.delete(np.arange(len(carried)), here)):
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
