"""Take rows out of a stream, as they leave its window or are erased, and keep the others' ground.

An anchor is a row, so it must go in its turn. The last row to visit its cell then takes its place.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsde.runtime.arrays import Array, Rows, stack
from lsde.stream import history
from lsde.stream.settings import Settings
from lsde.stream.state import LATEST, Stream

Gone = Callable[[Array], Array]  # from arrival numbers, to the mask of those that must go
_REMEMBERED = 100_000  # keys of the user's, in a stream that has no history and no window


def from_cover(stream: Stream, gone: Gone, settings: Settings) -> Stream:
    """That may leave no anchors."""
    cover, leaving = stream.cover, gone(stream.cover.rows)
    if not leaving.any():
        return stream
    visited = np.setdiff1d(cover.cells.visited[leaving], cover.rows)
    rows, numbers = _at_hand(stream, visited[~gone(visited)])
    cover = cover.take(np.flatnonzero(~leaving))
    if len(numbers) and not (stream.is_a_cloud and len(cover.rows)):  # a sample needs no heirs
        cover = cover.with_heirs(rows, numbers, settings)
    return replace(stream, cover=cover, strays=stream.strays[~gone(stream.strays)])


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
        places = np.flatnonzero(np.isin(kept := stream.kept_numbers, numbers))
        rows = stack([none, *history.picked(stream.history, places)])
        return stream.points.adapt(rows) if stream.points.fills_gaps else rows, kept[places]
    visitors, known = stream.visitors or (none, numbers[:0])
    stored = np.isin(known, numbers)
    places = np.flatnonzero(np.isin(stream.latest_numbers, np.setdiff1d(numbers, known)))
    rows = stack([visitors[stored], *history.picked(stream.latest, places)])
    return rows, np.append(known[stored], stream.latest_numbers[places])


def with_heirs_mapped(stream: Stream, gone: Gone) -> Stream:
    """New anchors on the ground of those that go get their places while those still show where."""
    fitted, cover = stream.map, stream.cover
    if stream.lays_out_a_sample or not (leaving := gone(fitted.rows)).any():
        return stream
    waiting = stream.waiting
    if not len(waiting):
        return stream
    found = fitted.extension.points.nearest(cover.points.rows[waiting], 1)
    nearest, distance = (column[:, 0] for column in found)
    inherits = leaving[nearest] & (distance <= cover.radius)
    if not len(heirs := waiting[inherits]):
        return stream
    fitted = fitted.with_anchors(cover.points.rows[heirs], cover.rows[heirs], nearest[inherits])
    return replace(stream, map=fitted)


def from_map(stream: Stream, gone: Gone) -> Stream:
    if not (leaving := gone(stream.map.rows)).any():
        return stream
    kept, near = np.flatnonzero(~leaving), stream.near
    near = near.among(kept) if near is not None and len(kept) > near.indices.shape[1] else None
    return replace(stream, map=stream.map.take(kept), near=near)


def from_fit(stream: Stream, gone: Gone) -> Stream:
    """From the map and from its solve, whose rods would tell where a row lay."""
    solve = stream.map.solve
    solve = solve.without(gone(solve.rows), gone(solve.rejected))
    return from_map(replace(stream, map=replace(stream.map, solve=solve)), gone)


def from_layout(stream: Stream, gone: Gone) -> Stream:
    """Without history, also the rows that are anchors no longer."""
    if stream.history:
        return from_map(stream, gone)
    return from_map(stream, lambda some: ~np.isin(some, stream.cover.rows))


def from_latest(stream: Stream, gone: Gone) -> Stream:
    """And from the visitors, and the record of gaps."""
    staying, admission, visitors = ~gone(stream.latest_numbers), stream.admission, stream.visitors
    if visitors is not None and (leaving := gone(visitors[1])).any():
        visitors = visitors[0][~leaving], visitors[1][~leaving]
    return replace(
        stream,
        latest=history.where(stream.latest, staying),
        latest_numbers=stream.latest_numbers[staying],
        admission=admission and replace(admission, counted=admission.counted[staying]),
        visitors=visitors,
        gaps=stream.gaps[~gone(stream.gaps[:, 0])],
    )


def held_rows(stream: Stream) -> tuple[Rows, Array]:
    """All that it has, in order of arrival."""
    if stream.history:
        return stack(list(stream.history)), stream.kept_numbers
    rows, numbers = _at_hand(stream, np.setdiff1d(stream.held_numbers, stream.cover.rows))
    order = np.argsort(numbers := np.append(numbers, stream.cover.rows))
    return stack([rows, stream.points.rows])[order], numbers[order]


def with_latest_again(stream: Stream) -> Stream:
    """When all the latest rows have been erased, those before them must show what is ordinary."""
    rows, numbers = (values[-LATEST:] for values in held_rows(stream))
    rows = stream.points.adapt(rows) if stream.points.fills_gaps else rows
    counted = np.ones(len(numbers), bool)
    admission = stream.admission and replace(stream.admission, counted=counted)
    return replace(stream, latest=(rows.copy(),), latest_numbers=numbers, admission=admission)


def with_keys_pruned(stream: Stream) -> Stream:
    """Without history, only the latest keys are kept, and those of rows that it still holds."""
    most = _REMEMBERED if stream.ledger.given else LATEST
    if stream.seen - stream.ledger.complete_from < most + LATEST:
        return stream
    return replace(stream, ledger=stream.ledger.since(stream.seen - most, stream.held_numbers))
