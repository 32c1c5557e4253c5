"""The graph of neighbourhoods that an exact solve unfolds."""

from lsde import limits
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.fitting.candidates import NARROW, Candidates
from lsde.fitting.plan import Plan
from lsde.fitting.sample import Sample
from lsde.fitting.settings import Settings
from lsde.fitting.trials import Judge, affordable, with_best_slack
from lsde.graph.edges import clique_pairs, connected_graph
from lsde.graph.flat import already_flat
from lsde.graph.points import Points


def plan_exact_solve(sample: Sample, settings: Settings) -> Plan:
    points, n, k = sample.points, len(sample.points), settings.n_neighbors
    if not points.complete:
        plan = Plan.of(connected_graph(points, points.known_pairs()), None, points, settings)
        softened = plan.rods != settings.rods and affordable(plan)
        return (with_best_slack(plan) if softened else plan).as_asked(points, settings)
    if k is None and n > NARROW + 1:
        candidates = Candidates(points, sample.neighbors, settings)
        if settings.keeps_flat_data and (
            flat := already_flat(points, candidates.near, candidates.leaders)
        ):
            return Plan.keeping(flat.coordinates, points, settings)
        return _best_measured(points, candidates, settings.for_trials).as_asked(points, settings)
    refuse_wide_cliques(n, settings)
    if k is not None and 1 < n <= k:
        warn(f"There are only {n} distinct rows, so n_neighbors was lowered to {n - 1}.")
    k = min(k or NARROW, n - 1)
    graph = connected_graph(points, clique_pairs(sample.neighbors.first(k)))
    return Plan.of(graph, k, points, settings).as_asked(points, settings)


def _best_measured(points: Points, candidates: Candidates, settings: Settings) -> Plan:
    judge = Judge(candidates.distinct, candidates.near, candidates.leaders)
    limit = limits.TRIAL_OPERATIONS
    plan = judge.best(Plan.of(*found, points, settings, limit) for found in candidates)
    return plan or Plan.of(*candidates.bare(), points, settings)


def refuse_wide_cliques(n: int, settings: Settings) -> None:
    """Refuse a k for which one neighbourhood's solve, or the list of all pairs, passes a limit."""
    k = min(settings.n_neighbors or 0, n - 1)
    pairs = k * (k + 1) / 2
    operations, memory = 25 * pairs**3 / 3, 50 * n * pairs
    if operations > limits.OPERATIONS or memory > limits.MEMORY_BYTES:
        raise ProblemTooLargeError(
            f"n_neighbors={k} on {n:,} points is predicted to need more than {operations:.1e} "
            f"operations and {memory / 1e9:,.1f} GB, which is past lsde.limits. Lower n_neighbors "
            "or use LandmarkSDE."
        )
