"""Missing values in a stream. The first rows had few others to fill their gaps from."""

from dataclasses import replace

import numpy as np

from lsde.data.filled import FilledPoints
from lsde.data.imputation import fill_gaps
from lsde.runtime.arrays import Array, Rows, dense, places_in
from lsde.stream import history
from lsde.stream.state import Stream


def noting_gaps(stream: Stream, batch: Rows, numbers: Array) -> Stream:
    """Remember what a batch lacks, and forget it of rows whose filled values are gone."""
    if not stream.points.fills_gaps:
        return stream
    wanted = stream.held_numbers
    kept = stream.gaps[np.isin(stream.gaps[:, 0], wanted) | (stream.gaps[:, 0] >= stream.mapped)]
    return replace(stream, gaps=np.vstack([kept, _places(batch, numbers)]))


def refilled(stream: Stream) -> Stream:
    """Fill the anchors' gaps again from each other, and drop those that turn out to be vague."""
    if not np.isin(stream.gaps[:, 0], stream.cover.rows).any():
        return stream
    rows, vague = fill_gaps(reopened(stream.points.rows, stream.cover.rows, stream.gaps))
    cover = replace(stream.cover, points=FilledPoints(rows))
    return replace(stream, cover=cover.take(np.flatnonzero(~vague)))


def with_all_gaps_refilled(stream: Stream) -> Stream:
    """Fill the gaps of the anchors, the map's rows and the recent rows from those rows alone.

    A filled value is a blend of other rows, some of which may have gone.
    """
    if not stream.points.fills_gaps:
        return stream
    numbers, rows = _with_gaps_open(stream)
    filled = fill_gaps(rows)[0]

    def rows_of(some: Array) -> Array:
        return filled[np.searchsorted(numbers, some)]

    extension = replace(stream.map.extension, points=FilledPoints(rows_of(stream.map.rows)))
    return replace(
        stream,
        map=replace(stream.map, extension=extension),
        cover=replace(stream.cover, points=FilledPoints(rows_of(stream.cover.rows))),
        latest=(rows_of(stream.latest_numbers),) if stream.latest else (),
        visitors=stream.visitors and (rows_of(stream.visitors[1]), stream.visitors[1]),
    )


def _with_gaps_open(stream: Stream) -> tuple[Array, Array]:
    """The ascending numbers of the rows that are held with filled gaps, and those as they came."""
    numbers, firsts = np.unique(stream.held_numbers, return_index=True)
    if stream.history:
        places = np.searchsorted(stream.kept_numbers, numbers)
        return numbers, np.vstack(history.picked(stream.history, places))
    visitors = stream.visitors[:1] if stream.visitors else ()
    rows = np.vstack(
        [stream.points.rows, stream.map.extension.points.rows, *stream.latest, *visitors]
    )[firsts]
    return numbers, reopened(rows, numbers, stream.gaps)


def reopened(rows: Rows, numbers: Array, gaps: Array) -> Rows:
    """Return the rows with these arrival numbers, with NaN again in their recorded ``gaps``."""
    if not len(gaps := gaps[np.isin(gaps[:, 0], numbers)]):
        return rows
    rows = rows.copy()
    rows[places_in(numbers, gaps[:, 0]), gaps[:, 1]] = np.nan
    return rows


def _places(rows: Rows, numbers: Array) -> Array:
    i, columns = np.nonzero(np.isnan(dense(rows)))
    return np.column_stack([numbers[i], columns])
