"""Choose the reference points that rows are scored against, and calibrate the score on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lsde.data.points import EuclideanPoints, Points
from lsde.exceptions import warn
from lsde.graph.flat import flat_coordinates
from lsde.graph.tangents import SOLID, fit_planes
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.neighbors.search import Search
from lsde.outliers.masses import are_clutter, are_far_off
from lsde.outliers.regions import in_sound_groups, near_misses, on_bridges
from lsde.outliers.residuals import BLOCK_ROWS, THIN, measure_rows
from lsde.outliers.screen import FEW, Screen, log_distance
from lsde.outliers.steep_edges import edges_from
from lsde.outliers.surface import grow_surface, seeds_and_dimension
from lsde.runtime.arrays import Array, Rows, slices
from lsde.runtime.workers import Workers

_DOUBTED = 0.004  # times the squared dimension, up to 6: the share that is too remote to be trusted
_REMOTE = np.log(1.2)  # a point nearer than this over the median is trusted anyway
_STEEP_SHARE = 0.4  # share of its neighbours whose planes a rough region's point may leave
_EXACT = 1e-6  # a height, over the neighbourhood's radius, that is only rounding
_UNUSUAL = 0.15  # share of outliers
_WORTH_INDEXING = 2e10  # multiply-adds of an exact search among the reference points


class Screening(NamedTuple):
    screen: Screen
    scores: Array  # of the points that it was made from


def screen_points(points: Points, near: Neighbors, search: Search) -> Screening:
    """``near`` holds each point's ``WIDE`` nearest."""
    workers = search.workers
    if len(points) <= FEW or not points.complete:
        return calibrated(Screen(points, 0, None, None), points, workers)
    seeds, dimension = seeds_and_dimension(points, near)
    ordinary = ~are_far_off(points, points.rows)
    if _is_a_surface(points, near.first(NEIGHBORS), seeds, dimension):
        trusted = _on_the_surface(points, seeds, dimension, workers)
    else:
        ordinary &= ~are_clutter(points, near)
        remoteness = log_distance(near)
        # In few dimensions, leaving out the rim would make all of it look remote.
        usual, most = np.quantile(remoteness[ordinary], [0.5, 1 - _DOUBTED * dimension**2])
        trusted, dimension = np.flatnonzero(remoteness <= max(most, usual + _REMOTE)), 0
    reference = points.take(trusted[ordinary[trusted]] if ordinary[trusted].any() else trusted)
    return calibrated(screen_on(reference, dimension, search), points, workers, ordinary)


def screen_on(reference: Points, dimension: int, search: Search) -> Screen:
    """It is not calibrated yet. A ``dimension`` of 0 says that the points form no surface."""
    workers = search.workers
    if dimension and len(reference) > NEIGHBORS:
        own = measure_rows(reference, reference.rows, dimension, workers)
        return Screen.from_residuals(reference, own, dimension)
    if isinstance(reference, EuclideanPoints) and reference.search_cost() > _WORTH_INDEXING:
        reference = search.indexed(reference)
    return Screen(reference, 0, None, None)


def calibrated(
    screen: Screen, points: Points, workers: Workers, ordinary: Array | bool = True
) -> Screening:
    """By the ``ordinary`` points that it passes, so that many outliers do not widen its limits."""
    blocks = [points.rows[block] for block in slices(len(points), BLOCK_ROWS)]
    figures = np.vstack(workers.map(Screen.figures, screen, blocks, "Screening"))
    screen = screen.held_to(figures[ordinary & (figures[:, 0] <= max(1, np.median(figures[:, 0])))])
    scores = screen.score_of(figures)
    screen = screen.held_to(figures[ordinary & (scores <= max(1, np.median(scores)))])
    return Screening(screen, screen.score_of(figures))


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
    dense = near.reach() <= np.median(screen.gaps) * share ** (1 / screen.dimension)
    dense &= (near.distances[:, 0] > 0) & ~are_far_off(screen.points, flagged)
    if not dense.any():
        return None
    joining = flagged[np.union1d(np.flatnonzero(dense), near.indices[dense])]
    wider = screen_on(screen.points.extend(joining), screen.dimension, search)
    return replace(wider, limits=screen.limits, unit=screen.unit)


def _is_a_surface(points: Points, near: Neighbors, seeds: Array, dimension: int) -> bool:
    """A curve or a sheet with room around it. In more dimensions, twelve points show no plane.

    Rows that lie exactly in one plane share a value, such as an amount of 0. That is no surface.
    """
    if dimension >= SOLID or flat_coordinates(points, dimension):
        return False
    near = near.take(some := seeds[near.take(seeds).spread_sample(300)])
    plane = fit_planes(
        points.gram(points.rows[some], *near), np.ones(near.indices.shape), dimension
    )
    heights = plane.height / near.reach()
    level = some[heights <= _EXACT]
    if len(level) > NEIGHBORS and flat_coordinates(points.take(level), dimension):
        return False
    return bool(np.median(heights) <= 2 * THIN)


def _on_the_surface(points: Points, seeds: Array, dimension: int, workers: Workers) -> Array:
    """The surface that grows from the seeds, and the rough or sparse regions that are sound too."""
    surface = grow_surface(points, seeds, dimension, workers)
    own = measure_rows(points, points.rows, dimension, workers)
    usual = Screen.from_residuals(points, own, dimension).judge(own) <= 1
    sound = usual & (in_sound_groups(points, own, surface, workers) | near_misses(own, surface))
    if surface.thin:
        # A row between two layers lies on a plane through both, but off its neighbours' planes.
        sound &= edges_from(points, own, dimension).steep_share <= _STEEP_SHARE
        sound &= ~on_bridges(points, own, surface, sound)
    return np.union1d(surface.members, np.flatnonzero(sound))


def threshold(scores: Array, contamination: float) -> float:
    """The score that this share of them exceed."""
    return float(np.quantile(scores, 1 - contamination)) or 1e-150


def warn_if_many(scores: Array) -> None:
    if (share := (scores > 1).mean()) > _UNUSUAL:
        warn(
            f"{share:.0%} of the rows were flagged as outliers, which is unusually many. Look at "
            "inlier_mask_; if they are data, set contamination to the share you expect."
        )
