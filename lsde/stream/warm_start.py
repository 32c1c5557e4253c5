"""Go on from a stream's last map: continue its layout, or align a new map with it.

A layout is continued by a warm start. The rows begin where the last map has them, and may move only
a little, so that the picture holds still. Rows in a novel region have no place on that map, and
move freely. The *outline* is the overall shape that a layout is tied to. Limits on moves are shares
of the map's RMS radius.
"""

from dataclasses import replace

import numpy as np

from lsde.embed.alignment import align
from lsde.embed.layout.maps import attracted_neighbors
from lsde.embed.layout.new_rows import place_among_known_rows, place_in_novel_regions
from lsde.embed.layout.outline import principal_coordinates
from lsde.embed.layout.weights import Weights
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array
from lsde.stream.erasure import round_to_three_digits
from lsde.stream.layout_rows import LayoutRows
from lsde.stream.sampling import fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Chart, Stream

# A map with fewer anchors is drawn afresh. A layout keeps the arrangement of its first rows, and so
# few give a poor one, but a map that is drawn afresh may jump.
MIN_ANCHORS = 50

# The least share of the rows that must have a start on the last map. If more of them lie in novel
# regions, that map says too little about the next, which is drawn afresh.
_MIN_KNOWN_SHARE = 0.2

# The limit on one row's move in a refit. It is loose, as a tight one would keep a misplaced row
# from its cluster for good.
_MAX_ROW_MOVE = 0.5
# The limit on the mean move, which is what holds the map still. A higher one would let the layout
# come nearer to that of a batch fit.
_MAX_MEAN_MOVE = 0.028
# That limit while the rows make room for a novel region. It is not used without history, where most
# rows are placed from the anchors, and move more than those do.
_MAX_MEAN_MOVE_FOR_NOVEL_REGION = 0.045

# While there is a novel region, the tie to the outline is so many times as firm as in a batch fit,
# since a refit may move the rows only a little.
_NOVEL_TIE_FACTOR = 4

# The anchors that are sampled to tell how far a map has moved. Each is placed on two maps.
_PROBE_ROWS = 300


def continue_layout(
    rows: LayoutRows, stream: Stream, before: Stream, settings: Settings, has_novel_region: bool
) -> Chart | None:
    """Lay the rows out from the map ``before``. Return None if that gives too poor a start.

    The chart still has the solve of that map, which may include lost rows. The caller replaces it.
    """
    from lsde.embed.layout.constraints import DisplacementLimit
    from lsde.embed.layout.levels import refine_layout  # numba loads when it is first needed
    from lsde.embed.layout.scale import Ruler

    numbers = rows.anchor_numbers
    last_chart = before.chart
    if len(numbers) < MIN_ANCHORS:
        return None
    near = attracted_neighbors(rows.sample, settings.n_neighbors)
    start, n_common = _start_in_known_regions(numbers, near, stream, before)
    is_known = ~np.isnan(start[:, 0])
    if is_known.mean() < _MIN_KNOWN_SHARE:
        return None
    if not np.ptp(start[is_known], axis=0).any():  # the known rows all lie on one spot
        return None
    # The other rows get their start in the data's units.
    start = last_chart.scale * place_in_novel_regions(
        rows.sample.points, near, start / last_chart.scale
    )

    max_mean_move = _MAX_MEAN_MOVE
    if has_novel_region and settings.keep_history:
        max_mean_move = _MAX_MEAN_MOVE_FOR_NOVEL_REGION
    # A change to few rows must not move the map much.
    changed_share = 1 - n_common / max(len(numbers), len(last_chart.numbers))
    max_mean_move = min(max_mean_move, changed_share)
    # A novel region may border on a known one, and its rows then start there. So this batch's rows,
    # which have not been shown yet, go free, if enough others remain to hold the map in place.
    was_shown = is_known & (numbers < before.counters.seen)
    frees_the_batch = has_novel_region and was_shown.mean() >= _MIN_KNOWN_SHARE
    is_limited = was_shown if frees_the_batch else is_known
    move_limits = DisplacementLimit(np.where(is_limited, _MAX_ROW_MOVE, np.inf), max_mean_move)

    weights = Weights.at(settings.separation, before.width)
    outline = start
    if has_novel_region:
        outline = _principal_outline(rows, near, start)
        weights = weights._replace(tie=_NOVEL_TIE_FACTOR * weights.tie)

    Y = refine_layout(start, outline, near, weights, move_limits, settings.search.workers.verbose)
    scale = round_to_three_digits(1 / Ruler.of(near).data_scale(Y))
    chart = replace(last_chart, numbers=numbers, coordinates=Y, laid_out=True, scale=scale)
    return chart.with_neighborhoods(rows.sample)


