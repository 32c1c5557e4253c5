"""How well a map keeps each point's neighbours, and their distances."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsde.arrays import Array, length_error, squared_norms
from lsde.graph.neighbors import TIE, Neighbors, exact_neighbors
from lsde.graph.points import EuclideanPoints, Points
from lsde.projection import project

NEAREST = 10  # neighbours that the measures look at
GOOD_ENOUGH = 0.07  # a loss that leaves too little to gain from trying another map
_JUDGED = 2000  # points whose neighbourhoods stand for all


class Fidelity(NamedTuple):
    recall: float
    distortion: float

    @property
    def faults(self) -> Array:
        """Distortion counts for little, as a few false neighbours inflate it on a true map."""
        lost = -np.log(max(self.recall, 1e-3))
        return np.array([min(self.distortion / 5, 3 * lost), lost])

    @property
    def loss(self) -> float:
        """One figure to choose between maps by."""
        return float(self.faults.sum())


@dataclass(frozen=True)
class Quality:
    recall: float
    distortion: float
    pca_recall: float
    pca_distortion: float


def fidelity(points: Points, near: Neighbors, coordinates: Array) -> Fidelity:
    """``near`` holds the neighbours of all the points."""
    which = near.spread_sample(5 * _JUDGED)
    return _fidelity(points, near.take(which).first(NEAREST), coordinates, which)


def judged(n: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(n)[:_JUDGED])


def measure_quality(points: Points, coordinates: Array, near: Neighbors | None = None) -> Quality:
    """``near`` saves a search, if the neighbours of all the points are known."""
    n, width = coordinates.shape
    which = judged(n)
    if n == 1:
        return Quality(1.0, 0.0, 1.0, 0.0)
    k = min(NEAREST, n - 1)
    near = exact_neighbors(points, which, k) if near is None else near.take(which).first(k)
    own, linear = _fidelity(points, near, coordinates, which), Fidelity(np.nan, np.nan)
    if points.complete:
        linear = _fidelity(points, near, project(points, which, width, 1e-3), which)
    return Quality(*own, *linear)


def _fidelity(points: Points, near: Neighbors, coordinates: Array, which: Array) -> Fidelity:
    lengths = scaled_lengths(near, coordinates, which)
    return Fidelity(recall(points, near, coordinates, which), length_error(*lengths))


def recall(points: Points, near: Neighbors, coordinates: Array, which: Array) -> float:
    """The share of these points' neighbours that are also their nearest on the map."""
    near = near.first(len(coordinates) - 1)
    present = np.isfinite(near.distances)
    if not present.any():
        return 1.0
    mapped = exact_neighbors(EuclideanPoints(coordinates), which, present.shape[1]).indices
    listed = np.where(present, near.indices, -1)
    kept = (mapped[:, :, None] == listed[:, None, :]).any(axis=2)
    # On a grid or among copies, a point that is just as near counts as well.
    tied = (near.distances[:, 1:] <= near.distances[:, :-1] * (1 + TIE)).any(axis=1)
    i, column = np.nonzero(~kept & present & np.reshape(tied, (-1, 1)))
    kept[i, column] = points.between(which[i], mapped[i, column]) <= near.reach()[i] * (1 + TIE)
    return float(kept[present].mean())


def scaled_lengths(near: Neighbors, coordinates: Array, which: Array) -> tuple[Array, Array]:
    """The distances to the neighbours: in the data, and on the map at its best scale."""
    present = np.isfinite(near.distances)
    true = np.where(present, near.distances, 0)
    found = present * np.sqrt(squared_norms(coordinates[near.indices] - coordinates[which, None]))
    return true, at_best_scale(found, true)


def at_best_scale(found: Array, true: Array) -> Array:
    return found * (found * true).sum() / ((found**2).sum() or 1)


def row_distortion(true: Array, found: Array) -> Array:
    """Each row's error relative to its own lengths, or for a row among copies to the usual ones."""
    sizes = squared_norms(true)
    return np.sqrt(squared_norms(found - true) / np.where(sizes > 0, sizes, sizes.mean() or 1))
