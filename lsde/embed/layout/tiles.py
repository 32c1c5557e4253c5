"""The last level of a layout, for more rows than one process takes. A sample is the level above.

Its map is cut into *tiles* of equal population. Each row goes to the tile of its nearest point in
the sample, and as a guest to those that this point borders on, in the data or on the map. So a
tile finds its rows' neighbours and lays them out alone, and only their places come back.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from lsde.data.blocks import blocks_with
from lsde.data.points import Points
from lsde.embed.layout.descent import in_data_units
from lsde.embed.layout.levels import lay_out_below
from lsde.graph.geometry import Geometry
from lsde.graph.tangents import SOLID
from lsde.neighbors.duplicates import COINCIDENT
from lsde.neighbors.lists import ATTRACTED
from lsde.neighbors.search import Search
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows, narrowed, stack
from lsde.runtime.workers import Workers
from lsde.sample.neighborhoods import Neighborhoods, neighborhoods_of

_IN_THE_DATA, _ON_THE_MAP = 3, 24  # nearest points, whose tiles a point borders on


class _Routes(NamedTuple):
    points: Points  # of the sample
    rows: Array
    coordinates: Array
    tiles: Array  # of each point
    visits: sparse.csr_array  # from each point to its tile, and to those that it borders on
    coincident: float


class _Piece(NamedTuple):
    """Some of a tile's rows."""

    numbers: Array
    rows: Rows
    starts: Array
    own: Array  # the mask of those that are no guests


class _Settings(NamedTuple):
    like: Points
    search: Search
    k: int
    separation: float


def lay_out_tiles(
    fitted: FittedMap, sample: Neighborhoods, k: int | None, separation: float
) -> tuple[FittedMap, Array]:
    """The sample's map with its points in their final places, and the places of all rows.

    Those that are to be placed on that map instead, as outliers and copies of its points, are NaN.
    """
    source, search = sample.source, sample.search
    assert source is not None
    count = -(-len(source.status) // len(sample.origins[0]))
    Y = (fitted.shown / fitted.shown.std()).astype(np.float32)  # which holds any map at this size
    routes, alone = _routes(Y, sample, count), replace(search, workers=Workers(1))
    settings = _Settings(sample.points.take(np.arange(1)), alone, k or ATTRACTED, separation)
    results = search.workers.on_all_cores().regroup(
        (_route, routes, "Routing"),
        blocks_with(source.X, source.inliers),
        (_lay_out_tile, settings, "Tiles"),
        count,
    )
    embedding = np.full((len(source.status), fitted.width), np.nan)
    while results:
        numbers, placed = results.pop()
        embedding[numbers] = placed
    final = np.where(np.isnan(final := embedding[fitted.rows]), Y, final)
    scaled = in_data_units(final, sample.near)
    embedding *= np.linalg.norm(scaled) / np.linalg.norm(final)
    embedding[fitted.rows] = scaled
    return fitted.at(scaled), embedding


def cut(Y: Array, count: int) -> Array:
    """The tile of each point, by splitting along the widest axis again and again."""
    tiles = np.zeros(len(Y), np.intp)
    if count > 1 and len(Y):
        order, first = np.argsort(Y[:, Y.var(axis=0).argmax()], kind="stable"), count // 2
        left, right = np.split(order, [len(Y) * first // count])
        tiles[left], tiles[right] = cut(Y[left], first), first + cut(Y[right], count - first)
    return tiles


def _routes(Y: Array, sample: Neighborhoods, count: int) -> _Routes:
    n, tiles, plane = len(Y), cut(Y, count), Y[:, :SOLID]
    beside = cKDTree(plane, balanced_tree=False).query(plane, min(n, _ON_THE_MAP))[1]
    bordered = tiles[np.column_stack([np.arange(n), beside, sample.indices[:, :_IN_THE_DATA]])]
    starts = np.arange(n + 1) * bordered.shape[1]
    visits = sparse.csr_array((np.ones(bordered.size, bool), bordered.ravel(), starts), (n, count))
    visits.sum_duplicates()
    coincident = COINCIDENT * float(np.median(sample.near.first(4).reach()))
    return _Routes(sample.points, sample.rows, Y, tiles, visits.copy(), coincident)


def _route(routes: _Routes, item: tuple[Rows, tuple[int, Array | None]]) -> dict[int, _Piece]:
    """A row that comes very often is in the sample, so its copies need not crowd a tile."""
    block, (first, inliers) = item
    numbers, rows = first + np.arange(block.shape[0]), routes.points.adapt(block)
    parents, distances = (found[:, 0] for found in routes.points.nearest(rows, 1))
    laid_out = (distances > routes.coincident) | (routes.rows[parents] == numbers)
    kept = np.flatnonzero(laid_out if inliers is None else laid_out & inliers)
    visits, rows, pieces = routes.visits[parents[kept]].tocsc(), narrowed(rows), {}
    for tile, some in enumerate(np.split(kept[visits.indices], visits.indptr[1:-1])):
        if len(some):
            starts, own = routes.coordinates[parents[some]], routes.tiles[parents[some]] == tile
            pieces[tile] = _Piece(numbers[some], rows[some], starts, own)
    return pieces


def _lay_out_tile(settings: _Settings, pieces: list[_Piece]) -> tuple[Array, Array]:
    """The numbers of the tile's own rows, and their places."""
    if not pieces:
        return np.zeros(0, np.intp), np.zeros((0, 1))
    pieces.sort(key=lambda piece: piece.numbers[0])
    numbers, rows, starts, own = (stack(list(part)) for part in zip(*pieces))
    like, search, k, separation = settings
    points = search.indexed(like.of_rows(rows.astype(np.float64), numbers))
    tile = neighborhoods_of(points, np.arange(len(numbers)), search, k, Geometry.CLOUD)
    placed, groups = starts[tile.rows].astype(np.float64), tile.origins[1]
    if len(tile.rows) > k:
        placed = lay_out_below(placed, tile.near, separation)
    own &= groups >= 0  # the others are hubs
    return numbers[own].astype(np.min_scalar_type(numbers[-1])), placed[groups[own]].astype(np.float32)
