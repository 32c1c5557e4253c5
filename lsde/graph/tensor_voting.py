"""Find the points that lie off a sheet, by tensor voting, and those that lie off a curve.

A point of a sheet lies in the tangent planes of the points around it. Clutter does not, and the
planes that it makes for itself agree with no others. So each neighbour votes for a point by how
nearly its plane holds it. The weighted mean of these votes is the point's *support*. Each vote
counts by the voter's own support, so a few rounds part the sheet from the clutter, however unevenly
the sheet is sampled.
"""

import numpy as np

from lsde.data.points import Points
from lsde.graph.tangents import TINY_WEIGHT, equal_weights, fit_planes, plane_axes
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array, label_components, slices, squared_norms

# A vote is a Gaussian in the point's height over the voter's plane. Its deviation is this share of
# their distance, which is the slope of a chord over a tenth of a circle, and so allows for bends.
_VOTE_SLOPE = 0.3
# The variance that is added to allow for noise, in median squared heights between close points.
_NOISE_ALLOWANCE = 3
# The nearest neighbours that count as close. Bends add more to the heights of farther ones.
_NOISE_NEIGHBORS = 3

# A voter's weight halves at the distance of this nearest neighbour, as far ones may lie on another
# layer.
_HALF_WEIGHT_RANK = 4
# The power of the distance by which the weight falls past that. A higher one makes the cut sharper.
_WEIGHT_FALLOFF = 4
# A voter's weight grows with the rows that it stands for, up to so many. The cap keeps one full
# cell from outvoting all the others.
_MOST_ROWS_PER_VOTER = 8
# The credibility of a voter with no support, which keeps a mean over such voters defined.
_LEAST_CREDIBILITY = 1e-3

# The support that a point needs to stay trusted. More would drop the sheet's own bends and rim
# sooner, and less keep more clutter.
_LEAST_SUPPORT = 0.45
# Two points are bonded into one piece if their votes for each other and their closeness, each from
# 0 to 1, have a product above this.
_BOND = 0.25
# The share of the rows under which a piece is clutter that happens to lie flat.
_SMALLEST_PIECE = 0.01

# The share of the rows that may lie off a sheet with no further evidence.
SMALL_STRAY_SHARE = 0.1
# More than that are the data's own shape, unless their spacing is this many times the others'.
_CLUTTER_SPACING = 1.2
# The greatest share of the rows that can be clutter, as the sheet must be the majority.
_MOST_CLUTTER = 0.45

# The most rounds of voting. Each searches again for voters among the points that are still trusted.
_ROUNDS = 4
# The fits of the planes within a round, each weighted by the votes of the one before.
_FITS_PER_ROUND = 3
# The points whose distances to their voters' neighbours are held in memory at once.
_BLOCK_POINTS = 256

# The distance past which a point is off a curve, as a share of the usual distance to the twelfth
# neighbour. That is three spacings along the curve.
_OFF_THE_CURVE = 0.5


def are_off_the_sheet(points: Points, near: Neighbors, rows: Array) -> Array | None:
    """Return the mask of the points that lie off the sheet, or None if they form no sheet.

    ``rows`` holds the number of rows that each point stands for.
    """
    near = near.first(NEIGHBORS)
    row_spacing = near.reach() / np.sqrt(rows)  # as it would be on a sheet, up to a factor
    voting_rows = rows.clip(max=_MOST_ROWS_PER_VOTER)
    is_trusted = np.ones(len(points), bool)
    credibility = np.ones(len(points))
    for _ in range(_ROUNDS):
        was_trusted = is_trusted
        support, is_bonded = _vote(points, near, voting_rows, credibility, was_trusted)
        credibility = _credibility(support)
        bonds = near.pairs()[0][is_bonded.ravel()]
        is_trusted = _without_small_pieces(support > _LEAST_SUPPORT, bonds, rows)
        if is_trusted.sum() <= NEIGHBORS or not _may_be_clutter(~is_trusted, rows, row_spacing):
            return None
        if np.array_equal(is_trusted, was_trusted):
            break
        near = _nearest_trusted(points, np.flatnonzero(is_trusted))
    return ~is_trusted


def are_off_the_curve(points: Points, near: Neighbors) -> Array:
    """Return the mask of the points that lie far both from their neighbours and from their line.

    Votes would go against a sharp turn, whose rows are off every line but close to each other. A
    row in a gap of the sample is far from the others, but in their line.
    """
    near = near.first(NEIGHBORS)
    gram = points.gram(points.rows, *near)
    to_line = fit_planes(gram, equal_weights(near), 1).height
    to_nearest = near.distances[:, 0]
    usual_reach = np.median(near.reach()[near.indices], axis=1)
    return np.minimum(to_line, to_nearest) > _OFF_THE_CURVE * usual_reach


