"""Measure ``drift_``: the RMS distance by which one change to a stream moved its rows."""

from dataclasses import replace

import numpy as np

from lsde.runtime.arrays import Array
from lsde.stream.erasure import round_to_three_digits
from lsde.stream.sampling import fair_sample
from lsde.stream.state import Stream

# The size of the sample that stands for the rows whose coordinates are not stored. Each of its rows
# must be placed on both maps, so a larger one is more accurate but slows every refit.
_PROBE_ROWS = 200


def record_drift(stream: Stream, before: Stream) -> Stream:
    """Return ``stream`` with the RMS distance that its kept rows have moved since ``before``.

    The distance is that of the rows that both states keep. If those are under half of the earlier
    rows, as when every row is corrected, a sample of the present rows stands in for them.
    """
    if stream.last_chart is None or before.last_chart is None:
        return replace(stream, drift=0.0)
    if stream.chart.coordinates is before.chart.coordinates:
        return replace(stream, drift=0.0)
    common = np.intersect1d(before.kept, stream.kept, assume_unique=True)
    if len(common) < len(before.kept) / 2:
        mean_square = _mean_squared_move_of_sample(stream, before)
    else:
        mean_square = _mean_squared_move(stream, before, common)
    return replace(stream, drift=round_to_three_digits(np.sqrt(mean_square)))


def _mean_squared_move(stream: Stream, before: Stream, numbers: Array) -> float:
    """Return the mean squared move of the rows with these arrival numbers, which both states hold.

    Rows that are anchors of two layouts are looked up, so all count. The others are sampled.
    """
    is_laid_out = np.zeros(len(numbers), bool)
    if before.chart.laid_out and stream.chart.laid_out:
        was_anchor = np.isin(numbers, before.chart.numbers)
        is_laid_out = was_anchor & np.isin(numbers, stream.chart.numbers)
    laid_out = _sum_of_squared_moves(stream, before, numbers[is_laid_out], len(numbers))
    placed = _sum_of_squared_moves(stream, before, numbers[~is_laid_out], _PROBE_ROWS)
    return (laid_out + placed) / len(numbers)


def _sum_of_squared_moves(stream: Stream, before: Stream, numbers: Array, max_rows: int) -> float:
    """Estimate the sum of these rows' squared moves from at most ``max_rows`` of them."""
    probes = fair_sample(numbers, max_rows)
    if not len(probes):
        return 0.0
    moves = stream.coordinates_of(probes) - before.coordinates_of(probes)
    return np.square(moves).sum() * len(numbers) / len(probes)


def _mean_squared_move_of_sample(stream: Stream, before: Stream) -> float:
    """Return the mean squared move of some kept rows, from where the last map would place them."""
    probes = fair_sample(stream.kept, _PROBE_ROWS)
    rows = before.scaled(stream.store.rows_of(probes))
    moves = stream.coordinates_of(probes) - before.map.place(rows)
    return np.square(moves).sum() / len(probes)