def _start_in_known_regions(
    numbers: Array, near: Neighbors, stream: Stream, before: Stream
) -> tuple[Array, int]:
    """Find where the rows with these arrival numbers, and these neighbours, start on the last map.

    Return their coordinates, with NaN in a novel region, and how many were anchors of that map.
    """
    last_chart = before.chart
    start = np.full((len(numbers), before.width), np.nan)
    common, in_numbers, in_chart = np.intersect1d(
        numbers, last_chart.numbers, assume_unique=True, return_indices=True
    )
    start[in_numbers] = last_chart.coordinates[in_chart]
    start = place_among_known_rows(near, start)
    # A row may lack neighbours with a start and still lie in a known region, if the anchors there
    # have gone, or were the sparse ones of a map at true scale. The last map can still place it.
    if len(common) < len(last_chart.numbers) or not last_chart.laid_out:
        rest = np.flatnonzero(np.isnan(start[:, 0]))
        start[rest] = _coordinates_on_last_map(numbers[rest], near.reach()[rest], stream, before)
    return start, len(common)


def _principal_outline(rows: LayoutRows, near: Neighbors, start: Array) -> Array:
    """Return the rows on their principal axes, aligned with the start.

    Neighbours alone do not say where a novel region lies, relative to those that it does not touch.
    """
    width = start.shape[1]
    scores = principal_coordinates(rows.sample.points.on_search_axes(), near, width)[:, :width]
    n_missing_columns = width - scores.shape[1]
    scores = np.pad(scores, ((0, 0), (0, n_missing_columns)))
    return align(scores, width, np.arange(len(start)), start)


def align_to_last_map(
    Y: Array, numbers: Array, stream: Stream, before: Stream
) -> tuple[Array, int]:
    """Move a new map Y, of the rows with these arrival numbers, rigidly on to the map ``before``.

    Return the moved map, and the number of rows that it was aligned by: those in known regions.
    """
    target = _coordinates_on_last_map(numbers, before.cover_radius(), stream, before)
    known = np.flatnonzero(~np.isnan(target[:, 0]))
    return align(Y, Y.shape[1], known, target[known]), len(known)


def holds_still(stream: Stream, before: Stream) -> bool:
    """Return whether the map is as near to the one ``before`` as a warm start might leave it."""
    surviving_anchors = np.intersect1d(before.chart.numbers, stream.store.numbers)
    probes = fair_sample(surviving_anchors, _PROBE_ROWS)
    moves = np.linalg.norm(stream.coordinates_of(probes) - before.coordinates_of(probes), axis=1)
    return bool(moves.sum() <= len(probes) * _MAX_MEAN_MOVE_FOR_NOVEL_REGION * before.chart.radius)


def _coordinates_on_last_map(
    numbers: Array, max_distance: Array | float, stream: Stream, before: Stream
) -> Array:
    """Return the coordinates of these rows on the map ``before``, or NaN in a novel region.

    A row counts as lying in one if it came after that map was fitted, and is farther than
    ``max_distance`` from its anchors. That is one distance for all the rows, or one for each.
    """
    coordinates = np.empty((len(numbers), before.width))
    is_new = numbers >= before.counters.seen_at_refit
    coordinates[~is_new] = before.coordinates_of(numbers[~is_new])
    if is_new.any():
        rows = before.scaled(stream.store.rows_of(numbers[is_new]))
        max_distances = np.broadcast_to(max_distance, len(numbers))[is_new]
        is_far = before.map.distance(rows) > max_distances
        coordinates[is_new] = np.where(is_far[:, None], np.nan, before.map.place(rows))
    return coordinates
