"""Measure how well a map keeps each point's neighbours, their distances and their density.

Every local measure is read from a ``Comparison``. ``compare`` makes one for points in memory, and
the module ``lsde.place.survey`` gathers one from blocks of rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from lsde.data.points import EuclideanPoints, Points
from lsde.data.projection import project
from lsde.neighbors.lists import TIE_TOLERANCE, Neighbors
from lsde.neighbors.search import exact_neighbors
from lsde.runtime.arrays import Array, length_error, squared_norms

# The neighbours of each point that the local measures look at.
NEAREST = 10
# The most points whose neighbourhoods stand for all. Each takes a search among all the points.
MEASURED_POINTS = 2000
# The most points for the global correlation, which ranks the distances between all their pairs.
_PAIRED_POINTS = 1000
# The accuracy to which the principal axes of the baseline are found.
PCA_ACCURACY = 1e-3


class Measures(NamedTuple):
    """The measures of one map. The defaults are those of a perfect one."""

    recall: float = 1.0
    distortion: float = 0.0
    density: float = 1.0
    global_correlation: float = 1.0


@dataclass(frozen=True)
class Quality:
    """The measures of a map, beside those of PCA on the same rows.

    Attributes
    ----------
    recall : float
        The share of each row's nearest on the map that are among its nearest in the data.
    distortion : float
        The relative RMS error in the distances to the nearest, at the map's best scale.
    density : float
        The rank correlation of the rows' mean distances to their nearest, in the data and the map.
    global_correlation : float
        The rank correlation of all distances among a sample of the rows.
    pca_recall, pca_distortion, pca_density, pca_global_correlation : float
        Those four measures for PCA with as many columns.
    """

    recall: float
    distortion: float
    pca_recall: float
    pca_distortion: float
    density: float
    global_correlation: float
    pca_density: float
    pca_global_correlation: float

    @classmethod
    def of(cls, own: Measures, pca: Measures) -> "Quality":
        """Combine the measures of a map with those of PCA."""
        pca_fields = {f"pca_{name}": value for name, value in pca._asdict().items()}
        return cls(**own._asdict(), **pca_fields)


class Comparison(NamedTuple):
    """Some points' nearest in the data and on a map, each measured in the other space too."""

    in_data: Neighbors
    on_map: Neighbors
    map_lengths: Array  # on the map, to the neighbours ``in_data``
    data_lengths: Array  # in the data, to the neighbours ``on_map``; infinite if surely farther

    def measures(self, global_correlation: float) -> Measures:
        """Return the three local measures, together with the global one that is given."""
        return Measures(self.recall(), self.distortion(), self.density(), global_correlation)

    def recall(self) -> float:
        """Return the share of the map's neighbours that are as near in the data as true ones."""
        true = self.in_data.first(self.data_lengths.shape[1])
        is_listed = np.isfinite(true.distances)
        is_kept = self.data_lengths <= true.reach()[:, None] * (1 + TIE_TOLERANCE)
        return float(is_kept[is_listed].mean()) if is_listed.any() else 1.0

    def distortion(self) -> float:
        """Return the relative RMS error in the lengths to the neighbours."""
        return length_error(*self._scaled_lengths())

    def row_distortions(self) -> Array:
        """Return each point's distortion. Among copies, it is relative to the usual lengths."""
        true, mapped = self._scaled_lengths()
        sizes = squared_norms(true)
        sizes = np.where(sizes > 0, sizes, sizes.mean() or 1)
        return np.sqrt(squared_norms(mapped - true) / sizes)

    def density(self) -> float:
        """Return the rank correlation of the points' spacing in the data and on the map."""
        k = self.in_data.indices.shape[1]
        return _correlation(_ranks(self.in_data.spacing(k)), _ranks(self.on_map.spacing(k)))

    def _scaled_lengths(self) -> tuple[Array, Array]:
        """Return the lengths to the neighbours in the data, and on the map at its best scale."""
        is_listed = np.isfinite(self.in_data.distances)
        true = np.where(is_listed, self.in_data.distances, 0)
        mapped = np.where(is_listed, self.map_lengths, 0)
        return true, mapped * (mapped * true).sum() / ((mapped**2).sum() or 1)


