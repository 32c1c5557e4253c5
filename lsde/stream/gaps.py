"""Missing values in a stream. The first rows had few others to fill their gaps from."""

from dataclasses import replace

import numpy as np

from lsde.data.filled import FilledPoints
from lsde.data.imputation import fill_gaps
from lsde.runtime.arrays import Array, Rows, dense, places_in
from lsde.stream.state import Stream


def noting_gaps(stream: Stream, batch: Rows, numbers: Array) -> Stream:
    """Remember what a batch lacks, and forget it of rows that can no longer become anchors."""
    if not stream.points.fills_gaps:
        return stream
    wanted = np.append(stream.cover.rows, stream.latest_numbers)
    kept = stream.gaps[np.isin(stream.gaps[:, 0], wanted) | (stream.gaps[:, 0] >= stream.mapped)]
    return replace(stream, gaps=np.vstack([kept, _places(batch, numbers)]))


def refilled(stream: Stream) -> Stream:
    """Fill the anchors' gaps again from each other, and drop those that turn out to be vague."""
    gaps = stream.gaps[np.isin(stream.gaps[:, 0], stream.cover.rows)]
    if not len(gaps):
        return stream
    rows = stream.points.rows.copy()
    rows[places_in(stream.cover.rows, gaps[:, 0]), gaps[:, 1]] = np.nan
    rows, vague = fill_gaps(rows)
    cover = replace(stream.cover, points=FilledPoints(rows))
    return replace(stream, cover=cover.take(np.flatnonzero(~vague)))


def _places(rows: Rows, numbers: Array) -> Array:
    i, columns = np.nonzero(np.isnan(dense(rows)))
    return np.column_stack([numbers[i], columns])
