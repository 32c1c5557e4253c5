"""From a solve to a map, in every mode. If the kernel fits the columns shown, the rods' lengths are
restored in them. If not, the rows are laid out, with the kernel as their outline.
"""

from collections.abc import Callable
from dataclasses import replace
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
from lsde.polish.levels import carry_down
from lsde.polish.misfit import FITS, misfit
from lsde.polish.refinement import refine, worth_refining
from lsde.quality import NEAREST


class Crowd(NamedTuple):
    """The rows that a layout takes. They include the anchors."""

    points: Points
    rows: Array
    near: Neighbors

    @classmethod
    def of(cls, points: Points, rows: Array, near: Neighbors | None, settings: Settings) -> "Crowd":
        return cls(points, rows, near or settings.search.neighbors(points, ATTRACTED))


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
    kernel, refinement = carry_down(anchors, skeleton, refinement if fits else None, settings)
    extension = Extension(anchors.points, kernel, neighbors=Extension.neighbors_for(width))
    fitted = FittedMap(unfolding, extension, anchors.rows, None, width, refinement)
    return fitted if fits or not settings.polish else _laid_out(fitted, crowd(), settings)


def _laid_out(fitted: FittedMap, crowd: Crowd, settings: Settings) -> FittedMap:
    from lsde.layout.descent import lay_out

    kernel = fitted.extension.coordinates
    if not np.array_equal(crowd.rows, fitted.rows):
        kernel = map_rows(
            Extension.place, fitted.extension, crowd.points.rows, settings.workers, "Placing"
        )
    outline = outline_of(crowd.points, kernel, crowd.near, fitted.width)
    Y = lay_out(outline, crowd.near, settings.separation, settings.workers.verbose)
    spacing = crowd.near.spacing(NEAREST) if fitted.width <= SOLID else None
    extension = Extension(crowd.points, Y, neighbors=fitted.extension.neighbors, spacing=spacing)
    return replace(fitted, extension=extension, rows=crowd.rows, kernel=kernel)
