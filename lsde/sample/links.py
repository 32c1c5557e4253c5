"""The ways of joining anchors, among which the recipes choose."""

from dataclasses import replace

import numpy as np

from lsde import limits
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.graph.connect import connect, connect_given, connect_neighbors
from lsde.graph.edges import Graph, clique_pairs, with_pairs
from lsde.graph.farthest import spread
from lsde.graph.geometry import JOINING, LINKED, neighbors_among
from lsde.graph.surface import without_shortcuts
from lsde.graph.tangle import is_a_noisy_sheet
from lsde.graph.witness import Witnesses
from lsde.neighbors.lists import NEIGHBORS
from lsde.sample.anchor_graph import SMALL, AnchorGraph
from lsde.sample.anchors import Anchors
from lsde.sample.neighborhoods import Neighborhoods

_FEW = 4  # neighbours; with no more, all points are tied to each other
_CLIQUE = 3  # neighbours that are tied to each other, when every row of a cloud is solved for


def witnessed_links(anchors: Anchors, k: int | None) -> Graph:
    """Join the anchors of a surface as its rows bear out, and each to its k nearest, if given."""
    assert anchors.counts is not None
    near = anchors.nearest(max(NEIGHBORS, k or 0))
    return Witnesses.of(anchors.points, anchors.counts).graph(anchors.points, near, k)


def nearest_links(anchors: Neighborhoods, k: int | None) -> Graph:
    """Join each row of a cloud to its k nearest, or to a few."""
    near = anchors.nearest(max(NEIGHBORS, k or 0))
    return connect_neighbors(anchors.points, near.first(k or JOINING), k or LINKED)


def stored_links(anchors: Neighborhoods, k: int | None) -> Graph:
    """Take the stored distances of a given graph as edges, or those among each row's k nearest."""
    return connect_given(anchors.points, anchors.nearest(max(NEIGHBORS, k or 0)), k)


def rigid_cloud_graph(sample: Neighborhoods) -> AnchorGraph:
    """Join the rows of a cloud for a solve on them all. Near-copies are no anchors."""
    n, first = len(sample.rows), sample.nearest().spread_sample(1)[:1]
    kept = np.sort(spread(sample.points, first, np.arange(n), n))
    anchors = replace(Anchors.of(sample).linking(kept), strays=None)
    near = anchors.nearest(neighbors_among(len(kept), JOINING))
    # The wider lists cross the gaps that few rows leave, and hold a noisy sheet open.
    links = connect_neighbors(anchors.points, near, JOINING)
    if n > SMALL and not is_a_noisy_sheet(anchors.points, links):
        links = connect_neighbors(anchors.points, near, LINKED)
    links = with_pairs(links, anchors.points, clique_pairs(near.first(_CLIQUE)))
    return AnchorGraph(sample, anchors, links, None, every_row=True)


def takes_cliques(sample: Neighborhoods, k: int | None) -> bool:
    """Whether a solve on every row is the original method's: by request, or for so few rows."""
    return k is not None or len(sample.rows) <= _FEW + 1


def clique_graph(sample: Neighborhoods, asked: int | None) -> AnchorGraph:
    """Tie each row to its nearest, and those to each other, as the original method does."""
    refuse_wide_cliques(n := len(sample.rows), asked)
    if asked is not None and 1 < n <= asked:
        warn(
            "few_rows", f"There are only {n} distinct rows, so n_neighbors was lowered to {n - 1}."
        )
    k, near = min(asked or _FEW, n - 1), sample.nearest(max(NEIGHBORS, asked or 0))
    if asked and sample.source and sample.source.screen and sample.source.screen.dimension:
        near = without_shortcuts(sample.points, near)
    links = connect(sample.points, clique_pairs(near.first(k)))
    return AnchorGraph(sample, Anchors.of(sample), links, k, every_row=True)


def refuse_wide_cliques(n: int, n_neighbors: int | None) -> None:
    """Refuse a k for which one neighbourhood's solve, or the list of all pairs, passes a limit."""
    k = min(n_neighbors or 0, n - 1)
    pairs = k * (k + 1) / 2
    operations, memory = 25 * pairs**3 / 3, 50 * n * pairs
    if operations > limits.OPERATIONS or memory > limits.MEMORY_BYTES:
        raise ProblemTooLargeError(
            f"n_neighbors={k} on {n:,} points is predicted to need more than {operations:.1e} "
            f"operations and {memory / 1e9:,.1f} GB, which is past lsde.limits. Lower n_neighbors "
            "or use LandmarkSDE."
        )
