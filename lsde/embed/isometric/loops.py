"""Open a closed curve into a circle.

Maximum variance counts points and not length. So where a loop is sampled unevenly, its crowded
stretches pull it into a pear, and rods across its bends leave dents. Per unit of length, the circle
has the greatest variance of all loops, and it keeps every length along the curve.
"""

import numpy as np

from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array

# The corners of the polygon along which the loop is measured. Fewer would cut its bends, and more
# would follow the scatter of its points.
_N_CORNERS = 128
# The widest angle, in radians, that an edge of a loop may span as seen from its middle. A wider one
# is taken for a chord across it.
_MAX_EDGE_ANGLE = np.pi / 4
# The farthest that a point of a loop may lie from that polygon, as a share of the circle's radius.
# One that is farther off lies on a branch.
_MAX_OFFSET = 0.05


def open_loop(coordinates: Array, graph: Graph) -> Array:
    """Return the points on a circle as long as their loop, or as they are if they form none.

    A loop must go once round its middle in the first two columns, which then hold the circle.
    """
    # The middle of the extent, as the mean of an uneven sample may lie next to the loop.
    middle = (coordinates.min(axis=0) + coordinates.max(axis=0)) / 2
    centred = coordinates - middle
    angles = np.arctan2(centred[:, 1], centred[:, 0])
    has_several_parts = graph.parts.any()
    if has_several_parts or not _edges_go_round(angles, graph.edges):
        return coordinates

    corner_angles = np.linspace(-np.pi, np.pi, _N_CORNERS + 1)
    corners = np.column_stack(
        [np.interp(corner_angles, angles, column, period=2 * np.pi) for column in centred.T]
    )
    side_lengths = np.linalg.norm(np.diff(corners, axis=0), axis=1)
    arc_lengths = np.append(0, side_lengths.cumsum())
    radius = arc_lengths[-1] / (2 * np.pi)
    on_polygon = np.column_stack([np.interp(angles, corner_angles, column) for column in corners.T])
    if np.linalg.norm(centred - on_polygon, axis=1).max() > _MAX_OFFSET * radius:
        return coordinates

    new_angles = np.interp(angles, corner_angles, arc_lengths) / radius
    # Turn the circle by the circular mean of the changes, so that the points move least.
    new_angles += np.angle(np.exp(1j * (angles - new_angles)).sum())
    circle = np.zeros_like(coordinates)
    circle[:, :2] = radius * np.column_stack([np.cos(new_angles), np.sin(new_angles)])
    return circle - circle.mean(axis=0) + coordinates.mean(axis=0)


def _edges_go_round(angles: Array, edges: Array) -> bool:
    """Tell whether every edge spans a small angle, and together they cover the whole circle."""
    low, high = np.sort(angles[edges], axis=1).T
    wraps = high - low > np.pi  # the edge crosses from pi to -pi
    spans = np.where(wraps, 2 * np.pi - high + low, high - low)
    if not wraps.any() or spans.max() > _MAX_EDGE_ANGLE:
        return False
    # Each edge covers an interval of angles, and one that wraps covers two.
    starts = np.append(np.where(wraps, high, low), np.full(wraps.sum(), -np.pi))
    ends = np.append(np.where(wraps, np.pi, high), low[wraps])
    order = np.argsort(starts)
    covered_so_far = np.maximum.accumulate(ends[order])
    return bool((starts[order][1:] <= covered_so_far[:-1]).all())
