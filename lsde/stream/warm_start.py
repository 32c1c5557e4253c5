"""Go on from a stream's last map: settle rows into it, or turn a new map to lie on it."""

from dataclasses import replace

import numpy as np

from lsde.embed.alignment import align
from lsde.embed.layout.maps import attracted
from lsde.embed.layout.new_rows import among_known_rows, onto_new_ground
from lsde.embed.layout.outline import linear_axes
from lsde.embed.layout.weights import Weights
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array
from lsde.stream.erasure import to_three_digits
from lsde.stream.layout_rows import LayoutRows
from lsde.stream.sampling import fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Chart, Stream, with_search_of

# A map is too young to go on from if it has fewer anchors, or places a lesser share of the rows.
YOUNG, _KNOWN = 50, 0.2
# How far the rows may move in one refit, over the map's radius. Those on new ground are free.
_EACH_MOVE, _MEAN_MOVE = 0.5, 0.028
_MAKING_ROOM = 0.045  # the mean move for new ground; not without history, as placed rows move more
_TIE = 4  # times the usual tie to an outline, as a refit may move the rows only a little
_PROBES = 300  # rows that tell how far a map has moved


def settled(
    rows: LayoutRows, stream: Stream, before: Stream, settings: Settings, has_new_ground: bool
) -> Chart | None:
    """Lay the rows out from their places on the map ``before``, if it has enough of them.

    The result has the solve of that map.
    """
    from lsde.embed.layout.levels import lay_out_from  # numba loads when it is first needed
    from lsde.embed.layout.scale import Ruler
    from lsde.embed.layout.tether import Leeway

    anchors, last = rows.anchors, before.chart
    if len(anchors) < YOUNG:
        return None
    near = attracted(rows.sample, settings.n_neighbors)
    start = np.full((len(anchors), before.width), np.nan)
    _, here, there = np.intersect1d(anchors, last.numbers, True, return_indices=True)
    start[here] = last.coordinates[there]
    start = among_known_rows(near, start)
    if len(here) < len(last.numbers) or not last.laid_out:  # then the map knows more than the lists
        others = np.flatnonzero(np.isnan(start[:, 0]))
        start[others] = _places_before(anchors[others], near.reach()[others], stream, before)
    is_held = ~np.isnan(start[:, 0])
    if is_held.mean() < _KNOWN or not np.ptp(start[is_held], axis=0).any():
        return None
    start = last.scale * onto_new_ground(rows.sample.points, near, start / last.scale)
    mean = _MAKING_ROOM if has_new_ground and settings.keep_history else _MEAN_MOVE
    mean = min(mean, 1 - len(here) / max(len(anchors), len(last.numbers)))  # the share that changed
    leeway = Leeway(np.where(is_held, _EACH_MOVE, np.inf), mean)
    weights = Weights.at(settings.separation, before.width)
    outline = start
    if has_new_ground:
        outline, weights = (
            _principal_outline(rows, near, start),
            weights._replace(tie=_TIE * weights.tie),
        )
    Y = lay_out_from(start, outline, near, weights, leeway, settings.search.workers.verbose)
    scale = to_three_digits(1 / Ruler.of(near).data_scale(Y))
    chart = replace(last, numbers=anchors, coordinates=Y, laid_out=True, scale=scale)
    return with_search_of(rows.sample, chart)


def _principal_outline(rows: LayoutRows, near: Neighbors, start: Array) -> Array:
    """Return the rows on their principal axes, turned to lie on the start.

    Neighbours alone do not say where new ground lies, relative to ground that it does not touch.
    """
    width = start.shape[1]
    axes = linear_axes(rows.sample.points.in_brief(), near, width)[:, :width]
    axes = np.pad(axes, ((0, 0), (0, width - axes.shape[1])))
    return align(axes, width, np.arange(len(start)), start)


def turned(Y: Array, anchors: Array, stream: Stream, before: Stream) -> tuple[Array, int]:
    """Move a new map rigidly to lie on the map ``before``. Also count the anchors that led it."""
    start = _places_before(anchors, before.cover_radius(), stream, before)
    known = np.flatnonzero(~np.isnan(start[:, 0]))
    return align(Y, Y.shape[1], known, start[known]), len(known)


def holds_still(stream: Stream, before: Stream) -> bool:
    """Whether the map is as near to the one ``before`` as a warm start would have left it."""
    some = fair_sample(np.intersect1d(before.chart.numbers, stream.store.numbers), _PROBES)
    moves = np.linalg.norm(stream.places(some) - before.places(some), axis=1)
    radius = np.linalg.norm(before.chart.coordinates.std(axis=0))
    return bool(moves.sum() <= len(some) * _MAKING_ROOM * radius)


def _places_before(numbers: Array, reach: Array | float, stream: Stream, before: Stream) -> Array:
    """Return the places of these rows on the map ``before``, or NaN for those on new ground.

    Those came after it was fitted, and lie farther than their ``reach`` from its anchors.
    """
    places = np.empty((len(numbers), before.width))
    is_new = numbers >= before.counters.mapped
    places[~is_new] = before.places(numbers[~is_new])
    if is_new.any():
        rows = before.scaled(stream.store.rows_of(numbers[is_new]))
        is_far = before.map.distance(rows) > np.broadcast_to(reach, len(numbers))[is_new]
        places[is_new] = np.where(is_far[:, None], np.nan, before.map.place(rows))
    return places
