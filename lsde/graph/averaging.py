"""Average the noise out of rows, by moving them on to the surface that they scatter around.

The surface is made of overlapping patches, each the mean and the principal line or plane of the
rows in a ball. A row moves only across its patches. Moving it to a mean would also pull it along
them, which shortens a surface and breaks a curve into beads.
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

# In radii: the spacing of the balls, the distance over which a patch fades into the next, and the
# distance from all patches past which a row is no noise but a stray, and stays where it is.
_SPACING, _BLEND, _STRAY = 0.5, 1 / 3, 3.0
_SHIFTS = 3  # moves of each ball on to its plane, which take it from the fringe to the middle
_BLENDED = 8  # patches that move a row
_PROJECTIONS = 4  # a row between two layers is drawn to both, and each one takes it to the nearer
_BLOCK_ROWS = 4096
_STEPS = 32  # to a radius, a unit vector or a doubling, when patches are rounded


class _Patches(NamedTuple):
    centres: Array
    tangents: Array  # orthonormal columns for each
    weights: Array


@dataclass(frozen=True)
class Averaging:
    """A smooth map from rows to the surface. It works in the span of the noise's ``axes``."""

    noise: Noise
    patches: _Patches | None  # None if the rows are clean within that span

    @classmethod
    def of(cls, rows: Array, noise: Noise, rounded: bool = False) -> "Averaging":
        """Fit the surface to these rows.

        If ``rounded``, every figure is rounded by about one row's part in it. Then the others'
        averages are no equations for a row, which a stream needs in order to erase it.
        """
        noise = _rounded_noise(noise, rows) if rounded else noise
        if not noise.radius:
            return cls(noise, None)
        patches = _fit_patches((rows - noise.origin) @ noise.axes, noise.radius, noise.dimension)
        return cls(noise, _rounded_patches(patches, noise.radius) if rounded else patches)

    def in_span(self, rows: Array) -> Array:
        """The averaged rows, as coordinates on the axes."""
        places = (rows - self.noise.origin) @ self.noise.axes
        if self.patches is None:
            return places
        return _projected(places, self.patches, self.noise.radius)

    def in_columns(self, places: Array) -> Array:
        """Coordinates on the axes, as rows."""
        return self.noise.origin + places @ self.noise.axes.T


def _fit_patches(rows: Array, radius: float, dimension: int) -> _Patches:
    tree = KDTree(rows)
    centres = rows[_covering(tree, _SPACING * radius)]
    for _ in range(_SHIFTS):
        shares = _shares(tree, centres, radius)
        means = shares @ rows
        moments = np.stack([shares @ (rows * column[:, None]) for column in rows.T], axis=1)
        variances, axes = np.linalg.eigh(moments - means[:, :, None] * means[:, None])
        tangents = axes[:, :, -dimension:]
        centres = means + (tangents @ (tangents.mT @ (centres - means)[:, :, None]))[:, :, 0]
    # A ball that is caught between two layers is round, and must not make a bridge of its rows.
    roundness = variances[:, -dimension - 1] / variances[:, -dimension].clip(1e-300)
    weights = np.diff(shares.indptr) * (1 - roundness.clip(0, 0.99)) ** 4
    patches = _Patches(centres, tangents, weights)
    # A mean lies inside a bend. The rows' residuals show by how much (Tukey's "twicing").
    residuals = rows - _projected(rows, patches, radius)
    return patches._replace(centres=centres + shares @ residuals)


def _covering(tree: KDTree, spacing: float) -> Array:
    """Some of the rows, such that every row is within ``spacing`` of one."""
    covered, chosen = np.zeros(tree.n, bool), []
    for row in np.random.default_rng(0).permutation(tree.n).tolist():
        if not covered[row]:
            chosen.append(row)
            covered[tree.query_ball_point(tree.data[row], spacing)] = True
    return np.array(chosen)


def _shares(tree: KDTree, centres: Array, radius: float) -> sparse.csr_array:
    """Each row's share in the mean of each ball, which fades to nothing at the ball's rim.

    Where rows are sparse, a ball widens until it holds enough to fit a plane.
    """
    radii = np.maximum(radius, tree.query(centres, [NEIGHBORS])[0][:, 0]) * (1 + 1e-6)
    balls = tree.query_ball_point(centres, radii)
    counts = np.array([len(ball) for ball in balls])
    members = np.fromiter(chain.from_iterable(balls), np.intp, counts.sum())
    owners = np.repeat(np.arange(len(centres)), counts)
    depths = np.linalg.norm(tree.data[members] - centres[owners], axis=1) / radii[owners]
    weights = (1 - depths**2).clip(1e-9)
    weights /= np.bincount(owners, weights)[owners]
    return sparse.csr_array((weights, members, offsets(counts)), (len(centres), tree.n))


def _projected(rows: Array, patches: _Patches, radius: float) -> Array:
    tree, blocks = KDTree(patches.centres), slices(len(rows), _BLOCK_ROWS)
    return np.vstack([_projected_block(rows[block], patches, tree, radius) for block in blocks])


def _projected_block(rows: Array, patches: _Patches, tree: KDTree, radius: float) -> Array:
    ranks = np.arange(1, 1 + min(_BLENDED, tree.n))
    distances, near = tree.query(rows, ranks)
    is_stray, moved = distances[:, :1] > _STRAY * radius, rows
    centres, tangents = patches.centres[near], patches.tangents[near]
    for _ in range(_PROJECTIONS):
        away = moved[:, None] - centres
        exponents = np.einsum("npc,npc->np", away, away) / (2 * (_BLEND * radius) ** 2)
        weights = patches.weights[near] * np.exp(exponents.min(axis=1, keepdims=True) - exponents)
        along = np.einsum("npc,npcd->npd", away, tangents)
        feet = centres + np.einsum("npd,npcd->npc", along, tangents)
        moved = np.einsum("np,npc->nc", weights / weights.sum(axis=1, keepdims=True), feet)
    return np.where(is_stray, rows, moved)


def _rounded_noise(noise: Noise, rows: Array) -> Noise:
    """The origin and the axes rest on all the rows, and so are rounded more finely than a patch."""
    fineness = 2.0 ** np.ceil(np.log2(_STEPS * np.sqrt(len(rows) * rows.shape[1]) / 8))
    size = 2.0 ** np.round(np.log2(rows.std(axis=0).max()))
    origin = _on_a_grid(noise.origin, size / fineness)
    axes = np.linalg.qr(_on_a_grid(noise.axes, 1 / fineness))[0]
    radius = noise.radius and 2 ** float(_on_a_grid(np.log2(noise.radius), 4 / _STEPS))
    return noise._replace(origin=origin, axes=axes, radius=radius)


def _rounded_patches(patches: _Patches, radius: float) -> _Patches:
    centres = _on_a_grid(patches.centres, radius / _STEPS)
    tangents = np.linalg.qr(_on_a_grid(patches.tangents, 1 / _STEPS))[0]
    return _Patches(centres, tangents, np.exp2(np.log2(patches.weights).round()))


def _on_a_grid(values: Array, step: float) -> Array:
    return np.round(values / step) * step
