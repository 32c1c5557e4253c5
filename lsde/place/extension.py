"""The out-of-sample extension: place a row as an affine combination of its nearest known points.

The weights are those of locally linear embedding, and are applied to the points' coordinates. Each
tapers to zero at the *horizon*, the distance to the first point that is left out, so the map is
continuous. There are two exceptions:

- A layout has gaps between its clusters, where affine weights would land a row. There the weights
  are positive, and keep to one cluster.
- Weights cannot reach far past the points. For a *remote* row, which is farther from its nearest
  points than they are from each other, a linear map extrapolates what they leave over.

Queries are rows that the points have adapted to their own form.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsde.data.points import EuclideanPoints, Points
from lsde.data.precomputed import DistanceTable
from lsde.data.projection import Projection, principal_projection
from lsde.neighbors.impossible import are_impossible
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, Rows, slices, squared_norms

# The neighbours for each column of a map, as a row can only be placed within their span.
_NEIGHBORS_PER_COLUMN = 2
# The most neighbours however wide the map is. A row's weights cost the cube of their number.
_MOST_NEIGHBORS = 64
# Distances that differ by less than this share tie.
_TIE = 1e-12
# If all the neighbours tie with the horizon, their number is doubled until it reaches this.
_MOST_TIED_NEIGHBORS = 200
# The horizon of neighbours that a graph has chosen, in distances to the last of them. It lies well
# beyond that one, so that all of them count.
_GRAPH_HORIZON = 2
# The leading columns of a map that are enough to tell the layers of a fold apart.
_LAYER_COLUMNS = 4
# The rows that are inverted at once, which bounds the memory.
_BLOCK_ROWS = 2048
# A map whose scale is within this factor of the data's is used in its own units.
_NEAR_SCALE = 8

# The most points that the linear map, and the extents of the data and the map, are estimated from.
_SAMPLED_POINTS = 500
# The principal axes of the data that the linear map takes as its input.
_AXES = 20
# The accuracy to which those axes are found. Rough ones will do, as the map is regressed on them.
_AXES_ACCURACY = 1e-2
# The share of the points within the radius of the data, or of the map. A few strays do not count.
_RADIUS_QUANTILE = 0.99
# The rim of the map, in such radii.
_RIM_RADII = 1.1

# In a layout, a weight is this power of the taper over the distance. A higher one would snap a row
# to its nearest point, and a lower one would average it over a wider neighbourhood.
_CLOSENESS_POWER = 4
# The power of a point's spacing over the row's radius, where that is under 1. It is high, so that a
# hub loses even against points that are somewhat farther from the row.
_HUB_POWER = 8
# The least that this ratio counts as, which keeps the weights from vanishing together.
_LEAST_SPACING_RATIO = 1e-3
# Two points count half as being together when their distance on the map is this share of the row's
# distance to its nearest point.
_TOGETHER = 0.4
# The power of the weight that lies together with a point, by which its own weight is multiplied. A
# higher one lets the heaviest cluster win outright, and a lower one leaves rows in the gaps.
_CLUSTER_POWER = 4


class _Placement(NamedTuple):
    """The terms in which some queries are written."""

    weights: sparse.csr_array  # a row for each query, and a column for each point
    remoteness: Array  # from 0 for a query among the points, to 1 for one far from all
    distance: Array  # from each query to its nearest point


class _LinearMap(NamedTuple):
    """A linear approximation of the whole map."""

    projection: Projection  # takes rows to the principal axes of the points
    slope: Array  # takes an offset on those axes to one on the map


@dataclass(frozen=True)
class Extension:
    """Points with known coordinates, which place other rows. Each row is placed independently."""

    points: Points
    coordinates: Array
    neighbors: int = NEIGHBORS  # how many points place each row
    # Each point's mean distance to its nearest, if the map has gaps that no row should land in.
    spacing: Array | None = None
    scale: float = 1.0  # a length on the map, over the same length in the data

    @staticmethod
    def neighbors_for(width: int) -> int:
        """Return how many neighbours place a row on a map with ``width`` columns."""
        return int(np.clip(_NEIGHBORS_PER_COLUMN * width, NEIGHBORS, _MOST_NEIGHBORS))

    def place(self, queries: Rows) -> Array:
        """Return the queries' coordinates in all the columns."""
        if self._needs_rescaling:
            return self.scale * self._rescaled.place(queries)
        return self._apply(self._find_placement(queries, self.neighbors), queries)

    def place_shown(self, queries: Rows, width: int) -> Array:
        """Return the queries' first ``width`` coordinates, with far rows moved outside the map.

        ``place`` would drop a row that lies straight above a sheet on to the sheet.
        """
        if self._needs_rescaling:
            return self.scale * self._rescaled.place_shown(queries, width)
        placement = self._find_placement(queries, self.neighbors)
        placed = self._apply(placement, queries)[:, :width]
        remote = np.flatnonzero(placement.remoteness)
        if len(remote):
            off_the_data = placement.remoteness[remote] * placement.distance[remote]
            placed[remote] += self._outward_moves(placed[remote], off_the_data)
        return placed

    def weights(self, queries: Rows) -> sparse.csr_array:
        """Return a row of weights over the points for each query."""
        return self._find_placement(queries, self.neighbors).weights

    def invert(self, coordinates: Array) -> Array:
        """Return the rows at these coordinates, by affine weights that are found on the map."""
        if not self.points.has_coordinates:
            raise ValueError(
                "inverse_transform needs rows to interpolate, and metric='precomputed' gives none. "
                "Fit on the rows themselves."
            )
        if self._needs_rescaling:
            return self._rescaled.invert(coordinates / self.scale)
        no_coordinates = self.coordinates[:, :0]  # only the weights are wanted
        on_the_map = Extension(EuclideanPoints(self.coordinates), no_coordinates, self.neighbors)
        blocks = slices(len(coordinates), _BLOCK_ROWS)
        rows = [self.points.blend(on_the_map.weights(coordinates[block])) for block in blocks]
        return np.vstack(rows)

    @property
    def _needs_rescaling(self) -> bool:
        """Whether rows are placed at the data's scale, so that the map's squares stay in range.

        A map of about the data's size, as a stream's is, keeps the answers that it was saved with.
        """
        return not 1 / _NEAR_SCALE < self.scale < _NEAR_SCALE

    @cached_property
    def _rescaled(self) -> "Extension":
        """The extension of this map at the data's scale."""
        return replace(self, coordinates=self.coordinates / self.scale, scale=1.0)

    @cached_property
    def _coordinates_at_data_scale(self) -> Array:
        return self.coordinates if self.scale == 1 else self.coordinates / self.scale

    def _find_placement(self, queries: Rows, k: int) -> _Placement:
        """Write each query in terms of its k nearest points, or of more if those all tie."""
        found, horizon = self._search(queries, k)
        # Neighbours at the horizon have no weight, so a query needs one that is nearer.
        is_tied = found.distances[:, 0] >= horizon * (1 - _TIE)
        horizon[is_tied] = np.inf
        weights, remoteness = self._weigh(queries, found.first(k), horizon)
        if is_tied.any() and k < _MOST_TIED_NEIGHBORS:
            wider = self._find_placement(queries[np.flatnonzero(is_tied)], 2 * k)
            remoteness[is_tied] = wider.remoteness
            # Replace the rows of the tied queries, which a sparse matrix cannot do by assignment.
            to_tied_rows = sparse.eye_array(len(is_tied), format="csc")[:, is_tied]
            untied_weights = weights * ~is_tied[:, None]
            weights = sparse.csr_array(untied_weights + to_tied_rows @ wider.weights)
        return _Placement(weights, remoteness, found.distances[:, 0])

    def _search(self, queries: Rows, k: int) -> tuple[Neighbors, Array]:
        """Return each query's k + 1 nearest points, and the distance to the last as its horizon.

        If there are no more than k points, the horizon is infinite. In a table of distances, the
        entries that grossly break the triangle inequality are dropped.
        """
        found = Neighbors(*self.points.nearest(queries, min(k + 1, len(self.points))))
        if np.isinf(found.distances[:, 0]).any():
            raise ValueError(
                "A row has no stored distance to any point of the model. Store its distances to "
                "its nearest training rows."
            )
        if len(self.points) <= k:
            return found, np.full(len(found.indices), np.inf)
        horizon = found.distances[:, k].copy()
        if isinstance(self.points, DistanceTable):
            is_impossible = are_impossible(self.points, found)
            # If most entries disagree, as in other units, no sound majority can overrule any.
            is_impossible[is_impossible.mean(axis=1) > 0.5] = False
            found = found.without(is_impossible)
        return found, horizon

    def _weigh(
        self, queries: Rows, found: Neighbors, horizon: Array
    ) -> tuple[sparse.csr_array, Array]:
        """Return the matrix of weights on the points ``found``, and each query's remoteness."""
        coordinates = self._coordinates_at_data_scale
        weights, remoteness = _solve_affine(self.points, queries, found, horizon, coordinates)
        if self.spacing is not None:
            weights = one_cluster_weights(found, horizon, coordinates[found.indices], self.spacing)
        return _as_matrix(weights, found, len(self.points)), remoteness

    def _apply(self, placement: _Placement, queries: Rows) -> Array:
        """Return the coordinates that the weights give, extrapolated for the remote queries."""
        placed = placement.weights @ self.coordinates
        remote = np.flatnonzero(placement.remoteness)
        if len(remote):
            projection, slope = self._linear_map
            weights = placement.weights[remote]
            used = np.unique(weights.indices)
            reached = weights[:, used] @ projection(self.points.rows[used])
            left_over = projection(queries[remote]) - reached
            placed[remote] += (placement.remoteness[remote, None] * left_over) @ slope
        return placed

    def _outward_moves(self, placed: Array, off_the_data: Array) -> Array:
        """Return the moves away from the map's centre for rows that lie so far ``off_the_data``.

        Within one radius of the data, a row stays. From there to two radii, its least distance from
        the centre rises from zero to the map's rim. Farther off, that grows with its own distance.
        """
        centre, rim = self._centre_and_rim(placed.shape[1])
        radius = self._data_radius
        up_to_the_rim = rim * (off_the_data / radius - 1).clip(0, 1)
        past_the_rim = self.scale * (off_the_data - 2 * radius).clip(0)
        least_distance = up_to_the_rim + past_the_rim
        outward = placed - centre
        outward[~outward.any(axis=1), 0] = 1e-100  # a row at the very centre takes the first axis
        stretch = least_distance / np.linalg.norm(outward, axis=1) - 1
        return outward * stretch.clip(0)[:, None]

    @property
    def _sampled_positions(self) -> Array:
        """The positions of the points that stand for all in estimates of the overall shape."""
        stride = len(self.points) // _SAMPLED_POINTS + 1
        return np.arange(0, len(self.points), stride)

    def _centre_and_rim(self, width: int) -> tuple[Array, float]:
        """Return the centre of the map's first ``width`` columns, and the distance to their rim."""
        shown = self.coordinates[self._sampled_positions, :width]
        return shown.mean(axis=0), _RIM_RADII * _radius(shown)

    @cached_property
    def _data_radius(self) -> float:
        """The radius of the points on their principal axes, or infinity if they have none."""
        on_axes = self._linear_map.projection(self.points.take(self._sampled_positions).rows)
        return _radius(on_axes) or np.inf

    @cached_property
    def _linear_map(self) -> _LinearMap:
        """The ridge regression of the coordinates on the points' principal axes."""
        positions = self._sampled_positions
        sample = self.points.take(positions)
        projection = principal_projection(sample, _AXES, _AXES_ACCURACY)
        X = projection(sample.rows)
        X = X - X.mean(axis=0)
        Y = self.coordinates[positions]
        Y = Y - Y.mean(axis=0)
        # A ridge of the unexplained variance keeps an axis of faint noise from being magnified.
        residuals = Y - X @ np.linalg.lstsq(X, Y)[0]
        ridge = np.sqrt(squared_norms(residuals).mean()) * np.eye(X.shape[1])
        design = np.vstack([X, ridge])
        targets = np.pad(Y, ((0, len(ridge)), (0, 0)))
        return _LinearMap(projection, slope=np.linalg.lstsq(design, targets)[0])


