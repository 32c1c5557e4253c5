"""Forget the rows that have left a stream's window, and keep the ground that later ones visited.

An anchor is a row, so it must go in its turn. The last row to visit its cell then takes its place.
"""

from dataclasses import replace

import numpy as np

from lsde.runtime.arrays import Array, Rows, stack
from lsde.stream import history
from lsde.stream.settings import Settings
from lsde.stream.state import Stream


def with_cover_from(stream: Stream, oldest: int, settings: Settings) -> Stream:
    """Without anchors older than this row. That may leave none."""
    cover, expired = stream.cover, stream.cover.rows < oldest
    if not expired.any():
        return stream
    visited = np.unique(cover.cells.visited[expired])
    rows, numbers = _at_hand(stream, visited[visited >= oldest])
    cover = cover.take(np.flatnonzero(~expired))
    cover = cover.with_heirs(rows, numbers, settings) if len(numbers) else cover
    return replace(stream, cover=cover, strays=stream.strays[stream.strays >= oldest])


def with_visitors(stream: Stream, rows: Rows, numbers: Array) -> Stream:
    """Without history, each cell's last visitor is kept: one of this batch, or an earlier one."""
    if stream.history:
        return stream
    wanted = stream.cover.cells.visited
    earlier, known = _at_hand(stream, np.unique(wanted[~np.isin(wanted, numbers)]))
    last = np.isin(numbers, wanted)
    return replace(stream, visitors=(stack([earlier, rows[last]]), np.append(known, numbers[last])))


def _at_hand(stream: Stream, numbers: Array) -> tuple[Rows, Array]:
    """Those of these rows, ascending, that the stream still has."""
    none = stream.points.rows[:0]
    if stream.history:
        first = stream.seen - history.length(stream.history)
        rows = stack([none, *history.picked(stream.history, numbers - first)])
        return stream.points.adapt(rows) if stream.points.fills_gaps else rows, numbers
    visitors, known = stream.visitors or (none, numbers[:0])
    stored = np.isin(known, numbers)
    places = np.flatnonzero(np.isin(stream.latest_numbers, np.setdiff1d(numbers, known)))
    rows = stack([visitors[stored], *history.picked(stream.latest, places)])
    return rows, np.append(known[stored], stream.latest_numbers[places])


def with_heirs_mapped(stream: Stream, oldest: int) -> Stream:
    """New anchors on the ground of expired ones get their places while those still show where."""
    fitted, cover = stream.map, stream.cover
    waiting = np.flatnonzero(~np.isin(cover.rows, np.append(fitted.rows, stream.strays)))
    if stream.lays_out_history or fitted.rows.min() >= oldest or not len(waiting):
        return stream
    nearest, distance = (
        a[:, 0] for a in fitted.extension.points.nearest(cover.points.rows[waiting], 1)
    )
    inherits = (fitted.rows[nearest] < oldest) & (distance <= cover.radius)
    if not len(heirs := waiting[inherits]):
        return stream
    fitted = fitted.with_anchors(cover.points.rows[heirs], cover.rows[heirs], nearest[inherits])
    return replace(stream, map=fitted)


def with_map_from(stream: Stream, oldest: int) -> Stream:
    current = stream.map.rows >= oldest
    if current.all():
        return stream
    return replace(stream, map=stream.map.take(np.flatnonzero(current)), near=None)


def with_latest_from(stream: Stream, oldest: int) -> Stream:
    count, admission = int((stream.latest_numbers >= oldest).sum()), stream.admission
    kept = slice(len(stream.latest_numbers) - count, None)
    return replace(
        stream,
        latest=history.last(stream.latest, count),
        latest_numbers=stream.latest_numbers[kept],
        admission=admission and replace(admission, counted=admission.counted[kept]),
    )