def _vote(
    points: Points, near: Neighbors, rows: Array, credibility: Array, is_trusted: Array
) -> tuple[Array, Array]:
    """Hold one round of voting, in which each point's voters are its k neighbours in ``near``.

    Return each point's support, from 0 to 1, and the (n, k) mask of the voters bonded to it.
    """
    voters, r = near
    members = np.column_stack([np.arange(len(points)), voters])
    member_distances = np.pad(r, ((0, 0), (1, 0)))
    gram = points.gram(points.rows, members, member_distances)
    products = _products_at_voters(points, members, member_distances)

    half_weight_distance = r[:, _HALF_WEIGHT_RANK - 1, None]
    influence = rows[voters] / (1 + (r / half_weight_distance) ** _WEIGHT_FALLOFF)
    weights = influence * credibility[voters]
    for _ in range(_FITS_PER_ROUND):
        # In its own plane, a point counts as much as its heaviest voter.
        axes = plane_axes(gram, np.column_stack([weights.max(axis=1), weights]), 2)
        # These are squared heights: of each voter over the point's plane, and the other way round.
        voter_heights = (r**2 - squared_norms(gram @ axes)[:, 1:]).clip(0)
        point_heights = (r**2 - squared_norms(products[:, :, None] @ axes[voters])[:, :, 0]).clip(0)

        close_heights = point_heights[is_trusted, :_NOISE_NEIGHBORS]
        noise = np.median(close_heights.repeat(rows[is_trusted], axis=0))
        twice_variance = 2 * (_VOTE_SLOPE**2 * r**2 + _NOISE_ALLOWANCE * noise)
        votes_for_point = np.exp(-point_heights / twice_variance)
        votes_for_voter = np.exp(-voter_heights / twice_variance)

        support = np.average(votes_for_point, axis=1, weights=influence * credibility[voters])
        credibility = _credibility(support)
        weights = influence * credibility[voters] * votes_for_point * np.sqrt(votes_for_voter)
        weights += TINY_WEIGHT
    is_bonded = votes_for_point * votes_for_voter * influence > _BOND * rows[voters]
    return support, is_bonded


def _products_at_voters(points: Points, members: Array, member_distances: Array) -> Array:
    """Return the inner products of the offset from each voter to its point with the voter's own.

    ``members`` lists each point followed by its k voters, and a voter's own offsets lead to its own
    members. The result has shape (n, k, k + 1), and comes from the law of cosines.
    """
    own = members[:, :1]
    voters = members[:, 1:]
    products = np.empty((*voters.shape, members.shape[1]))
    for block in slices(len(points), _BLOCK_POINTS):
        squared = _squared_distances(points, own[block, :, None], members[voters[block]])
        products[block] = (squared[:, :, :1] + member_distances[voters[block]] ** 2 - squared) / 2
    return products


def _squared_distances(points: Points, i: Array, j: Array) -> Array:
    """Return the squared distances between points i and j, measuring each distinct pair once.

    Neighbours share most of their own neighbours, so most pairs are repeats.
    """
    keys, pair = np.unique(i * len(points) + j, return_inverse=True)
    return points.between(*np.divmod(keys, len(points)))[pair] ** 2


def _credibility(support: Array) -> Array:
    """Return the factor by which the votes of points with this support count."""
    return support**2 + _LEAST_CREDIBILITY


def _without_small_pieces(is_supported: Array, bonds: Array, rows: Array) -> Array:
    """Return the mask of the supported points that ``bonds`` join into a large enough piece."""
    pieces = label_components(len(rows), bonds[is_supported[bonds].all(axis=1)])
    rows_in_piece = np.bincount(pieces, rows)[pieces]
    return is_supported & (rows_in_piece > _SMALLEST_PIECE * rows.sum())


def _may_be_clutter(is_off: Array, rows: Array, row_spacing: Array) -> bool:
    """Return whether the points in the mask are few enough, or sparse enough, to be clutter."""
    share = rows[is_off].sum() / rows.sum()
    if share <= SMALL_STRAY_SHARE:
        return True
    if share > _MOST_CLUTTER:
        return False
    return bool(np.median(row_spacing[is_off]) > _CLUTTER_SPACING * np.median(row_spacing[~is_off]))


def _nearest_trusted(points: Points, trusted: Array) -> Neighbors:
    """Return every point's nearest neighbours among the points ``trusted``, other than itself."""
    positions, distances = points.take(trusted).nearest(points.rows, NEIGHBORS + 1)
    found = Neighbors(trusted[positions], distances)
    is_itself = found.indices == np.arange(len(points))[:, None]
    return found.without(is_itself).first(NEIGHBORS)
