"""Missing values in a stream. The first rows had few others to fill their gaps from."""

from dataclasses import replace

import numpy as np

from lsde.graph.filled import FilledPoints
from lsde.graph.imputation import fill_gaps
from lsde.graph.incomplete import IncompletePoints
from lsde.numerics.arrays import Array, Rows, dense
from lsde.stream.state import Stream


def noting_gaps(stream: Stream, batch: Rows, first: int) -> Stream:
    """Remember what a batch lacks, and forget it of rows that can no longer become anchors."""
    if not stream.points.fills_gaps:
        return stream
    wanted = np.append(stream.cover.rows, stream.latest_numbers)
    kept = stream.gaps[np.isin(stream.gaps[:, 0], wanted) | (stream.gaps[:, 0] >= stream.mapped)]
    return replace(
        stream, gaps=np.vstack([kept, _places(batch, first + np.arange(batch.shape[0]))])
    )


def refilled(stream: Stream) -> Stream:
    """Fill the anchors' gaps again from each other, and drop those that turn out to be vague."""
    gaps = stream.gaps[np.isin(stream.gaps[:, 0], stream.cover.rows)]
    if not len(gaps):
        return stream
    rows, order = stream.points.rows.copy(), np.argsort(stream.cover.rows)
    rows[order[np.searchsorted(stream.cover.rows, gaps[:, 0], sorter=order)], gaps[:, 1]] = np.nan
    return _filled(stream, rows)


def with_gaps_filled(stream: Stream) -> Stream:
    """A stream saved by 0.2 has anchors with gaps, and goes on as one begun now."""
    if not isinstance(stream.points, IncompletePoints):
        return stream
    gaps = _places(stream.points.rows, stream.cover.rows)
    stream = _filled(replace(stream, gaps=gaps, solved=0), stream.points.rows)
    return replace(stream, latest=tuple(map(stream.points.adapt, stream.latest)))


def _places(rows: Rows, numbers: Array) -> Array:
    i, columns = np.nonzero(np.isnan(dense(rows)))
    return np.column_stack([numbers[i], columns])


def _filled(stream: Stream, rows: Array) -> Stream:
    rows, vague = fill_gaps(rows)
    cover = replace(stream.cover, points=FilledPoints(rows))
    return replace(stream, cover=cover.take(np.flatnonzero(~vague)))
