"""Thin a point set to an even spacing."""

import numpy as np

from lsde.arrays import Array
from lsde.graph.neighbors import Neighbors, Search
from lsde.graph.points import Points

_NEIGHBORS = 8


def thin(
    points: Points,
    search: Search,
    count: int = 1,
    radius: float = np.inf,
    known: Neighbors | None = None,
) -> tuple[Array, float]:
    """Drop one of the closest pair until ``count`` are left or no pair is within ``radius``.

    Returns the points kept and the spacing reached. Of each pair, the more crowded point goes,
    so the choice does not depend on the order of the rows.
    """
    kept, spacing = np.arange(len(points)), 0.0
    while len(kept) > count:
        neighbors = known or search.neighbors(points.take(kept), _NEIGHBORS)
        known = None
        # Pairs beyond a point's list are unknown, so crowded regions need further rounds. Only
        # a last round, which all regions are ready for, may reach the count.
        ready = np.quantile(neighbors.reach(), 0.25)
        pairs, distances = neighbors.pairs()
        order = np.argsort(distances, kind="stable")
        order = order[: np.searchsorted(distances[order], min(radius, ready), "right")]
        if not len(order):
            break
        room = neighbors.first(3).distances.sum(axis=1)[pairs[order]]
        pairs = np.where(room[:, :1] <= room[:, 1:], pairs[order], pairs[order, ::-1])
        alive, excess = [True] * len(kept), len(kept) - count
        for (crowded, other), distance in zip(pairs.tolist(), distances[order].tolist()):
            if alive[crowded] and alive[other]:
                alive[crowded], spacing, excess = False, max(spacing, distance), excess - 1
                if not excess:
                    break
        kept = kept[alive]
    return kept, spacing
