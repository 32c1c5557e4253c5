"""Tangent planes fitted to neighbourhoods, from inner products alone so that any metric will do."""

from typing import NamedTuple

import numpy as np

from lsde.arrays import Array, squared_norms
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points

_EXPLAINED = 0.9  # of a typical neighbourhood's variance, held by the tangent plane
_MOST_DIMENSIONS = 6


class Plane(NamedTuple):
    """How a point and its neighbours lie with respect to the plane fitted to those neighbours."""

    height: Array  # the point's distance from the plane
    heights: Array  # each neighbour's
    slopes: Array  # the share of each offset's length that leaves the plane


def _centre(gram: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The scatter's dual matrix; inner products about the weighted mean, and their squared norms.

    The last two cover the point itself first, then its neighbours.
    """
    shares = weights / weights.sum(axis=1, keepdims=True)
    full = np.pad(gram, ((0, 0), (1, 0), (1, 0)))
    with_mean = full[:, :, 1:] @ shares[:, :, None]
    full = full - with_mean - with_mean.mT + shares[:, None, :] @ with_mean[:, 1:]
    roots = np.sqrt(shares)
    products = full[:, :, 1:] * roots[:, None, :]
    return products[:, 1:] * roots[:, :, None], products, full.diagonal(axis1=1, axis2=2)


def local_dimension(gram: Array, weights: Array) -> int:
    """The dimension of the typical neighbourhood."""
    some = slice(None, None, len(gram) // 300 + 1)
    values = np.linalg.eigvalsh(_centre(gram[some], weights[some])[0])[:, ::-1].clip(0)
    held = values.cumsum(axis=1) / values.sum(axis=1, keepdims=True).clip(1e-300)
    return min(int((np.median(held, axis=0) < _EXPLAINED).sum()) + 1, _MOST_DIMENSIONS)


def fit_planes(gram: Array, weights: Array, dimension: int) -> Plane:
    """``gram`` holds inner products of the offsets from each point to its neighbours."""
    scatter, products, norms = _centre(gram, weights)
    values, vectors = (a[..., -dimension:] for a in np.linalg.eigh(scatter))
    real = values > 1e-10 * values[:, -1:].clip(0)
    along = products @ vectors / np.sqrt(np.where(real, values, np.inf))[:, None, :]
    heights = np.sqrt((norms - squared_norms(along)).clip(0))
    lengths = gram.diagonal(axis1=1, axis2=2).clip(1e-300)
    slopes = np.sqrt((1 - squared_norms(along[:, 1:] - along[:, :1]) / lengths).clip(0))
    return Plane(heights[:, 0], heights[:, 1:], slopes)


def step_from_plane(
    points: Points, neighbors: Neighbors, weights: Array, dimension: int, pairs: Array
) -> tuple[Array, Array]:
    """For each pair, the second point's height and slope over the plane at the first."""
    start, end = pairs.T
    around = np.column_stack([end, start, neighbors.indices[start]])
    reach = points.between(*np.broadcast_arrays(start[:, None], around))
    shares = np.column_stack([0 * start, 0 * start + 1, weights[start]])
    shares = shares * (around != end[:, None]) * np.isfinite(reach)
    plane = fit_planes(points.gram(points.rows[start], around, reach), shares, dimension)
    return plane.heights[:, 0], plane.slopes[:, 0]
