"""The second stage: choose the anchors, and the edges among them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lsde import limits
from lsde.data.averaged import AveragedPoints
from lsde.data.precomputed import DistanceGraph
from lsde.exceptions import ProblemTooLargeError, warn
from lsde.graph.connect import connect, connect_given, connect_neighbors
from lsde.graph.edges import Graph, clique_pairs, unique_edges, with_pairs
from lsde.graph.geometry import JOINING, LINKED, OVERVIEW, Geometry, neighbors_among
from lsde.graph.spreading import spread
from lsde.graph.support import growth
from lsde.graph.surface import without_shortcuts
from lsde.graph.tangents import typical_dimension
from lsde.graph.tangle import is_a_noisy_sheet
from lsde.graph.witness import Witnesses
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array, places_in, read_only
from lsde.sample.anchors import choose_anchors
from lsde.sample.neighborhoods import Neighborhoods
from lsde.sample.source import Status

_FIRST_ANCHORS = 2500  # at most, for landmarks; more are added only where they are needed
SMALL = 500  # rows; with no more, landmarks save nothing
_SOLID_GROWTH = 5
_FEW = 4  # neighbours; with no more, all points are tied to each other
_CLIQUE = 3  # neighbours that are tied to each other, when every row of a cloud is solved for


@dataclass(frozen=True, eq=False, repr=False)
class AnchorGraph:
    """Which rows are adjacent. On a large sheet these are evenly spread *anchors*, not all rows.

    Attributes
    ----------
    rows : ndarray
        The anchors' input row numbers.
    edges : ndarray of shape (m, 2)
        Input row numbers.
    distances : ndarray of shape (m,)
    is_averaged : bool
        Whether the distances are those between the rows once their noise was averaged out.
    """

    sample: Neighborhoods
    anchors: Neighborhoods
    links: Graph  # among the anchors
    k: int | None  # neighbours of each anchor, if that is how the edges were made
    every_row: bool  # whether all the sample goes into the solve, rather than landmarks
    edited: bool = False  # if so, the solve gets no rod that does not run along the edges
    drawn: Neighborhoods | None = None  # the sample as it was, if rows were averaged or set aside

    def __repr__(self) -> str:
        return f"<AnchorGraph of {self.links.n:,} rows and {len(self.links.edges):,} edges>"

    @property
    def rows(self) -> Array:
        return self.anchors.rows

    @property
    def edges(self) -> Array:
        return self.rows[self.links.edges]

    @property
    def distances(self) -> Array:
        return read_only(self.links.distances)

    @property
    def is_averaged(self) -> bool:
        return isinstance(self.anchors.points, AveragedPoints)

    @cached_property
    def measured_sample(self) -> Neighborhoods:
        """The sample with its rows as they were measured, which a map is judged by."""
        if self.drawn is None or not self.is_averaged:
            return self.sample
        drawn, source = self.drawn, self.sample.source
        if source is None:
            aside = np.setdiff1d(drawn.rows, self.sample.rows)
        else:
            aside = drawn.rows[source.status[drawn.rows] == Status.OUTLIER]
        return drawn.without(aside) if len(aside) else drawn

    @cached_property
    def is_two_dimensional(self) -> bool:
        """Whether the anchors that are close along the edges mostly lie in a plane."""
        points = self.anchors.points
        return typical_dimension(points, self.links.two_steps(points).nearest(NEIGHBORS)) == 2

    @cached_property
    def is_of_a_cloud(self) -> bool:
        """Whether it was given as a graph, whose neighbourhoods grow faster than a solid's."""
        return self.anchors.geometry is Geometry.GRAPH and growth(self.links) > _SOLID_GROWTH

    def with_edges(self, edges: ArrayLike) -> "AnchorGraph":
        """A graph of the same anchors with these edges instead, as pairs of input row numbers.

        If they leave separate parts, those are joined where they are closest.
        """
        edges = np.asarray(edges)
        if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
            raise ValueError(
                f"edges must be pairs of row numbers, not {edges.dtype} of shape {edges.shape}. "
                "Select from this graph's edges, or stack more pairs on them."
            )
        if len(unknown := np.setdiff1d(edges, self.rows)):
            raise ValueError(f"Row {unknown[0]} is no anchor. Join only rows that are in .rows.")
        pairs = unique_edges(len(self.rows), places_in(self.rows, edges))
        if np.isinf(self.anchors.points.between(*pairs.T)).any():
            raise ValueError(
                "X stores no distance for some of these edges. Pass only stored pairs."
            )
        return replace(self, links=connect(self.anchors.points, pairs), edited=True)

    def without_rows(self, rows: Array) -> "AnchorGraph":
        """These anchors become outliers, and the others are linked anew."""
        sample = self.sample.without(rows)
        anchors = sample if self.anchors is self.sample else self.anchors.without(rows)
        drawn = self.drawn or self.sample
        if self.every_row and self.k:
            return replace(for_every_row(sample, self.k), drawn=drawn)
        links = link(anchors, self.k)
        return replace(self, sample=sample, anchors=anchors, links=links, drawn=drawn)

    def without_distances(self, pairs: Array) -> "AnchorGraph":
        """As if a given graph had not stored those of these rows."""
        points = self.anchors.points
        assert isinstance(points, DistanceGraph)
        points = points.without(places_in(self.rows, pairs))
        near = self.anchors.search.neighbors(points, self.anchors.indices.shape[1])
        sample = replace(self.anchors, points=points, near=near)
        return replace(self, sample=sample, anchors=sample, links=link(sample, self.k))


