"""What the second stage returns: the anchors, and the edges among them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lsde import limits
from lsde.data.averaged import AveragedPoints
from lsde.graph import tangle
from lsde.graph.cells import cell_graph
from lsde.graph.connect import connect
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.peaks import density_peaks
from lsde.graph.support import growth
from lsde.graph.tangents import typical_dimension
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array, places_in, read_only
from lsde.sample.anchors import Anchors
from lsde.sample.neighborhoods import Neighborhoods
from lsde.sample.source import Status

OVERVIEW_CELLS = 200
SMALL = 500  # rows; with no more, landmarks save nothing
# The most points within two steps, over those within one.
_SHEET_GROWTH, _SOLID_GROWTH = 4, 5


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
    anchors: Anchors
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
    def _growth(self) -> float:
        return growth(self.links)

    @property
    def grows_like_a_sheet(self) -> bool:
        """Whether its neighbourhoods grow no faster than areas do."""
        return self._growth <= _SHEET_GROWTH

    @property
    def grows_fast(self) -> bool:
        """Whether its neighbourhoods grow faster than a solid's, as those of a cloud do."""
        return self._growth > _SOLID_GROWTH

    @cached_property
    def peaks(self) -> Array:
        """The anchors' places, ordered by how much they stand out as peaks of density."""
        return density_peaks(self.links, self.anchors.near)

    @cached_property
    def overview(self) -> Graph:
        """The cells around the first ``peaks``, which show a cloud from afar."""
        return cell_graph(self.anchors.points, self.links, self.peaks[:OVERVIEW_CELLS])

    @cached_property
    def has_many_dimensions(self) -> bool:
        """Whether the paths across a cloud need more dimensions than a solid has."""
        return tangle.has_many_dimensions(self.overview)

    @property
    def may_be_a_sheet(self) -> bool:
        """Whether a cloud may be a noisy sheet, whose solve gives more than an outline."""
        return self.grows_like_a_sheet and not self.has_many_dimensions

    @property
    def scope(self) -> str:
        """The rows that a certificate of its solve is about."""
        if not self.every_row or (source := self.sample.source) is None:
            return "landmarks"
        return "all" if source.screen is None and not source.status.any() else "inliers"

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


def anchor_cap(max_anchors: int | None, n_landmarks: int | None) -> int:
    return max(max_anchors or limits.ANCHORS, 4 * (n_landmarks or 0))


def refuse_a_capped_graph(n: int, max_anchors: int | None, n_landmarks: int | None) -> None:
    """A sample of a given graph would have hardly any edges, so all its n rows are anchors."""
    if max_anchors and n > anchor_cap(max_anchors, n_landmarks):
        raise ValueError(
            f"max_anchors={max_anchors} cannot be kept to, as the map of a given graph rests on "
            f"all its {n:,} rows. Leave max_anchors 'auto', or pass the rows without a graph."
        )
