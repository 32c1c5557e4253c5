"""One more level of a layout, for more rows than one process takes. A sample is the level above.

Its map is cut into *tiles* of equal population. Each row starts among its nearest points in the
sample, and goes to the tile of that place, and as a guest to any that are close by. So a tile finds
its rows' neighbours and lays them out alone, and only their places come back.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from lsde.data.blocks import blocks_with
from lsde.data.labels import Labels
from lsde.data.points import Points
from lsde.embed.layout.classes import Membership
from lsde.embed.layout.descent import in_data_units
from lsde.embed.layout.levels import lay_out_tile
from lsde.embed.layout.maps import Shaping
from lsde.embed.layout.seams import PLANE
from lsde.graph.geometry import Geometry
from lsde.neighbors.duplicates import COINCIDENT
from lsde.neighbors.lists import ATTRACTED, NEIGHBORS, Neighbors
from lsde.neighbors.search import Search
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows, narrowed, slices, stack
from lsde.runtime.workers import Workers
from lsde.sample.neighborhoods import Neighborhoods, neighborhoods_of

_MARKS, _BORDER = 2000, 28  # in a tile, at most; and the nearest, whose tiles a mark borders on
_QUERIES = 16_384


class _Routes(NamedTuple):
    points: Points  # of the sample
    rows: Array
    coordinates: Array
    coincident: float
    labels: Labels | None
    marks: cKDTree  # on the map. A row goes where the mark nearest to its start does
    tiles: Array  # of each mark
    visits: sparse.csr_array  # from each mark to its tile, and to those that it borders on


class _Piece(NamedTuple):
    """Some of a tile's rows."""

    numbers: Array
    rows: Rows
    starts: Array
    own: Array  # the mask of those that are no guests
    classes: Array


class _Settings(NamedTuple):
    like: Points
    search: Search
    k: int
    separation: float
    label_weight: float


def lay_out_tiles(
    fitted: FittedMap, sample: Neighborhoods, how: Shaping
) -> tuple[FittedMap, Array]:
    """The sample's map with its points in their final places, and the places of all rows.

    Those that are to be placed on that map instead, as outliers and copies of its points, are NaN.
    """
    source, search = sample.source, sample.search
    assert source is not None
    count = -(-len(source.status) // len(sample.origins[0]))
    Y = (fitted.shown / fitted.shown.std()).astype(np.float32)  # which holds any map at this size
    labels, alone = how.labels, replace(search, workers=Workers(1))
    routes = _routes(Y, sample, count, labels and labels.take(sample.rows))
    weight = labels.weight if labels else 0.0
    settings = _Settings(
        sample.points.take(np.arange(1)), alone, how.k or ATTRACTED, how.separation, weight
    )
    results = search.workers.on_all_cores().regroup(
        (_route, routes, "Routing"),
        blocks_with(source.X, source.inliers, labels and labels.classes),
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


def _cut(Y: Array, count: int) -> Array:
    """Labels for so many equal parts, made by splitting along the widest axis again and again."""
    parts = np.zeros(len(Y), np.intp)
    if count > 1 and len(Y):
        order, first = np.argsort(Y[:, Y.var(axis=0).argmax()], kind="stable"), count // 2
        left, right = np.split(order, [len(Y) * first // count])
        parts[left], parts[right] = _cut(Y[left], first), first + _cut(Y[right], count - first)
    return parts


def _start(near: Neighbors, Y: Array, labels: Labels | None, classes: Any) -> Array:
    """Among the nearest points. Their weights fade to the last, so near rows start together."""
    weights = 1.001 - near.distances / near.reach()[:, None].clip(1e-150)
    if labels is not None:
        theirs = labels.classes[near.indices]
        weights[(theirs != classes[:, None]) & (theirs >= 0) & (classes[:, None] >= 0)] /= (
            labels.stretch**4
        )
    return np.einsum("nk,nkc->nc", weights / weights.sum(axis=1, keepdims=True), Y[near.indices])


def _routes(Y: Array, sample: Neighborhoods, count: int, labels: Labels | None) -> _Routes:
    """The tiles are cut among the starts that the sample's points would have as new rows."""
    some = sample.search.sample(len(Y), _MARKS * count)
    near = sample.nearest(NEIGHBORS).take(some)
    marks = _start(near, Y, labels, labels and labels.classes[some])[:, :PLANE]
    n, tiles, tree = len(marks), _cut(marks, count), cKDTree(marks)
    bordered = tiles[np.column_stack([np.arange(n), tree.query(marks, min(n, _BORDER))[1]])]
    starts = np.arange(n + 1) * bordered.shape[1]
    visits = sparse.csr_array((np.ones(bordered.size, bool), bordered.ravel(), starts), (n, count))
    visits.sum_duplicates()
    coincident = COINCIDENT * float(np.median(sample.near.first(4).reach()))
    return _Routes(sample.points, sample.rows, Y, coincident, labels, tree, tiles, visits.copy())


def _route(routes: _Routes, item: tuple[Rows, tuple[Any, ...]]) -> dict[int, _Piece]:
    """A row that comes very often is in the sample, so its copies need not crowd a tile."""
    (block, (first, inliers, classes)), points = item, routes.points
    numbers, rows = first + np.arange(block.shape[0]), points.adapt(block)
    parts = slices(len(numbers), _QUERIES)
    found = [points.nearest(rows[part], min(NEIGHBORS, len(points))) for part in parts]
    near = Neighbors(*map(np.vstack, zip(*found)))
    nearest, distances = (column[:, 0] for column in near)
    laid_out = (distances > routes.coincident) | (routes.rows[nearest] == numbers)
    kept = np.flatnonzero(laid_out if inliers is None else laid_out & inliers)
    starts = _start(near, routes.coordinates, routes.labels, classes).astype(np.float32)
    classes = np.zeros(len(numbers), np.int8) if classes is None else classes
    marks, rows, pieces = routes.marks.query(starts[:, :PLANE])[1], narrowed(rows), {}
    visits = routes.visits[marks[kept]].tocsc()
    for tile, some in enumerate(np.split(kept[visits.indices], visits.indptr[1:-1])):
        if len(some):
            own = routes.tiles[marks[some]] == tile
            pieces[tile] = _Piece(numbers[some], rows[some], starts[some], own, classes[some])
    return pieces


def _lay_out_tile(settings: _Settings, pieces: list[_Piece]) -> tuple[Array, Array]:
    """The numbers of the tile's own rows, and their places."""
    if not pieces:
        return np.zeros(0, np.intp), np.zeros((0, 1))
    pieces.sort(key=lambda piece: piece.numbers[0])
    numbers, rows, starts, own, classes = (stack(list(part)) for part in zip(*pieces))
    like, search, k, separation, weight = settings
    points = search.indexed(like.of_rows(rows.astype(np.float64), numbers))
    tile = neighborhoods_of(points, np.arange(len(numbers)), search, k, Geometry.CLOUD)
    placed, groups = starts[tile.rows].astype(np.float64), tile.origins[1]
    if (kept := own[tile.rows]).sum() > k:
        near = tile.near
        if weight:
            membership = Membership.of(Labels(classes[tile.rows], weight), near)
            near = membership.neighbors(tile.points, near, search)
        placed[kept] = lay_out_tile(placed, kept, near, separation)
    own &= groups >= 0  # the others are hubs
    return numbers[own].astype(np.min_scalar_type(numbers[-1])), placed[groups[own]].astype(
        np.float32
    )
