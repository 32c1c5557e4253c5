"""Write a row as an affine combination of its nearest points, in compiled code.

The weights are the barycentric ones of locally linear embedding, with a ridge that depends on
distance. For a row x whose neighbours x_j lie at the distances r_j, they minimise

    |x - sum w_j x_j|^2 + ridge * sum (w_j r_j / t_j)^2    subject to sum w = 1

The taper t_j is 1 - r_j / horizon, where the *horizon* is the distance past which a point does not
count. A weight fades to 0 as its point reaches the horizon, and rises to 1 as x reaches its point.
So a map that is interpolated with these weights is continuous, and reproduces the points.

In this module, ``scale[j]`` is t_j / r_j, and ``r`` is in multiples of ``unit``, the distance to
the row's farthest neighbour.
"""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, inlined, step

# The weight of the penalty, which has no units. With less, the combination matches the row more
# closely, but by larger weights that magnify noise. With more, it tends to a weighted mean.
_RIDGE = 0.01

# The distance on the map between two neighbours at which their agreement is a half, as a multiple
# of the sum of their distances from the row. On an isometric map that multiple is at most 1, so
# this leaves room for a map that is somewhat stretched.
_HALF_AGREEMENT_STRETCH = 2
# A neighbour's say in which layer is the row's own goes as its scale to this power. The higher the
# power, the more the very nearest neighbours decide.
_INFLUENCE_POWER = 4
# A taper is multiplied by its point's relative support to this power. A higher power shuts out
# other layers more firmly, and makes the map change more abruptly between two layers.
_SUPPORT_POWER = 8


def affine_weights(
    gram: Array, indices: Array, distances: Array, horizon: Array, coordinates: Array
) -> tuple[Array, Array]:
    """Return the weights (n, k) of n rows on their k nearest points, and the rows' remoteness (n,).

    ``gram`` (n, k, k) holds the inner products of the offsets from each row to its neighbours.
    ``indices`` (n, k) gives the neighbours' positions in ``coordinates``, and ``distances`` (n, k)
    their distances, which are infinite for absent ones. ``horizon`` has one distance for each row.

    ``coordinates`` is a map of all the points. It serves to fade the neighbours that lie on another
    layer of a fold. If it has no columns, none is faded and ``indices`` is not read.

    Remoteness runs from 0 for a row among its neighbours to 1 for a row far from them all.
    """
    n, k = indices.shape
    weights = np.empty((n, k))
    remoteness = np.empty(n)
    work = np.empty((k + 3, k))
    floats = (
        np.require(a, np.float64, ["C", "W"]) for a in (gram, distances, horizon, coordinates)
    )
    _weigh_rows(np.require(indices, np.int64, ["C", "W"]), *floats, weights, remoteness, work)
    return weights, remoteness


@compiled
def _weigh_rows(
    indices: Array,
    gram: Array,
    distances: Array,
    horizon: Array,
    coordinates: Array,
    weights: Array,
    remoteness: Array,
    work: Array,
) -> None:
    """Fill ``weights`` and ``remoteness``. ``work`` has room for a k x k factor and 3 vectors.

    In the variables v_j = w_j / scale_j the ridge is uniform. So with S = diag(scale), this solves
    (S gram S / unit^2 + ridge I) v = scale by Cholesky's method, and rescales S v to a sum of 1.

    The compiler may reorder sums, so moving the solve into a step changes the last digits.
    """
    n, k = indices.shape
    factor = work[:k]  # lower triangular, with reciprocals on its diagonal
    r = work[k]
    scale = work[k + 1]
    support = work[k + 2]
    for row in range(n):
        unit = _set_scales(distances[row], horizon[row], r, scale)
        remoteness[row] = _remoteness(gram[row], r, unit, scale)
        if coordinates.shape[1]:
            _fade_other_layers(indices[row], r, unit, coordinates, scale, support)
        w = weights[row]

        # Factorise, and substitute forwards as each row of the factor is finished.
        for a in range(k):
            for b in range(a + 1):
                value = gram[row, a, b] * (scale[a] / unit) * (scale[b] / unit)
                for c in range(b):
                    value -= factor[a, c] * factor[b, c]
                factor[a, b] = value * factor[b, b] if b < a else 1 / np.sqrt(value + _RIDGE)
            value = scale[a]
            for c in range(a):
                value -= factor[a, c] * w[c]
            w[a] = value * factor[a, a]

        # Substitute backwards.
        total = 0.0
        for a in range(k - 1, -1, -1):
            value = w[a]
            for c in range(a + 1, k):
                value -= factor[c, a] * w[c]
            w[a] = value * factor[a, a]
            total += w[a] * scale[a]
        for a in range(k):
            w[a] *= scale[a] / total


