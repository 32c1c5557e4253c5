"""Arrange the separate parts of a graph side by side, by shelf packing.

This is for parts whose places relative to each other mean nothing: those of a given graph, which
have no distance between them, and those that the solve left free to swing.
"""

import numpy as np

from lsde.embed.alignment import principal_axes
from lsde.runtime.arrays import Array

# The margin on each side of a part, as a share of its longest side. A wider one sets the parts more
# clearly apart, and leaves more of the picture empty.
_MARGIN = 0.15
# The length of a shelf, over the side of a square with the area of all the parts. At 1 the picture
# would be square if they packed perfectly, and more makes it wider.
_SHELF_LENGTH = 1.2


def arrange_side_by_side(
    Y: Array, parts: Array, width: int, spacing: float, equally_dense: bool
) -> Array:
    """Return a centred map in which the parts, each on its own principal axes, do not overlap.

    ``parts`` labels each row of the map Y, whose first ``width`` columns will be shown. ``spacing``
    is a typical distance between neighbours, and is added to each margin. Parts that are to be
    ``equally_dense`` are scaled to an area in proportion to their rows.
    """
    Y = Y.copy()
    columns = min(width, 2)  # in which the parts are arranged
    order = np.argsort(parts, kind="stable")
    rows_by_part = np.split(order, np.flatnonzero(np.diff(parts[order])) + 1)
    for rows in rows_by_part:
        rotated = principal_axes(Y[rows])[1]
        Y[rows] = rotated
        if equally_dense:
            radius = np.linalg.norm(rotated[:, :columns].std(axis=0))
            Y[rows] *= spacing * len(rows) ** 0.5 / (radius or 1)
    lows = np.array([Y[rows, :columns].min(axis=0) for rows in rows_by_part])
    sizes = np.array([np.ptp(Y[rows, :columns], axis=0) for rows in rows_by_part])
    margins = _MARGIN * sizes.max(axis=1, keepdims=True) + spacing
    corners = _pack_on_shelves(sizes + 2 * margins)
    for part, rows in enumerate(rows_by_part):
        Y[rows, :columns] += corners[part] + margins[part] - lows[part]
    return Y - Y.mean(axis=0)


def _pack_on_shelves(boxes: Array) -> Array:
    """Return the lowest corner of each box, once they stand in rows with the tallest first.

    ``boxes`` holds their widths and heights. With only a column of widths, they form one row.
    """
    columns = boxes.shape[1]
    if columns == 1:
        boxes = np.pad(boxes, ((0, 0), (0, 1)))
        shelf_length = np.inf
    else:
        total_area = boxes.prod(axis=1).sum()
        shelf_length = max(boxes[:, 0].max(), _SHELF_LENGTH * total_area**0.5)
    corners = np.zeros((len(boxes), 2))
    x = y = shelf_height = 0.0
    for box in np.argsort(-boxes[:, 1], kind="stable"):
        box_width, box_height = boxes[box]
        if x + box_width > shelf_length:
            x = 0.0
            y = y + shelf_height
            shelf_height = 0.0
        corners[box] = x, y
        x = x + box_width
        shelf_height = max(shelf_height, box_height)
    return corners[:, :columns]
