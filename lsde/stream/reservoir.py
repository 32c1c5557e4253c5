"""The rows that a stream without history holds, so that its memory is bounded.

A cloud keeps a fair sample, as rows that lie far apart in many dimensions are its fringe. A curve
or a sheet also keeps evenly spread rows, as a fair sample leaves holes where its density is low.
"""

import numpy as np

from lsde.graph.farthest import nearest_of, thin
from lsde.runtime.arrays import Array
from lsde.stream.sampling import LATEST, fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Stream, measurable
from lsde.stream.store import Store

_CELLS = 3  # evenly spread rows for each anchor; the others witness the edges between anchors
_SPARE = 1.2  # the anchors and the fair sample may differ by this factor
_KEYS = 100_000  # of the user's, that are remembered if no window bounds them


def is_full(stream: Stream, settings: Settings) -> bool:
    """Whether enough rows have come since the store was last thinned to repay doing it again."""
    if settings.keep_history:
        return False
    for_each_anchor = _SPARE if stream.chart.is_a_cloud else 2 + _CELLS
    return stream.store.n_rows > for_each_anchor * settings.anchors + 2 * LATEST


def thinned(stream: Stream, settings: Settings) -> Store:
    """Return the store with the values of only its anchors, its samples and its latest rows."""
    store, numbers = stream.store, stream.store.numbers
    parts = [stream.chart.numbers, fair_sample(numbers, settings.anchors), numbers[-LATEST:]]
    if not stream.chart.is_a_cloud:
        parts.append(_evenly_spread(stream, _CELLS * settings.anchors))
    complete_from = 0  # a window needs every entry, to count them or for their times
    if settings.window is None:
        complete_from = stream.counters.seen - (_KEYS if store.has_given_keys else LATEST)
    return store.holding_only(np.concatenate(parts), complete_from)


def _evenly_spread(stream: Stream, count: int) -> Array:
    """Take the latest row in each of so many cells, which is the last that a window would drop."""
    numbers = stream.store.numbers
    if stream.measuring.robust:  # clutter lies far apart, and would take most of the cells
        numbers = numbers[stream.scores(numbers) <= 1]
    points = measurable(stream.rows_of(numbers), stream.measuring)[0]
    centres = thin(points, count)
    latest = np.zeros(len(centres), int)
    np.maximum.at(latest, nearest_of(points, centres)[0], numbers)
    return latest
