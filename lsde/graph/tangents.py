"""Fit tangent planes to neighbourhoods by weighted local PCA, and estimate their dimension.

Everything is computed from inner products, so any metric will do. For n points with k neighbours
each, ``gram`` has shape (n, k, k) and holds the inner products of the offsets from each point to
its neighbours. ``weights`` has shape (n, k), and says how much each neighbour counts in the fit. A
*plane* may have any dimension.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import Points
from lsde.graph.edges import both_ways
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, squared_norms

# The dimension of a solid. In more dimensions, neighbourhoods show no surface and no layers.
SOLID_DIMENSION = 3
# The highest local dimension that is reported, as twelve neighbours cannot tell higher ones apart.
MOST_DIMENSIONS = 6
# The weight of a neighbour that is not to count. It keeps the sum of the weights above zero.
TINY_WEIGHT = 1e-9

# The share of a typical neighbourhood's variance that its tangent plane holds. A higher share would
# count noise and curvature as dimensions, and a lower one miss true dimensions.
_TANGENT_VARIANCE = 0.9
# Many noisy columns can hold much of the variance, but each holds far less than a tangent does. So
# the plane also ends at a gap in the spectrum: an axis with this many times the next's variance.
_GAP_RATIO = 5
# The share of the variance that the axes before such a gap must hold.
_VARIANCE_BEFORE_GAP = 0.6
# The neighbourhoods over which the median spectrum is taken. More are steadier, and slower.
_DIMENSION_SAMPLE = 300
# The steps of subspace iteration, each by the square of the scatter matrix. More would part the
# plane better from a next axis of nearly the same variance.
_SUBSPACE_ITERATIONS = 4
# The squared norms under which a direction holds only rounding error: during that iteration, and
# under the unit-trace scatter matrix, where it is a share of the neighbourhood's variance.
_NEGLIGIBLE_SQUARED_NORM = 1e-26
_NEGLIGIBLE_VARIANCE = 1e-10


class Heights(NamedTuple):
    """The distances from the plane that is fitted to each point's neighbours."""

    height: Array  # shape (n,): of the point itself
    heights: Array  # shape (n, k): of each neighbour


def local_dimension(gram: Array, weights: Array) -> int:
    """Return the dimension of the typical neighbourhood, from the median of their spectra."""
    centring = _centring(weights)
    variances = np.linalg.eigvalsh(centring.mT @ gram @ centring)[:, ::-1].clip(0)
    shares = np.median(variances / variances.sum(axis=1, keepdims=True).clip(1e-300), axis=0)
    held = shares.cumsum() / (shares.sum() or 1)
    next_shares = np.append(shares[1:], 0)
    is_before_gap = (held > _VARIANCE_BEFORE_GAP) & (shares > _GAP_RATIO * next_shares)
    last_axis = int(np.argmax((held >= _TANGENT_VARIANCE) | is_before_gap))
    return min(last_axis + 1, MOST_DIMENSIONS)


def typical_dimension(points: Points, neighbors: Neighbors) -> int:
    """Return the ``local_dimension`` of a sample of the neighbourhoods, with equal weights."""
    neighbors = neighbors.first(NEIGHBORS)
    some = neighbors.sample_by_density(_DIMENSION_SAMPLE)
    sample = neighbors.take(some)
    # A point stands in for its missing neighbours. Any other could be so far off as to count, even
    # with a tiny weight.
    indices = np.where(np.isfinite(sample.distances), sample.indices, some[:, None])
    gram = points.gram(points.rows[some], indices, sample.distances)
    return local_dimension(gram, equal_weights(sample))


def equal_weights(near: Neighbors) -> Array:
    """Return weights under which all neighbours count alike, and missing ones hardly at all."""
    return np.where(np.isfinite(near.distances), 1 + TINY_WEIGHT, TINY_WEIGHT)


def neighborhood_members(near: Neighbors, own: Array) -> tuple[Array, Array, Array]:
    """List each of the points ``own``, followed by its neighbours.

    Return three arrays of shape (len(own), k + 1): the members' indices, their distances from the
    point, and the mask of those that are present. The point stands in for a missing neighbour.
    """
    indices, distances = near.take(own)
    present = np.column_stack([np.ones(len(own), bool), np.isfinite(distances)])
    members = np.where(present, np.column_stack([own, indices]), own[:, None])
    distances = np.where(present, np.pad(distances, ((0, 0), (1, 0))), 0)
    return members, distances, present