def for_landmarks(
    sample: Neighborhoods, k: int | None, n_landmarks: int | None, max_anchors: int | None
) -> AnchorGraph:
    """A surface is coarsened to anchors. The rows of other data are their own."""
    anchors, cap = sample, anchor_cap(max_anchors, n_landmarks)
    if sample.geometry is Geometry.GRAPH:
        refuse_a_capped_graph(len(sample.rows), max_anchors, n_landmarks)
    elif sample.geometry is Geometry.CLOUD:
        if len((anchors := sample.layout_rows()).rows) > cap and max_anchors:
            raise ValueError("A cloud's rows are its anchors. Pass max_anchors to neighbors too.")
    elif sample.geometry is Geometry.SURFACE and sample.source is not None:
        usual = np.clip(len(sample.source.status) // 2, OVERVIEW, _FIRST_ANCHORS)
        count = int(min(cap, max(usual, 4 * (n_landmarks or 0))))
        remedy = "Raise max_anchors" + ", or embed the data in pieces" * (max_anchors is None)
        anchors = choose_anchors(sample, count, cap, remedy)
    return AnchorGraph(sample, anchors, link(anchors, k), k, every_row=False)


def for_every_row(sample: Neighborhoods, k: int | None) -> AnchorGraph:
    """An integer k gives the cliques of the original method. Otherwise near-copies are no anchors,
    nor is the denser half of a large surface, whose rows witness the edges among the others.
    """
    anchors, points, n = sample, sample.points, len(sample.rows)
    if sample.geometry is Geometry.GRAPH:
        links = link(sample, k)
    elif k is not None or n <= _FEW + 1:
        links, k = _cliques(sample, k)
    elif sample.geometry is Geometry.SURFACE:
        if not sample.streamed:
            remedy = "Give more rows, or embed the data in pieces"
            anchors = choose_anchors(sample, max(OVERVIEW, n // 2), n, remedy)
        links = link(anchors, None)
    else:
        kept = np.sort(spread(points, sample.nearest().spread_sample(1)[:1], np.arange(n), n))
        anchors = replace(sample.linking(kept), strays=None)
        near = anchors.nearest(neighbors_among(len(kept), JOINING))
        # The wider lists cross the gaps that few rows leave, and hold a noisy sheet open.
        links = connect_neighbors(anchors.points, near, JOINING)
        if n > SMALL and not is_a_noisy_sheet(anchors.points, links):
            links = connect_neighbors(anchors.points, near, LINKED)
        links = with_pairs(links, anchors.points, clique_pairs(near.first(_CLIQUE)))
    return AnchorGraph(sample, anchors, links, k, every_row=True)


def link(anchors: Neighborhoods, k: int | None) -> Graph:
    """The edges that suit the geometry. An integer k ties each anchor to that many nearest."""
    points, near = anchors.points, anchors.nearest(max(NEIGHBORS, k or 0))
    if anchors.geometry is Geometry.GRAPH:
        return connect_given(points, near, k)
    if anchors.geometry is Geometry.CLOUD:
        return connect_neighbors(points, near.first(k or JOINING), k or LINKED)
    assert anchors.counts is not None
    return Witnesses.of(points, anchors.counts).graph(points, near, k)


def anchor_cap(max_anchors: int | None, n_landmarks: int | None) -> int:
    return max(max_anchors or limits.ANCHORS, 4 * (n_landmarks or 0))


def refuse_a_capped_graph(n: int, max_anchors: int | None, n_landmarks: int | None) -> None:
    """A sample of a given graph would have hardly any edges, so all its n rows are anchors."""
    if max_anchors and n > anchor_cap(max_anchors, n_landmarks):
        raise ValueError(
            f"max_anchors={max_anchors} cannot be kept to, as the map of a given graph rests on "
            f"all its {n:,} rows. Leave max_anchors 'auto', or pass the rows without a graph."
        )


def _cliques(sample: Neighborhoods, asked: int | None) -> tuple[Graph, int]:
    refuse_wide_cliques(n := len(sample.rows), asked)
    if asked is not None and 1 < n <= asked:
        warn(f"There are only {n} distinct rows, so n_neighbors was lowered to {n - 1}.")
    k, near = min(asked or _FEW, n - 1), sample.nearest(max(NEIGHBORS, asked or 0))
    if asked and sample.source and sample.source.screen and sample.source.screen.dimension:
        near = without_shortcuts(sample.points, near)
    return connect(sample.points, clique_pairs(near.first(k))), k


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
