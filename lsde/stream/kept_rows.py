"""Solve over all the rows that a stream keeps."""

from dataclasses import replace

import numpy as np

from lsde import pipeline, stages
from lsde.data.points import Points
from lsde.data.validation import CheckedRows
from lsde.place.fitted_map import FittedMap
from lsde.recipes.kind import recipe_for
from lsde.sample.layout_limit import SAMPLE_ROWS
from lsde.stream.calibration import recalibrated
from lsde.stream.layout_rows import caught_up
from lsde.stream.mapping import graph_of, solve, solved_as
from lsde.stream.refit import by_arrival, cover_of, kept_points
from lsde.stream.settings import Settings
from lsde.stream.state import Stream

_EXACT_EFFORT = 2.5e12


def solve_kept_rows(stream: Stream, settings: Settings) -> Stream:
    """Solve exactly if that fits the budget, and by landmarks otherwise."""
    stream = caught_up(replace(stream, embedding=None, scores=None), settings)
    if not stream.history:
        return _solve_anchors_alone(stream, settings)
    noted, points, numbers = kept_points(stream)
    if not len(numbers):
        return _solve_anchors_alone(stream, settings)
    stream, result = noted, _solved_exactly(points, settings)
    if result is None and stream.lays_out_history:
        return recalibrated(solve(stream, settings), settings)
    result = result or pipeline.fit(points.rows, settings.for_a_fit(exact=False))
    fitted = by_arrival(result, numbers)
    if settings.adds_anchors or len(fitted.rows) <= settings.anchor_cap:
        cover = cover_of(result, points, numbers, stream.cover.radius, settings)
        stream = replace(stream, cover=cover, strays=numbers[:0])
    else:  # max_anchors has no room for the fit's anchors, so the stream keeps its own
        cover = stream.cover.merged_past(1.0, settings)
        stream = replace(stream, cover=cover, strays=np.intersect1d(stream.strays, cover.rows))
        fitted = fitted if fitted.laid_out else _on_anchors(fitted, stream)
    stream = replace(stream, map=replace(stream.map, screen=result.source.screen))
    return recalibrated(solved_as(stream, fitted), settings)


def _on_anchors(fitted: FittedMap, stream: Stream) -> FittedMap:
    """Return a map at true scale that rests on the stream's anchors, placed on this one."""
    anchors = stream.points.take(stream.linked)
    coordinates = fitted.extension.place(anchors.rows)
    extension = replace(fitted.extension, points=anchors, coordinates=coordinates)
    return replace(fitted, extension=extension, rows=stream.cover.rows[stream.linked])


def _solved_exactly(points: Points, settings: Settings) -> stages.Map | None:
    if len(points) > SAMPLE_ROWS:
        return None
    parameters = settings.for_a_fit(exact=True)
    neighbors = pipeline.run(stages.neighbors, parameters, CheckedRows(points.rows))
    graph = pipeline.run(stages.graph, parameters, neighbors)
    skeleton = recipe_for(graph.sample).skeleton(graph, None, settings.solving)
    if skeleton.plan.solver.effort > _EXACT_EFFORT:
        return None
    return pipeline.fit(None, parameters, neighbors, graph)


def _solve_anchors_alone(stream: Stream, settings: Settings) -> Stream:
    graph = graph_of(stream, settings)
    affordable = settings.solving.solver_for(graph.links, _EXACT_EFFORT).effort <= _EXACT_EFFORT
    count = max(2, graph.links.n) if affordable else None
    return recalibrated(solve(stream, settings, graph, count), settings)
