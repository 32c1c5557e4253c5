"""Make a ``Screen`` from a sample: choose its reference points, and set its limits.

The reference leaves out the suspects, so that a group of outliers cannot vouch for itself. On a
*sheet*, a thin surface of two dimensions, they are the points that tensor voting rejects. In other
data, which is called a *cloud* here, they are any clutter and the sparsest points.

The reference points are called *trusted*. The limits are set by the *ordinary* points, which in a
cloud include the sparsest.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.data.points import EuclideanPoints, Points
from lsde.exceptions import warn
from lsde.graph.flat import flat_coordinates
from lsde.graph.tangents import fit_planes, local_dimension
from lsde.graph.tensor_voting import are_off_the_sheet
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.neighbors.search import Search
from lsde.outliers.amounts import Amounts
from lsde.outliers.clutter import are_clutter, are_far_off
from lsde.outliers.features import SCORE_NEIGHBORS, log_sparseness, with_copies
from lsde.outliers.residuals import BLOCK_ROWS, closeness_weights, measure_residuals, nearest_others
from lsde.outliers.screen import HARMLESS_HEIGHT, Screen
from lsde.runtime.arrays import Array, Rows, slices
from lsde.runtime.workers import Workers

# So few points, two neighbourhoods, show no shape. Only those that are far off are suspects.
FEW_POINTS = 2 * NEIGHBORS

# The share of a cloud that is too sparse to be trusted, by its dimension. In few dimensions,
# leaving out more of the rim would make all of the rim look remote.
_DOUBTED_SHARES = {1: 0.004, 2: 0.016, 3: 0.036, 4: 0.2, 5: 0.2, 6: 0.2}
# A point whose sparseness is at most this multiple of the median is trusted in any case, so that
# data of an even density loses none.
_TRUSTED_SPARSENESS = 1.2
# A separate group with this share of the points is a cluster of the data, however sparse it is.
_CLUSTER_SHARE = 0.05
# The quantile at which the tail of ordinary scores is taken to end.
_TAIL_QUANTILE = 0.98
# The rounds in which the limits are set. The first shows which points should not have set them.
_CALIBRATION_ROUNDS = 2
# The multiply-adds of an exact search among the reference points, past which an index pays.
_WORTH_INDEXING = 2e10

# The share of the points, the densest for their surroundings, that show the data's shape. They are
# data even if nearly half of the points are clutter.
_CROWDED_SHARE = 0.5
# The surroundings of a point have the radius that is this quantile of its neighbours' radii. It is
# low, so that clutter beside the data is compared with the data.
_SURROUNDINGS_QUANTILE = 0.25
# The most crowded points whose planes are fitted. Only medians are taken of them.
_PROBES = 300
# The fewest points of a sheet. Among fewer, neighbourhoods span its bends.
_FEWEST_ON_A_SHEET = 100
# The greatest median height on a sheet, over a neighbourhood's radius.
_SHEET_THICKNESS = 2 * HARMLESS_HEIGHT
# A height, over a neighbourhood's radius, that is only rounding.
_ROUNDING_HEIGHT = 1e-6

# Flagged rows are a patch of the sheet if their neighbourhoods' radius is at most this share of the
# sheet's median allowed gap. That is 1.4 times the radius on the sheet itself.
_PATCH_RADIUS = 0.7
# The share of flagged rows above which a warning says that they may be data.
_UNUSUAL_SHARE = 0.15


class Screening(NamedTuple):
    """A screen, and the scores that it gives to some rows or points."""

    screen: Screen
    scores: Array


def screen_points(
    points: Points, near: Neighbors, search: Search, counts: Array | None = None
) -> Screening:
    """Make a screen from distinct points, and score each of them.

    ``near`` lists each point's ``SCORE_NEIGHBORS`` nearest, and ``counts`` its number of rows.
    """
    if counts is not None and counts.max() <= 1:
        counts = None
    if not points.complete or len(points) <= 2:
        every_point = np.ones(len(points), bool)
        return _calibrate(Screen(points, counts=counts), points, every_point, search.workers)
    ordinary = ~are_far_off(points, points.rows)
    if len(points) <= FEW_POINTS:
        return _screen_a_cloud(points, ordinary, ordinary, search, counts)

    dimension, is_a_sheet = _find_shape(points, near)
    if is_a_sheet:
        is_stray = are_off_the_sheet(points, near, np.ones(len(points), int))
        if is_stray is not None:  # otherwise the voting found no sheet after all
            return _screen_a_sheet(points, ordinary & ~is_stray, search)

    is_clutter = are_clutter(points, near)
    ordinary &= ~is_clutter
    trusted = ordinary & ~_are_too_sparse(near, ordinary, dimension, counts)
    screen, scores = _screen_a_cloud(points, trusted, ordinary, search, counts)
    if not is_clutter.any():
        return Screening(screen, scores)
    # Clutter may lie just past the data's own tail, well within a limit that is set by quartiles.
    # Then the limit is lowered to the geometric mean of the two.
    end_of_tail = np.quantile(scores[ordinary], _TAIL_QUANTILE)
    threshold = min(1.0, float(np.sqrt(np.median(scores[is_clutter]) * end_of_tail)))
    return Screening(screen.rescale(threshold), scores / threshold)


def add_dense_patches(
    screen: Screen, flagged: Rows, sampled_share: float, workers: Workers
) -> Screen | None:
    """Return a sheet's screen with the dense patches of ``flagged`` rows added to its reference.

    The rows are adapted. A patch is dense if its rows lie about as close together as all those of
    the sheet, of which the screen holds only a ``sampled_share``. Return None if there is no patch.
    """
    if screen.gaps is None or flagged.shape[0] <= NEIGHBORS or not screen.points.has_coordinates:
        return None
    suspects = screen.points.of_rows(flagged, np.zeros(0))
    search = Search("exact", workers=workers)
    near = search.neighbors(suspects, NEIGHBORS)
    spacing_ratio = sampled_share ** (1 / screen.dimension)  # of all the rows, over the sample's
    is_dense = near.reach() <= _PATCH_RADIUS * np.median(screen.gaps) * spacing_ratio
    has_no_copy = near.distances[:, 0] > 0
    in_a_patch = is_dense & has_no_copy & ~are_far_off(screen.points, flagged)
    if not in_a_patch.any():
        return None
    with_neighbors = np.union1d(np.flatnonzero(in_a_patch), near.indices[in_a_patch])
    reference = screen.points.extend(flagged[with_neighbors])
    widened = _uncalibrated_screen(reference, screen.dimension, search)
    return replace(widened, limits=screen.limits, unit=screen.unit, amounts=screen.amounts)


def indexed_if_slow(points: Points, search: Search) -> Points:
    """Return the points with an index of cells, if that pays for lists as long as a screen's."""
    if isinstance(points, EuclideanPoints) and points.search_cost() > _WORTH_INDEXING:
        return search.index_if_worthwhile(points)
    return points


