"""Distinct points with their nearest neighbours: what the first stage hands to the others."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from lsde.data.blocks import take_rows
from lsde.data.points import Points
from lsde.graph.geometry import Geometry
from lsde.neighbors.duplicates import Distinct, merge_duplicates
from lsde.neighbors.hubs import find_hubs
from lsde.neighbors.lists import LAYOUT_NEIGHBORS, NEIGHBORS, Neighbors
from lsde.neighbors.search import Search, refuse_long_lists
from lsde.runtime.arrays import Array, dense, read_only
from lsde.sample.source import Source, Status

# The rows that are compared to tell whether two inputs are the same. More would catch smaller
# differences, but may each read another block of a Dask input.
_COMPARED_ROWS = 16


class Origins(NamedTuple):
    """The input rows that a sample was made from, and the point that each of them became."""

    rows: Array  # input row numbers
    points: Array  # positions in the sample, which copies share, or -1 for a row that was left out

    @classmethod
    def empty(cls) -> "Origins":
        return cls(np.zeros(0, np.intp), np.zeros(0, np.intp))

    def renumber(self, kept: Array, n_points: int) -> "Origins":
        """Return the origins once a sample of ``n_points`` is cut to the positions ``kept``."""
        new_position = np.full(n_points + 1, -1)  # the extra last entry maps -1 to -1
        new_position[kept] = np.arange(len(kept))
        return Origins(self.rows, new_position[self.points])


@dataclass(frozen=True, eq=False, repr=False)
class Neighborhoods:
    """The rows that shape a map, each with its nearest neighbours among the others.

    Attributes
    ----------
    rows : ndarray of shape (n,)
        The input row numbers. Copies, outliers and hubs (rows that are near to all others) are left
        out, and a large sheet gives only a sample.
    indices, distances : ndarray of shape (n, k)
        Each row's neighbours, nearest first, as positions in ``rows``, and the distances to them.
    geometry : Geometry
        The kind of data. Its ``value`` is "surface", "cloud" or "graph".
    """

    points: Points
    rows: Array
    near: Neighbors
    geometry: Geometry
    search: Search
    source: Source | None = None  # a tile and the rows of a stream's layout have none
    sampled: bool = False  # whether usable rows of the input were left out
    origins: Origins = field(default_factory=Origins.empty)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", read_only(self.rows))

    def __repr__(self) -> str:
        return f"<Neighborhoods of {len(self.rows):,} rows of a {self.geometry.value}>"

    @property
    def indices(self) -> Array:
        return read_only(self.near.indices)

    @property
    def distances(self) -> Array:
        return read_only(self.near.distances)

    @property
    def n_samples(self) -> int:
        """The number of rows in the whole input."""
        assert self.source is not None
        return len(self.source.status)

    @property
    def has_tiles(self) -> bool:
        """Whether a layout of these rows is followed by tiles that lay out the other rows."""
        return self.sampled and self.source is not None and self.source.tiled

    def nearest(self, k: int | None = None) -> Neighbors:
        """Return each point's k nearest, or ``NEIGHBORS``. Longer lists take a new search."""
        k = k or NEIGHBORS
        n_listed = self.near.indices.shape[1]
        lists_all_others = n_listed + 1 >= len(self.rows)
        if k <= n_listed or lists_all_others:
            return self.near.first(k)
        refuse_long_lists(len(self.rows), k)
        return self.search.neighbors(self.points, k)

    def is_of_the_same_input(self, other: "Neighborhoods") -> bool:
        """Tell whether two samples are of one input, by its shape, its metric and a few rows."""
        ours = self.source
        theirs = other.source
        if ours is theirs:
            return True
        if ours is None or theirs is None:
            return False
        if (ours.X.shape, ours.metric) != (theirs.X.shape, theirs.metric):
            return False
        compared = self.search.sample(ours.X.shape[0], _COMPARED_ROWS)
        our_rows = dense(take_rows(ours.X, compared, self.search.workers))
        their_rows = dense(take_rows(theirs.X, compared, self.search.workers))
        return np.array_equal(our_rows, their_rows, equal_nan=True)

    def take(self, kept: Array) -> Self:
        """Keep the points at these ascending positions, with their nearest among each other.

        ``origins`` is not renumbered.
        """
        points = self.points.take(kept)
        near = self.search.exactly().among(points, self.near, kept, self.near.indices.shape[1])
        return replace(self, points=points, rows=self.rows[kept], near=near)

    def without(self, rows: Array) -> Self:
        """Return a copy in which these input rows, and their copies, are set aside as outliers."""
        kept = np.flatnonzero(~np.isin(self.rows, rows))
        origins = self.origins.renumber(kept, len(self.rows))
        source = self.source
        if source is not None:
            lost_its_point = (self.origins.points >= 0) & (origins.points < 0)
            status = source.status.copy()
            status[np.append(rows, origins.rows[lost_its_point])] = Status.OUTLIER
            source = replace(source, status=status)
        return replace(self.take(kept), source=source, origins=origins)


def list_length(n_neighbors: int | None) -> int:
    """Return how many neighbours to search for, so that no later stage needs another search."""
    return max(LAYOUT_NEIGHBORS, n_neighbors or 0)


def neighborhoods_of(
    points: Points, numbers: Array, search: Search, k: int, geometry: Geometry | None = None
) -> Neighborhoods:
    """Merge the copies among the points, leave out the hubs, and find the k nearest of the rest.

    ``numbers`` holds each point's row number. The geometry is measured unless it is given.
    """
    distinct = merge_duplicates(points, k, search)
    all_positions = np.arange(len(distinct.points))
    return neighborhoods_of_distinct(distinct, all_positions, numbers, search, k, geometry)


def neighborhoods_of_distinct(
    distinct: Distinct,
    kept: Array,
    numbers: Array,
    search: Search,
    k: int,
    geometry: Geometry | None = None,
) -> Neighborhoods:
    """Return the neighbourhoods of the distinct points at the positions ``kept``, without hubs.

    ``numbers`` holds the row number of each point from before the copies were merged. If any point
    is left out, the others are searched again, unless their lists have neighbours to spare.
    """
    points, near, firsts, groups = distinct
    origins = Origins(numbers, groups)
    if points.complete:  # in a given graph, a hub is taken to be intended
        kept = kept[~np.isin(kept, find_hubs(near, len(points)))]
    if len(kept) < len(points):
        origins = origins.renumber(kept, len(points))
        firsts = firsts[kept]
        points = points.take_most(kept)
        if near.indices.shape[1] > k:
            near = search.among(points, near, kept, k)
        else:
            near = search.neighbors(points, k)
    if geometry is None:
        geometry = Geometry.of(points, near)
    return Neighborhoods(points, numbers[firsts], near.first(k), geometry, search, origins=origins)
