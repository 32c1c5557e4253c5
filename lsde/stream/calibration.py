"""Keep a stream's outlier screen and novelty test in step with its anchors."""

from dataclasses import replace

import numpy as np

from lsde.fitting.calibration import GROSS
from lsde.fitting.settings import Settings
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Points
from lsde.numerics.arrays import Array, Rows
from lsde.outliers.novelty import Novelty
from lsde.outliers.screen import FEW, Screen
from lsde.outliers.verdict import threshold
from lsde.stream.state import Stream

_POOL, _SMALLEST_POOL = 2000, 200  # rows that novelty is calibrated on
_EACH_BATCH = 100  # of them, at least


def note_strangeness(stream: Stream, rows: Rows, scores: Array | None) -> Stream:
    """Measure some of a batch before it is learned. The pool covers the last third of the rows."""
    usable = np.arange(rows.shape[0]) if scores is None else np.flatnonzero(scores < GROSS)
    if stream.novelty is None or not len(usable):
        return stream
    count = min(len(usable), _POOL, max(_EACH_BATCH, 3 * _POOL * len(usable) // stream.seen))
    found = stream.novelty.strangeness(rows[usable[np.arange(count) * len(usable) // count]])
    size = max(count, min(_POOL, max(_SMALLEST_POOL, stream.seen // 3)))
    ordinary = np.append(stream.novelty.ordinary, found)[-size:]
    return replace(stream, novelty=replace(stream.novelty, ordinary=ordinary))


def calibrated_on(stream: Stream, rows: Points, numbers: Array) -> Stream:
    """Start the pool from rows that were learned at once. An anchor is measured without itself."""
    assert stream.novelty is not None
    some = np.sort(np.random.default_rng(0).permutation(len(numbers))[:_POOL])
    ordinary, anchors = (
        stream.novelty.strangeness(rows.rows[some]),
        stream.cover.rows[stream.linked],
    )
    _, here, there = np.intersect1d(numbers[some], anchors, return_indices=True)
    ordinary[here] = stream.novelty.ordinary[there]
    return replace(stream, novelty=replace(stream.novelty, ordinary=ordinary))


def recalibrated(stream: Stream, settings: Settings) -> Stream:
    """Measure from the present anchors, strays apart."""
    points, screen = stream.points, stream.map.screen
    points = points.take(stream.linked) if len(stream.strays) else points
    near = settings.exact_search.neighbors(points, NEIGHBORS if stream.novelty is None else 2)
    novelty = Novelty.leaving_each_out(points, near)
    if stream.novelty is not None:
        novelty = replace(novelty, ordinary=stream.novelty.ordinary)
    if screen is not None and stream.recent is not None and len(points) > FEW:
        screen = Screen.calibrate(points, screen.dimension, settings.workers)
        if settings.contamination is not None:
            screen = screen.scaled(
                threshold(screen.score(stream.recent.rows), settings.contamination)
            )
    return replace(stream, novelty=novelty, map=replace(stream.map, screen=screen))
