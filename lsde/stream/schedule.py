"""Decide when a stream's map is refitted, and when its landmarks are solved again.

Each step waits until a share of the rows are new, so its amortised cost for a row is constant.
Until then the new rows are *waiting*: they are placed on the map, but do not shape it.

A step comes early for a *novel region*: a group of waiting rows that lie nearer to each other than
to the map's anchors. Under an unchanging distribution that is rare, since the anchors are the more
numerous.
"""

from typing import NamedTuple

import numpy as np

from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array
from lsde.stream.sampling import fair_sample
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

# The share of a layout's rows that may be waiting. They are only placed, and so keep fewer of their
# neighbours, but a lower share takes more refits.
_MAX_WAITING_SHARE = 0.08

# The share of a surface's rows that are new at its next solve. A lower share takes more solves, and
# a higher one leaves the map behind the data for longer.
_SURFACE_SOLVE_SHARE = 0.4
# That share for a cloud. It can wait longer, as its solve only checks its overall shape.
_CLOUD_SOLVE_SHARE = 0.75

# The budget for early refits, in rows that all refits may have mapped for each row seen. With it, a
# stream that always finds novel regions costs little more than one that never does.
_MAX_WORK_PER_ROW = 18

# The arrivals between a layout's searches for a novel region. Fewer would show one sooner, but slow
# the batches that are otherwise only stored.
_SEARCH_INTERVAL = 50

# A search looks at so many of the latest waiting rows, or at the whole batch if that is larger.
# More would reveal a thinner region, but ordinary rows would more often lie near each other too.
_RECENT_ROWS = 200

# The distances from recent rows to anchors that one search may compute, which bounds its time.
_MAX_DISTANCES = 300_000
# The fewest recent rows that a search tests, however many the anchors, so that it can find a group.
_MIN_TESTED_ROWS = 32

# A row lies in a novel region if so many other recent rows are nearer to it than any anchor, and a
# region has at least so many such rows. With fewer, more of them would arise by chance.
_GROUP_SIZE = 3

# The share of the tested rows that must lie in a novel region for a layout to be refitted early. A
# lower share shows a rare class sooner, and spends more refits on chance.
_MIN_NOVEL_SHARE = 0.05

# The RMS error over all rows that lone far rows may leave in a map at true scale, as a share of the
# map's RMS radius. Mending it takes a whole solve.
_MAX_LONE_ROW_ERROR = 0.02


class Due(NamedTuple):
    """The steps that are due after a batch. A solve implies a refit."""

    refit: bool
    solve: bool
    novel_numbers: Array  # the arrival numbers of some waiting rows in a novel region, if any


def due_after(stream: Stream, n_arrived: int, settings: Settings) -> Due:
    """Decide which steps are due, now that the store has taken in a batch of so many rows."""
    chart = stream.chart
    counters = stream.counters
    population = _population(stream, settings)
    solve_share = _CLOUD_SOLVE_SHARE if chart.is_a_cloud else _SURFACE_SOLVE_SHARE
    needs_solve = counters.seen - counters.seen_at_solve >= solve_share * population

    if not chart.laid_out:
        # A novel region cannot wait, as its rows may be placed on another layer of a sheet.
        novel_numbers = _find_novel_rows(stream, n_arrived, population)
        needs_solve = needs_solve or len(novel_numbers) > 0
        return Due(refit=needs_solve, solve=needs_solve, novel_numbers=novel_numbers)

    n_waiting = counters.seen - counters.seen_at_refit
    needs_refit = needs_solve or n_waiting > _MAX_WAITING_SHARE * population
    ends_an_interval = n_waiting // _SEARCH_INTERVAL > (n_waiting - n_arrived) // _SEARCH_INTERVAL
    novel_numbers = chart.numbers[:0]
    if needs_refit or (ends_an_interval and _can_afford_early_refit(stream)):
        novel_numbers = _find_novel_rows(stream, n_arrived, population)
    needs_refit = needs_refit or len(novel_numbers) > 0
    return Due(refit=needs_refit, solve=needs_solve, novel_numbers=novel_numbers)


def _can_afford_early_refit(stream: Stream) -> bool:
    """Return whether one more refit would leave the stream within its budget of work."""
    work = stream.counters.rows_refitted + len(stream.chart.numbers)
    return work <= _MAX_WORK_PER_ROW * stream.counters.seen


def _population(stream: Stream, settings: Settings) -> int:
    """Count the rows that the map stands for, whether or not their values are held."""
    if settings.keep_history or settings.window is not None:
        return sum(len(block) for block in stream.store.blocks)
    return stream.counters.seen


def _find_novel_rows(stream: Stream, n_arrived: int, population: int) -> Array:
    """Return the arrival numbers of some recent rows that call for an early refit, or of none.

    Those are rows of a novel region or, for a map at true scale, lone rows that lie far from it.
    """
    counters = stream.counters
    first_recent = max(counters.seen_at_refit, counters.seen - max(n_arrived, _RECENT_ROWS))
    recent = stream.store.numbers_from(first_recent)
    if len(recent) <= _GROUP_SIZE:
        return recent[:0]
    tested, to_anchors, to_group = _measure_recent_rows(stream, recent)
    is_novel = (to_group > 0) & (to_group < to_anchors)  # copies of one row are no region

    if stream.chart.laid_out:
        is_a_region = is_novel.sum() >= max(_GROUP_SIZE, _MIN_NOVEL_SHARE * len(tested))
        return tested[is_novel] if is_a_region else tested[:0]

    # Rows that come in order along a sheet are near each other in known regions too.
    is_uncovered = to_anchors > stream.cover_radius()
    is_novel &= is_uncovered
    if is_novel.sum() >= _GROUP_SIZE:
        return tested[is_novel]

    # A lone row may be misplaced by about its distance from the anchors.
    rms_error = np.linalg.norm(to_anchors[is_uncovered]) / np.sqrt(population)
    if rms_error > _MAX_LONE_ROW_ERROR * stream.chart.radius and _can_afford_early_refit(stream):
        return tested[is_uncovered]
    return tested[:0]


def _measure_recent_rows(stream: Stream, recent: Array) -> tuple[Array, Array, Array]:
    """Measure how far a sample of the ``recent`` rows lies from the map, and from the rest of them.

    Return the sample's arrival numbers, each one's distance to its nearest anchor, and each one's
    distance to the farthest of its ``_GROUP_SIZE`` nearest recent rows.
    """
    anchors = stream.points()
    tested = fair_sample(recent, max(_MIN_TESTED_ROWS, _MAX_DISTANCES // len(anchors)))
    compared = np.union1d(tested, fair_sample(recent, _RECENT_ROWS))
    points = anchors.of_rows(anchors.adapt(stream.rows_of(compared)), compared)
    positions = np.searchsorted(compared, tested)
    _, distances = anchors.nearest(points.rows[positions], 1)
    to_group = exact_neighbors(points, positions, _GROUP_SIZE).reach()
    return tested, distances[:, 0], to_group
