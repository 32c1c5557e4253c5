"""Tell new ground from noise in a robust stream."""

from dataclasses import replace

import numpy as np

from lsde.fitting.sample import prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Points
from lsde.numerics.arrays import Array, Rows
from lsde.outliers.screen import CONFIDENT, Screen
from lsde.outliers.verdict import warn_if_many
from lsde.stream.cover import Cover
from lsde.stream.recent import RecentRows
from lsde.stream.state import Stream

_YOUNG = 1.15  # while all rows are recent, they are screened again on growing by this factor


def open_window(
    points: Points, numbers: Array, settings: Settings
) -> tuple[Array, RecentRows, Screen | None]:
    """Screen the first batch. Returns its inliers' places, the recent rows and the screen."""
    sample = prepare_sample(points, settings)
    if sample.scores is not None and settings.contamination is None:
        warn_if_many(sample.scores)
    passed = sample.groups >= 0
    return np.flatnonzero(passed), RecentRows.screened(points.rows, numbers, passed), sample.screen


def admit(stream: Stream, rows: Rows, numbers: Array, scores: Array, settings: Settings) -> Stream:
    """Clear inliers join the cover at once. The others wait to be screened among the recent rows.

    That is due when as many have failed as the last screening rejected, which steady clutter takes
    a whole window to do, and new ground does at once.
    """
    assert stream.recent is not None
    clear, before = scores <= CONFIDENT, stream.recent
    recent = before.push(rows, numbers, clear, int((scores > 1).sum()))
    young = recent.numbers[0] <= stream.cover.rows.min() and recent.has_room
    grown = young and stream.seen > _YOUNG * recent.screened_at
    if not grown and recent.suspects < max(NEIGHBORS, recent.rejections):
        cover = stream.cover.with_rows(rows[clear], numbers[clear], settings)
        return replace(stream, cover=cover, recent=recent)
    window = replace(stream.points, rows=recent.rows)
    sample = prepare_sample(window, settings)
    passed = sample.groups >= 0
    after = RecentRows.screened(recent.rows, recent.numbers, passed)
    if young:  # so that the first verdicts, on few rows, leave no trace
        cover = Cover.of(window.take(np.flatnonzero(passed)), recent.numbers[passed], settings)
        fitted = replace(stream.map, screen=sample.screen)
        return replace(stream, map=fitted, cover=cover, recent=after, solved=0)
    counted = recent.counted & (recent.numbers < numbers[0])
    cover = stream.cover.with_rows(
        recent.rows[passed & ~counted], recent.numbers[passed & ~counted], settings
    )
    return replace(
        stream,
        cover=cover,
        recent=replace(after, counted=(passed | counted)[-len(after.numbers) :]),
    )
