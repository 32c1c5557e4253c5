"""From a solve to a map, in every mode. If the kernel fits the columns shown, the rods' lengths are
restored in them. If not, the rows are laid out, with the kernel as their outline.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsde.arrays import Array
from lsde.extension import Extension
from lsde.fitting.result import FittedMap
from lsde.fitting.settings import ATTRACTED, Settings
from lsde.fitting.skeleton import Anchors, Skeleton
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.graph.tangents import SOLID
from lsde.layout.outline import outline_of
from lsde.parallel.blocks import map_rows
from lsde.polish.levels import carry_down, spread_over
from lsde.polish.misfit import FITS, misfit
from lsde.polish.refinement import refine, worth_refining
from lsde.quality import NEAREST


class Crowd(NamedTuple):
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
    ) -> "Crowd":
        return cls(points, rows, near or settings.search.neighbors(points, ATTRACTED), whole)


def finish(
    anchors: Anchors, skeleton: Skeleton, crowd: Callable[[], Crowd], settings: Settings
) -> FittedMap:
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
        return _laid_out(anchors, skeleton, crowd(), settings)
    kept, kernel, refinement = carry_down(anchors, skeleton, refinement if fits else None, settings)
    points = anchors.points if len(kept) == len(anchors.rows) else anchors.points.take(kept)
    extension = Extension(points, kernel, neighbors=Extension.neighbors_for(width))
    return FittedMap(unfolding, extension, anchors.rows[kept], None, width, refinement)


def _laid_out(anchors: Anchors, skeleton: Skeleton, crowd: Crowd, settings: Settings) -> FittedMap:
    from lsde.layout.levels import lay_out_by_levels

    kernel, width = spread_over(anchors.graph, skeleton), skeleton.unfolding.width(settings)
    if not np.array_equal(crowd.rows, anchors.rows):
        placing = Extension.place, Extension(anchors.points, kernel), crowd.points.rows
        kernel = map_rows(*placing, settings.workers.on_all_cores(), "Placing")
    points = crowd.points.in_brief()
    outline = outline_of(points, kernel, crowd.near, width)
    Y = lay_out_by_levels(points, outline, crowd.near, settings)
    spacing = crowd.near.spacing(NEAREST) if width <= SOLID else None
    extension = Extension(
        crowd.points, Y, neighbors=Extension.neighbors_for(width), spacing=spacing
    )
    return FittedMap(skeleton.unfolding, extension, crowd.rows, None, width, kernel=kernel)
