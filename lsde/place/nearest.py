"""Find the nearest of the rows that a model holds."""

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array, Rows

HeldRows = list[tuple[Points, Array]]  # sets of points that take the same queries, and their rows


def nearest_held(task: tuple[HeldRows, int], rows: Rows) -> Array:
    """Return for each input row its k least distances, followed by the numbers of those rows."""
    held, k = task

    def search(queries: Rows) -> Array:
        distances, numbers = [], []
        for points, their_rows in held:
            places, lengths = points.nearest(queries, min(k, len(points)))
            distances.append(lengths)
            numbers.append(np.where(np.isfinite(lengths), their_rows[places], -1))
        found = Neighbors(np.hstack(numbers), np.hstack(distances)).in_order().first(k)
        return np.hstack([found.distances, found.indices])

    return held[0][0].in_blocks(search, rows)
