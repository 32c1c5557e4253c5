"""Lay rows out from coarse to fine. Each level takes a sixth of the rows of the next."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from lsde.embed.layout.coarsening import between_cells, drawn, parents_among
from lsde.embed.layout.descent import lay_out, settle_layout
from lsde.embed.layout.new_rows import new_ground
from lsde.embed.layout.seams import dealt, without_drift
from lsde.embed.layout.weights import Weights
from lsde.graph.tangents import SOLID
from lsde.neighbors.lists import Neighbors
from lsde.place.quality import NEAREST
from lsde.runtime.arrays import Array

_COARSEST, _FACTOR = 2000, 6  # rows
_MIDDLE_STEPS = 80
_SETTLING_STEPS, _SETTLING_WORK = (30, 60), 4e5  # a stream's least and most; and rows times steps
_LAST_STEPS, _MOST_STEPS, _WORK = 40, 100, 6e5  # at least and at most; and rows times steps
_LEEWAY = 0.045  # of the map's spread: how far a row may move while the ground is the same
_GATHERING_STEPS, _NEAR = 30, 0.12  # from a given map; and the leeway in each of two levels
_STIFFENING = 2.0
_SPREADING = 3  # the tenth neighbour's distance, over the second's; on a sheet it is 2.2
_SMOOTHINGS, _SMOOTHED = 5, 0.6  # and the share of the way in each, if all rows are new


class Style(NamedTuple):
    separation: float
    verbose: bool = False
    sized: bool = True  # whether the outline's distances between separate parts are real

    def weights(self, of_level: Callable[..., Weights], *sizes: int) -> Weights:
        weights = of_level(self.separation, *sizes)
        return weights._replace(size=weights.size * self.sized)


def lay_out_by_levels(outline: Array, near: Neighbors, style: Style) -> Array:
    return _last_level(_start(outline, near, style), outline, near, style)


def _level_between(outline: Array, near: Neighbors, style: Style) -> Array:
    (n, width), start = outline.shape, _start(outline, near, style)
    # A level comes in gradually as it grows, so that one more row never makes another map.
    if (steps := int(_MIDDLE_STEPS * min(1, np.emath.logn(_FACTOR, n / _COARSEST)))) <= 0:
        return start
    weights = style.weights(Weights.middle, width)
    return _in_map_order(start, outline, near, weights, steps, style.verbose)


def lay_out_near(start: Array, near: Neighbors, style: Style, new: Array) -> Array:
    """From a map of all the rows. It is kept to, but for the places of the ``new`` ones."""
    width, style = start.shape[1], style._replace(sized=False)
    leeway = np.where(new, np.inf, _NEAR)
    # The last level is tied too tightly to gather neighbours that the start has far apart.
    weights = style.weights(Weights.coarsest, width)._replace(attraction=1.5, outline=10)
    start = _in_map_order(start, start, near, weights, _GATHERING_STEPS, style.verbose, leeway)
    return _last_level(start, start, near, style, leeway)


def lay_out_tile(starts: Array, own: Array, near: Neighbors, separation: float) -> Array:
    """The last level of a tile's ``own`` rows, in the frame of the level that gave their starts."""
    start, style = _smoothed(starts, near, _SMOOTHED), Style(separation, sized=False)
    for rows in filter(np.any, (own, ~own)):
        start[rows] = dealt(starts[rows], start[rows])
    return without_drift(_last_level(start, start, near, style)[own], start[own])


def _last_level(
    start: Array, outline: Array, near: Neighbors, style: Style, leeway: Array | None = None
) -> Array:
    n, width = outline.shape
    steps = int(np.clip(_WORK / n, _LAST_STEPS, _MOST_STEPS))
    weights = style.weights(Weights.last, width, n)
    return _in_map_order(
        start, _as_wide_as(outline, start), near, weights, steps, style.verbose, leeway
    )


def lay_out_from(
    start: Array,
    outline: Array,
    near: Neighbors,
    separation: float,
    verbose: bool,
    new: Array,
    thorough: bool,
) -> Array:
    """From a map of all but the ``new`` rows. The others move little, but make room for new ground.

    In so few steps, a new path would break into beads unless its lengths were stiff. A new
    group must be laid out ``thorough``ly, to find its way out from among the others.
    """
    ground, weights = (
        new_ground(near.first(NEAREST), new),
        Weights.last(separation, start.shape[1], 0),
    )
    if ground and _lie_on_a_path(near.take(new)):
        weights = weights._replace(lengths=weights.lengths + _STIFFENING)
    held, leeway = _as_wide_as(outline, start), np.where(new, np.inf, _LEEWAY + ground)
    steps = int(np.clip(np.inf if thorough else _SETTLING_WORK / len(start), *_SETTLING_STEPS))
    return _in_map_order(start, held, near, weights, steps, verbose, leeway)


def _lie_on_a_path(near: Neighbors) -> bool:
    return bool(np.median(near.first(NEAREST).reach() / near.first(2).reach()) > _SPREADING)


def _as_wide_as(outline: Array, start: Array) -> Array:
    """The last level is tied to its start, but separate parts keep the outline's distances."""
    return start * np.sqrt(outline.var(axis=0).sum() / (start.var(axis=0).sum() or 1))


def _start(outline: Array, near: Neighbors, style: Style) -> Array:
    """Where the coarser levels put these rows. The coarsest starts from the outline."""
    n, width = outline.shape
    if n <= _COARSEST:
        return lay_out(outline, near, style.weights(Weights.coarsest, width), style.verbose)
    chosen = drawn(near, max(_COARSEST, n // _FACTOR))
    nearest = between_cells(near, chosen, parents := parents_among(near, chosen))
    above = _level_between(outline[chosen], nearest, style)
    start = above[parents]
    if (orphans := parents < 0).any():  # a part with no row above goes where its outline does
        centred = outline - outline[chosen].mean(axis=0)
        slope = np.linalg.lstsq(centred[chosen], above)[0]
        start[orphans] = above.mean(axis=0) + centred[orphans] @ slope
    return _smoothed(start, near, _SMOOTHED * (1 - len(chosen) / n))


def _smoothed(Y: Array, near: Neighbors, share: float) -> Array:
    """Each row goes towards the mean of its neighbours, or it would stay in its parent's clump."""
    n, k = near.indices.shape
    weights = np.isfinite(near.distances) * np.arange(1, k + 1) ** -0.5
    weights /= weights.sum(axis=1, keepdims=True)
    means = sparse.csr_array((weights.ravel(), near.indices.ravel(), np.arange(n + 1) * k), (n, n))
    for _ in range(_SMOOTHINGS):
        Y = Y + share * (means @ Y - Y)
    return Y


def _in_map_order(
    start: Array,
    outline: Array,
    near: Neighbors,
    weights: Weights,
    steps: int,
    verbose: bool,
    leeway: Array | None = None,
) -> Array:
    """Settle a layout, with neighbours on it as neighbours in memory."""
    order = cKDTree(start[:, :SOLID], 64, False, balanced_tree=False).indices
    place, near = np.argsort(order), near.take(order)
    near = Neighbors(place[near.indices], near.distances)
    leeway = None if leeway is None else leeway[order]
    return settle_layout(start[order], outline[order], near, weights, steps, verbose, leeway)[place]