def plane_axes(gram: Array, weights: Array, dimension: int) -> Array:
    """Return the orthonormal axes of the plane that fits each neighbourhood best.

    The result has shape (n, k, dimension), and gives each axis as a combination of the k offsets.
    """
    centring = _centring(weights)
    scatter = centring.mT @ gram @ centring
    trace = np.einsum("nii->n", scatter).clip(1e-300)[:, None, None]
    return centring @ _leading_axes(scatter / trace, dimension) / np.sqrt(trace)


def plane_coordinates(gram: Array, weights: Array, dimension: int) -> Array:
    """Return each offset's coordinates on the ``plane_axes``, in shape (n, k, dimension)."""
    return gram @ plane_axes(gram, weights, dimension)


def fit_planes(gram: Array, weights: Array, dimension: int) -> Heights:
    """Fit a plane through the weighted mean of each point's neighbours, and return the heights."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    in_plane = plane_coordinates(gram, weights, dimension)
    mean_in_plane = shares[:, None, :] @ in_plane

    # By Pythagoras, a squared height is the squared distance from the mean less that in the plane.
    products_with_mean = np.einsum("nij,nj->ni", gram, shares)
    point_to_mean = np.einsum("ni,ni->n", products_with_mean, shares)
    neighbor_to_mean = np.einsum("nii->ni", gram) - 2 * products_with_mean + point_to_mean[:, None]
    of_point = point_to_mean - squared_norms(mean_in_plane[:, 0])
    of_neighbors = neighbor_to_mean - squared_norms(in_plane - mean_in_plane)
    return Heights(np.sqrt(of_point.clip(0)), np.sqrt(of_neighbors.clip(0)))


def pair_slopes(points: Points, around: Neighbors, pairs: Array, dimension: int) -> Array:
    """Return the sine of the angle between each pair and the tangent plane at its steeper end.

    The plane at a point is fitted to that point and its neighbours in ``around``.
    """
    if not len(pairs):
        return np.zeros(0)
    start, end = both_ways(pairs).T
    own, plane = np.unique(start, return_inverse=True)
    members, distances, present = neighborhood_members(around, own)
    axes = plane_axes(points.gram(points.rows[own], members, distances), present, dimension)

    # The law of cosines gives the inner products of the pair with the offsets at its start.
    end_to_members = points.between(*np.broadcast_arrays(end[:, None], members[plane])) ** 2
    squared_lengths = end_to_members[:, 0]
    products = (squared_lengths[:, None] + distances[plane] ** 2 - end_to_members) / 2
    in_plane = squared_norms(np.einsum("pj,pjd->pd", products, axes[plane]))
    squared_cosines = (in_plane / squared_lengths.clip(1e-300)).clip(max=1)
    return np.sqrt(1 - squared_cosines).reshape(2, -1).max(axis=0)


def _centring(weights: Array) -> Array:
    """Return the (n, k, k) matrices C for which ``C.mT @ gram @ C`` has the weighted PCA spectrum.

    Column j combines the offsets into that of neighbour j from the weighted mean, times the square
    root of its share of the weight.
    """
    shares = weights / weights.sum(axis=1, keepdims=True)
    return (np.eye(shares.shape[1]) - shares[:, :, None]) * np.sqrt(shares)[:, None, :]


def _leading_axes(scatter: Array, dimension: int) -> Array:
    """Return V that spans the leading eigenvectors of each unit-trace matrix S, with V'SV = I.

    Subspace iteration takes a fraction of the time of LAPACK on matrices this small.
    """
    squared = scatter @ scatter
    axes = np.random.default_rng(0).normal(size=(scatter.shape[1], dimension))
    for _ in range(_SUBSPACE_ITERATIONS):
        axes = _gram_schmidt(squared @ axes, None, _NEGLIGIBLE_SQUARED_NORM)
    return _gram_schmidt(axes, scatter, _NEGLIGIBLE_VARIANCE)


def _gram_schmidt(axes: Array, metric: Array | None, negligible: float) -> Array:
    """Make the columns of each matrix orthonormal under its ``metric``, or the identity if None.

    A column whose squared norm comes to at most ``negligible`` becomes zero.
    """
    done: list[tuple[Array, Array]] = []  # each column, and its image under the metric
    for column in axes.transpose(2, 0, 1):
        for earlier, image in done:
            column = column - earlier * np.einsum("ni,ni->n", image, column)[:, None]
        image = column if metric is None else np.einsum("nij,nj->ni", metric, column)
        squared_norm = np.einsum("ni,ni->n", image, column)[:, None]
        scale = np.where(squared_norm > negligible, squared_norm, np.inf) ** -0.5
        done.append((column * scale, image * scale))
    return np.stack([column for column, _ in done], axis=2)
