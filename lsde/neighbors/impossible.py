"""Find the entries of a table of distances that are too short for the triangle inequality.

No point is near to a row and yet far from that row's other neighbours. The entry between a row i
and its neighbour j is tested by *witnesses*, which here are the few nearest neighbours w of i. Each
gives the *triangle ratio* d(j, w) / (d(j, i) + d(i, w)), which a metric keeps at or below 1. The
entry is impossible if the median ratio is past a limit, so that most witnesses speak against it.

A looser dissimilarity shows by its other triangles how far it may depart from the inequality.
"""

import numpy as np

from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.runtime.arrays import Array

# The nearest neighbours that are witnesses. With more, it takes more wrong entries to sway their
# median, but they lie farther off, where a wrong entry shows less.
_WITNESSES = 7
# The share of the triangles among a row and its witnesses that are taken to be right. The ratio at
# this quantile, or 1 if that is more, is what the dissimilarity usually allows.
_SOUND_SHARE = 0.9
# The factor by which an impossible entry's ratio passes the usual one. A smaller margin catches
# milder errors, and risks overruling entries that are only noisy.
_MARGIN = 1.5
# The ratio past which an entry is impossible whatever the table's other triangles show. It leaves
# that margin over squared distances, whose ratios reach 2.
_GROSS_RATIO = 2 * _MARGIN


def are_impossible(points: Points, found: Neighbors) -> Array:
    """Return the mask of new rows' neighbours whose distances no usual dissimilarity could give."""
    _, ratios = _triangles(points, found)
    return np.median(ratios, axis=2) > _GROSS_RATIO


def impossible_pairs(points: Points, near: Neighbors) -> tuple[Array, Array]:
    """Find the impossible entries in the points' own lists, the worst first.

    Returns an (m, 2) array of distinct pairs with the lower index first, and a distance to replace
    each entry, which is the median of those from the neighbour to the witnesses.
    """
    if near.indices.shape[1] < _WITNESSES:
        return np.zeros((0, 2), np.intp), np.zeros(0)
    to_witnesses, ratios = _triangles(points, near)
    usual_ratio = max(1, np.quantile(ratios[:, :_WITNESSES], _SOUND_SHARE))
    limit = min(_GROSS_RATIO, _MARGIN * usual_ratio)

    median_ratios = np.median(ratios, axis=2)
    rows, ranks = np.nonzero(median_ratios > limit)
    worst_first = np.argsort(-median_ratios[rows, ranks], kind="stable")
    rows = rows[worst_first]
    ranks = ranks[worst_first]
    pairs = np.sort(np.column_stack([rows, near.indices[rows, ranks]]), axis=1)
    replacements = np.median(to_witnesses[rows, ranks], axis=1)

    # A pair may have been found from both of its ends.
    first_mentions = np.sort(np.unique(pairs, axis=0, return_index=True)[1])
    return pairs[first_mentions], replacements[first_mentions]


def _triangles(points: Points, found: Neighbors) -> tuple[Array, Array]:
    """Return the distance from each neighbour to each witness, and their triangle ratio.

    Both arrays are (rows, neighbours, witnesses).
    """
    witnesses = found.first(_WITNESSES)
    ends = np.broadcast_arrays(found.indices[:, :, None], witnesses.indices[:, None])
    direct = points.between(*ends)
    through_the_row = found.distances[:, :, None] + witnesses.distances[:, None]
    return direct, direct / through_the_row.clip(1e-300)