def compare(points: Points, Y: Array, which: Array, near: Neighbors) -> Comparison:
    """Compare the map Y with the data around the points at the positions ``which``.

    ``near`` lists the nearest of just those points, in the data.
    """
    k = min(near.indices.shape[1], len(Y) - 1)
    true = near.first(k)
    is_listed = np.isfinite(true.distances)
    on_map = exact_neighbors(EuclideanPoints(Y), which, k) if k else true
    on_map = on_map.without(~is_listed)

    # A neighbour on the map that is listed in the data too has a known distance there.
    matches = on_map.indices[:, :, None] == true.indices[:, None, :]
    data_lengths = np.where(matches, true.distances[:, None, :], np.inf).min(axis=2, initial=np.inf)

    # On a grid or among copies, a point that is not listed may be just as near as one that is.
    has_ties = (true.distances[:, 1:] <= true.distances[:, :-1] * (1 + TIE_TOLERANCE)).any(axis=1)
    must_be_measured = np.isinf(data_lengths) & is_listed & np.reshape(has_ties, (-1, 1))
    i, rank = np.nonzero(must_be_measured)
    data_lengths[i, rank] = points.between(which[i], on_map.indices[i, rank])

    map_lengths = np.sqrt(squared_norms(Y[near.indices] - Y[which, None]))
    return Comparison(near, on_map, map_lengths, data_lengths)


def fixed_sample(n: int, count: int = MEASURED_POINTS) -> Array:
    """Return the ascending positions of a fixed random sample of at most ``count`` of n points."""
    return np.sort(np.random.default_rng(0).permutation(n)[:count])


def measure_quality(points: Points, coordinates: Array, near: Neighbors | None = None) -> Quality:
    """Measure a map of points in memory. Their neighbours ``near``, if known, save a search."""
    n, width = coordinates.shape
    if n == 1:
        return Quality.of(Measures(), Measures())
    which = fixed_sample(n)
    k = min(NEAREST, n - 1)
    near = exact_neighbors(points, which, k) if near is None else near.take(which).first(k)
    map_comparison = compare(points, coordinates, which, near)
    if not points.complete:  # a sparse graph has no far distances, and no PCA
        return Quality.of(map_comparison.measures(np.nan), Measures(np.nan, np.nan, np.nan, np.nan))
    on_axes = project(points.on_search_axes(), which, width, PCA_ACCURACY)
    map_correlation, pca_correlation = global_correlations(
        points.take(which), coordinates[which], on_axes[which]
    )
    pca_comparison = compare(points, on_axes, which, near)
    return Quality.of(
        map_comparison.measures(map_correlation), pca_comparison.measures(pca_correlation)
    )


def global_correlations(points: Points, *maps: Array) -> list[float]:
    """Return for each map the rank correlation of its distances with the data's, in a sample."""
    sampled = fixed_sample(len(points), _PAIRED_POINTS)
    true_ranks = _ranks(squareform(points.take(sampled).table(), checks=False))
    return [_correlation(true_ranks, _ranks(pdist(Y[sampled]))) for Y in maps]


def _ranks(values: Array) -> Array:
    """Return centred ranks. Values that tie but for rounding, as on a grid, share their mean."""
    order = np.argsort(values)
    ordered = values[order]
    # Find the runs of tied values.
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > TIE_TOLERANCE * ordered)
    counts = np.diff(starts, append=len(values))
    ranks = np.zeros(len(values))
    ranks[order] = np.repeat(starts + (counts - len(values)) / 2, counts)
    return ranks


def _correlation(a: Array, b: Array) -> float:
    """Correlate two centred arrays. The result is 1 if both are constant, and 0 if only one is."""
    size = np.linalg.norm(a) * np.linalg.norm(b)
    if size:
        return float(a @ b / size)
    return 0.0 if a.any() or b.any() else 1.0
