"""Average the noise out of rows, by moving them on to the surface that they scatter around.

The surface is made of overlapping *patches*, each the mean and the principal line or plane of the
rows in a ball. A row moves only across its patches. Moving it to a mean would also pull it along
them, which shortens a surface and breaks a curve into beads. The balls have the radius that
``lsde.graph.noise`` measures, which is the unit of the lengths below.
"""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from lsde.graph.noise import Noise
from lsde.neighbors.lists import NEIGHBORS
from lsde.runtime.arrays import Array, offsets, slices

# The spacing of the balls, in radii. Closer ones overlap more and give a smoother surface, but
# there are more to fit.
_BALL_SPACING = 0.5
# The moves of each ball on to its own plane. They take it from the noise's fringe to its middle.
_BALL_SHIFTS = 3
# A ball that is caught between two layers is round, and must not make a bridge of its rows. So a
# patch's weight falls as this power of one less its roundness.
_FLATNESS_POWER = 4
# The roundness past which that weight falls no further, so that it stays positive.
_MOST_ROUNDNESS = 0.99
# The factor by which a ball is widened, so that rounding cannot leave out a row on its rim.
_RIM_MARGIN = 1 + 1e-6

# The nearest patches that move a row.
_BLENDED_PATCHES = 8
# The deviation of the Gaussian by which a patch fades into the next, in radii. A wider one is
# smoother, but reaches other layers.
_BLEND_WIDTH = 1 / 3
# The times that a row is projected. A row between two layers is drawn to both, and each projection
# takes it closer to the nearer.
_PROJECTIONS = 4
# The distance from every patch, in radii, past which a row is no noise but a stray, and stays put.
_STRAY_DISTANCE = 3.0
# The rows that are projected at once, which bounds the memory.
_BLOCK_ROWS = 4096

# When patches are rounded: the steps of the grid to a radius, or to the length of a unit vector. A
# step is about one row's part in a patch. A finer grid would keep that row's digits.
_GRID_STEPS = 32
# The origin and the axes rest on all the rows, and so have a finer grid. It is finer by the square
# root of the number of values in the rows, over this.
_SPAN_GRID_DIVISOR = 8
# The step to which the radius is rounded, in doublings.
_RADIUS_STEP = 1 / 8


class _Patches(NamedTuple):
    """The flat pieces of a surface, in coordinates on the noise's axes."""

    centres: Array  # shape (n_patches, rank)
    tangents: Array  # shape (n_patches, rank, dimension), with orthonormal columns
    weights: Array  # shape (n_patches,): higher for a patch that has many rows and is flat


@dataclass(frozen=True)
class Averaging:
    """A smooth map from rows to the surface. It works in the span of the noise's ``axes``."""

    noise: Noise
    patches: _Patches | None  # None if the rows are clean within that span

    @classmethod
    def of(cls, rows: Array, noise: Noise, rounded: bool = False) -> "Averaging":
        """Fit the surface to these rows.

        If ``rounded``, every figure of the surface is rounded by about one row's part in it. Then
        no row can be worked out from the others' averages, which a stream needs to erase it.
        """
        if rounded:
            noise = _round_noise(noise, rows)
        if not noise.radius:
            return cls(noise, None)
        patches = _fit_patches((rows - noise.origin) @ noise.axes, noise.radius, noise.dimension)
        if rounded:
            patches = _round_patches(patches, noise.radius)
        return cls(noise, patches)

    def in_span(self, rows: Array) -> Array:
        """Average these rows, and return them as coordinates on the noise's axes."""
        coordinates = (rows - self.noise.origin) @ self.noise.axes
        if self.patches is None:
            return coordinates
        return _project(coordinates, self.patches, self.noise.radius)

    def in_columns(self, coordinates: Array) -> Array:
        """Convert coordinates on the noise's axes back to rows in the input's columns."""
        return self.noise.origin + coordinates @ self.noise.axes.T


def _fit_patches(rows: Array, radius: float, dimension: int) -> _Patches:
    """Cover the rows with balls, and fit a plane of this dimension to each by weighted PCA."""
    tree = KDTree(rows)
    centres = rows[_cover(tree, _BALL_SPACING * radius)]
    for _ in range(_BALL_SHIFTS):
        shares = _ball_shares(tree, centres, radius)
        means = shares @ rows
        moments = np.stack([shares @ (rows * column[:, None]) for column in rows.T], axis=1)
        variances, axes = np.linalg.eigh(moments - means[:, :, None] * means[:, None])
        tangents = axes[:, :, -dimension:]
        in_plane = tangents.mT @ (centres - means)[:, :, None]
        centres = means + (tangents @ in_plane)[:, :, 0]

    # The roundness is the greatest variance across the plane, over the least along it.
    roundness = variances[:, -dimension - 1] / variances[:, -dimension].clip(1e-300)
    flatness = 1 - roundness.clip(0, _MOST_ROUNDNESS)
    rows_in_ball = np.diff(shares.indptr)
    patches = _Patches(centres, tangents, rows_in_ball * flatness**_FLATNESS_POWER)

    # A mean lies inside a bend. The rows' residuals show by how much (Tukey's "twicing").
    residuals = rows - _project(rows, patches, radius)
    return patches._replace(centres=centres + shares @ residuals)


