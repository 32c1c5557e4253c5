"""The kept rows as a layout takes them: distinct, usable, and with their neighbours."""

from dataclasses import replace

import numpy as np

from lsde.data.points import Points
from lsde.graph.geometry import Geometry
from lsde.neighbors.duplicates import COINCIDENT
from lsde.neighbors.hubs import hubs
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array
from lsde.sample.neighborhoods import Neighborhoods, list_length, neighborhoods_of
from lsde.stream import history
from lsde.stream.sampling import RECENT, lie_on_new_ground
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

_PROBES = 128  # rows
_GAPS = 3  # that rows which have gone may leave in a list of neighbours
_ASKED, _MANY = 64, 20  # recent rows that stand for the rest, and how many must be on new ground


def all_kept_rows(
    stream: Stream, settings: Settings, geometry: Geometry | None = None
) -> Neighborhoods | None:
    """As many as the limits allow, or None without history."""
    if not stream.history or not len((found := _usable(stream, 0))[1]):
        return None
    (points, numbers), search = found, settings.search
    if (count := settings.layout_limit.allowed(len(numbers), points, search)) < len(numbers):
        some = search.sample(len(numbers), count)
        points, numbers = points.take(some), numbers[some]
    k = list_length(settings.n_neighbors)
    return neighborhoods_of(search.indexed(points), numbers, search, k, geometry)


def with_latest_rows(stream: Stream, settings: Settings) -> Neighborhoods | None:
    """The map's rows and those since, or None if there is nothing or no room to add."""
    points, rows, near = stream.map.extension.points, stream.map.rows, stream.near
    if near is None or near.indices.shape[1] < (k := list_length(settings.n_neighbors)):
        return _searched_again(stream, settings)
    if stream.history:
        latest, numbers = _usable(stream, stream.mapped)
    else:
        waiting = stream.waiting
        latest, numbers = stream.points.take(waiting), stream.cover.rows[waiting]
    count = len(rows) + len(numbers)
    if not len(numbers) or settings.layout_limit.allowed(count, points, settings.search) < count:
        return None
    search = settings.search.on_all_cores()
    fresh = np.sort(np.unique(latest.label_identical(), return_index=True)[1])
    coincident = COINCIDENT * np.median(near.reach())
    while len(fresh):
        extended = search.extended(more := points.extend(latest.rows[fresh]), near)
        found = extended.take(own := np.arange(len(rows), len(more)))
        copies = ((found.distances <= coincident) & (found.indices < own[:, None])).any(axis=1)
        if not copies.any():
            if _seem_to_hold_a_hub(more, near, len(rows)):
                return _searched_again(stream, settings)
            rows = np.append(rows, numbers[fresh])
            extended = search.refilled(more, extended, k - _GAPS)
            return Neighborhoods(more, rows, extended, stream.geometry, settings.search)
        fresh = fresh[~copies]
    return None


def _searched_again(stream: Stream, settings: Settings) -> Neighborhoods | None:
    if stream.history:
        return all_kept_rows(stream, settings, stream.geometry)
    k = list_length(settings.n_neighbors)
    return neighborhoods_of(stream.points, stream.cover.rows, settings.search, k, stream.geometry)


def _seem_to_hold_a_hub(points: Points, near: Neighbors, known: int) -> bool:
    """Old rows take in only the new ones that list them, so some must search those themselves."""
    some = np.arange(0, known, known // _PROBES + 1)
    closest, distances = points.take(np.arange(known, len(points))).nearest(points.rows[some], 1)
    lists = near.take(some)
    both = Neighbors(
        np.hstack([lists.indices, known + closest]), np.hstack([lists.distances, distances])
    )
    return bool(len(hubs(both.without(np.isinf(both.distances)), len(points))))


def has_outgrown_its_anchors(stream: Stream, settings: Settings) -> bool:
    """Whether the kept rows could resolve finer folds than the cover, and may be asked to."""
    free = settings.adds_anchors and settings.may_lay_out and not settings.screening
    return free and history.length(stream.history) > 2 * settings.anchor_cap


def lays_out_as_a_batch(stream: Stream, settings: Settings) -> bool:
    """Then its solves start from the kept rows, and its cover is only a sample of them."""
    outgrown = has_outgrown_its_anchors(stream, settings)
    return stream.lays_out_history and (stream.is_a_cloud or outgrown)


def caught_up(stream: Stream, settings: Settings) -> Stream:
    """A layout of the history seldom needs the cover, which then counts its rows in one go."""
    if not stream.lays_out_history or stream.admission is not None:
        return stream
    if (first := int(stream.cover.cells.visited.max()) + 1) == stream.seen:
        return stream
    points, numbers = _usable(stream, first)
    if not len(numbers):
        return stream
    return replace(stream, cover=stream.cover.with_rows(points.rows, numbers, settings))


def meet_new_ground(stream: Stream) -> bool:
    """Whether many of the latest rows that wait for the layout lie nearer each other than to it."""
    first = max(stream.mapped, stream.seen - RECENT)
    if len(points := _usable(stream, first)[0]) <= _MANY:
        return False
    some = np.random.default_rng(stream.seen).permutation(len(points))[:_ASKED]
    off = stream.map.extension.points.nearest(points.rows[some], 1)[1][:, 0]
    return bool(lie_on_new_ground(points, some, off).mean() * len(points) >= _MANY)


def _usable(stream: Stream, first: int) -> tuple[Points, Array]:
    """The kept rows from this one on, apart from outliers and vague rows, with their numbers."""
    rows = history.latest(stream.history, len(numbers := stream.numbers_from(first)))
    if stream.points.fills_gaps and len(numbers):
        rows, vague = stream.points.adapt_together(rows)
        rows, numbers = rows[~vague], numbers[~vague]
    if stream.map.screen is not None and len(numbers):
        passing = (stream.map.score(rows) <= 1) | np.isin(numbers, stream.cover.rows)
        rows, numbers = rows[passing], numbers[passing]
    return replace(stream.points, rows=rows), numbers
