"""Which points lie on a sheet, by the votes of their neighbours' tangent planes.

A point of a sheet lies in the planes of the points around it. Clutter does not, and the planes
that it makes for itself agree with no others. Each vote counts by the voter's own standing, so a
few rounds part the two, however unevenly the sheet is sampled.
"""

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import fit_planes, plane_axes
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, label_components, slices, squared_norms

_SLOPE = 0.3  # of a chord over a tenth of a circle: the scale on which a vote fades
_NOISE = 3  # times the median squared height between close points, which is allowed besides
_MAJORITY = 0.45
_HEAVIEST = 8  # rows; a voter that stands for more counts no more
_ROUNDS, _REFITS = 4, 3
_BLOCK_ROWS = 256
_BOND = 0.25  # agreement that holds two points in one piece
# Shares of the rows. Any few may be off a sheet. More are its own shape unless they are clutter,
# which is this many times as sparse.
FEW_STRAYS, _MOST, _SPARSER = 0.1, 0.45, 1.2
_OFF_THE_CURVE = 0.5  # of the reach of twelve neighbours: three spacings along the curve
_SCRAP = 0.01  # share of the rows, under which a piece is clutter that happens to lie flat


def are_strays(points: Points, near: Neighbors, rows: Array) -> Array | None:
    """The mask of the points off the sheet, or None if there is none. Each has so many ``rows``."""
    n, near = len(points), near.first(NEIGHBORS)
    spacing = near.reach() / np.sqrt(rows)  # of the rows, were they a sheet
    trusted, standing = np.ones(n, bool), np.ones(n)
    for _ in range(_ROUNDS):
        support, bonds = _vote(points, near, rows.clip(max=_HEAVIEST), standing, trusted)
        before, trusted, standing = trusted, support > _MAJORITY, _standing(support)
        pairs = near.pairs()[0][bonds.ravel()]
        pieces = label_components(n, pairs[trusted[pairs].all(axis=1)])
        trusted &= np.bincount(pieces, rows)[pieces] > _SCRAP * rows.sum()
        if trusted.sum() <= NEIGHBORS or not _may_be_clutter(~trusted, rows, spacing):
            return None
        if np.array_equal(trusted, before):
            break
        near = _nearest_trusted(points, np.flatnonzero(trusted))
    return ~trusted


def are_off_the_curve(points: Points, near: Neighbors) -> Array:
    """The mask of the points that lie far both from their neighbours and from the line of those.

    Votes would go against a sharp turn, whose rows are off every line but close to each other. A
    row in a gap of the sample is far from the others, but in their line.
    """
    near = near.first(NEIGHBORS)
    gram = points.gram(points.rows, *near)
    heights = fit_planes(gram, np.isfinite(near.distances) + 1e-9, 1).height
    nearest, usual_reach = near.distances[:, 0], np.median(near.reach()[near.indices], axis=1)
    return np.minimum(heights, nearest) > _OFF_THE_CURVE * usual_reach


def _may_be_clutter(off: Array, rows: Array, spacing: Array) -> bool:
    share = rows[off].sum() / rows.sum()
    if share <= FEW_STRAYS or share > _MOST:
        return bool(share <= FEW_STRAYS)
    return bool(np.median(spacing[off]) > _SPARSER * np.median(spacing[~off]))


def _standing(support: Array) -> Array:
    return support**2 + 1e-3


def _nearest_trusted(points: Points, trusted: Array) -> Neighbors:
    places, distances = points.take(trusted).nearest(points.rows, NEIGHBORS + 1)
    found = Neighbors(trusted[places], distances)
    return found.without(found.indices == np.arange(len(points))[:, None]).first(NEIGHBORS)


def _vote(
    points: Points, near: Neighbors, rows: Array, standing: Array, trusted: Array
) -> tuple[Array, Array]:
    """The share of each point's neighbours whose planes hold it, and which are bonded to it."""
    (voters, r), own = near, np.arange(len(points))[:, None]
    members, reach = np.hstack([own, voters]), np.pad(r, ((0, 0), (1, 0)))
    gram = points.gram(points.rows, members, reach)
    # The offset from each voter to the point, in products with that voter's own offsets.
    products = np.empty((*voters.shape, members.shape[1]))
    for block in slices(len(points), _BLOCK_ROWS):
        squared = _squared_distances(points, own[block, :, None], members[voters[block]])
        products[block] = (squared[:, :, :1] + reach[voters[block]] ** 2 - squared) / 2
    say = rows[voters] / (1 + (r / r[:, 3:4]) ** 4)
    weights = say * standing[voters]
    for _ in range(_REFITS):
        axes = plane_axes(gram, np.column_stack([weights.max(axis=1), weights]), 2)
        off_ours = (r**2 - squared_norms(gram @ axes)[:, 1:]).clip(0)
        off_theirs = (r**2 - squared_norms(products[:, :, None] @ axes[voters])[:, :, 0]).clip(0)
        noise = np.median(off_theirs[trusted, :3].repeat(rows[trusted], axis=0))
        allowed = 2 * (_SLOPE**2 * r**2 + _NOISE * noise)
        held, holds = np.exp(-off_theirs / allowed), np.exp(-off_ours / allowed)
        support = np.average(held, axis=1, weights=say * standing[voters])
        standing = _standing(support)
        weights = say * standing[voters] * held * np.sqrt(holds) + 1e-9
    return support, held * holds * say > _BOND * rows[voters]


def _squared_distances(points: Points, i: Array, j: Array) -> Array:
    """Neighbours share most of their own neighbours, so each pair is measured once."""
    keys, pair = np.unique(i * len(points) + j, return_inverse=True)
    return points.between(*np.divmod(keys, len(points)))[pair] ** 2