def _cover(tree: KDTree, spacing: float) -> Array:
    """Return the indices of some rows, such that every row is within ``spacing`` of one."""
    is_covered = np.zeros(tree.n, bool)
    chosen = []
    for row in np.random.default_rng(0).permutation(tree.n).tolist():
        if not is_covered[row]:
            chosen.append(row)
            is_covered[tree.query_ball_point(tree.data[row], spacing)] = True
    return np.array(chosen)


def _ball_shares(tree: KDTree, centres: Array, radius: float) -> sparse.csr_array:
    """Return the (n_balls, n_rows) matrix of each row's share in the mean of each ball.

    The shares follow Epanechnikov's kernel, and fade to nothing at the rim. Where rows are sparse,
    a ball widens until it holds enough to fit a plane.
    """
    to_enough_rows = tree.query(centres, [NEIGHBORS])[0][:, 0]
    radii = np.maximum(radius, to_enough_rows) * _RIM_MARGIN
    balls = tree.query_ball_point(centres, radii)
    counts = np.array([len(ball) for ball in balls])
    members = np.fromiter(chain.from_iterable(balls), np.intp, counts.sum())
    owners = np.repeat(np.arange(len(centres)), counts)
    in_radii = np.linalg.norm(tree.data[members] - centres[owners], axis=1) / radii[owners]
    weights = (1 - in_radii**2).clip(1e-9)
    weights /= np.bincount(owners, weights)[owners]
    return sparse.csr_array((weights, members, offsets(counts)), (len(centres), tree.n))


def _project(rows: Array, patches: _Patches, radius: float) -> Array:
    """Return the rows moved on to the surface, apart from any strays."""
    tree = KDTree(patches.centres)
    blocks = slices(len(rows), _BLOCK_ROWS)
    return np.vstack([_project_block(rows[block], patches, tree, radius) for block in blocks])


def _project_block(rows: Array, patches: _Patches, tree: KDTree, radius: float) -> Array:
    """Move each row to a weighted mean of its projections on the nearest patches, several times.

    In the subscripts, n is a row, p one of its patches, c a coordinate and d a tangent.
    """
    ranks = np.arange(1, 1 + min(_BLENDED_PATCHES, tree.n))
    distances, nearest = tree.query(rows, ranks)
    centres = patches.centres[nearest]
    tangents = patches.tangents[nearest]
    moved = rows
    for _ in range(_PROJECTIONS):
        away = moved[:, None] - centres
        exponents = np.einsum("npc,npc->np", away, away) / (2 * (_BLEND_WIDTH * radius) ** 2)
        # Measuring from each row's least exponent keeps its weights from all underflowing.
        closeness = np.exp(exponents.min(axis=1, keepdims=True) - exponents)
        weights = patches.weights[nearest] * closeness
        in_plane = np.einsum("npc,npcd->npd", away, tangents)
        projections = centres + np.einsum("npd,npcd->npc", in_plane, tangents)
        moved = np.einsum("np,npc->nc", weights / weights.sum(axis=1, keepdims=True), projections)
    is_stray = distances[:, :1] > _STRAY_DISTANCE * radius
    return np.where(is_stray, rows, moved)


def _round_noise(noise: Noise, rows: Array) -> Noise:
    """Round the origin, the axes and the radius.

    The grids are powers of two, so that they hold no digits of the rows themselves.
    """
    n_values = len(rows) * rows.shape[1]
    steps = 2.0 ** np.ceil(np.log2(_GRID_STEPS * np.sqrt(n_values) / _SPAN_GRID_DIVISOR))
    size = 2.0 ** np.round(np.log2(rows.std(axis=0).max()))
    origin = _round_to_grid(noise.origin, size / steps)
    axes = np.linalg.qr(_round_to_grid(noise.axes, 1 / steps))[0]
    radius = noise.radius
    if radius:
        radius = 2 ** float(_round_to_grid(np.log2(radius), _RADIUS_STEP))
    return noise._replace(origin=origin, axes=axes, radius=radius)


def _round_patches(patches: _Patches, radius: float) -> _Patches:
    """Round the centres and the tangents to a grid, and the weights to powers of two."""
    centres = _round_to_grid(patches.centres, radius / _GRID_STEPS)
    tangents = np.linalg.qr(_round_to_grid(patches.tangents, 1 / _GRID_STEPS))[0]
    weights = np.exp2(np.log2(patches.weights).round())
    return _Patches(centres, tangents, weights)


def _round_to_grid(values: Array, step: float) -> Array:
    return np.round(values / step) * step
