"""Tell new ground from noise in a robust stream."""

from dataclasses import replace

import numpy as np

from lsde.arrays import Array, Rows
from lsde.fitting.sample import Sample, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.neighbors import exact_neighbors
from lsde.graph.points import Points
from lsde.outliers.appeal import THICKER
from lsde.outliers.residuals import measure_block
from lsde.outliers.screen import CONFIDENT, FEW, Screen
from lsde.outliers.verdict import warn_if_many
from lsde.stream.recent import RecentRows
from lsde.stream.state import Stream

_SUPPORT = 6  # neighbours that make company
_TRUSTED_FROM = 500  # anchors; a screen made from fewer admits rows too lightly


def open_window(
    points: Points, numbers: Array, settings: Settings
) -> tuple[Array, RecentRows, Screen | None]:
    """Screen the first batch. Returns its inliers' places, the recent rows and the screen."""
    sample = prepare_sample(points, settings)
    if sample.scores is not None and settings.contamination is None:
        warn_if_many(sample.scores)
    recent = _rejecting(RecentRows.open(points.rows, numbers), points, numbers, sample, settings)
    return np.flatnonzero(sample.groups >= 0), recent, sample.screen


def admit(
    stream: Stream, rows: Rows, numbers: Array, scores: Array, settings: Settings
) -> tuple[Stream, Rows, Array]:
    """The recent rows that the map may learn from, and their numbers.

    Rows on the map's own surface pass, but extend it only if they have company as close as rows
    usually have, or clutter could lead it away step by step. The others wait until several gather,
    and are then screened among the recent rows.
    """
    assert stream.recent is not None
    recent, fitted = stream.recent.push(rows, numbers), stream.map
    stream, batch = replace(stream, recent=recent), np.arange(len(recent.numbers))[-len(numbers) :]
    if len(recent.numbers) <= FEW:
        return stream, rows, numbers
    novel, passing = fitted.distance(rows) > stream.radius, scores <= CONFIDENT
    if not novel.any():
        return stream, rows[passing], numbers[passing]
    window = replace(stream.points, rows=recent.rows)
    some = np.arange(len(window))[:: len(window) // 100 + 1]
    reach = exact_neighbors(window, some, _SUPPORT).reach()
    usual = np.median(reach[reach > 0]) if reach.any() else np.inf  # copies show no spacing
    lonely = np.zeros(len(numbers), bool)
    lonely[novel] = exact_neighbors(window, batch[novel], _SUPPORT).reach() > 2 * usual
    admitted = batch[passing & ~lonely]
    suspects = novel & (scores > 1)
    if (doubtful := suspects & lonely).any():  # clutter is both sparse and rough
        suspects[doubtful] = _lie_flat(window, batch[doubtful], some, stream)
    if _have_gathered(window, batch[suspects], stream):
        inliers = np.flatnonzero(prepare_sample(window, settings).groups >= 0)
        admitted = np.union1d(
            admitted, inliers[fitted.distance(window.rows[inliers]) > stream.radius]
        )
    return stream, recent.rows[admitted], recent.numbers[admitted]


def _lie_flat(window: Points, doubtful: Array, ordinary: Array, stream: Stream) -> Array:
    """Which ``doubtful`` rows have a neighbourhood about as thin as the ``ordinary`` ones do."""
    assert stream.map.screen is not None
    task = window, stream.map.screen.dimension
    own, others = (
        measure_block(task, window.rows[some]).thickness() for some in (doubtful, ordinary)
    )
    return own <= THICKER * np.median(others)


def _have_gathered(window: Points, suspects: Array, stream: Stream) -> bool:
    """Whether some of these suspects lie among other rows that the map does not explain."""
    if not len(suspects):
        return False
    near = exact_neighbors(window, suspects, _SUPPORT)
    company = np.unique(near.indices)
    unexplained = np.isin(near.indices, company[stream.map.score(window.rows[company]) > 1])
    return bool((unexplained.sum(axis=1) >= _SUPPORT - 1).sum() >= 2)


def screened_again(stream: Stream, settings: Settings) -> Stream:
    """While the map is young, judge its anchors among themselves each time that they have grown."""
    count = len(stream.points)
    young = count - stream.pending < _TRUSTED_FROM and not stream.memory.witnessed
    if stream.recent is None or not stream.solves or not young:
        return stream
    sample = prepare_sample(stream.points, replace(settings, contamination=None))
    recent = _rejecting(stream.recent, stream.points, stream.map.rows, sample, settings)
    stream = stream.keeping(np.flatnonzero(sample.groups >= 0))
    return replace(stream, recent=recent, map=replace(stream.map, screen=sample.screen))


def _rejecting(
    recent: RecentRows, points: Points, numbers: Array, sample: Sample, settings: Settings
) -> RecentRows:
    """Note the rows that the screening of ``sample`` rejected, although their scores would pass."""
    out = np.flatnonzero(sample.groups < 0)
    if sample.screen is None or settings.contamination is not None or not len(out):
        return recent
    if not len(out := out[sample.screen.score(points.rows[out]) <= 1]):
        return recent
    return recent.rejecting(numbers[out], sample.points.nearest(points.rows[out], 1)[1][:, 0])
