"""The graph of neighbourhoods that an exact solve unfolds."""

from lsde import limits
from lsde.exact.rods import cloud_rods, net_of, surface_rods
from lsde.exact.slack import with_matching_slack
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.fitting.plan import Plan
from lsde.fitting.sample import Sample
from lsde.fitting.settings import Settings
from lsde.graph.builder import has_many_dimensions
from lsde.graph.edges import clique_pairs, connected_graph, given_graph
from lsde.graph.flat import already_flat
from lsde.graph.neighbors import NEIGHBORS
from lsde.graph.parts import with_parts_tied

_FEW = 4  # neighbours; with no more, all points are tied to each other


def plan_exact_solve(sample: Sample, settings: Settings) -> Plan:
    points, n, k = sample.points, len(sample.points), settings.n_neighbors
    if not points.complete:
        plan = Plan.of(given_graph(points, sample.neighbors, k), k, points, settings)
        return plan if plan.rods == settings.rods else with_matching_slack(plan)
    if k is None and n > _FEW + 1:
        surface = not has_many_dimensions(points, sample.neighbors)
        net = net_of(points, sample.neighbors, surface, settings)
        if settings.keeps_flat_data and (
            flat := already_flat(points, net.graph.nearest(NEIGHBORS), net.members)
        ):
            return Plan.keeping(flat.coordinates, points, settings)
        graph = surface_rods(points, net, settings) if surface else cloud_rods(points, net)
        return Plan.of(with_parts_tied(graph, points), None, points, settings)
    refuse_wide_cliques(n, settings)
    if k is not None and 1 < n <= k:
        warn(f"There are only {n} distinct rows, so n_neighbors was lowered to {n - 1}.")
    k = min(k or _FEW, n - 1)
    graph = connected_graph(points, clique_pairs(sample.neighbors.first(k)))
    return Plan.of(graph, k, points, settings)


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
