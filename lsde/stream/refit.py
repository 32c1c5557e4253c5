"""The batch fit of a stream's kept rows, which chooses its own anchors."""

from dataclasses import replace

import numpy as np

from lsde import stages
from lsde.data.points import Points
from lsde.graph.counts import count_rows
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, stack
from lsde.stream.cell_history import CellHistory
from lsde.stream.cover import Cover
from lsde.stream.gaps import noting_gaps
from lsde.stream.settings import Settings
from lsde.stream.state import Stream


def kept_points(stream: Stream) -> tuple[Stream, Points, Array]:
    """Those that are not vague, and their numbers. Any may become an anchor, so gaps are noted."""
    kept, numbers = stack(list(stream.history)), stream.kept_numbers
    rows, vague = stream.points.adapt_together(kept)
    stream = noting_gaps(replace(stream, gaps=stream.gaps[:0]), kept, numbers)
    return stream, replace(stream.points, rows=rows[~vague]), numbers[~vague]


def by_place(fitted: FittedMap, numbers: Array) -> FittedMap | None:
    """A stream's map, numbered as a fit of these rows numbers them."""
    if not len(known := np.flatnonzero(np.isin(fitted.rows, numbers))):
        return None
    fitted = fitted if len(known) == len(fitted.rows) else fitted.take(known)
    return replace(fitted, rows=np.searchsorted(numbers, fitted.rows))


def by_arrival(result: stages.Map, numbers: Array) -> FittedMap:
    """The reverse."""
    solved = result.fitted.solve
    solved = replace(solved, rows=numbers[solved.rows], rejected=numbers[solved.rejected])
    return replace(result.fitted, solve=solved, rows=numbers[result.fitted.rows])


def cover_of(
    result: stages.Map, points: Points, numbers: Array, radius: float, settings: Settings
) -> Cover:
    """The fit's anchors, with all the rows counted in their cells unless all were solved for."""
    rows, counts = numbers[result.fitted.rows], None
    anchors = result.fitted.extension.points.take(np.arange(len(rows)))
    if result.fitted.solve.solution.certificate.scope == "landmarks":
        counts = count_rows(points.rows, result.source.inliers, anchors, np.inf, settings.workers)[
            0
        ]
    np.maximum.at(visited := rows.copy(), anchors.nearest(points.rows, 1)[0][:, 0], numbers)
    return Cover(anchors, rows, CellHistory.of(visited, counts), radius)
