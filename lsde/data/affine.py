"""The affine weights that place a row among its nearest points, compiled."""

import numpy as np

from lsde.runtime.arrays import Array
from lsde.runtime.compiler import compiled, step

_RIDGE = 0.01


def affine_weights(
    gram: Array, indices: Array, distances: Array, horizon: Array, coordinates: Array
) -> tuple[Array, Array]:
    """Minimise |x - sum w_j x_j|^2 + 0.01 sum (w_j r_j / t_j)^2 with sum w = 1, for each row x.

    The taper t_j is 1 - r_j / horizon, times point j's agreement with the others on the map
    ``coordinates``. A weight fades to 0 as its point reaches the horizon and rises to 1 as x
    reaches its point, so the map is continuous and reproduces the points.

    Also returns each row's remoteness: the share of its squared distance to the nearest point that
    is past the mean squared distance between its points.
    """
    n, k = indices.shape
    weights, remoteness, work = np.empty((n, k)), np.empty(n), np.empty((k + 3, k))
    floats = (
        np.require(a, np.float64, ["C", "W"]) for a in (gram, distances, horizon, coordinates)
    )
    _weigh(np.require(indices, np.int64, ["C", "W"]), *floats, weights, remoteness, work)
    return weights, remoteness


@step
def _discount_strangers(
    near: Array, r: Array, unit: float, coordinates: Array, scale: Array, support: Array
) -> None:
    """Fade the points that the map puts far from the nearest ones: those of another layer.

    On a true map, two points are no farther apart than the sum of their distances from the row.
    """
    k, largest = len(near), 0.0
    for a in range(k):
        largest, support[a] = max(largest, scale[a]), 0.0
    for a in range(k):
        for b in range(a + 1):
            apart = 0.0
            for c in range(coordinates.shape[1]):
                apart += (coordinates[near[a], c] - coordinates[near[b], c]) ** 2
            agreement = 1 / (1 + (apart / (2 * unit * (r[a] + r[b]) + 1e-150) ** 2) ** 2)
            support[a] += agreement * (scale[b] / largest) ** 4
            support[b] += agreement * (scale[a] / largest) ** 4 * (a != b)
    votes, usual = 0.0, 0.0
    for a in range(k):
        votes += (scale[a] / largest) ** 4
        usual += (scale[a] / largest) ** 4 * support[a]
    for a in range(k):
        scale[a] *= (support[a] * votes / usual) ** 8


@step
def _remoteness(gram: Array, r: Array, unit: float, scale: Array) -> float:
    """Pairs of points count by their tapers, so that it is continuous."""
    nearest, apart, pairs = 1.0, 0.0, 1e-300
    for a in range(len(r)):
        nearest = min(nearest, r[a])
        for b in range(a):
            both = scale[a] * r[a] * scale[b] * r[b]
            apart += both * (gram[a, a] + gram[b, b] - 2 * gram[a, b]) / unit**2
            pairs += both
    return min(1.0, max(0.0, 1 - apart / pairs / nearest**2))


@compiled
def _weigh(
    indices: Array,
    gram: Array,
    distances: Array,
    horizon: Array,
    coordinates: Array,
    weights: Array,
    remoteness: Array,
    work: Array,
) -> None:
    n, k = indices.shape
    r, scale, support = work[k], work[k + 1], work[k + 2]
    for row in range(n):
        unit, w = 1e-150, weights[row]
        for a in range(k):
            if distances[row, a] < np.inf:
                unit = max(unit, distances[row, a])
        for a in range(k):
            r[a], scale[a] = 1.0, 0.0
            if distances[row, a] < np.inf:
                r[a] = max(distances[row, a] / unit, 1e-30)
                scale[a] = max(1 - distances[row, a] / max(horizon[row], 1e-150), 0.0) / r[a]
        remoteness[row] = _remoteness(gram[row], r, unit, scale)
        if coordinates.shape[1]:
            _discount_strangers(indices[row], r, unit, coordinates, scale, support)
        # In the variables w_j / scale_j the ridge is uniform. Solve by Cholesky's method.
        for a in range(k):
            for b in range(a + 1):
                value = gram[row, a, b] * (scale[a] / unit) * (scale[b] / unit)
                for c in range(b):
                    value -= work[a, c] * work[b, c]
                work[a, b] = value * work[b, b] if b < a else 1 / np.sqrt(value + _RIDGE)
            value = scale[a]
            for c in range(a):
                value -= work[a, c] * w[c]
            w[a] = value * work[a, a]
        total = 0.0
        for a in range(k - 1, -1, -1):
            value = w[a]
            for c in range(a + 1, k):
                value -= work[c, a] * w[c]
            w[a] = value * work[a, a]
            total += w[a] * scale[a]
        for a in range(k):
            w[a] *= scale[a] / total
