"""When a stream's map is refitted, and when its landmarks are solved again.

Each step waits for a share of the rows to be new, so its cost for a row is constant.
"""

from typing import NamedTuple

import numpy as np

from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array
from lsde.stream.sampling import fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

# The share of a layout's rows that may wait. They are only placed, and so keep fewer neighbours.
_WAITING = 0.08
# The share of the stored rows that are new at the next solve. A cloud's only checks its outline.
_NEW_ON_A_SURFACE, _NEW_IN_A_CLOUD = 0.4, 0.75
_WORK = 18  # rows that refits may lay out for each row seen, if they are to show new ground early
_RECENT = 200  # waiting rows that are searched for new ground, or the whole batch if it is larger
_PACE = 50  # rows between such searches in a layout
_DISTANCES = 300_000  # that a search may compute to the anchors
_FEWEST_ASKED = 32
_GROUP = 3  # a row on new ground has so many waiting rows nearer than any anchor
_NOVEL = 0.05  # the share of the recent rows that must lie there, in a layout
_MISPLACED = 0.02  # the RMS error, over the radius, that lone rows may leave in a map at true scale


class Due(NamedTuple):
    """What is due after a batch. A solve implies a refit."""

    refit: bool
    solve: bool
    novel: Array  # the numbers of some waiting rows on new ground, if a group of them lies there


def due_after(stream: Stream, arrived: int, settings: Settings) -> Due:
    """Decide what to do, once the store has taken in so many rows."""
    chart, counters = stream.chart, stream.counters
    population = _population(stream, settings)
    share = _NEW_IN_A_CLOUD if chart.is_a_cloud else _NEW_ON_A_SURFACE
    solve = counters.seen - counters.solved >= share * population
    if not chart.laid_out:
        # New ground cannot wait, as its rows may be placed on another layer.
        novel = _on_new_ground(stream, arrived, population)
        solve = solve or len(novel) > 0
        return Due(solve, solve, novel)
    waiting = counters.seen - counters.mapped
    refit = waiting > _WAITING * population
    is_time_to_look = waiting // _PACE > (waiting - arrived) // _PACE
    if not (solve or refit or (is_time_to_look and _can_afford(stream))):
        return Due(False, False, chart.numbers[:0])
    novel = _on_new_ground(stream, arrived, population)
    return Due(solve or refit or len(novel) > 0, solve, novel)


def _can_afford(stream: Stream) -> bool:
    """Whether there is work to spare for a refit that could also wait."""
    return stream.counters.work + len(stream.chart.numbers) <= _WORK * stream.counters.seen


def _population(stream: Stream, settings: Settings) -> int:
    """Count the rows that the map stands for, whether or not their values are held."""
    if settings.keep_history or settings.window is not None:
        return sum(map(len, stream.store.blocks))
    return stream.counters.seen


def _on_new_ground(stream: Stream, arrived: int, population: int) -> Array:
    """Return the numbers of recent rows that lie nearer to each other than to the map, if many do.

    Under an unchanging distribution that is rare, since the anchors are the more numerous.
    """
    counters = stream.counters
    first = max(counters.mapped, counters.seen - max(arrived, _RECENT))
    recent = stream.store.numbers_from(first)
    if len(recent) <= _GROUP:
        return recent[:0]
    anchors = stream.points()
    asked = fair_sample(recent, max(_FEWEST_ASKED, _DISTANCES // len(anchors)))
    recent = np.union1d(asked, fair_sample(recent, _RECENT))
    points = anchors.of_rows(anchors.adapt(stream.rows_of(recent)), recent)
    places = np.searchsorted(recent, asked)
    off_the_map = anchors.nearest(points.rows[places], 1)[1][:, 0]
    apart = exact_neighbors(points, places, _GROUP).reach()
    is_novel = (apart > 0) & (apart < off_the_map)
    if stream.chart.laid_out:
        is_a_group = is_novel.sum() >= max(_GROUP, _NOVEL * len(asked))
        return asked[is_novel] if is_a_group else asked[:0]
    # Rows that come in order are near each other on any ground.
    is_off = off_the_map > stream.cover_radius()
    if (is_novel & is_off).sum() >= _GROUP:
        return asked[is_novel & is_off]
    # A lone row may be misplaced by about its distance from the map.
    error = np.linalg.norm(off_the_map[is_off]) / np.sqrt(population)
    matters = error > _MISPLACED * np.linalg.norm(stream.chart.coordinates.std(axis=0))
    return asked[is_off] if matters and _can_afford(stream) else asked[:0]
