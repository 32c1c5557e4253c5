"""Choose the rows that a stream without history holds, so that its memory is bounded.

It holds the map's anchors, the latest rows and a uniform sample (reservoir sampling). That is all
for a cloud, as rows that lie far apart in many dimensions are its fringe. A curve or a sheet also
keeps evenly spread rows, as a uniform sample leaves holes where its density is low.
"""

import numpy as np

from lsde.graph.farthest import even_subset, nearest_chosen
from lsde.runtime.arrays import Array
from lsde.stream.layout_rows import NOVEL_ANCHOR_SHARE
from lsde.stream.sampling import LATEST_ROWS, fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Stream, points_of
from lsde.stream.store import Store

# Evenly spread rows that a curve or a sheet holds for each anchor. The next fit takes its anchors
# from them, and needs the others as witnesses that two anchors are adjacent.
_EVEN_ROWS_PER_ANCHOR = 3

# The latest keys of the user's that are remembered, if no window bounds them. They take memory, but
# a replay of an older key counts as a new row.
_REMEMBERED_KEYS = 100_000


def is_full(stream: Stream, settings: Settings) -> bool:
    """Return whether enough rows have come since the store was thinned to repay doing it again.

    The limit is ``LATEST_ROWS`` above about the most that thinning leaves.
    """
    if settings.keep_history:
        return False
    if stream.chart.is_a_cloud:  # the anchors are the uniform sample, and some novel rows
        rows_per_anchor = 1 + NOVEL_ANCHOR_SHARE
    else:  # an anchor, a row of the uniform sample, and the evenly spread rows
        rows_per_anchor = 2 + _EVEN_ROWS_PER_ANCHOR
    return stream.store.n_rows > rows_per_anchor * settings.max_anchors + 2 * LATEST_ROWS


def thin_store(stream: Stream, settings: Settings) -> Store:
    """Return the store with the values of only its anchors, its samples and its latest rows."""
    store = stream.store
    staying = [
        stream.chart.numbers,
        fair_sample(store.numbers, settings.max_anchors),
        store.numbers[-LATEST_ROWS:],
    ]
    if not stream.chart.is_a_cloud:
        staying.append(_evenly_spread_rows(stream, _EVEN_ROWS_PER_ANCHOR * settings.max_anchors))
    if settings.window is None:
        n_entries = _REMEMBERED_KEYS if store.has_given_keys else LATEST_ROWS
        complete_from = stream.counters.seen - n_entries
    else:  # a window needs every entry, to count them or for their times
        complete_from = 0
    return store.keep_values(np.concatenate(staying), complete_from)


def _evenly_spread_rows(stream: Stream, count: int) -> Array:
    """Return the arrival numbers of ``count`` stored rows that cover the data evenly.

    Farthest-point sampling gives the centres of so many Voronoi cells. The latest row in each cell
    is taken, as it is the last that a window would drop.
    """
    numbers = stream.store.numbers
    if stream.stored_settings.robust:  # outliers lie far apart, and would take most of the cells
        numbers = numbers[stream.scores(numbers) <= 1]
    points, _ = points_of(stream.rows_of(numbers), stream.stored_settings)
    centres = even_subset(points, count)
    cell_of_row = nearest_chosen(points, centres)[0]
    latest_in_cell = np.zeros(len(centres), int)
    np.maximum.at(latest_in_cell, cell_of_row, numbers)
    return latest_in_cell
