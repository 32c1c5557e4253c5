"""One more level of a layout, for more rows than one process takes. A sample is the level above.

Its map is cut into *tiles* of equal population. Each row starts at its nearest point in the
sample, and goes to the tile of that place, and to the *halo* of any that are close by. So a tile
finds its rows' neighbours and lays them out alone, and only their places come back. Its halo stays
where it starts, and so holds the tile to the area that it has on the sample's map.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from lsde.data.blocks import blocks_with
from lsde.data.labels import Labels
from lsde.data.points import Points
from lsde.embed.layout.classes import Membership
from lsde.embed.layout.levels import lay_out_from
from lsde.embed.layout.maps import Shaping
from lsde.embed.layout.scale import in_data_units
from lsde.embed.layout.tether import Leeway
from lsde.embed.layout.weights import Weights
from lsde.graph.geometry import Geometry
from lsde.neighbors.duplicates import COINCIDENT
from lsde.neighbors.lists import ATTRACTED, NEIGHBORS
from lsde.neighbors.search import Search
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows, narrowed, slices, stack
from lsde.runtime.workers import Workers
from lsde.sample.neighborhoods import Neighborhoods, neighborhoods_of

_MARKS, _BORDER = 2000, 28  # in a tile, at most; and the nearest, whose tiles a mark borders on
_QUERIES = 16_384
# The farthest that a tile's own row may move, over the tile's radius. It keeps rows near the places
# that ``transform`` gives them, at no cost in recall.
_LEEWAY = 0.75
_PLANE = 2  # the columns in which tiles are cut
_REMOTE = 2  # times the reach of a sample point's own neighbours, past which it is no row's parent
_FARTHEST = 1.5  # that such a row starts from the centre, over the map's radius


class _Routes(NamedTuple):
    extension: Extension  # the sample, on its map
    size: float  # of that map. Places are sent in this unit, which single precision can hold
    rows: Array  # the sample's row numbers
    reach: Array  # of each of its points' neighbours
    coincident: float  # the distance within which a row is a copy of one
    labels: Labels | None
    marks: cKDTree  # on the map. A row goes where the mark nearest to its start does
    tiles: Array  # of each mark
    visits: sparse.csr_array  # from each mark to its tile, and to those that it borders on


class _Piece(NamedTuple):
    """Some of a tile's rows."""

    numbers: Array
    rows: Rows
    starts: Array
    own: Array  # the mask of those that are not in the halo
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
    labels, alone = how.labels, replace(search, workers=Workers(1))
    routes = _routes(fitted, sample, count, labels and labels.take(sample.rows))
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
    final = embedding[fitted.rows]
    final = np.where(np.isnan(final), fitted.shown / routes.size, final)
    scaled = in_data_units(final, sample.near)
    embedding -= final.mean(axis=0)
    embedding *= scaled.std() / (final - final.mean(axis=0)).std()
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


def _routes(fitted: FittedMap, sample: Neighborhoods, count: int, labels: Labels | None) -> _Routes:
    """Cut the sample's map into so many tiles, each known by some of its points."""
    size = float(fitted.shown.std())
    marks = fitted.shown[sample.search.sample(len(fitted.rows), _MARKS * count), :_PLANE] / size
    n, tiles, tree = len(marks), _cut(marks, count), cKDTree(marks)
    bordered = tiles[np.column_stack([np.arange(n), tree.query(marks, min(n, _BORDER))[1]])]
    starts = np.arange(n + 1) * bordered.shape[1]
    visits = sparse.csr_array((np.ones(bordered.size, bool), bordered.ravel(), starts), (n, count))
    visits.sum_duplicates()
    coincident = COINCIDENT * float(np.median(sample.near.first(4).reach()))
    reach = sample.near.first(NEIGHBORS).reach()
    return _Routes(
        fitted.extension, size, sample.rows, reach, coincident, labels, tree, tiles, visits.copy()
    )


def _parents(routes: _Routes, rows: Rows, classes: Array | None) -> tuple[Array, Array]:
    """Each row's nearest point in the sample, and its distance. Other classes count as farther."""
    points, labels = routes.extension.points, routes.labels
    k = 1 if labels is None else min(NEIGHBORS, len(points))
    found = [points.nearest(rows[part], k) for part in slices(rows.shape[0], _QUERIES)]
    indices, distances = map(np.vstack, zip(*found))
    best = np.zeros(len(indices), np.intp)
    if labels is not None and classes is not None:
        own, theirs = classes[:, None], labels.classes[indices]
        differ = (theirs != own) & (theirs >= 0) & (own >= 0)
        best = np.where(differ, distances * labels.stretch, distances).argmin(axis=1)
    everyone = np.arange(len(indices))
    return indices[everyone, best], distances[everyone, best]


def _starts(routes: _Routes, rows: Rows, parents: Array, distances: Array) -> Array:
    """A row starts at its parent. One from a region that the sample missed is extrapolated."""
    extension = routes.extension
    starts = extension.coordinates[parents] / routes.size
    if len(remote := np.flatnonzero(distances > _REMOTE * routes.reach[parents])):
        width = starts.shape[1]
        placed = extension.points.in_blocks(partial(extension.show, width=width), rows[remote])
        # As in the outline of a whole layout, a far row must not leave the others in a corner.
        rim = np.linalg.norm(extension.coordinates, axis=1).max()
        placed /= np.linalg.norm(placed / (_FARTHEST * rim), axis=1, keepdims=True).clip(1)
        starts[remote] = placed / routes.size
    return starts.astype(np.float32)


def _route(routes: _Routes, item: tuple[Rows, tuple[Any, ...]]) -> dict[int, _Piece]:
    """Split a block of rows among the tiles that they belong to or border on."""
    block, (first, inliers, classes) = item
    numbers, rows = first + np.arange(block.shape[0]), routes.extension.points.adapt(block)
    parents, distances = _parents(routes, rows, classes)
    starts = _starts(routes, rows, parents, distances)
    # A row that comes very often is in the sample, so its copies need not crowd a tile.
    laid_out = (distances > routes.coincident) | (routes.rows[parents] == numbers)
    kept = np.flatnonzero(laid_out if inliers is None else laid_out & inliers)
    classes = np.zeros(len(numbers), np.int8) if classes is None else classes
    marks = routes.marks.query(starts[:, :_PLANE])[1]
    visits = routes.visits[marks[kept]].tocsc()
    rows, pieces = narrowed(rows), {}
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
        weights = Weights.at(separation, placed.shape[1])
        placed = lay_out_from(placed, placed, near, weights, Leeway(_LEEWAY * kept))
    own &= groups >= 0  # the others are hubs
    return numbers[own].astype(np.min_scalar_type(numbers[-1])), placed[groups[own]].astype(
        np.float32
    )