def warn_if_many(scores: Array) -> None:
    """Warn if these scores flag an unusually large share of the rows."""
    share = (scores > 1).mean()
    if share > _UNUSUAL_SHARE:
        warn(
            "many_outliers",
            f"{share:.0%} of the rows were flagged as outliers, which is unusually many. Look at "
            "inlier_mask_; if they are data, set contamination to the share you expect.",
        )


def _find_shape(points: Points, near: Neighbors) -> tuple[int, bool]:
    """Return the dimension of the crowded points, and whether they form a sheet.

    A sheet is thin, and bends in the space around it. Rows that lie exactly in one plane are none:
    they only share a value, such as an amount of 0.
    """
    probes = _crowded_probes(near)
    near = near.first(NEIGHBORS).take(probes)
    gram = points.gram(points.rows[probes], *near)
    dimension = local_dimension(gram, closeness_weights(near))
    if dimension != 2 or len(points) < _FEWEST_ON_A_SHEET or _lie_in_a_plane(points):
        return dimension, False
    relative_heights = fit_planes(gram, np.ones(near.indices.shape), 2).height / near.reach()
    exactly_flat = probes[relative_heights <= _ROUNDING_HEIGHT]
    if len(exactly_flat) > NEIGHBORS and _lie_in_a_plane(points.take(exactly_flat)):
        return dimension, False
    return dimension, bool(np.median(relative_heights) <= _SHEET_THICKNESS)


