"""Open a closed curve into a circle.

Maximum variance counts points and not length. So where a loop is sampled unevenly, its crowded
stretches pull it into a pear, and rods across its bends leave dents. Per unit of length, the circle
has the greatest variance of all loops, and it keeps every length along the curve.
"""

import numpy as np

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array

_KNOTS = 128  # of the polygon along which the loop is measured
_LONGEST = np.pi / 4  # the angle that an edge of a loop may span, seen from its middle
_OFF_THE_LOOP = 0.05  # of its radius; a point that is farther off lies on a branch


def as_a_circle(coordinates: Array, graph: Graph) -> Array:
    """Return the points on a circle as long as their loop, or as they are if they form none."""
    # The middle of the extent, as the mean of an uneven sample may lie next to the loop.
    middle = (coordinates.min(axis=0) + coordinates.max(axis=0)) / 2
    places = coordinates - middle
    angles = np.arctan2(places[:, 1], places[:, 0])
    if graph.parts.any() or not _goes_round(angles, graph.edges):
        return coordinates
    grid = np.linspace(-np.pi, np.pi, _KNOTS + 1)
    knots = np.column_stack([np.interp(grid, angles, c, period=2 * np.pi) for c in places.T])
    arcs = np.append(0, np.linalg.norm(np.diff(knots, axis=0), axis=1).cumsum())
    radius = arcs[-1] / (2 * np.pi)
    on_the_loop = np.column_stack([np.interp(angles, grid, column) for column in knots.T])
    if np.linalg.norm(places - on_the_loop, axis=1).max() > _OFF_THE_LOOP * radius:
        return coordinates
    turns = np.interp(angles, grid, arcs) / radius
    turns += np.angle(np.exp(1j * (angles - turns)).sum())  # so that the points move least
    circle = np.zeros_like(coordinates)
    circle[:, :2] = radius * np.column_stack([np.cos(turns), np.sin(turns)])
    return circle - circle.mean(axis=0) + coordinates.mean(axis=0)


def _goes_round(angles: Array, edges: Array) -> bool:
    """Whether the edges are all short, and leave no gap between one angle and the next."""
    low, high = np.sort(angles[edges], axis=1).T
    wraps = high - low > np.pi
    if not wraps.any() or np.where(wraps, 2 * np.pi - high + low, high - low).max() > _LONGEST:
        return False
    starts = np.append(np.where(wraps, high, low), np.full(wraps.sum(), -np.pi))
    ends = np.append(np.where(wraps, np.pi, high), low[wraps])
    order = np.argsort(starts)
    return bool((starts[order][1:] <= np.maximum.accumulate(ends[order])[:-1]).all())
