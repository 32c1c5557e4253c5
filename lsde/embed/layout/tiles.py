"""Run the finest level of a layout in tiles on the workers, for more rows than one process takes.

A sample that has been laid out is the coarser level, and its map is cut into *tiles* of equal
population. Each input row starts at its *parent*, the nearest point in the sample. It is sent to
the tile that it starts in, and to the *halo* of any tile close by. So a tile finds its rows'
neighbours and lays them out alone, and only their coordinates come back. Its halo stays where it
starts, and so holds the tile to the area that it has on the sample's map.

The tiles are known by *markers*, which are some of the sample's points. A row goes to the same
tiles as the marker that is nearest to its start.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from lsde.data.blocks import split_into_blocks
from lsde.data.labels import Labels
from lsde.data.points import Points
from lsde.embed.layout.constraints import DisplacementLimit
from lsde.embed.layout.levels import refine_layout
from lsde.embed.layout.maps import LayoutOptions
from lsde.embed.layout.scale import in_data_units
from lsde.embed.layout.supervision import Membership
from lsde.embed.layout.weights import Weights
from lsde.graph.geometry import Geometry
from lsde.neighbors.duplicates import COINCIDENT
from lsde.neighbors.lists import LAYOUT_NEIGHBORS, NEIGHBORS
from lsde.neighbors.search import Search
from lsde.place.extension import Extension
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array, Rows, narrowest_rows, slices, stack
from lsde.runtime.workers import Workers
from lsde.sample.neighborhoods import Neighborhoods, neighborhoods_of

# The leading columns of the map, in which the tiles are cut.
_CUT_COLUMNS = 2
# The most markers in a tile. More would balance the tiles better, and make their halos thinner.
_MARKERS_PER_TILE = 2000
# A marker borders on the tiles of this many nearest markers, which sets the width of a halo. A
# wider one holds more of the neighbours of a tile's rows, and sends each row to more tiles.
_BORDER_MARKERS = 28
# The rows whose parents are searched for at once, which bounds the memory of that search.
_QUERY_ROWS = 16_384
# The rank of the neighbour whose median distance is the scale on which rows count as copies.
_COPY_SCALE_RANK = 4
# The farthest that a tile's own row may move, in RMS radii of the tile. It keeps rows near to where
# ``transform`` places them, at no cost in recall.
_TILE_DISPLACEMENT = 0.75
# A row's distance from its parent, over the parent's from its twelfth neighbour, past which the row
# is *remote*. It then lies in a region that the sample missed, and must not start on its parent.
_REMOTE_DISTANCE = 2
# The farthest from the centre that a remote row starts, over the distance of the sample's farthest
# point. A far row is then still outside the others, but does not leave them in a corner.
_LARGEST_START_RADIUS = 1.5


class _Routing(NamedTuple):
    """What a worker needs to give rows their starts, and send them to their tiles."""

    extension: Extension  # the sample's points, on its map
    map_unit: float  # that map's size, in which coordinates are sent, to fit single precision
    sample_rows: Array  # the input row number of each of the sample's points
    reach: Array  # each point's distance to its twelfth neighbour
    copy_distance: float  # the distance within which a row is a copy of a point
    labels: Labels | None  # of the points
    markers: cKDTree  # of their coordinates, in the map's unit
    marker_tiles: Array  # the tile of each marker
    destinations: sparse.csr_array  # (markers, tiles): a marker's tile and those that it borders on


class _Piece(NamedTuple):
    """The rows that one block of the input sends to one tile."""

    numbers: Array  # their input row numbers, ascending
    rows: Rows
    starts: Array  # their starting coordinates, in the map's unit
    is_own: Array  # False for those in the tile's halo
    classes: Array  # all 0 if there are no labels


class _TileSettings(NamedTuple):
    """What a worker needs to lay out any tile."""

    template: Points  # one point of the sample, from which a tile's points take their kind
    search: Search
    k: int  # neighbours of each row
    separation: float
    label_weight: float


def lay_out_tiles(
    fitted: FittedMap, sample: Neighborhoods, options: LayoutOptions
) -> tuple[FittedMap, Array]:
    """Lay out all the input's rows in tiles, starting from the sample's map ``fitted``.

    Return that map with its points at their final coordinates, and the coordinates of every input
    row. Those are NaN for the rows that are to be placed on the map instead: outliers, hubs, and
    copies of its points.
    """
    source = sample.source
    assert source is not None
    n_rows = len(source.status)
    n_sampled = len(sample.origins[0])
    n_tiles = -(-n_rows // n_sampled)
    labels = options.labels
    routing = _plan_routing(fitted, sample, n_tiles, labels)
    settings = _TileSettings(
        template=sample.points.take(np.arange(1)),
        search=replace(sample.search, workers=Workers(1)),
        k=options.k or LAYOUT_NEIGHBORS,
        separation=options.separation,
        label_weight=0.0 if labels is None else labels.weight,
    )
    results = sample.search.workers.on_all_cores().regroup(
        (_route, routing, "Routing"),
        split_into_blocks(source.X, source.inliers, None if labels is None else labels.classes),
        (_lay_out_tile, settings, "Tiles"),
        n_tiles,
    )
    embedding = np.full((n_rows, fitted.width), np.nan)
    while results:  # each is freed once it is copied
        numbers, coordinates = results.pop()
        embedding[numbers] = coordinates

    # The sample's neighbours take its points to the data's units, and the other rows follow.
    sample_map = embedding[fitted.rows]
    sample_map = np.where(np.isnan(sample_map), fitted.shown / routing.map_unit, sample_map)
    scaled = in_data_units(sample_map, sample.near)
    centre = sample_map.mean(axis=0)
    embedding -= centre
    embedding *= scaled.std() / (sample_map - centre).std()
    embedding[fitted.rows] = scaled
    return fitted.at(scaled), embedding


def _plan_routing(
    fitted: FittedMap, sample: Neighborhoods, n_tiles: int, labels: Labels | None
) -> _Routing:
    """Cut the sample's map into tiles. ``labels`` are those of all the input's rows."""
    map_unit = float(fitted.shown.std())
    chosen = sample.search.sample(len(fitted.rows), _MARKERS_PER_TILE * n_tiles)
    markers = fitted.shown[chosen, :_CUT_COLUMNS] / map_unit
    marker_tiles = _cut_equally(markers, n_tiles)
    tree = cKDTree(markers)
    copy_scale = float(np.median(sample.near.first(_COPY_SCALE_RANK).reach()))
    return _Routing(
        extension=fitted.extension,
        map_unit=map_unit,
        sample_rows=sample.rows,
        reach=sample.near.first(NEIGHBORS).reach(),
        copy_distance=COINCIDENT * copy_scale,
        labels=None if labels is None else labels.take(sample.rows),
        markers=tree,
        marker_tiles=marker_tiles,
        destinations=_destinations(tree, marker_tiles, n_tiles),
    )


def _cut_equally(Y: Array, count: int) -> Array:
    """Label the rows of Y with ``count`` equal parts, by recursive bisection of the widest axis."""
    parts = np.zeros(len(Y), np.intp)
    if count > 1 and len(Y):
        widest_axis = Y.var(axis=0).argmax()
        order = np.argsort(Y[:, widest_axis], kind="stable")
        on_left = count // 2
        left, right = np.split(order, [len(Y) * on_left // count])
        parts[left] = _cut_equally(Y[left], on_left)
        parts[right] = on_left + _cut_equally(Y[right], count - on_left)
    return parts


def _destinations(markers: cKDTree, marker_tiles: Array, n_tiles: int) -> sparse.csr_array:
    """Return the (markers, tiles) mask of each marker's own tile and those that it borders on."""
    n = len(marker_tiles)
    nearest = markers.query(markers.data, min(n, _BORDER_MARKERS))[1]
    # Among markers that coincide, one need not be listed as its own nearest.
    tiles = marker_tiles[np.column_stack([np.arange(n), nearest])]
    starts = np.arange(n + 1) * tiles.shape[1]
    mask = sparse.csr_array((np.ones(tiles.size, bool), tiles.ravel(), starts), (n, n_tiles))
    mask.sum_duplicates()
    return mask.copy()


