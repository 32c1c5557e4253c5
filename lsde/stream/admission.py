"""Tell new ground from noise in a robust stream."""

from dataclasses import replace

import numpy as np

from lsde.data.far_groups import refuse_far_groups
from lsde.neighbors.lists import NEIGHBORS
from lsde.outliers.screen import CONFIDENT
from lsde.runtime.arrays import Array, Rows, stack
from lsde.sample.screening import screen_among_themselves
from lsde.stream.cover import Cover
from lsde.stream.sampling import cover_with
from lsde.stream.settings import Settings
from lsde.stream.state import LATEST, Admission, Stream

_GROWTH = 1.15  # while all rows are among the latest, they are screened again on growing so much


def opened(numbers: Array, scores: Array) -> Admission:
    """Copies of a row, which share its score, count as one rejection."""
    passed = (scores := scores[-LATEST:]) <= 1
    return Admission(passed, int(numbers[-1]) + 1, len(np.unique(scores[~passed])), 0)


def admit(stream: Stream, rows: Rows, numbers: Array, settings: Settings) -> Stream:
    """Clear inliers join the cover at once. The others wait to be screened among the latest rows.

    That is due when as many have failed as the last screening rejected, which steady clutter takes
    long to do, and new ground does at once. ``stream.latest`` does not have the batch yet.
    """
    before, scores = stream.admission, stream.map.score(rows)
    assert before is not None
    everyone, suspects = (
        np.append(stream.latest_numbers, numbers),
        before.suspects + int((scores > 1).sum()),
    )
    young = (
        not settings.window
        and len(before.counted) < LATEST
        and everyone[0] <= stream.cover.rows.min()
    )
    grown = young and stream.seen > _GROWTH * before.screened_at
    if not grown and len(stream.cover.rows) and suspects < max(NEIGHBORS, before.rejections):
        clear = scores <= CONFIDENT
        cover, counted = (
            cover_with(stream, rows[clear], numbers[clear], settings),
            np.append(before.counted, clear),
        )
        after = replace(before, counted=counted[-LATEST:], suspects=suspects)
        return replace(stream, cover=cover, admission=after)
    window = replace(stream.points, rows=stack([*stream.latest, rows]))
    screen, scores = screen_among_themselves(window, settings.contamination, settings.search)
    after, passed = opened(everyone, scores), scores <= 1
    refuse_far_groups(window, window.rows[passed])
    if grown:  # so that the first verdicts, on few rows, leave no trace
        cover = Cover.of(window.take(np.flatnonzero(passed)), everyone[passed], settings)
        fitted = replace(stream.map, screen=screen)
        return replace(stream, map=fitted, cover=cover, admission=after, solved=0, screened_from=0)
    counted = np.pad(before.counted, (0, len(numbers))) & bool(len(stream.cover.rows))
    fresh = passed & ~counted
    cover = cover_with(stream, window.rows[fresh], everyone[fresh], settings)
    return replace(
        stream, cover=cover, admission=replace(after, counted=(passed | counted)[-LATEST:])
    )
