"""An exact fit, from the rows to their coordinates."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from lsde import limits
from lsde.exact.planning import plan_exact_solve, refuse_wide_cliques
from lsde.exceptions import ProblemTooLargeError
from lsde.fitting.calibration import novelty_of
from lsde.fitting.plan import Plan
from lsde.fitting.result import FitResult, FittedMap
from lsde.fitting.sample import Sample, gather_points, prepare_sample, with_all_scores
from lsde.fitting.settings import Settings
from lsde.fitting.skeleton import Anchors, Skeleton
from lsde.fitting.unfolding import unfold
from lsde.graph.edges import clique_pairs, connected_graph
from lsde.graph.filled import warn_of_vague_rows
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.points import Metric
from lsde.numerics.arrays import Array, Rows
from lsde.parallel.blocks import take_rows
from lsde.placement.extension import Extension
from lsde.polish.finish import LayoutRows, finish

_PROBE_ROWS = 6000


def fit_exact(X: Rows, metric: Metric, settings: Settings) -> FitResult:
    _refuse_early(X, metric, settings)
    everyone = np.arange(X.shape[0])
    X = take_rows(X, everyone, settings.workers)
    points, given = gather_points(X, everyone, metric, settings)
    warn_of_vague_rows(len(everyone) - len(given))
    sample = prepare_sample(points, settings, given)
    sample, scores = with_all_scores(X, sample, given, settings)
    fitted = map_exactly(sample, settings)
    groups = np.full(len(everyone), -1)
    groups[given] = sample.groups
    embedding, others = fitted.shown[groups], np.flatnonzero(groups < 0)
    if len(others):
        embedding[others] = fitted.place(X[others])
    novelty = novelty_of(sample, settings, held=True)
    return FitResult(fitted, embedding, scores, novelty, _expansion(X, groups, fitted))


def map_exactly(
    sample: Sample, settings: Settings, plan: Plan | None = None, present: FittedMap | None = None
) -> FittedMap:
    """The map of a sample whose every point is in the solve."""
    points, rows, plan = sample.points, sample.rows, plan or plan_exact_solve(sample, settings)
    scope = "inliers" if settings.robust or (sample.groups < 0).any() else "all"
    unfolding = unfold(plan, rows, points).covering(scope)
    graphs = () if plan.solver.name == "flat" else (plan.graph, plan.graph.inner())
    skeleton = Skeleton(unfolding, np.arange(len(rows)), unfolding.coordinates, *graphs)
    laid = partial(LayoutRows, points, rows, sample.nearest)
    polish = settings.polish and len(rows) > NEIGHBORS  # or else all are each other's neighbours
    settings = replace(settings, polish=polish, refine_patches=polish)
    fitted = finish(Anchors(points, rows, plan.graph), skeleton, laid, settings, present)
    return replace(fitted, screen=sample.screen)


def _expansion(X: Rows, groups: Array, fitted: FittedMap) -> sparse.csr_array:
    """Each row in terms of the solved points: a copy of one, or else placed among them.

    The weights go by the kernel's own map, so that the polish cannot change ``kernel()``.
    """
    points, k = fitted.extension.points, fitted.extension.neighbors
    extension = Extension(points, fitted.unfolding.coordinates, neighbors=k)
    solved, others = np.flatnonzero(groups >= 0), np.flatnonzero(groups < 0)
    entries = np.ones(len(solved)), (solved, groups[solved])
    copies = sparse.csr_array(entries, shape=(len(groups), len(extension.points)))
    if not len(others):
        return copies
    spread = sparse.eye_array(len(groups), format="csc")[:, others]
    return sparse.csr_array(copies + spread @ extension.weights(extension.points.adapt(X[others])))


def _refuse_early(X: Rows, metric: Metric, settings: Settings) -> None:
    """The neighbour search alone could take minutes, so first see if a part is already too much."""
    n = X.shape[0]
    if n > limits.EXACT_ROWS:
        raise ProblemTooLargeError(
            f"SDE takes at most {limits.EXACT_ROWS:,} rows, not {n:,}. Use LandmarkSDE."
        )
    if metric != "precomputed" or not sparse.issparse(X):
        refuse_wide_cliques(n, settings)
    if n > 3 * _PROBE_ROWS and metric != "precomputed":
        first = gather_points(X, np.arange(_PROBE_ROWS), metric, settings)[0]
        probe = prepare_sample(first, settings)
        graph = connected_graph(
            probe.points, clique_pairs(probe.neighbors.first(settings.n_neighbors or 4))
        )
        solver, growth = settings.solver_for(graph), (n / _PROBE_ROWS) ** 2
        # On a wide graph, the dense factor of the proof grows with the square of the points.
        operations = solver.operations * solver.iterations
        if not solver.allowed or (
            solver.wide
            and (8.0 * n**2 > limits.MEMORY_BYTES or operations * growth > limits.OPERATIONS)
        ):
            raise ProblemTooLargeError(
                f"Judged by the first {_PROBE_ROWS:,} rows, an exact solve on all {n:,} is "
                f"predicted to need over {8e-9 * n**2:,.1f} GB of memory or "
                f"{operations * growth:.1e} operations, which is past lsde.limits. Use LandmarkSDE."
            )