def _route(routing: _Routing, item: tuple[Rows, tuple[Any, ...]]) -> dict[int, _Piece]:
    """Split a block of the input into a piece for each tile that its rows belong to or border on.

    The block comes with its first row's number, its mask of inliers and its classes. The last two
    may be None.
    """
    block, (first, inliers, classes) = item
    numbers = first + np.arange(block.shape[0])
    rows = routing.extension.points.adapt(block)
    parents, distances = _find_parents(routing, rows, classes)
    starts = _starting_coordinates(routing, rows, parents, distances)
    if classes is None:
        classes = np.zeros(len(numbers), np.int8)

    # A row that comes very often is in the sample, so its copies need not crowd a tile.
    is_its_own_parent = routing.sample_rows[parents] == numbers
    is_sent = (distances > routing.copy_distance) | is_its_own_parent
    if inliers is not None:
        is_sent &= inliers
    sent = np.flatnonzero(is_sent)

    markers = routing.markers.query(starts[:, :_CUT_COLUMNS])[1]
    by_tile = routing.destinations[markers[sent]].tocsc()
    rows = narrowest_rows(rows)
    pieces = {}
    for tile, members in enumerate(np.split(sent[by_tile.indices], by_tile.indptr[1:-1])):
        if len(members):
            is_own = routing.marker_tiles[markers[members]] == tile
            pieces[tile] = _Piece(
                numbers[members], rows[members], starts[members], is_own, classes[members]
            )
    return pieces


