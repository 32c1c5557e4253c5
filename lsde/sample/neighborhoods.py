"""Distinct points with their nearest neighbours: what the first stage hands to the others."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lsde.data.blocks import take_rows
from lsde.data.points import Points
from lsde.graph.geometry import Geometry
from lsde.neighbors.duplicates import Distinct, merge_duplicates
from lsde.neighbors.hubs import hubs
from lsde.neighbors.lists import ATTRACTED, NEIGHBORS, Neighbors
from lsde.neighbors.search import Search, refuse_long_lists
from lsde.runtime.arrays import Array, dense, read_only
from lsde.sample.source import Source, Status


@dataclass(frozen=True, eq=False, repr=False)
class Neighborhoods:
    """The rows that shape a map, each with its nearest among the others.

    Attributes
    ----------
    rows : ndarray of shape (n,)
        Their input row numbers. Copies, outliers and hubs are left out, and a large sheet gives
        only a sample.
    indices, distances : ndarray of shape (n, k)
        Each one's neighbours, nearest first, as places in ``rows``.
    geometry : Geometry
        Its ``value`` is "surface", "cloud" or "graph".
    """

    points: Points
    rows: Array
    near: Neighbors
    geometry: Geometry
    search: Search
    source: Source | None = None  # a stream has none
    sampled: bool = False  # whether usable rows were left out
    # The rows that the points were made from, and the point that each became, or -1.
    origins: tuple[Array, Array] = field(default_factory=lambda: (np.zeros(0, np.intp),) * 2)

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
        """Of the input."""
        assert self.source is not None
        return len(self.source.status)

    @property
    def has_tiles(self) -> bool:
        return self.sampled and self.source is not None and self.source.tiled

    def nearest(self, k: int | None = None) -> Neighbors:
        """Each point's k nearest, or the usual number. Longer lists are searched for anew."""
        k, listed = k or NEIGHBORS, self.near.indices.shape[1]
        if k <= listed or listed + 1 >= len(self.rows):
            return self.near.first(k)
        refuse_long_lists(len(self.rows), k)
        return self.search.neighbors(self.points, k)

    def is_of_the_same_input(self, other: "Neighborhoods") -> bool:
        """By its shape, its metric and a few of its rows."""
        ours, theirs = self.source, other.source
        if ours is None or theirs is None or ours is theirs:
            return ours is theirs
        if (ours.X.shape, ours.metric) != (theirs.X.shape, theirs.metric):
            return False
        some = self.search.sample(ours.X.shape[0], 16)
        a, b = (dense(take_rows(source.X, some, self.search.workers)) for source in (ours, theirs))
        return np.array_equal(a, b, equal_nan=True)

    def take(self, kept: Array) -> Self:
        """Keep the points at these ascending places, with their nearest among each other."""
        points = self.points.take(kept)
        near = self.search.exactly().among(points, self.near, kept)
        return replace(self, points=points, rows=self.rows[kept], near=near)

    def without(self, rows: Array) -> Self:
        """Set these input rows aside as outliers, and their copies too."""
        kept, (numbers, groups) = np.flatnonzero(~np.isin(self.rows, rows)), self.origins
        place, source = np.full(len(self.rows) + 1, -1), self.source
        place[kept] = np.arange(len(kept))
        if source is not None:
            source = replace(source, status=source.status.copy())
            source.status[np.append(rows, numbers[place[groups] < groups.clip(max=0)])] = (
                Status.OUTLIER
            )
        origins = numbers, place[groups]
        return replace(self.take(kept), source=source, origins=origins)


def list_length(n_neighbors: int | None) -> int:
    """Enough for every later stage."""
    return max(ATTRACTED, n_neighbors or 0)


def neighborhoods_of(
    points: Points, numbers: Array, search: Search, k: int, geometry: Geometry | None = None
) -> Neighborhoods:
    """Of the distinct ones, apart from hubs. The geometry is measured unless it is known."""
    distinct = merge_duplicates(points, k, search)
    return among_distinct(distinct, np.arange(len(distinct.points)), numbers, search, k, geometry)


def among_distinct(
    distinct: Distinct,
    kept: Array,
    numbers: Array,
    search: Search,
    k: int,
    geometry: Geometry | None = None,
) -> Neighborhoods:
    points, near, firsts, groups = distinct
    if points.complete:  # the hub of a given graph is meant
        kept = kept[~np.isin(kept, hubs(near, len(points)))]
    if len(kept) < len(points):
        place, points = np.full(len(points), -1), points.narrowed(kept)
        place[kept] = np.arange(len(kept))
        near, firsts, groups = search.neighbors(points, k), firsts[kept], place[groups]
    geometry = geometry or Geometry.of(points, near)
    return Neighborhoods(
        points, numbers[firsts], near.first(k), geometry, search, origins=(numbers, groups)
    )
