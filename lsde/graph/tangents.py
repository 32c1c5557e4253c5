"""Tangent planes fitted to neighbourhoods, from inner products alone so that any metric will do."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, squared_norms

SOLID = 3  # dimensions; in more, neighbourhoods show no surface and no layers
_EXPLAINED = 0.9  # of a typical neighbourhood's variance, held by the tangent plane
_CLIFF = 5
MOST_DIMENSIONS = 6  # that twelve neighbours can tell


class Plane(NamedTuple):
    """How a point and its neighbours lie with respect to the plane fitted to those neighbours."""

    height: Array  # the point's distance from the plane
    heights: Array  # each neighbour's


def _centring(weights: Array) -> tuple[Array, Array]:
    """The neighbours' shares, and their weighted offsets from the mean as coefficient columns."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    return shares, (np.eye(shares.shape[1]) - shares[:, :, None]) * np.sqrt(shares)[:, None, :]


def local_dimension(gram: Array, weights: Array) -> int:
    """The dimension of the typical neighbourhood."""
    offsets = _centring(weights)[1]
    values = np.linalg.eigvalsh(offsets.mT @ gram @ offsets)[:, ::-1].clip(0)
    shares = np.median(values / values.sum(axis=1, keepdims=True).clip(1e-300), axis=0)
    held = shares.cumsum() / (shares.sum() or 1)
    # Many noisy columns can hold much of the variance, but each holds far less than a tangent.
    cliff = (held > 0.6) & (shares > _CLIFF * np.append(shares[1:], 0))
    return min(int(np.argmax((held >= _EXPLAINED) | cliff)) + 1, MOST_DIMENSIONS)


def typical_dimension(points: Points, neighbors: Neighbors) -> int:
    """The same, from a sample of the neighbourhoods with all neighbours counting alike."""
    some = (neighbors := neighbors.first(NEIGHBORS)).spread_sample(300)
    sample = neighbors.take(some)
    gram = points.gram(points.rows[some], *sample)
    return local_dimension(gram, np.isfinite(sample.distances) + 1e-9)


def neighborhoods(near: Neighbors, own: Array) -> tuple[Array, Array, Array]:
    """These points, each followed by its neighbours; their distances; and which are present.

    The point itself stands in for a missing neighbour.
    """
    indices, distances = near.take(own)
    present = np.column_stack([np.ones(len(own), bool), np.isfinite(distances)])
    members = np.where(present, np.column_stack([own, indices]), own[:, None])
    return members, np.where(present, np.pad(distances, ((0, 0), (1, 0))), 0), present


def plane_coordinates(gram: Array, weights: Array, dimension: int) -> Array:
    """Each offset's coordinates in the plane that fits its neighbourhood best."""
    return gram @ plane_axes(gram, weights, dimension)


def plane_axes(gram: Array, weights: Array, dimension: int) -> Array:
    """That plane's orthonormal axes, as combinations of the offsets."""
    offsets = _centring(weights)[1]
    scatter = offsets.mT @ gram @ offsets
    size = np.einsum("nii->n", scatter).clip(1e-300)[:, None, None]
    return offsets @ _leading_axes(scatter / size, dimension) / np.sqrt(size)


def pair_slopes(points: Points, around: Neighbors, pairs: Array, dimension: int) -> Array:
    """The greater of each pair's slopes over the planes of the points ``around`` its two ends."""
    if not len(pairs):
        return np.zeros(0)
    start, end = np.vstack([pairs, pairs[:, ::-1]]).T
    own, plane = np.unique(start, return_inverse=True)
    members, reach, present = neighborhoods(around, own)
    axes = plane_axes(points.gram(points.rows[own], members, reach), present, dimension)
    squared = points.between(*np.broadcast_arrays(end[:, None], members[plane])) ** 2
    products = (squared[:, :1] + reach[plane] ** 2 - squared) / 2
    along = squared_norms(np.einsum("pj,pjd->pd", products, axes[plane]))
    return np.sqrt(1 - (along / squared[:, 0].clip(1e-300)).clip(max=1)).reshape(2, -1).max(axis=0)


def fit_planes(gram: Array, weights: Array, dimension: int) -> Plane:
    """``gram`` holds inner products of the offsets from each point to its neighbours."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    along = plane_coordinates(gram, weights, dimension)
    with_mean, mean_along = np.einsum("nij,nj->ni", gram, shares), shares[:, None, :] @ along
    mean_norm, lengths = np.einsum("ni,ni->n", with_mean, shares), np.einsum("nii->ni", gram)
    heights = lengths - 2 * with_mean + mean_norm[:, None] - squared_norms(along - mean_along)
    height = mean_norm - squared_norms(mean_along[:, 0])
    return Plane(*(np.sqrt(squares.clip(0)) for squares in (height, heights)))


def _leading_axes(scatter: Array, dimension: int) -> Array:
    """V spanning the leading eigenvectors of each unit-trace S, with V'SV = I.

    Subspace iteration takes a fraction of the time of LAPACK on matrices this small.
    """
    squared = scatter @ scatter
    axes = np.random.default_rng(0).normal(size=(scatter.shape[1], dimension))
    for _ in range(4):
        axes = _orthonormal(squared @ axes, None)
    return _orthonormal(axes, scatter)


def _orthonormal(axes: Array, metric: Array | None) -> Array:
    """Gram-Schmidt. A direction that holds only rounding error becomes zero."""
    columns: list[tuple[Array, Array]] = []
    for column in axes.transpose(2, 0, 1):
        for earlier, image in columns:
            column = column - earlier * np.einsum("ni,ni->n", image, column)[:, None]
        image = column if metric is None else np.einsum("nij,nj->ni", metric, column)
        norm = np.einsum("ni,ni->n", image, column)[:, None]
        scale = np.where(norm > (1e-26 if metric is None else 1e-10), norm, np.inf) ** -0.5
        columns.append((column * scale, image * scale))
    return np.stack([column for column, _ in columns], axis=2)