def _find_parents(routing: _Routing, rows: Rows, classes: Array | None) -> tuple[Array, Array]:
    """Return each row's parent, as a position in the sample, and its distance from the row.

    With labels, the distances to points of other classes are stretched before the choice is made.
    """
    points = routing.extension.points
    labels = routing.labels
    k = 1 if labels is None else min(NEIGHBORS, len(points))
    found = [points.nearest(rows[part], k) for part in slices(rows.shape[0], _QUERY_ROWS)]
    indices, distances = map(np.vstack, zip(*found))
    best = np.zeros(len(indices), np.intp)
    if labels is not None and classes is not None:
        own = classes[:, None]
        theirs = labels.classes[indices]
        differ = (theirs != own) & (theirs >= 0) & (own >= 0)
        best = np.where(differ, distances * labels.stretch, distances).argmin(axis=1)
    every_row = np.arange(len(indices))
    return indices[every_row, best], distances[every_row, best]


def _starting_coordinates(routing: _Routing, rows: Rows, parents: Array, distances: Array) -> Array:
    """Return each row's start in the map's unit: at its parent, or extrapolated if it is remote."""
    extension = routing.extension
    starts = extension.coordinates[parents] / routing.map_unit
    remote = np.flatnonzero(distances > _REMOTE_DISTANCE * routing.reach[parents])
    if len(remote):
        place = partial(extension.place_shown, width=starts.shape[1])
        placed = extension.points.in_blocks(place, rows[remote])
        largest = _LARGEST_START_RADIUS * np.linalg.norm(extension.coordinates, axis=1).max()
        placed /= np.linalg.norm(placed / largest, axis=1, keepdims=True).clip(min=1)
        starts[remote] = placed / routing.map_unit
    return starts.astype(np.float32)


def _lay_out_tile(settings: _TileSettings, pieces: list[_Piece]) -> tuple[Array, Array]:
    """Lay out one tile. Return the input row numbers of its own rows, and their coordinates."""
    if not pieces:
        return np.zeros(0, np.intp), np.zeros((0, 1))
    pieces.sort(key=lambda piece: piece.numbers[0])  # whatever order they arrived in
    numbers, rows, starts, is_own, classes = (stack(list(field)) for field in zip(*pieces))
    search = settings.search
    points = search.index_if_worthwhile(settings.template.of_rows(rows.astype(np.float64), numbers))
    # Copies are merged and hubs left out. ``tile.rows`` holds positions in the joined pieces.
    tile = neighborhoods_of(points, np.arange(len(numbers)), search, settings.k, Geometry.CLOUD)

    Y = starts[tile.rows].astype(np.float64)
    may_move = is_own[tile.rows]
    if may_move.sum() > settings.k:
        near = tile.near
        if settings.label_weight:
            membership = Membership.of(Labels(classes[tile.rows], settings.label_weight), near)
            near = membership.guide_neighbors(tile.points, near, search)
        weights = Weights.at(settings.separation, Y.shape[1])
        limit = DisplacementLimit(np.where(may_move, _TILE_DISPLACEMENT, 0.0))
        Y = refine_layout(Y, Y, near, weights, limit)

    point_of_row = tile.origins[1]  # -1 for a hub
    is_returned = is_own & (point_of_row >= 0)
    narrowest_type = np.min_scalar_type(numbers[-1])
    coordinates = Y[point_of_row[is_returned]].astype(np.float32)
    return numbers[is_returned].astype(narrowest_type), coordinates
