"""The anchors of a cloud: a fair sample of its rows, and the latest of those on new ground.

In many dimensions no few rows cover the others. Those farthest apart are its fringe, on which the
ordinary rows have no steady place.
"""

from dataclasses import replace

import numpy as np

from lsde.data.points import Points
from lsde.graph.counts import three_nearest
from lsde.graph.geometry import Geometry
from lsde.neighbors.lists import NEIGHBORS
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array, Rows, stack
from lsde.sample.neighborhoods import neighborhoods_of
from lsde.stream import history
from lsde.stream.cover import OVERFLOW, Cover
from lsde.stream.keys import checksums
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

RECENT = 200  # rows that are looked at for new ground
_GROUP = 3  # other such rows, that must be nearer than any anchor


def cover_with(stream: Stream, rows: Rows, numbers: Array, settings: Settings) -> Cover:
    """The stream's anchors once they stand for these rows too."""
    cover, cap = stream.cover, settings.anchor_cap
    if not stream.is_a_cloud or not len(cover.rows) or not len(numbers):
        return cover.with_rows(rows, numbers, settings)
    lots, chance = _lots(numbers), cap / min(stream.seen, settings.window or stream.seen)
    wanted, order = lots < chance, np.argsort(lots)
    wanted[order[: max(0, cap - len(cover.rows))]] = True
    some, found = order[:RECENT], three_nearest(cover.points, rows)
    before = history.where(stream.latest, stream.latest_numbers < numbers[0])
    recent = stack([rows[some], *history.last(before, RECENT - len(some))])
    wanted[some] |= lie_on_new_ground(
        replace(cover.points, rows=recent), np.arange(len(some)), found.distances[some, 0]
    )
    cover = cover.with_anchors(rows, numbers, found, wanted, settings)
    if (excess := len(cover.rows) - OVERFLOW * cap) <= 0:
        return cover
    spare = np.sort(cover.rows[_lots(cover.rows) >= chance])[: int(excess) + 1]
    return cover.take(np.flatnonzero(~np.isin(cover.rows, spare)))


def first_cover(
    points: Points, numbers: Array, seen: int, settings: Settings
) -> tuple[Cover, Geometry]:
    """Of a first batch. A surface is the guess until a solve measures it."""
    if len(numbers) > settings.anchor_cap:
        some = np.sort(np.argsort(_lots(numbers))[: settings.anchor_cap])
        sample = neighborhoods_of(points.take(some), numbers[some], settings.search, NEIGHBORS)
        if sample.geometry is Geometry.CLOUD:
            return Cover.sampling(sample, seen, settings), Geometry.CLOUD
    return Cover.of(points, numbers, settings), Geometry.SURFACE


def lie_on_new_ground(recent: Points, some: Array, off: Array) -> Array:
    """Whether these recent rows lie nearer to a few of the others than they are ``off`` the map."""
    if len(recent) <= _GROUP:
        return np.zeros(len(some), bool)
    apart = exact_neighbors(recent, some, _GROUP).reach()
    return (apart > 0) & (apart < off)


def _lots(numbers: Array) -> Array:
    """Uniform on [0, 1), and from the arrival numbers alone, so that none need be kept."""
    return checksums(numbers[:, None] + 1.0) / 2.0**64
