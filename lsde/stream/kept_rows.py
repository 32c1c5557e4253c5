"""Solve over all the rows that a stream keeps."""

from dataclasses import replace

import numpy as np

from lsde import pipeline, stages
from lsde.data.points import Points
from lsde.data.validation import CheckedRows
from lsde.graph.counts import count_rows
from lsde.runtime.arrays import stack
from lsde.sample.layout_rows import SAMPLE_ROWS
from lsde.skeleton.choice import choose_skeleton
from lsde.stream.calibration import recalibrated
from lsde.stream.cell_history import CellHistory
from lsde.stream.cover import Cover
from lsde.stream.gaps import noting_gaps
from lsde.stream.layout_rows import caught_up
from lsde.stream.mapping import graph_of, solve, solved_as
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

_EXACT_EFFORT = 2.5e12


def solve_kept_rows(stream: Stream, settings: Settings) -> Stream:
    """Solve exactly if that fits the budget, and by landmarks otherwise."""
    stream = caught_up(replace(stream, embedding=None, scores=None), settings)
    if not stream.history:
        return _solve_anchors_alone(stream, settings)
    kept = stack(list(stream.history))
    arrived, (rows, vague) = stream.kept_numbers, stream.points.adapt_together(kept)
    if vague.all():
        return _solve_anchors_alone(stream, settings)
    stream = noting_gaps(replace(stream, gaps=stream.gaps[:0]), kept, arrived)
    points, numbers = replace(stream.points, rows=rows[~vague]), arrived[~vague]
    result = _solved_exactly(points, settings)
    exact = result is not None
    if not exact and stream.lays_out_history:
        return recalibrated(solve(stream, settings), settings)
    result = result or pipeline.fit(points.rows, settings.parameters)
    fitted, source, counts = result.fitted, result.sample.source, None
    assert source is not None
    anchors = fitted.extension.points.take(np.arange(len(fitted.rows)))
    if not exact:
        counts = count_rows(points.rows, source.inliers, anchors, np.inf, settings.workers)[0]
    solved = fitted.solve
    solved = replace(solved, rows=numbers[solved.rows], rejected=numbers[solved.rejected])
    fitted = replace(fitted, solve=solved, rows=numbers[fitted.rows])
    np.maximum.at(visited := fitted.rows.copy(), anchors.nearest(points.rows, 1)[0][:, 0], numbers)
    cover = Cover(anchors, fitted.rows, CellHistory.of(visited, counts), stream.cover.radius)
    stream = solved_as(replace(stream, map=replace(stream.map, screen=source.screen)), fitted)
    return recalibrated(replace(stream, cover=cover, strays=numbers[:0]), settings)


def _solved_exactly(points: Points, settings: Settings) -> stages.Map | None:
    if len(points) > SAMPLE_ROWS:
        return None
    parameters = settings.for_a_fit(exact=True)
    neighbors = pipeline.run(stages.neighbors, parameters, CheckedRows(points.rows))
    graph = pipeline.run(stages.graph, parameters, neighbors)
    if (
        choose_skeleton(graph, None, "skeleton", settings.solving).plan.solver.effort
        > _EXACT_EFFORT
    ):
        return None
    return pipeline.fit(None, parameters, neighbors, graph)


def _solve_anchors_alone(stream: Stream, settings: Settings) -> Stream:
    graph = graph_of(stream, settings)
    affordable = settings.solving.solver_for(graph.links, _EXACT_EFFORT).effort <= _EXACT_EFFORT
    count = max(2, graph.links.n) if affordable else None
    return recalibrated(solve(stream, settings, graph, count), settings)
