"""Tell the inliers among some points from the outliers, and their true edges from the false."""

from typing import NamedTuple

import numpy as np

from lsde.exceptions import warn
from lsde.graph.neighbors import NEIGHBORS, Neighbors
from lsde.graph.points import Points
from lsde.numerics.arrays import Array
from lsde.outliers.appeal import in_sound_groups, near_misses, on_bridges
from lsde.outliers.false_edges import edges_from, inspect_edges, true_neighbors
from lsde.outliers.residuals import measure_rows
from lsde.outliers.screen import FEW, Screen
from lsde.outliers.surface import grow_surface, seeds_and_dimension
from lsde.parallel.workers import Workers

_DISOWNED = 0.4  # share of its neighbours whose planes an acquitted row may leave
_UNUSUAL = 0.15  # share of outliers


class Verdict(NamedTuple):
    inliers: Array  # indices
    neighbors: Neighbors  # among the inliers, without false edges
    scores: Array  # of all points; above 1 exactly for the outliers
    screen: Screen  # of the inliers


def screen_points(
    points: Points,
    neighbors: Neighbors,
    groups: Array,
    contamination: float | None,
    workers: Workers,
) -> Verdict:
    """``groups`` gives the point of each row, as ``contamination`` is a share of the rows."""
    if len(points) <= FEW:
        return _by_distance(points, neighbors)
    seeds, dimension = seeds_and_dimension(points, neighbors)
    scores = _scores(points, seeds, dimension, workers)
    limit = 1.0 if contamination is None else threshold(scores[groups], contamination)
    limit = max(limit, np.sort(scores)[NEIGHBORS])
    inliers = np.flatnonzero(scores <= limit)
    edges = inspect_edges(points.take(inliers), dimension, workers)
    near = true_neighbors(edges, neighbors.indices.shape[1], workers)
    return Verdict(inliers, near, scores / limit, edges.screen.scaled(limit))


def _scores(points: Points, seeds: Array, dimension: int, workers: Workers) -> Array:
    """An outlier is off the surface, and either unusual where it is or without an excuse."""
    surface = grow_surface(points, seeds, dimension, workers)
    own = measure_rows(points, points.rows, dimension, workers)
    local = Screen.from_residuals(points, own, dimension).judge(own)
    acquitted = (local <= 1) & (
        in_sound_groups(points, own, surface, workers) | near_misses(own, surface)
    )
    if surface.thin:
        # A row between two layers lies on a plane through both, but off its neighbours' planes.
        acquitted &= edges_from(points, own, dimension).disowned_share <= _DISOWNED
        acquitted &= ~on_bridges(points, own, surface, acquitted)
    # The strict score overstates how unusual a row is if its whole region was left out.
    blended = np.sqrt(surface.scores * np.maximum(local, 1))
    scores = np.where(acquitted, local, np.maximum(blended, 1 + 1e-3 * (1 + local)))
    scores[surface.members] = (surface.scores / max(1, np.median(surface.scores)))[surface.members]
    return scores


def _by_distance(points: Points, neighbors: Neighbors) -> Verdict:
    """All are kept, and new rows are judged by their distance alone."""
    n, reach = len(points), neighbors.first(3).reach()
    allowed = np.full(n, 2 * neighbors.reach().max() or 1.0)
    return Verdict(np.arange(n), neighbors, reach / allowed, Screen(points, 1, allowed, allowed))


def threshold(scores: Array, contamination: float) -> float:
    """The score that this share of them exceed."""
    return float(np.quantile(scores, 1 - contamination)) or 1e-150


def warn_if_many(scores: Array) -> None:
    if (share := (scores > 1).mean()) > _UNUSUAL:
        warn(
            f"robust=True flagged {share:.0%} of the rows as outliers, which is unusually many. "
            "Look at inlier_mask_; if they are data, set contamination to the share you expect."
        )
