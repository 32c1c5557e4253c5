"""The ways of joining anchors by edges, among which the recipes choose.

The anchors are the rows that a graph joins. A *cloud* is data whose neighbourhoods have over three
dimensions. The *original method* is that of Weinberger, Sha and Saul (2004), in which each point
and its k nearest form a clique.
"""

from dataclasses import replace

import numpy as np

from lsde import limits
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.graph.connect import connect, connect_given, connect_neighbors
from lsde.graph.edges import Graph, clique_pairs, with_pairs
from lsde.graph.farthest import add_farthest
from lsde.graph.geometry import CLOUD_JOINING_NEIGHBORS, CLOUD_NEIGHBORS, neighbor_count_for
from lsde.graph.mds_stress import is_a_noisy_sheet
from lsde.graph.surface import without_shortcuts
from lsde.graph.witness import Witnesses
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.sample.anchor_graph import SMALL_FIT_ROWS, AnchorGraph, Anchors
from lsde.sample.neighborhoods import Neighborhoods

# If no point has more others than this, all the points are tied to each other.
_COMPLETE_GRAPH_NEIGHBORS = 4
# The nearest neighbours that are also tied to each other, in a solve on every row of a cloud. More
# make the graph more rigid, but the edges grow as their square.
_CLOUD_CLIQUE_NEIGHBORS = 3
# The interior-point iterations in a forecast of a solve's cost. A solve takes 10 to 35.
_FORECAST_ITERATIONS = 25
# The bytes that listing the cliques takes for each pair in each of them.
_BYTES_PER_PAIR = 50


def witnessed_links(anchors: Anchors, k: int | None) -> Graph:
    """Join a surface's anchors where rows lie between them, and to their k nearest, if given."""
    assert anchors.counts is not None
    near = _at_least_k_nearest(anchors, k)
    return Witnesses.of(anchors.points, anchors.counts).graph(anchors.points, near, k)


def nearest_links(anchors: Neighborhoods, k: int | None) -> Graph:
    """Join each row of a cloud to its k nearest.

    Without k, each is joined to its ``CLOUD_NEIGHBORS`` nearest, and the
    ``CLOUD_JOINING_NEIGHBORS`` nearest serve to join separate parts.
    """
    near = _at_least_k_nearest(anchors, k)
    return connect_neighbors(
        anchors.points, near.first(k or CLOUD_JOINING_NEIGHBORS), k or CLOUD_NEIGHBORS
    )


def stored_links(anchors: Neighborhoods, k: int | None) -> Graph:
    """Take the stored distances of a given graph as edges, or those among each row's k nearest."""
    return connect_given(anchors.points, _at_least_k_nearest(anchors, k), k)


def rigid_cloud_graph(sample: Neighborhoods) -> AnchorGraph:
    """Join the rows of a cloud for a solve on them all. Near-copies of a row are not anchors."""
    n = len(sample.rows)
    most_crowded = sample.nearest().sample_by_density(1)[:1]
    # Farthest-point sampling ends when only near-copies are left.
    kept = np.sort(add_farthest(sample.points, most_crowded, np.arange(n), n))
    anchors = replace(Anchors.of(sample).split_off_strays(kept), strays=None)
    near = anchors.nearest(neighbor_count_for(len(kept), CLOUD_JOINING_NEIGHBORS))
    # The longer lists cross the gaps that few rows leave, and hold a noisy sheet open.
    links = connect_neighbors(anchors.points, near, CLOUD_JOINING_NEIGHBORS)
    if n > SMALL_FIT_ROWS and not is_a_noisy_sheet(anchors.points, links):
        links = connect_neighbors(anchors.points, near, CLOUD_NEIGHBORS)
    links = with_pairs(links, anchors.points, clique_pairs(near.first(_CLOUD_CLIQUE_NEIGHBORS)))
    return AnchorGraph(sample, anchors, links, k=None, every_row=True)


def takes_cliques(sample: Neighborhoods, k: int | None) -> bool:
    """Tell whether a solve on every row is by the original method: k is given, or rows are few."""
    return k is not None or len(sample.rows) <= _COMPLETE_GRAPH_NEIGHBORS + 1


def clique_graph(sample: Neighborhoods, asked: int | None) -> AnchorGraph:
    """Tie each row to its ``asked`` nearest, and those to each other, as in the original method."""
    n = len(sample.rows)
    refuse_wide_cliques(n, asked)
    if asked is not None and 1 < n <= asked:
        warn(
            "few_rows", f"There are only {n} distinct rows, so n_neighbors was lowered to {n - 1}."
        )
    k = min(asked or _COMPLETE_GRAPH_NEIGHBORS, n - 1)
    near = _at_least_k_nearest(sample, asked)
    if asked and _was_screened_as_a_sheet(sample):
        near = without_shortcuts(sample.points, near)
    links = connect(sample.points, clique_pairs(near.first(k)))
    return AnchorGraph(sample, Anchors.of(sample), links, k, every_row=True)


def refuse_wide_cliques(n: int, n_neighbors: int | None) -> None:
    """Refuse a k for which solving one clique, or listing the pairs of all n, passes a limit."""
    k = min(n_neighbors or 0, n - 1)
    pairs_per_clique = k * (k + 1) / 2
    # Each iteration takes a Cholesky factorisation with a row for each pair.
    operations = _FORECAST_ITERATIONS * pairs_per_clique**3 / 3
    memory = _BYTES_PER_PAIR * n * pairs_per_clique
    if operations > limits.OPERATIONS or memory > limits.MEMORY_BYTES:
        raise ProblemTooLargeError(
            f"n_neighbors={k} on {n:,} points is predicted to need more than {operations:.1e} "
            f"operations and {memory / 1e9:,.1f} GB, which is past lsde.limits. Lower n_neighbors "
            "or use LandmarkSDE."
        )


def _at_least_k_nearest(sample: Neighborhoods, k: int | None) -> Neighbors:
    """Return each point's ``NEIGHBORS`` nearest, or its k nearest if those are more."""
    return sample.nearest(max(NEIGHBORS, k or 0))


def _was_screened_as_a_sheet(sample: Neighborhoods) -> bool:
    """Tell whether the fit is robust, and its outlier screen found the rows to form a sheet."""
    if sample.source is None or sample.source.screen is None:
        return False
    return sample.source.screen.dimension > 0
