"""When a stream's map catches up with its rows, and when it is solved for afresh.

Each step waits for the rows or the anchors to grow by a share, so its cost a row is constant.
"""

import numpy as np

from lsde.stream import history
from lsde.stream.layout_rows import lays_out_as_a_batch, meet_new_ground
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

_WAITING = 0.1  # share of the rows or the anchors that may be only placed
# The same in a layout, where a row that is only placed loses neighbours. A large one has been
# settled more often than a batch fit, and has some to spare: its share is its rows over _PATIENT.
_UNSETTLED, _PATIENT = (0.06, 0.15), 100_000
_REPLACED = 0.03  # the same of a cloud's anchors, as a row may jump when its nearest is another
_CLOUD_GROWTH = 2  # times the rows at its last solve, which gives a cloud only its outline
_PROMPT = 100  # rows, after which a layout looks for new ground
_MOVED_ON = 0.2  # share of a layout that may be ground which its outline does not know
_STALE = 0.3  # share of new points that calls for a solve
_AROUND = 7  # a new anchor with no older one among so many nearest leads away from the map
_THIN = 2  # times the usual spacing, from a new anchor to the next


def is_due_a_solve(stream: Stream, settings: Settings) -> bool:
    """When the rows have doubled or trebled, or filled the window again; or on much new ground."""
    since, growth = stream.seen - stream.solved, _CLOUD_GROWTH if stream.is_a_cloud else 1
    if since >= _as_many_as(growth * stream.solved, stream, settings):
        return True
    if settings.window and (
        stream.map.rows.max() < stream.ledger.oldest(settings.window) or not len(stream.linked)
    ):
        return True  # nothing of the map is left
    if stream.lays_out_history and stream.seen - stream.mapped > _STALE * len(stream.map.rows):
        return True  # too many to settle in
    if lays_out_as_a_batch(stream, settings):
        return stream.added > _MOVED_ON * len(stream.map.rows)
    added = 0 if stream.is_a_cloud else stream.added  # a sample changes on known ground too
    return added + len(stream.waiting) > _STALE * len(stream.points)


def is_due_an_update(stream: Stream, first: int, settings: Settings) -> bool:
    """``first`` is the number of the batch's first row."""
    if stream.lays_out_history:
        share = np.clip((n := len(stream.map.rows)) / _PATIENT, *_UNSETTLED)
        return stream.seen - stream.mapped > share * n or _has_met_new_ground(stream, first)
    waiting, points = stream.waiting, stream.points
    if len(waiting) > (_REPLACED if stream.is_a_cloud else _WAITING) * len(points):
        return True
    # Thin ground gains few anchors, however wide it is, so there the rows set the pace.
    due_at = stream.mapped + _WAITING * _as_many_as(stream.mapped, stream, settings)
    asked = (
        waiting if first <= due_at < stream.seen else waiting[stream.cover.rows[waiting] >= first]
    )
    if not len(asked):
        return False
    near, distances = points.nearest(points.rows[asked], min(_AROUND, len(points)))
    on_thin_ground = (distances[:, 1:2] > _THIN * stream.spacing).any()
    return bool(
        np.isin(near, waiting).all(axis=1).any() or (on_thin_ground and stream.seen > due_at)
    )


def _has_met_new_ground(stream: Stream, first: int) -> bool:
    """New ground is drawn at once. A path is always on some, so each find doubles the wait."""
    pace = _PROMPT * 2 ** min(stream.streak, 30)
    looks = (stream.seen - stream.mapped) // pace > (first - stream.mapped) // pace
    return looks and meet_new_ground(stream)


def _as_many_as(seen: int, stream: Stream, settings: Settings) -> int:
    """So many rows, or fewer if the stream has since let some of them go."""
    return min(seen, settings.window or seen, history.length(stream.history) or seen)
