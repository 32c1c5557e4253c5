"""What ``stages.graph`` returns: the anchors, and the edges among them.

An *anchor* is a row that the graph joins. It stands for its *cell*, the rows that are nearer to it
than to any other anchor. The *landmarks* are the anchors that go into the solve, and its *rods* are
the edges whose lengths it tries to keep. A *sheet* is a surface that can lie flat, and a *cloud* is
data whose neighbourhoods have over three dimensions.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lsde import limits
from lsde.data.points import AveragedPoints, Points
from lsde.graph import mds_stress
from lsde.graph.cells import cell_graph
from lsde.graph.connect import connect
from lsde.graph.counts import CellCounts
from lsde.graph.edges import Graph, unique_edges
from lsde.graph.peaks import density_peaks
from lsde.graph.sheet_checks import neighborhood_growth
from lsde.graph.tangents import typical_dimension
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array, positions_in, read_only
from lsde.sample.neighborhoods import Neighborhoods
from lsde.sample.source import Status

# The cells of the coarse graph that shows a cloud's overall shape. They must be few enough for all
# their paths to be compared, and wide enough for noise to average out.
OVERVIEW_CELLS = 200
# With no more distinct rows than this, landmarks save nothing, and every row goes into the solve.
SMALL_FIT_ROWS = 500
# The fewest anchors for each landmark that was asked for, whatever ``max_anchors`` is.
ANCHORS_PER_LANDMARK = 4

# A graph's *growth* is the number of points within two steps of a typical one, over the number
# within one step. This is the most on a sheet, where twice the radius has four times the area.
_SHEET_GROWTH = 4
# The most growth in a solid. A given graph that has more gets the landmarks of a cloud.
_SOLID_GROWTH = 5


@dataclass(frozen=True, eq=False, repr=False)
class Anchors(Neighborhoods):
    """The anchors with their nearest among each other, and what their cells hold."""

    counts: CellCounts | None = None  # how the rows fall into the cells; only a surface has them
    # The anchors that lie too far off to be linked, as points and their input row numbers.
    strays: tuple[Points, Array] | None = None

    @classmethod
    def of(cls, sample: Neighborhoods) -> "Anchors":
        """Take every point of the sample as an anchor."""
        if isinstance(sample, Anchors):
            return sample
        return cls(*(getattr(sample, field.name) for field in fields(sample)))

    def take(self, kept: Array) -> Self:
        """Keep the anchors at these ascending positions, and the counts of their cells."""
        counts = None if self.counts is None else self.counts.take(kept)
        return replace(super().take(kept), counts=counts)

    def split_off_strays(self, kept: Array) -> Self:
        """Keep the anchors at these ascending positions, and make strays of the others."""
        others = np.delete(np.arange(len(self.rows)), kept)
        if not len(others):
            return self
        return replace(self.take(kept), strays=(self.points.take(others), self.rows[others]))

    def with_strays(self) -> tuple[Points, Array]:
        """Return the points and their row numbers, followed by those of any strays."""
        if self.strays is None:
            return self.points, self.rows
        stray_points, stray_rows = self.strays
        return self.points.join(stray_points), np.append(self.rows, stray_rows)


@dataclass(frozen=True, eq=False, repr=False)
class AnchorGraph:
    """The graph of adjacent rows. On a large sheet it joins evenly spread *anchors*, not all rows.

    Attributes
    ----------
    rows : ndarray of shape (n,)
        The anchors' input row numbers.
    edges : ndarray of shape (m, 2)
        The edges, as pairs of input row numbers.
    distances : ndarray of shape (m,)
        The length of each edge.
    is_averaged : bool
        Whether the distances are those between the rows once their noise was averaged out.
    """

    sample: Neighborhoods  # the rows that the anchors were chosen for
    anchors: Anchors
    links: Graph  # the edges, between positions in ``anchors``
    k: int | None  # the neighbours of each anchor, if an integer ``n_neighbors`` made the edges
    every_row: bool  # whether all the sample goes into the solve, rather than landmarks
    edited: bool = False  # whether the user chose the edges; then every rod must run along them
    # The sample as it was first drawn, if rows have since been averaged or set aside.
    first_sample: Neighborhoods | None = None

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
        """The sample with its rows as they were measured, not averaged. A map is judged by it."""
        drawn = self.first_sample
        if drawn is None or not self.is_averaged:
            return self.sample
        source = self.sample.source
        if source is None:
            set_aside = np.setdiff1d(drawn.rows, self.sample.rows)
        else:
            set_aside = drawn.rows[source.status[drawn.rows] == Status.OUTLIER]
        return drawn.without(set_aside) if len(set_aside) else drawn

    @cached_property
    def is_two_dimensional(self) -> bool:
        """Whether the anchors that are close along the edges mostly lie in a plane."""
        points = self.anchors.points
        near = self.links.two_steps(points).nearest(NEIGHBORS)
        return typical_dimension(points, near) == 2

    @cached_property
    def _growth(self) -> float:
        return neighborhood_growth(self.links)

    @property
    def grows_like_a_sheet(self) -> bool:
        """Whether the graph's neighbourhoods grow no faster with their radius than areas do."""
        return self._growth <= _SHEET_GROWTH

    @property
    def grows_fast(self) -> bool:
        """Whether the graph's neighbourhoods grow faster than a solid's, as a cloud's do."""
        return self._growth > _SOLID_GROWTH

    @cached_property
    def peaks(self) -> Array:
        """The positions of all the anchors, with the clearest peaks of density first."""
        return density_peaks(self.links, self.anchors.near)

    @cached_property
    def overview(self) -> Graph:
        """The graph of the cells around the first ``peaks``, which shows a cloud from afar."""
        return cell_graph(self.anchors.points, self.links, self.peaks[:OVERVIEW_CELLS])

    @cached_property
    def has_many_dimensions(self) -> bool:
        """Whether the paths across a cloud need more dimensions than a solid has."""
        return mds_stress.has_many_dimensions(self.overview)

    @property
    def may_be_a_sheet(self) -> bool:
        """Whether a cloud may be a noisy sheet, which the solve could unfold at true scale."""
        return self.grows_like_a_sheet and not self.has_many_dimensions

    @property
    def scope(self) -> str:
        """The rows that the solve's certificate is about: "all", "inliers" or "landmarks"."""
        source = self.sample.source
        if not self.every_row or source is None:
            return "landmarks"
        if source.screen is None and (source.status == Status.INLIER).all():
            return "all"
        return "inliers"

    def with_edges(self, edges: ArrayLike) -> "AnchorGraph":
        """Return a graph of the same anchors with these edges, as pairs of input row numbers.

        If the edges leave separate parts, those are joined where they are closest.
        """
        edges = np.asarray(edges)
        if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
            raise ValueError(
                f"edges must be pairs of row numbers, not {edges.dtype} of shape {edges.shape}. "
                "Select from this graph's edges, or stack more pairs on them."
            )
        unknown = np.setdiff1d(edges, self.rows)
        if len(unknown):
            raise ValueError(f"Row {unknown[0]} is no anchor. Join only rows that are in .rows.")
        pairs = unique_edges(len(self.rows), positions_in(self.rows, edges))
        if np.isinf(self.anchors.points.between(*pairs.T)).any():
            raise ValueError(
                "X stores no distance for some of these edges. Pass only stored pairs."
            )
        return replace(self, links=connect(self.anchors.points, pairs), edited=True)


def anchor_cap(max_anchors: int | None, n_landmarks: int | None) -> int:
    """Return the most anchors that a fit may have. None stands for a parameter that is "auto"."""
    return max(max_anchors or limits.ANCHORS, ANCHORS_PER_LANDMARK * (n_landmarks or 0))


def refuse_a_capped_graph(n: int, max_anchors: int | None, n_landmarks: int | None) -> None:
    """Refuse a ``max_anchors`` that is too low for a given graph of n rows.

    A sample of a given graph would have hardly any edges, so all its rows must be anchors.
    """
    if max_anchors and n > anchor_cap(max_anchors, n_landmarks):
        raise ValueError(
            f"max_anchors={max_anchors} cannot be kept to, as the map of a given graph rests on "
            f"all its {n:,} rows. Leave max_anchors 'auto', or pass the rows without a graph."
        )