def _crowded_probes(near: Neighbors) -> Array:
    """Return the positions of a sample of the points that are densest for their surroundings."""
    radii = near.first(NEIGHBORS // 2).reach()
    near = near.first(NEIGHBORS)
    relative_radii = radii / np.quantile(radii[near.indices], _SURROUNDINGS_QUANTILE, axis=1)
    crowded = np.argsort(relative_radii)[: int(_CROWDED_SHARE * len(radii))]
    return crowded[near.take(crowded).sample_by_density(_PROBES)]


def _lie_in_a_plane(points: Points) -> bool:
    return flat_coordinates(points, 2) is not None


def _are_too_sparse(
    near: Neighbors, ordinary: Array, dimension: int, counts: Array | None
) -> Array:
    """Return the mask of a cloud's points that are too sparse to be trusted.

    The ``ordinary`` points set the limit without their copies, but a point's copies count for it.
    """
    quantiles = [0.5, 1 - _DOUBTED_SHARES[dimension]]
    median, doubted_above = np.quantile(log_sparseness(near)[ordinary], quantiles)
    limit = max(doubted_above, median + np.log(_TRUSTED_SPARSENESS))
    near_rows = near if counts is None else with_copies(near, counts, np.arange(len(near.indices)))
    return (log_sparseness(near_rows) > limit) & ~_are_in_another_cluster(near)


def _are_in_another_cluster(near: Neighbors) -> Array:
    """Return the mask of the large clusters other than the largest. They may be sparser than it."""
    parts = near.first(NEIGHBORS).parts()
    sizes = np.bincount(parts)
    return (sizes[parts] >= _CLUSTER_SHARE * len(parts)) & (parts != sizes.argmax())


def _screen_a_cloud(
    points: Points, trusted: Array, ordinary: Array, search: Search, counts: Array | None
) -> Screening:
    """Make the screen of a cloud from the masks of its trusted and its ordinary points."""
    screen = _uncalibrated_screen(points.take(np.flatnonzero(trusted)), 0, search)
    if counts is not None:
        screen = replace(screen, counts=counts[trusted])
    return _calibrate(screen, points, ordinary, search.workers)


def _screen_a_sheet(points: Points, trusted: Array, search: Search) -> Screening:
    """Make the screen of a sheet from the mask of its trusted points.

    Tensor voting also rejects small patches and rough regions. Those are as dense as the sheet, and
    are put back.
    """
    screen = _uncalibrated_screen(points.take(np.flatnonzero(trusted)), 2, search)
    rejected = points.rows[np.flatnonzero(~trusted)]
    widened = add_dense_patches(screen, rejected, 1.0, search.workers)
    return _calibrate(screen if widened is None else widened, points, trusted, search.workers)


def _uncalibrated_screen(reference: Points, dimension: int, search: Search) -> Screen:
    """Make a screen whose features have no limits yet. A ``dimension`` of 0 stands for no sheet."""
    if dimension and len(reference) > NEIGHBORS:
        own = measure_residuals(reference, reference.rows, dimension, search.workers)
        return Screen.of_a_sheet(reference, own, dimension)
    return Screen(indexed_if_slow(reference, search))


def _calibrate(screen: Screen, points: Points, ordinary: Array, workers: Workers) -> Screening:
    """Set the screen's limits by the ``ordinary`` points that it passes, and score all the points.

    Copies vouch for a row, but set no limits, as among them the usual distance may be zero.
    """
    blocks = [points.rows[block] for block in slices(len(points), BLOCK_ROWS)]
    measured = workers.map(_measure_without_and_with_copies, screen, blocks, "Screening")
    ignoring_copies, counting_copies = (np.vstack(parts) for parts in zip(*measured))
    for _ in range(_CALIBRATION_ROUNDS):
        scores = screen.score_measures(ignoring_copies)
        passes = scores <= max(1, np.median(scores))
        screen = screen.with_limits_from(ignoring_copies[ordinary & passes])
    screen = replace(screen, amounts=Amounts.of(points))
    scores = screen.excuse_amounts(points.rows, screen.score_measures(counting_copies))
    return Screening(screen, scores)


def _measure_without_and_with_copies(screen: Screen, queries: Rows) -> tuple[Array, Array]:
    """Return the queries' measures twice: with each point counted once, and with its copies."""
    found, own = nearest_others(screen.points, queries, SCORE_NEIGHBORS)
    counting_copies = screen.measure(queries, found, own)
    if screen.counts is None:
        return counting_copies, counting_copies
    return replace(screen, counts=None).measure(queries, found, own), counting_copies
