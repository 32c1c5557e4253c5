"""Solve over all the rows that a stream keeps."""

from dataclasses import replace

import numpy as np

from lsde.arrays import stack
from lsde.exact import map_exactly
from lsde.fitting.calibration import GROSS
from lsde.fitting.neighborhoods import plan_exact_solve
from lsde.fitting.plan import Plan
from lsde.fitting.result import FittedMap
from lsde.fitting.sample import SAMPLE_ROWS, prepare_sample
from lsde.fitting.settings import Settings
from lsde.graph.points import Metric, Points
from lsde.landmarks.census import take_census
from lsde.landmarks.fit import fit_landmarks
from lsde.stream.calibration import calibrated_on, recalibrated
from lsde.stream.gaps import noting_gaps, with_gaps_filled
from lsde.stream.linking import link_anchors
from lsde.stream.memory import Memory
from lsde.stream.settling import aligned, solve_anchors, with_map
from lsde.stream.state import Stream

_EXACT_EFFORT = 2.5e12


def solve_kept_rows(stream: Stream, metric: Metric, settings: Settings) -> Stream:
    """Solve exactly if that fits the budget, and by landmarks otherwise."""
    stream = replace(with_gaps_filled(stream), added=0, torn=False, solves=stream.solves + 1)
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
    if fitted is None:
        result = fit_landmarks(points.rows, metric, settings)
        plain = result.map.extension.take(np.arange(len(result.map.rows)))  # a stream adds to them
        fitted = replace(result.map, extension=plain)
        counted = None if result.scores is None else result.scores <= 1
        memory = take_census(
            points.rows, counted, fitted.extension.points, np.inf, settings.workers
        )[0]
    unfolding = replace(fitted.unfolding, rows=numbers[fitted.unfolding.rows])
    fitted = replace(fitted, unfolding=unfolding, rows=numbers[fitted.rows])
    _, common, earlier = np.intersect1d(fitted.rows, stream.map.rows, return_indices=True)
    fitted, drift = aligned(fitted, common, stream.map.shown[earlier])
    visited = fitted.rows.copy()
    np.maximum.at(visited, fitted.extension.points.nearest(points.rows, 1)[0][:, 0], numbers)
    settled = np.ones(len(visited), bool)
    stream = replace(
        stream,
        map=fitted,
        memory=Memory.of(visited, memory),
        novelty=None,
        settled=settled,
        pending=0,
        drift=drift,
    )
    if settings.robust:
        usual = np.flatnonzero(fitted.score(points.rows) < GROSS)
        points, numbers = points.take(usual), numbers[usual]
    return calibrated_on(recalibrated(stream, settings), points, numbers)


def _solved_exactly(points: Points, settings: Settings) -> FittedMap | None:
    if len(points) > SAMPLE_ROWS:
        return None
    sample = prepare_sample(points, settings)
    plan = plan_exact_solve(sample, settings)
    return map_exactly(sample, settings, plan) if plan.solver.effort <= _EXACT_EFFORT else None


def _solve_anchors_alone(stream: Stream, settings: Settings) -> Stream:
    links = link_anchors(stream, settings)
    old, graph = stream.map.take(links.linked), links.graph
    plan = Plan.of(graph, settings.n_neighbors, old.extension.points, settings, _EXACT_EFFORT)
    if plan.solver.effort <= _EXACT_EFFORT:
        settings = replace(settings, n_landmarks=graph.n)
    solved = solve_anchors(old, links, stream.memory.witnessed, settings)
    return recalibrated(with_map(stream, solved, links.linked), settings, links.closest)
