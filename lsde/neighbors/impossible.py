"""Entries of a table of distances that the entries around them rule out.

No point is near to a row and far from that row's other neighbours. A metric keeps the triangle
inequality, and a looser dissimilarity shows by its other triangles how far it may depart from it.
"""

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array

_WITNESSES = 7  # nearest neighbours, of which most must speak against an entry
_USUAL = 0.9  # share of the triangles that are taken to be right
_MARGIN = 1.5
GROSS = 2 * _MARGIN  # over the way round; squared distances reach 2


def excess(points: Points, found: Neighbors) -> tuple[Array, Array]:
    """For each neighbour and witness: their distance, and that over their way through the query."""
    witnesses = found.first(_WITNESSES)
    apart = points.between(
        *np.broadcast_arrays(found.indices[:, :, None], witnesses.indices[:, None])
    )
    through = found.distances[:, :, None] + witnesses.distances[:, None]
    return apart, apart / through.clip(1e-300)


def are_impossible(points: Points, found: Neighbors) -> Array:
    """The mask of a new row's neighbours that are so under any usual dissimilarity."""
    return np.median(excess(points, found)[1], axis=2) > GROSS


def impossible_pairs(points: Points, near: Neighbors) -> tuple[Array, Array]:
    """Those among the points, the worst first, and the distances that the witnesses suggest."""
    if near.indices.shape[1] < _WITNESSES:
        return np.zeros((0, 2), np.intp), np.zeros(0)
    apart, ratios = excess(points, near)
    limit = min(GROSS, _MARGIN * max(1, np.quantile(ratios[:, :_WITNESSES], _USUAL)))
    i, column = np.nonzero((ratios := np.median(ratios, axis=2)) > limit)
    order = np.argsort(-ratios[i, column], kind="stable")
    i, column = i[order], column[order]
    pairs = np.sort(np.column_stack([i, near.indices[i, column]]), axis=1)
    firsts = np.sort(np.unique(pairs, axis=0, return_index=True)[1])
    return pairs[firsts], np.median(apart[i, column], axis=1)[firsts]
