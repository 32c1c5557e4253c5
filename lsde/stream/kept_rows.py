"""Solve over all the rows that a stream keeps."""

from dataclasses import replace

import numpy as np

from lsde.exact.fit import map_exactly
from lsde.exact.planning import plan_exact_solve
from lsde.fitting.plan import Plan
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import SAMPLE_ROWS, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.census import take_census
from lsde.graph.points import Metric, Points
from lsde.landmarks.fit import fit_landmarks
from lsde.numerics.arrays import stack
from lsde.stream.calibration import recalibrated
from lsde.stream.cover import Cover
from lsde.stream.gaps import noting_gaps, with_gaps_filled
from lsde.stream.layout_rows import caught_up
from lsde.stream.linking import link_anchors
from lsde.stream.mapping import solve, solved_as
from lsde.stream.memory import Memory
from lsde.stream.state import Stream

_EXACT_EFFORT = 2.5e12


def solve_kept_rows(stream: Stream, metric: Metric, settings: Settings) -> Stream:
    """Solve exactly if that fits the budget, and by landmarks otherwise."""
    stream = caught_up(with_gaps_filled(stream), settings)
    if not stream.history:
        return _solve_anchors_alone(stream, settings)
    kept = stack(list(stream.history))
    first, (rows, vague) = stream.seen - kept.shape[0], stream.points.adapt_together(kept)
    if vague.all():
        return _solve_anchors_alone(stream, settings)
    stream = noting_gaps(replace(stream, gaps=stream.gaps[:0]), kept, first)
    points, numbers = replace(stream.points, rows=rows[~vague]), first + np.flatnonzero(~vague)
    memory = None
    fitted = _solved_exactly(points, settings)
    if fitted is None and stream.lays_out_history:
        return recalibrated(solve(stream, settings), settings)
    if fitted is None:
        result = fit_landmarks(points.rows, metric, settings)
        fitted, counted = result.map, None if result.scores is None else result.scores <= 1
        anchors = fitted.extension.points
        memory = take_census(points.rows, counted, anchors, np.inf, settings.workers)[0]
    unfolding = replace(fitted.unfolding, rows=numbers[fitted.unfolding.rows])
    fitted = replace(fitted, unfolding=unfolding, rows=numbers[fitted.rows])
    anchors, visited = fitted.extension.points.take(np.arange(len(fitted.rows))), fitted.rows.copy()
    np.maximum.at(visited, anchors.nearest(points.rows, 1)[0][:, 0], numbers)
    cover = Cover(anchors, fitted.rows, Memory.of(visited, memory), stream.cover.radius)
    stream = solved_as(replace(stream, map=replace(stream.map, screen=fitted.screen)), fitted)
    stream = replace(stream, cover=cover, novelty=None, strays=numbers[:0])
    return recalibrated(stream, settings)


def _solved_exactly(points: Points, settings: Settings) -> FittedMap | None:
    if len(points) > SAMPLE_ROWS:
        return None
    sample = prepare_sample(points, settings)
    plan = plan_exact_solve(sample, settings)
    return map_exactly(sample, settings, plan) if plan.solver.effort <= _EXACT_EFFORT else None


def _solve_anchors_alone(stream: Stream, settings: Settings) -> Stream:
    links = link_anchors(stream.points, stream.cover.memory, settings)
    plan = Plan.of(links.graph, settings.n_neighbors, links.points, settings, _EXACT_EFFORT)
    if plan.solver.effort <= _EXACT_EFFORT:
        settings = replace(settings, n_landmarks=links.graph.n)
    return recalibrated(solve(stream, settings, links), settings)
