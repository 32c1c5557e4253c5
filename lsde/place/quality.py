"""How well a map keeps each point's neighbours, and their distances."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist, squareform

from lsde.data.points import EuclideanPoints, Points
from lsde.data.projection import project
from lsde.neighbors.lists import TIE, Neighbors
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array, length_error, squared_norms

NEAREST = 10  # neighbours that the measures look at
JUDGED = 2000  # points whose neighbourhoods stand for all
_PAIRED = 1000  # of those, whose every distance is compared

Figures = tuple[float, ...]  # recall, distortion, density and global correlation
PERFECT = 1.0, 0.0, 1.0, 1.0


@dataclass(frozen=True)
class Quality:
    recall: float
    distortion: float
    pca_recall: float
    pca_distortion: float
    density: float
    global_correlation: float
    pca_density: float
    pca_global_correlation: float

    @classmethod
    def of(cls, own: Figures, linear: Figures) -> "Quality":
        return cls(*own[:2], *linear[:2], *own[2:], *linear[2:])


def judged(n: int, count: int = JUDGED) -> Array:
    return np.sort(np.random.default_rng(0).permutation(n)[:count])


def measure_quality(points: Points, coordinates: Array, near: Neighbors | None = None) -> Quality:
    """``near`` saves a search, if the neighbours of all the points are known."""
    n, width = coordinates.shape
    which = judged(n)
    if n == 1:
        return Quality.of(PERFECT, PERFECT)
    k = min(NEAREST, n - 1)
    near = exact_neighbors(points, which, k) if near is None else near.take(which).first(k)
    if not points.complete:
        return Quality.of((*_local(points, near, coordinates, which), np.nan), (np.nan,) * 4)
    maps = coordinates, project(points.in_brief(), which, width, 1e-3)
    overall = global_correlations(points.take(which), *(Y[which] for Y in maps))
    own, linear = ((*_local(points, near, Y, which), r) for Y, r in zip(maps, overall))
    return Quality.of(own, linear)


def _local(points: Points, near: Neighbors, Y: Array, which: Array) -> tuple[float, float, float]:
    mapped = on_the_map(near, Y, which)
    distortion = length_error(*scaled_lengths(near, Y, which))
    return recall(points, near, mapped, which), distortion, density(near, mapped)


def on_the_map(near: Neighbors, Y: Array, which: Array) -> Neighbors:
    """As many of these points' nearest on the map as they have in the data."""
    k = min(near.indices.shape[1], len(Y) - 1)
    mapped = exact_neighbors(EuclideanPoints(Y), which, k) if k else near.first(0)
    return mapped.without(np.isinf(near.first(k).distances))


def density(near: Neighbors, mapped: Neighbors) -> float:
    """The rank correlation of the points' spacing in the data and on the map."""
    k = near.indices.shape[1]
    return _correlation(_ranks(near.spacing(k)), _ranks(mapped.spacing(k)))


def global_correlations(points: Points, *maps: Array) -> list[float]:
    """For each map, the rank correlation of all distances among some of the points."""
    some = judged(len(points), _PAIRED)
    true = _ranks(squareform(points.take(some).table(), checks=False))
    return [_correlation(true, _ranks(pdist(Y[some]))) for Y in maps]


def _ranks(values: Array) -> Array:
    """Centred. Values that tie but for rounding, as on a grid, share their mean rank."""
    ordered, ranks = values[order := np.argsort(values)], np.zeros(len(values))
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > TIE * ordered)
    counts = np.diff(starts, append=len(values))
    ranks[order] = np.repeat(starts + (counts - len(values)) / 2, counts)
    return ranks


def _correlation(a: Array, b: Array) -> float:
    """Two constants agree, and one alone says nothing of the other."""
    size = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / size) if size else float(a.any() == b.any())


def recall(points: Points, near: Neighbors, found: Neighbors, which: Array) -> float:
    """The share of these points' neighbours that are among those ``found`` on the map."""
    near, mapped = near.first(found.indices.shape[1]), found.indices
    present = np.isfinite(near.distances)
    if not present.any():
        return 1.0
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
