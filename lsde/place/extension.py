"""Place rows on a map by writing them as affine combinations of nearby points."""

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

_MOST_NEIGHBORS = 64
_WIDEST = 200  # neighbours to try when the nearest all tie
_BLOCK_ROWS = 2048
_NEAR_SCALE = 8  # times the data's
_TOGETHER = 0.4  # a distance on the map, over the row's own from its nearest point
_LAYOUT_COLUMNS = 4  # enough to tell layers apart
_USUAL, _RIM = 0.99, 1.1  # the share of the points within a radius, and the rim in such radii
_AXES, _SPANNING = 20, 500  # principal axes that a remote row follows, and points that find them


class Placement(NamedTuple):
    weights: sparse.csr_array  # over the points, one row for each query
    remoteness: Array  # from 0 for a query among the points, to 1 for one far from all
    distance: Array  # to the nearest


@dataclass(frozen=True)
class Extension:
    """Points with known coordinates. Each row is placed alone, whatever comes with it."""

    points: Points
    coordinates: Array
    neighbors: int = NEIGHBORS
    spacing: Array | None = None  # of each point, if the map has gaps that no row should land in
    scale: float = 1.0  # of such a map, relative to the data

    @staticmethod
    def neighbors_for(width: int) -> int:
        """A row can only be placed within the span of its neighbours."""
        return int(np.clip(2 * width, NEIGHBORS, _MOST_NEIGHBORS))

    def show(self, queries: Rows, width: int) -> Array:
        """In the first columns. A row that is farther off than the data is wide lands outside.

        The linear map alone would drop one that lies straight above a sheet on to it.
        """
        if self._unit != 1:
            return self._unit * self._in_units.show(queries, width)
        placement = self._placement(queries, self.neighbors)
        placed = self._placed(queries, placement)[:, :width]
        if not len(far := np.flatnonzero(placement.remoteness)):
            return placed
        centre, rim, radius = self._extent(width)
        off = (placement.remoteness * placement.distance)[far]
        least = rim * (off / radius - 1).clip(0, 1) + self.scale * (off - 2 * radius).clip(0)
        outward = placed[far] - centre
        outward[~outward.any(axis=1), 0] = 1e-100
        placed[far] += outward * (least / np.linalg.norm(outward, axis=1) - 1).clip(0)[:, None]
        return placed

    def _extent(self, width: int) -> tuple[Array, float, float]:
        """The map's centre and radius, and the radius of the data."""
        shown = self.coordinates[self._spanning, :width]
        radii = np.linalg.norm(shown - (centre := shown.mean(axis=0)), axis=1)
        return centre, _RIM * float(np.quantile(radii, _USUAL)), self._radius

    @cached_property
    def _radius(self) -> float:
        rows = self._linear_map[0](self.points.take(self._spanning).rows)
        return (
            float(np.quantile(np.linalg.norm(rows - rows.mean(axis=0), axis=1), _USUAL)) or np.inf
        )

    @property
    def _unit(self) -> float:
        """The unit of the map in which rows are placed, so that its squares stay in range.

        A map of about the data's size, as a stream's is, keeps the answers that it was saved with.
        """
        return 1.0 if 1 / _NEAR_SCALE < self.scale < _NEAR_SCALE else self.scale

    @cached_property
    def _in_units(self) -> "Extension":
        coordinates, scale = self.coordinates / self._unit, self.scale / self._unit
        return replace(self, coordinates=coordinates, scale=scale)

    @cached_property
    def _at_data_scale(self) -> Array:
        return self.coordinates if self.scale == 1 else self.coordinates / self.scale

    @property
    def _spanning(self) -> Array:
        return np.arange(0, len(self.points), len(self.points) // _SPANNING + 1)

    def place(self, queries: Rows) -> Array:
        if self._unit != 1:
            return self._unit * self._in_units.place(queries)
        return self._placed(queries, self._placement(queries, self.neighbors))

    def _placed(self, queries: Rows, placement: Placement) -> Array:
        """Weights cannot reach far past the points, so a linear map takes what they leave over."""
        weights, remoteness, _ = placement
        placed, far = weights @ self.coordinates, np.flatnonzero(remoteness)
        if len(far):
            (projection, slope), used = self._linear_map, np.unique(weights[far].indices)
            left = projection(queries[far]) - weights[far][:, used] @ projection(
                self.points.rows[used]
            )
            placed[far] += remoteness[far, None] * left @ slope
        return placed

    @cached_property
    def _linear_map(self) -> tuple[Projection, Array]:
        """The points' principal axes, and the regression of the map on those."""
        some = self._spanning
        projection = principal_projection(spanning := self.points.take(some), _AXES, 1e-2)
        X, Y = (a - a.mean(axis=0) for a in (projection(spanning.rows), self.coordinates[some]))
        # A ridge of the unexplained variance keeps an axis of faint noise from being magnified.
        ridge = np.sqrt(squared_norms(Y - X @ np.linalg.lstsq(X, Y)[0]).mean()) * np.eye(X.shape[1])
        slope = np.linalg.lstsq(np.vstack([X, ridge]), np.pad(Y, ((0, len(ridge)), (0, 0))))[0]
        return projection, slope

    def weights(self, queries: Rows) -> sparse.csr_array:
        """One row of weights over the points for each adapted query."""
        return self._placement(queries, self.neighbors).weights

    def _placement(self, queries: Rows, k: int) -> Placement:
        found = Neighbors(*self.points.nearest(queries, min(k + 1, len(self.points))))
        if np.isinf(found.distances[:, 0]).any():
            raise ValueError(
                "A row has no stored distance to any point of the model. Store its distances to "
                "its nearest training rows."
            )
        horizon = np.full(len(found.indices), np.inf)
        if len(self.points) > k:
            horizon = found.distances[:, k].copy()
            if isinstance(self.points, DistanceTable):
                impossible = are_impossible(self.points, found)
                # If most entries disagree, as in other units, no sound majority can overrule any.
                impossible[impossible.mean(axis=1) > 0.5] = False
                found = found.without(impossible)
        tied = found.distances[:, 0] >= horizon * (1 - 1e-12)
        horizon[tied] = np.inf
        weights, remoteness = self._placement_over(queries, found.first(k), horizon)
        if tied.any() and k < _WIDEST:
            spread = sparse.eye_array(len(tied), format="csc")[:, tied]
            wider, remoteness[tied], _ = self._placement(queries[np.flatnonzero(tied)], 2 * k)
            weights = sparse.csr_array(weights * ~tied[:, None] + spread @ wider)
        return Placement(weights, remoteness, found.distances[:, 0])

    def _placement_over(
        self, queries: Rows, found: Neighbors, horizon: Array
    ) -> tuple[sparse.csr_array, Array]:
        weights, remoteness = _affine(self.points, queries, found, horizon, self._at_data_scale)
        if self.spacing is not None:
            placed = self._at_data_scale[found.indices]
            weights = in_one_cluster(found, horizon, placed, self.spacing)
        return _as_matrix(weights, found, len(self.points)), remoteness

    def invert(self, coordinates: Array) -> Array:
        """The same construction the other way: from the map to rows."""
        if not self.points.has_coordinates:
            raise ValueError(
                "inverse_transform needs rows to interpolate, and metric='precomputed' gives none. "
                "Fit on the rows themselves."
            )
        if self._unit != 1:
            return self._in_units.invert(coordinates / self._unit)
        reverse = Extension(
            EuclideanPoints(self.coordinates), self.coordinates[:, :0], self.neighbors
        )
        blocks = slices(len(coordinates), _BLOCK_ROWS)
        return np.vstack([self.points.blend(reverse.weights(coordinates[b])) for b in blocks])


def interpolate(points: Points, queries: Rows, found: Neighbors, coordinates: Array) -> Array:
    """Place rows within a fit, where a graph has told which points lie on their own layer."""
    return weights_over(points, queries, found, 2 * found.reach() + 1e-150) @ coordinates


def weights_over(
    points: Points, queries: Rows, found: Neighbors, horizon: Array
) -> sparse.csr_array:
    weights = _affine(points, queries, found, horizon, np.zeros((len(points), 0)))[0]
    return _as_matrix(weights, found, len(points))


def _affine(
    points: Points, queries: Rows, found: Neighbors, horizon: Array, coordinates: Array
) -> tuple[Array, Array]:
    from lsde.data.affine import affine_weights

    gram = points.gram_on_map(queries, *found, coordinates)
    return affine_weights(gram, *found, horizon, coordinates[:, :_LAYOUT_COLUMNS])


def _as_matrix(weights: Array, found: Neighbors, count: int) -> sparse.csr_array:
    n, k = weights.shape
    entries = weights.ravel(), found.indices.ravel(), np.arange(n + 1) * k
    return sparse.csr_array(entries, shape=(n, count))


def in_one_cluster(found: Neighbors, horizon: Array, placed: Array, spacing: Array) -> Array:
    """Positive weights, for the nearest points that lie together on the map.

    A point that has the row beyond its own neighbourhood counts for less. In many dimensions such
    hubs are near to every row, and would draw it to the middle of its cluster.
    """
    unit, known = found.reach()[:, None].clip(1e-150), np.isfinite(found.distances)
    r = (np.where(known, found.distances, unit) / unit).clip(1e-30)
    taper = known * (1 - r * unit / horizon[:, None].clip(1e-150)).clip(0)
    weights = (taper / r) ** 4 * (spacing[found.indices] / unit).clip(1e-3, 1) ** 8
    weights /= weights.sum(axis=1, keepdims=True)
    placed = placed / unit[:, :, None]
    apart = squared_norms(placed[:, :, None] - placed[:, None]) / (_TOGETHER * r[:, :1, None]) ** 2
    weights *= np.einsum("nij,nj->ni", 1 / (1 + apart), weights) ** 4
    return weights / weights.sum(axis=1, keepdims=True)
