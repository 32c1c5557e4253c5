"""Arrange the parts of a given graph, which have no distance between them."""

import numpy as np

from lsde.embed.alignment import principal_axes
from lsde.runtime.arrays import Array

_GAP = 0.15  # of a part's size, on each side


def side_by_side(Y: Array, parts: Array, width: int, spacing: float, equally_dense: bool) -> Array:
    """Each on its own principal axes, in rows like books on shelves, the tallest first.

    The first ``width`` columns will be shown. Parts that are to be ``equally_dense``
    are scaled to an area in proportion to their rows.
    """
    order, Y, plane = np.argsort(parts, kind="stable"), Y.copy(), min(width, 2)
    groups = np.split(order, np.flatnonzero(np.diff(parts[order])) + 1)
    for rows in groups:
        Y[rows] = own = principal_axes(Y[rows])[1]
        if equally_dense:
            Y[rows] *= (
                spacing * len(rows) ** 0.5 / (np.linalg.norm(own[:, :plane].std(axis=0)) or 1)
            )
    lows = np.array([Y[rows, :plane].min(axis=0) for rows in groups])
    sizes = np.array([np.ptp(Y[rows, :plane], axis=0) for rows in groups])
    gaps = _GAP * sizes.max(axis=1, keepdims=True) + spacing
    boxes = np.pad(sizes + 2 * gaps, ((0, 0), (0, 2 - plane)))
    length = np.inf if plane == 1 else max(boxes[:, 0].max(), 1.2 * boxes.prod(axis=1).sum() ** 0.5)
    x = y = height = 0.0
    for part in np.argsort(-boxes[:, 1], kind="stable"):
        if x + boxes[part, 0] > length:
            x, y, height = 0.0, y + height, 0.0
        Y[groups[part], :plane] += np.array([x, y])[:plane] + gaps[part] - lows[part]
        x, height = x + boxes[part, 0], max(height, boxes[part, 1])
    return Y - Y.mean(axis=0)
