"""Try each way to polish a map, and keep it only if it measures better."""

from dataclasses import replace

import numpy as np

from lsde.arrays import Array
from lsde.extension import Extension
from lsde.fitting.alignment import lay_parts_on
from lsde.fitting.result import FittedMap
from lsde.fitting.settings import Settings
from lsde.graph.edges import Graph
from lsde.graph.neighbors import Neighbors
from lsde.polish.refinement import refine, worth_refining
from lsde.quality import NEAREST, fidelity

_TRUE = 0.93  # the recall of a map that needs no pressing
_GAIN = 1.04  # in recall; a smaller one is the fitting of noise, which blurs a true map
_STIRRED = 0.03  # a change in the terms of the loss, for better or at first for worse


def polish_solved(
    fitted: FittedMap, graph: Graph, near: Neighbors, settings: Settings
) -> FittedMap:
    """Polish a map whose points were all in the solve of ``graph``."""
    points, unfolding = fitted.extension.points, fitted.unfolding
    if graph.n <= NEAREST + 1:  # all are each other's neighbours
        return fitted
    kernel = unfolding.coordinates
    if settings.robust:  # its neighbours lack the edges that the screen cut
        near = settings.search.neighbors(points, NEAREST)
    if worth_refining(unfolding):
        coordinates, refinement = refine(points, graph, graph.inner(), kernel, unfolding, settings)
        refined = replace(fitted, extension=Extension(points, coordinates), refinement=refinement)
        before, after = (fidelity(points, near, both.shown) for both in (fitted, refined))
        if after.loss < before.loss and after.recall >= before.recall:
            fitted = refined
    linked = graph.two_steps(points).nearest(NEAREST)
    return pressed(fitted, kernel, near) if worth_pressing(fitted, linked) else fitted


def worth_pressing(fitted: FittedMap, linked: Neighbors) -> bool:
    """Not if the map keeps its graph's neighbours. Near rows of two layers are rightly far."""
    return fidelity(fitted.extension.points, linked, fitted.shown).recall <= _TRUE


def yields_to_pressing(fitted: FittedMap, near: Neighbors) -> bool:
    """A quick test. A map that only noise keeps from being true is already where pressing ends."""
    from lsde.polish.pressing import press

    points, kernel = fitted.extension.points, fitted.extension.coordinates
    no_outline = np.zeros((len(points), 1))  # it would hold the noise that the kernel is free of
    tried = press(fitted.shown, kernel, no_outline, near, stages=2)
    before, after = (fidelity(points, near, shown).faults for shown in (fitted.shown, tried))
    return bool(abs(after - before).sum() > _STIRRED)


def pressed(fitted: FittedMap, kernel: Array, near: Neighbors) -> FittedMap:
    """The map of ``kernel`` pressed, or ``fitted`` itself if that is about as good."""
    points = fitted.extension.points
    before = fidelity(points, near, fitted.shown)
    if before.recall > _TRUE or len(points) <= NEAREST + 1:
        return fitted
    from lsde.polish.pressing import outline, press

    shown = press(kernel[:, : fitted.width], kernel, outline(points, near), near)
    after = fidelity(points, near, shown)
    if after.recall < _GAIN * before.recall or after.loss > before.loss:
        return fitted
    shown = lay_parts_on(shown, np.zeros(len(shown), int), fitted.shown) * fitted.shown.any(axis=0)
    return replace(fitted, extension=Extension(points, shown), unpressed=kernel)