def interpolate(points: Points, queries: Rows, found: Neighbors, coordinates: Array) -> Array:
    """Return the queries' coordinates, as affine combinations of those of the points ``found``.

    This serves within a fit, where a graph has told which points lie on each query's own layer.
    """
    horizon = _GRAPH_HORIZON * found.reach() + 1e-150
    return affine_weight_matrix(points, queries, found, horizon) @ coordinates


def affine_weight_matrix(
    points: Points, queries: Rows, found: Neighbors, horizon: Array
) -> sparse.csr_array:
    """Return each query's affine weights on the points ``found``, as a row over all the points."""
    no_coordinates = np.zeros((len(points), 0))
    weights = _solve_affine(points, queries, found, horizon, no_coordinates)[0]
    return _as_matrix(weights, found, len(points))


def one_cluster_weights(found: Neighbors, horizon: Array, placed: Array, spacing: Array) -> Array:
    """Return positive weights on each row's neighbours that favour one cluster on the map.

    The weights have the shape (n, k) of ``found``, and each row's add up to 1. ``placed`` holds the
    neighbours' coordinates at the data's scale, with shape (n, k, columns). ``spacing`` holds every
    point's mean distance to its own nearest.
    """
    is_listed = np.isfinite(found.distances)
    radii = found.reach()[:, None].clip(1e-150)
    relative_distances = (np.where(is_listed, found.distances, radii) / radii).clip(1e-30)
    taper = (1 - relative_distances * radii / horizon[:, None].clip(1e-150)).clip(0)
    taper[~is_listed] = 0
    closeness = (taper / relative_distances) ** _CLOSENESS_POWER

    # A point that has the row beyond its own neighbourhood counts for less. In many dimensions such
    # hubs are near to every row, and would draw it to the middle of its cluster.
    spacing_ratios = (spacing[found.indices] / radii).clip(_LEAST_SPACING_RATIO, 1)
    weights = closeness * spacing_ratios**_HUB_POWER
    weights /= weights.sum(axis=1, keepdims=True)

    # A point counts for more, the more of the weight lies close to it on the map.
    placed = placed / radii[:, :, None]
    bandwidths = _TOGETHER * relative_distances[:, :1, None]
    squared_gaps = squared_norms(placed[:, :, None] - placed[:, None]) / bandwidths**2
    weight_nearby = np.einsum("nij,nj->ni", 1 / (1 + squared_gaps), weights)
    weights *= weight_nearby**_CLUSTER_POWER
    return weights / weights.sum(axis=1, keepdims=True)


def _solve_affine(
    points: Points, queries: Rows, found: Neighbors, horizon: Array, coordinates: Array
) -> tuple[Array, Array]:
    """Return the affine weights, in the shape of ``found``, and each query's remoteness.

    If the points' ``coordinates`` have any columns, they discount the neighbours on another layer.
    """
    from lsde.data.affine import affine_weights  # numba loads when first needed

    gram = points.gram_on_map(queries, *found, coordinates)
    return affine_weights(gram, *found, horizon, coordinates[:, :_LAYER_COLUMNS])


def _as_matrix(weights: Array, found: Neighbors, n_points: int) -> sparse.csr_array:
    """Turn weights on each query's neighbours into a matrix with a column for every point."""
    n, k = weights.shape
    row_starts = np.arange(n + 1) * k
    return sparse.csr_array((weights.ravel(), found.indices.ravel(), row_starts), (n, n_points))


def _radius(rows: Array) -> float:
    """Return the distance from their mean within which nearly all of these rows lie."""
    distances = np.linalg.norm(rows - rows.mean(axis=0), axis=1)
    return float(np.quantile(distances, _RADIUS_QUANTILE))
