"""The kept rows as a layout takes them: distinct, usable, and with their neighbours."""

from dataclasses import replace

import numpy as np

from lsde.fitting.sample import draw_sample, prepare_sample
from lsde.fitting.settings import ATTRACTED, Settings
from lsde.graph.duplicates import COINCIDENT, label_identical
from lsde.graph.hubs import hubs
from lsde.graph.neighbors import NEIGHBORS, Neighbors, exact_neighbors
from lsde.graph.points import Points
from lsde.landmarks.layout_rows import indexed_if_it_pays, rows_allowed
from lsde.numerics.arrays import Array
from lsde.polish.finish import LayoutRows
from lsde.stream import history
from lsde.stream.state import Stream

_PROBES = 200  # rows


def all_kept_rows(stream: Stream, settings: Settings) -> LayoutRows | None:
    """As many as the limits allow, or None without history."""
    if not stream.history or not len((found := _usable(stream, 0))[1]):
        return None
    points, numbers = found
    if (count := _room(stream, len(numbers), settings)) < len(numbers):
        some = draw_sample(len(numbers), settings, count)
        points, numbers = points.take(some), numbers[some]
    points = indexed_if_it_pays(points, settings)
    sample = prepare_sample(points, replace(settings, robust=False), numbers)
    return LayoutRows(sample.points, sample.rows, sample.nearest)


def with_latest_rows(stream: Stream, settings: Settings) -> LayoutRows | None:
    """The map's rows and those since, or None if there is nothing or no room to add."""
    points, rows, near = (
        stream.map.extension.points,
        stream.map.rows,
        stream.near and Neighbors(*stream.near),
    )
    if (
        near is None
        or len(near.indices) != len(rows)
        or near.indices.shape[1] < max(ATTRACTED, settings.neighbors_sought)
        or rows.min() < stream.seen - history.length(stream.history)
    ):
        return all_kept_rows(stream, settings)
    latest, numbers = _usable(stream, stream.mapped)
    count = len(rows) + len(numbers)
    if not len(numbers) or _room(stream, count, settings) < count:
        return None
    search = replace(settings.search, workers=settings.workers.on_all_cores())
    fresh = np.sort(np.unique(label_identical(latest), return_index=True)[1])
    coincident = COINCIDENT * np.median(near.reach())
    while len(fresh):
        extended = search.extended(more := points.extend(latest.rows[fresh]), near)
        found = extended.take(own := np.arange(len(rows), len(more)))
        copies = ((found.distances <= coincident) & (found.indices < own[:, None])).any(axis=1)
        if not copies.any():
            if _seem_to_hold_a_hub(more):
                return all_kept_rows(stream, settings)
            return LayoutRows(more, np.append(rows, numbers[fresh]), extended)
        fresh = fresh[~copies]
    return None


def _seem_to_hold_a_hub(points: Points) -> bool:
    """Old rows take in only the new ones that list them, so their lists cannot tell."""
    some = np.arange(0, len(points), len(points) // _PROBES + 1)
    return bool(len(hubs(exact_neighbors(points, some, NEIGHBORS), len(points))))


def caught_up(stream: Stream, settings: Settings) -> Stream:
    """A layout of the history seldom needs the cover, which then counts its rows in one go."""
    if not stream.lays_out_history or stream.admission is not None:
        return stream
    if (first := int(stream.cover.memory.visited.max()) + 1) == stream.seen:
        return stream
    points, numbers = _usable(stream, first)
    return replace(stream, cover=stream.cover.with_rows(points.rows, numbers, settings))


def _room(stream: Stream, count: int, settings: Settings) -> int:
    """``max_anchors`` bounds the cover, and not the history."""
    return rows_allowed(count, stream.points, replace(settings, max_anchors=None))


def _usable(stream: Stream, first: int) -> tuple[Points, Array]:
    """The kept rows from this one on, apart from outliers and vague rows, with their numbers."""
    rows = history.latest(stream.history, stream.seen - first)
    numbers = np.arange(stream.seen - rows.shape[0], stream.seen)
    if stream.points.fills_gaps:
        rows, vague = stream.points.adapt_together(rows)
        rows, numbers = rows[~vague], numbers[~vague]
    if stream.map.screen is not None and len(numbers):
        passing = (stream.map.score(rows) <= 1) | np.isin(numbers, stream.cover.rows)
        rows, numbers = rows[passing], numbers[passing]
    return replace(stream.points, rows=rows), numbers
