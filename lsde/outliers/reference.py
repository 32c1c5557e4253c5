"""Choose the reference points that rows are scored against, and calibrate the score on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.data.points import EuclideanPoints, Points
from lsde.exceptions import warn
from lsde.graph.flat import flat_coordinates
from lsde.graph.tangents import fit_planes, local_dimension
from lsde.graph.votes import are_strays
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.neighbors.search import Search
from lsde.outliers.amounts import Amounts
from lsde.outliers.figures import WIDE, log_sparseness, with_copies
from lsde.outliers.masses import are_clutter, are_far_off
from lsde.outliers.residuals import BLOCK_ROWS, THIN, closeness, measure_rows, nearest_others
from lsde.outliers.screen import FEW, Screen
from lsde.runtime.arrays import Array, Rows, slices
from lsde.runtime.workers import Workers

# The share of a cloud that is too remote to be trusted, by its dimension from 1 to 6. In few
# dimensions, leaving out the rim would make all of it look remote.
_DOUBTED = 0.004, 0.016, 0.036, 0.2, 0.2, 0.2
_TAIL = 0.98  # the quantile at which the tail of ordinary scores is taken to end
_REMOTE = np.log(1.2)  # a point that is less sparse than this over the median is trusted anyway
_A_CLUSTER = 0.05  # the share of the points from which a separate group is data
_CROWDED = 0.5  # the share of the points, the densest for their surroundings, that show its shape
_PROBES = 300  # of those, whose planes are fitted
_VOTERS = 100  # points; among fewer, neighbourhoods span the bends of a sheet
_EXACT = 1e-6  # a height, over the neighbourhood's radius, that is only rounding
_AS_DENSE = 0.7  # the spacing of a patch that is data, over the gap that the sheet allows
_UNUSUAL = 0.15  # share of outliers
_WORTH_INDEXING = 2e10  # multiply-adds of an exact search among the reference points


class Screening(NamedTuple):
    screen: Screen
    scores: Array  # of the points that it was made from


def screen_points(
    points: Points, near: Neighbors, search: Search, counts: Array | None = None
) -> Screening:
    """Make a screen of distinct points, given each one's ``WIDE`` nearest and number of rows.

    The reference leaves out the suspects, so that a group of outliers cannot vouch for itself. On a
    sheet those are the points that their neighbours vote against, and otherwise the most remote.
    """
    counts = counts if counts is not None and counts.max() > 1 else None
    if not points.complete or len(points) <= 2:
        return calibrated(Screen(points, counts=counts), points, search.workers)
    ordinary = ~are_far_off(points, points.rows)
    if len(points) <= FEW:
        return _of_a_cloud(points, ordinary, ordinary, search, counts)
    dimension, is_a_sheet = _shape(points, near)
    strays = are_strays(points, near, np.ones(len(points), int)) if is_a_sheet else None
    if strays is not None:
        return _of_a_sheet(points, ordinary & ~strays, search)
    is_clutter = are_clutter(points, near)
    ordinary &= ~is_clutter
    usual, most = np.quantile(log_sparseness(near)[ordinary], [0.5, 1 - _DOUBTED[dimension - 1]])
    among_rows = near if counts is None else with_copies(near, counts, np.arange(len(points)))
    is_remote = log_sparseness(among_rows) > max(most, usual + _REMOTE)
    is_remote &= ~_are_in_another_cluster(near)
    screen, scores = _of_a_cloud(points, ordinary & ~is_remote, ordinary, search, counts)
    if not is_clutter.any():
        return Screening(screen, scores)
    # Clutter may lie just past the data's own tail, well within a limit that is set by quartiles.
    between = np.sqrt(np.median(scores[is_clutter]) * np.quantile(scores[ordinary], _TAIL))
    unit = min(1.0, float(between))
    return Screening(screen.scaled(unit), scores / unit)


def _are_in_another_cluster(near: Neighbors) -> Array:
    """The mask of the large clusters apart from the largest, which may be sparser and yet data."""
    parts = near.first(NEIGHBORS).parts()
    sizes = np.bincount(parts)
    return (sizes[parts] >= _A_CLUSTER * len(parts)) & (parts != sizes.argmax())


def _of_a_cloud(
    points: Points, trusted: Array, ordinary: Array, search: Search, counts: Array | None
) -> Screening:
    screen = screen_on(points.take(np.flatnonzero(trusted)), 0, search)
    screen = screen if counts is None else replace(screen, counts=counts[trusted])
    return calibrated(screen, points, search.workers, ordinary)


def _of_a_sheet(points: Points, trusted: Array, search: Search) -> Screening:
    """The votes also go against small patches and rough places, which are as dense as the sheet."""
    screen = screen_on(points.take(np.flatnonzero(trusted)), 2, search)
    wider = with_small_groups(screen, points.rows[np.flatnonzero(~trusted)], 1.0, search.workers)
    return calibrated(wider or screen, points, search.workers, trusted)


def screen_on(reference: Points, dimension: int, search: Search) -> Screen:
    """Make a screen that is not calibrated yet. A ``dimension`` of 0 stands for no surface."""
    if dimension and len(reference) > NEIGHBORS:
        own = measure_rows(reference, reference.rows, dimension, search.workers)
        return Screen.of_a_sheet(reference, own, dimension)
    if isinstance(reference, EuclideanPoints) and reference.search_cost() > _WORTH_INDEXING:
        reference = search.indexed(reference)
    return Screen(reference)


def calibrated(
    screen: Screen, points: Points, workers: Workers, ordinary: Array | bool = True
) -> Screening:
    """Set the screen's limits by the ``ordinary`` points that it passes, and score them all."""
    blocks = [points.rows[block] for block in slices(len(points), BLOCK_ROWS)]
    measured = workers.map(_measures_alone_and_with_copies, screen, blocks, "Screening")
    alone, counted = (np.vstack(parts) for parts in zip(*measured))
    for _ in range(2):  # the first limits show which points should not have set them
        scores = screen.score_of(alone)
        screen = screen.held_to(alone[ordinary & (scores <= max(1, np.median(scores)))])
    screen = replace(screen, amounts=Amounts.of(points))
    return Screening(screen, screen.excusing_amounts(points.rows, screen.score_of(counted)))