@inlined
def _set_scales(distances: Array, horizon: float, r: Array, scale: Array) -> float:
    """Fill ``r`` and ``scale`` for one row, and return its ``unit``."""
    unit = 1e-150
    for a in range(len(distances)):
        if distances[a] < np.inf:
            unit = max(unit, distances[a])
    for a in range(len(distances)):
        if distances[a] < np.inf:
            r[a] = max(distances[a] / unit, 1e-30)
            taper = max(1 - distances[a] / max(horizon, 1e-150), 0.0)
            scale[a] = taper / r[a]
        else:
            r[a] = 1.0
            scale[a] = 0.0
    return unit


@step
def _remoteness(gram: Array, r: Array, unit: float, scale: Array) -> float:
    """Return 1 - s^2 / r_1^2 for one row, or 0 if that is negative.

    r_1 is the distance to its nearest neighbour, and s the RMS distance between its neighbours.
    Each pair counts in s by the product of its tapers, which makes the result continuous.
    """
    nearest = 1.0
    sum_of_squares = 0.0
    total_weight = 1e-300
    for a in range(len(r)):
        nearest = min(nearest, r[a])
        for b in range(a):
            pair_weight = scale[a] * r[a] * scale[b] * r[b]
            squared_distance = gram[a, a] + gram[b, b] - 2 * gram[a, b]
            sum_of_squares += pair_weight * squared_distance / unit**2
            total_weight += pair_weight
    return min(1.0, max(0.0, 1 - sum_of_squares / total_weight / nearest**2))


@step
def _fade_other_layers(
    neighbors: Array, r: Array, unit: float, coordinates: Array, scale: Array, support: Array
) -> None:
    """Lower the ``scale`` of the neighbours that the map puts far from the nearest ones.

    Those lie on another layer of a fold. Two neighbours *agree*, from 0 to 1, as far as the map
    keeps them within the sum of their distances from the row. A neighbour's ``support`` is its
    agreement with all of them, each weighted by its influence, which is greatest for the nearest.
    """
    k = len(neighbors)
    largest = 0.0
    for a in range(k):
        largest = max(largest, scale[a])
        support[a] = 0.0
    for a in range(k):
        for b in range(a + 1):
            squared_on_map = 0.0
            for c in range(coordinates.shape[1]):
                squared_on_map += (coordinates[neighbors[a], c] - coordinates[neighbors[b], c]) ** 2
            allowed = _HALF_AGREEMENT_STRETCH * unit * (r[a] + r[b]) + 1e-150
            agreement = 1 / (1 + (squared_on_map / allowed**2) ** 2)
            support[a] += agreement * (scale[b] / largest) ** _INFLUENCE_POWER
            # The diagonal counts once. An ``if`` here would be fused and rounded differently.
            support[b] += agreement * (scale[a] / largest) ** _INFLUENCE_POWER * (a != b)
    total_influence = 0.0
    weighted_support = 0.0
    for a in range(k):
        influence = (scale[a] / largest) ** _INFLUENCE_POWER
        total_influence += influence
        weighted_support += influence * support[a]
    for a in range(k):
        relative_support = support[a] * total_influence / weighted_support
        scale[a] *= relative_support**_SUPPORT_POWER
