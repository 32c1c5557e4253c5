"""How well a map keeps each point's neighbours, their distances and their density.

Every local figure is read from a ``Comparison``. ``compare`` makes one for points in memory, and
``survey`` gathers one from blocks of rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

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


class Figures(NamedTuple):
    """The measures of one map. The defaults are those of a perfect one."""

    recall: float = 1.0
    distortion: float = 0.0
    density: float = 1.0
    global_correlation: float = 1.0


@dataclass(frozen=True)
class Quality:
    """The figures of a map, beside those of PCA on the same rows."""

    recall: float
    distortion: float
    pca_recall: float
    pca_distortion: float
    density: float
    global_correlation: float
    pca_density: float
    pca_global_correlation: float

    @classmethod
    def of(cls, own: Figures, pca: Figures) -> "Quality":
        return cls(**own._asdict(), **{f"pca_{name}": x for name, x in pca._asdict().items()})


class Comparison(NamedTuple):
    """Some points' nearest in the data and on a map, each measured in the other space too."""

    in_data: Neighbors
    on_map: Neighbors
    map_lengths: Array  # on the map, to the neighbours ``in_data``
    data_lengths: Array  # in the data, to the neighbours ``on_map``; infinite if surely farther

    def figures(self, global_correlation: float) -> Figures:
        return Figures(self.recall(), self.distortion(), self.density(), global_correlation)

    def recall(self) -> float:
        """Return the share of the map's neighbours that are as near in the data as true ones."""
        true = self.in_data.first(self.data_lengths.shape[1])
        is_listed = np.isfinite(true.distances)
        is_kept = self.data_lengths <= true.reach()[:, None] * (1 + TIE)
        return float(is_kept[is_listed].mean()) if is_listed.any() else 1.0

    def distortion(self) -> float:
        """Return the relative RMS error in the lengths to the neighbours."""
        return length_error(*self._scaled_lengths())

    def row_distortions(self) -> Array:
        """Return each point's distortion. Among copies, it is relative to the usual lengths."""
        true, found = self._scaled_lengths()
        sizes = squared_norms(true)
        return np.sqrt(squared_norms(found - true) / np.where(sizes > 0, sizes, sizes.mean() or 1))

    def density(self) -> float:
        """Return the rank correlation of the points' spacing in the data and on the map."""
        k = self.in_data.indices.shape[1]
        return _correlation(_ranks(self.in_data.spacing(k)), _ranks(self.on_map.spacing(k)))

    def _scaled_lengths(self) -> tuple[Array, Array]:
        """Return the lengths to the neighbours in the data, and on the map at its best scale."""
        is_listed = np.isfinite(self.in_data.distances)
        true = np.where(is_listed, self.in_data.distances, 0)
        found = np.where(is_listed, self.map_lengths, 0)
        return true, found * (found * true).sum() / ((found**2).sum() or 1)


def compare(points: Points, Y: Array, which: Array, near: Neighbors) -> Comparison:
    """Compare the map Y with the data around the points ``which``, whose nearest are ``near``."""
    k = min(near.indices.shape[1], len(Y) - 1)
    true = near.first(k)
    is_listed = np.isfinite(true.distances)
    on_map = exact_neighbors(EuclideanPoints(Y), which, k) if k else true
    on_map = on_map.without(~is_listed)
    matches = on_map.indices[:, :, None] == true.indices[:, None, :]
    data_lengths = np.where(matches, true.distances[:, None, :], np.inf).min(axis=2, initial=np.inf)
    # On a grid or among copies, a point that is not listed may be just as near as one that is.
    has_ties = (true.distances[:, 1:] <= true.distances[:, :-1] * (1 + TIE)).any(axis=1)
    i, rank = np.nonzero(np.isinf(data_lengths) & is_listed & np.reshape(has_ties, (-1, 1)))
    data_lengths[i, rank] = points.between(which[i], on_map.indices[i, rank])
    map_lengths = np.sqrt(squared_norms(Y[near.indices] - Y[which, None]))
    return Comparison(near, on_map, map_lengths, data_lengths)


def judged(n: int, count: int = JUDGED) -> Array:
    """Return a fixed random sample of at most ``count`` of n points, ascending."""
    return np.sort(np.random.default_rng(0).permutation(n)[:count])


def measure_quality(points: Points, coordinates: Array, near: Neighbors | None = None) -> Quality:
    """Measure a map of points in memory. Their neighbours ``near``, if known, save a search."""
    n, width = coordinates.shape
    if n == 1:
        return Quality.of(Figures(), Figures())
    which = judged(n)
    k = min(NEAREST, n - 1)
    near = exact_neighbors(points, which, k) if near is None else near.take(which).first(k)
    own = compare(points, coordinates, which, near)
    if not points.complete:  # a sparse graph has no far distances, and no PCA
        return Quality.of(own.figures(np.nan), Figures(np.nan, np.nan, np.nan, np.nan))
    linear = project(points.in_brief(), which, width, 1e-3)
    overall = global_correlations(points.take(which), coordinates[which], linear[which])
    pca = compare(points, linear, which, near)
    return Quality.of(own.figures(overall[0]), pca.figures(overall[1]))


def global_correlations(points: Points, *maps: Array) -> list[float]:
    """For each map, return the rank correlation of all distances among some of the points."""
    some = judged(len(points), _PAIRED)
    true = _ranks(squareform(points.take(some).table(), checks=False))
    return [_correlation(true, _ranks(pdist(Y[some]))) for Y in maps]


def _ranks(values: Array) -> Array:
    """Return centred ranks. Values that tie but for rounding, as on a grid, share their mean."""
    order = np.argsort(values)
    ordered = values[order]
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > TIE * ordered)
    counts = np.diff(starts, append=len(values))
    ranks = np.zeros(len(values))
    ranks[order] = np.repeat(starts + (counts - len(values)) / 2, counts)
    return ranks


def _correlation(a: Array, b: Array) -> float:
    """Correlate two centred arrays. Two constants give 1, and a single one 0."""
    size = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / size) if size else float(a.any() == b.any())