def _measures_alone_and_with_copies(screen: Screen, queries: Rows) -> tuple[Array, Array]:
    """Copies vouch for a row, but set no limits: among them, the usual distance may be zero."""
    found = nearest_others(screen.points, queries, WIDE)
    counted = screen.measures_of(queries, *found)
    if screen.counts is None:
        return counted, counted
    return replace(screen, counts=None).measures_of(queries, *found), counted


def with_small_groups(
    screen: Screen, flagged: Rows, share: float, workers: Workers
) -> Screen | None:
    """With the small patches of surface that a sample of this ``share`` misses, if any.

    They are the ``flagged`` rows, adapted, that lie as close together as all the rows do.
    """
    if screen.gaps is None or flagged.shape[0] <= NEIGHBORS or not screen.points.has_coordinates:
        return None
    suspects = screen.points.of_rows(flagged, np.zeros(0))
    near = (search := Search("exact", workers=workers)).neighbors(suspects, NEIGHBORS)
    dense = near.reach() <= _AS_DENSE * np.median(screen.gaps) * share ** (1 / screen.dimension)
    dense &= (near.distances[:, 0] > 0) & ~are_far_off(screen.points, flagged)
    if not dense.any():
        return None
    joining = flagged[np.union1d(np.flatnonzero(dense), near.indices[dense])]
    wider = screen_on(screen.points.extend(joining), screen.dimension, search)
    return replace(wider, limits=screen.limits, unit=screen.unit, amounts=screen.amounts)


def _shape(points: Points, near: Neighbors) -> tuple[int, bool]:
    """The dimension of the crowded points, which are no clutter, and whether they form a sheet.

    A sheet has room around it. Rows that lie exactly in one plane only share a value, such as an
    amount of 0.
    """
    near, reach = near.first(NEIGHBORS), near.first(NEIGHBORS // 2).reach()
    sparseness = reach / np.quantile(reach[near.indices], 0.25, axis=1)
    crowded = np.argsort(sparseness)[: int(_CROWDED * len(points))]
    near = near.take(some := crowded[near.take(crowded).spread_sample(_PROBES)])
    gram = points.gram(points.rows[some], *near)
    dimension = local_dimension(gram, closeness(near))
    if dimension != 2 or len(points) < _VOTERS or flat_coordinates(points, 2):
        return dimension, False
    heights = fit_planes(gram, np.ones(near.indices.shape), 2).height / near.reach()
    level = some[heights <= _EXACT]
    shares_a_value = len(level) > NEIGHBORS and flat_coordinates(points.take(level), 2)
    return 2, not shares_a_value and bool(np.median(heights) <= 2 * THIN)


def threshold(scores: Array, contamination: float) -> float:
    """The score that this share of them exceed."""
    return float(np.quantile(scores, 1 - contamination)) or 1e-150


def warn_if_many(scores: Array) -> None:
    if (share := (scores > 1).mean()) > _UNUSUAL:
        warn(
            "many_outliers",
            f"{share:.0%} of the rows were flagged as outliers, which is unusually many. Look at "
            "inlier_mask_; if they are data, set contamination to the share you expect.",
        )
