"""Find whether some rows are a curve or a sheet with noise, and at what scale that shows.

This is multiscale PCA (Little, Maggioni and Rosasco, 2017). As a neighbourhood widens, its variance
along a surface grows, while that across it stays the noise's until bends add to it. So noise shows
as a scale at which neighbourhoods are thinner than narrower ones are. Clean surfaces are thinnest
among their nearest rows, and clouds, which have many dimensions, are thin at no scale.

With the principal variances v[1] >= v[2] >= ... of a neighbourhood, and for a dimension d:

- its *thickness* is (v[d+1] + v[d+2] + ...) / v[d];
- its *roundness* is v[d+1] / v[d], which tells how well the first d axes can be found.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from lsde.data.points import EuclideanPoints, Points
from lsde.graph.tangents import SOLID_DIMENSION
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

# The fewest rows that show white noise in further columns, and that show noise in any columns.
_FEWEST_ROWS = 100
_FEWEST_ROWS_FOR_PATCHES = 300

# The thickness among the nearest rows up to which a surface needs no averaging.
_CLEAN_THICKNESS = 0.08
# The thickness among the nearest rows up to which they are a surface at all. Chance makes a solid
# look as thin as 0.4 there.
_SURFACE_THICKNESS = 0.25
# The variance in the dropped columns past which they blur a surface, over a neighbourhood's
# variance along one tangent. They then make it thicker than a surface may be.
_BLURRING_VARIANCE = _SURFACE_THICKNESS
# The greatest thickness of a noisy surface at its best scale. A Swiss roll whose layers are six
# deviations of the noise apart has 0.37, and clouds have over 0.5.
_NOISY_THICKNESS = 0.45
# The share of its value at some narrower scale to which the thickness must have fallen there.
# Chance does not explain so great a fall.
_THICKNESS_FALL = 0.8
# The roundness at which a tangent is told from the noise. Clusters have over 0.25.
_DISTINCT_ROUNDNESS = 0.2
# The share of its value among the nearest rows to which the roundness must have fallen too.
_ROUNDNESS_FALL = 0.5
# If no scale comes so low, the roundness that will do, in multiples of the least at any scale.
_ROUNDNESS_SLACK = 1.1
# A row's greatest squared offset from its neighbourhood's mean, in deviations along the surface. It
# is under 0.15 on a surface, and 0.45 along an axis that crosses a limb or joins two clusters.
_MOST_OFF_CENTRE = 0.2

# The neighbourhoods whose medians describe a scale, and the most rows that are taken from each.
# More of either give steadier figures, and take longer.
_PROBES = 128
_MOST_MEMBERS = 100
# The factor by which the rows in a neighbourhood grow from one scale to the next.
_SCALE_STEP = 1.5
# The factor by which the radius may grow in that step. It grows no faster than the rows do, as on a
# curve, unless it leaps to another cluster. The few rows taken from there would make the
# neighbourhood look like a line.
_RADIUS_LEAP = 2.0
# The share of all rows in the widest neighbourhood. A wider one shows only the data's outline.
_WIDEST_SHARE = 0.15

# The most principal axes that a surface may span, under the noise in further columns. Rows that
# need more are left as they are.
_MOST_AXES = 16
# The sizes of the samples that give the noise's spectrum, the principal axes, and the radius of the
# usual neighbourhood. Larger ones are steadier, and slower.
_SPECTRUM_ROWS = 400
_AXES_ROWS = 2000
_RADIUS_ROWS = 16
# The most columns whose covariance is quicker to decompose than to sketch.
_FEW_COLUMNS = 200
# The greatest variance that passes for white noise, over the upper edge of its theoretical
# spectrum. A sample scatters around that edge.
_WHITE_MARGIN = 1.3
# The greatest variance of the noise along an axis, over a neighbourhood's squared radius. That is
# half the variance of a neighbourhood along a sheet.
_MOST_NOISE_VARIANCE = 1 / 8
# The share of the greatest variance that is put down to rounding.
_ROUNDING = 1e-12


class Noise(NamedTuple):
    """The surface lies in the span of ``axes``, and is nearly flat within ``radius`` of a row."""

    origin: Array
    axes: Array  # shape (n_columns, rank), with orthonormal columns
    dimension: int  # of the surface
    radius: float  # 0 if all the noise lies outside that span


class _Scale(NamedTuple):
    """The median neighbourhood of some size. Each array has a figure for d = 1, 2 and 3."""

    radius: float
    thickness: Array
    roundness: Array
    off_centre: Array  # the row's squared Mahalanobis distance from the mean, on the first d axes


def may_be_noisy(points: Points, near: Neighbors, n_components: int | None) -> bool:
    """Return whether these are rows that can be averaged, and their nearest neighbours lie thick.

    This is a quick test, which spares clean data the cost of ``measure_noise``.
    """
    if not isinstance(points, EuclideanPoints) or points.fills_gaps or sparse.issparse(points.rows):
        return False
    if len(points) < _FEWEST_ROWS:
        return False
    probes = near.sample_by_density(_PROBES)
    members = np.column_stack([probes, near.indices[probes, :NEIGHBORS]])
    thickness = _measure_scale(points.rows[members]).thickness
    highest = _highest_dimension(points.rows.shape[1], n_components)
    return bool(thickness[:highest].min() > _CLEAN_THICKNESS)


def measure_noise(rows: Array, n_components: int | None) -> Noise | None:
    """Return the noise around the surface that these rows sample.

    Return None if they are clean, or are no surface.
    """
    if (rank := _signal_rank(rows)) is None:
        return None
    sample = _sample(rows, _AXES_ROWS)
    origin = sample.mean(axis=0)
    axes = _principal_axes(sample - origin, rank)
    scales = _measure_scales((rows - origin) @ axes)
    nearest = scales[0]
    highest = _highest_dimension(rank, n_components)

    is_thick = nearest.thickness[:highest].min() > _CLEAN_THICKNESS
    if is_thick and len(rows) >= _FEWEST_ROWS_FOR_PATCHES:
        # From afar a narrow sheet is a curve and a tight coil is a sheet, so the nearer view wins.
        radii = [_averaging_radius(scales, d) for d in range(1, min(highest, 2) + 1)]
        radius = min(radii)
        if np.isfinite(radius):
            return Noise(origin, axes, 1 + radii.index(radius), radius)

    # Nothing is averaged within the span, but it may pay to drop the columns outside it. Rows that
    # fill the span have nothing to unfold, like clusters on the axes between them.
    thinnest = nearest.thickness[: min(highest, rank - 1)].min(initial=np.inf)
    variance_outside = sample.var(axis=0).sum() - (sample @ axes).var(axis=0).sum()
    variance_along = nearest.radius**2 / 4  # of a disc, along one axis
    if thinnest <= _SURFACE_THICKNESS and variance_outside > _BLURRING_VARIANCE * variance_along:
        return Noise(origin, axes, highest, 0.0)
    return None


def _highest_dimension(columns: int, n_components: int | None) -> int:
    """Return the most dimensions that count as shape, and not as noise.

    In three components a thick sheet is a solid. A sheet is a sheet even in one component, unless
    it fills the plane that it lies in.
    """
    whatever_is_shown = min(2, columns - 1)
    return min(SOLID_DIMENSION, max(n_components or SOLID_DIMENSION, whatever_is_shown))


def _averaging_radius(scales: list[_Scale], dimension: int) -> float:
    """Return the least radius at which tangents are distinct, or inf if no scale shows a surface.

    A wider one would average more rows, but cut more bends and reach other layers.
    """
    d = dimension - 1
    centred = [scale for scale in scales if scale.off_centre[d] <= _MOST_OFF_CENTRE]
    if not centred:
        return np.inf
    best = min(centred, key=lambda scale: scale.thickness[d])
    thickest_before = max(scale.thickness[d] for scale in scales if scale.radius <= best.radius)
    # Noise in many directions adds up to a thick neighbourhood, whose tangent may yet be plain.
    is_thin = best.thickness[d] <= _NOISY_THICKNESS or best.roundness[d] <= _DISTINCT_ROUNDNESS
    if not is_thin or best.thickness[d] > _THICKNESS_FALL * thickest_before:
        return np.inf

    wanted = min(_DISTINCT_ROUNDNESS, _ROUNDNESS_FALL * scales[0].roundness[d])
    attainable = _ROUNDNESS_SLACK * min(scale.roundness[d] for scale in centred)
    enough = max(wanted, attainable)
    return next(scale.radius for scale in centred if scale.roundness[d] <= enough)


def _signal_rank(rows: Array) -> int | None:
    """Return the fewest principal axes that leave only white noise, or None if they are too many.

    White noise has the spectrum of Marchenko and Pastur. So may the last few axes of the surface
    itself, but along those the rows spread farther than a neighbourhood does.
    """
    sample = _sample(rows, _SPECTRUM_ROWS)
    sample -= sample.mean(axis=0)
    n, columns = sample.shape
    products = sample.T @ sample if columns < n else sample @ sample.T
    variances = np.linalg.eigvalsh(products)[::-1] / n
    for rank in range(1, min(columns, _MOST_AXES + 1)):
        noise_variance = variances[rank:].sum() / (columns - rank)
        upper_edge = noise_variance * (1 + np.sqrt((columns - rank) / n)) ** 2
        is_white = variances[rank] <= _WHITE_MARGIN * upper_edge + _ROUNDING * variances[0]
        if is_white and noise_variance <= _MOST_NOISE_VARIANCE * _squared_radius(rows):
            return rank
    return columns if columns <= _MOST_AXES else None


def _squared_radius(rows: Array) -> float:
    """Return the median squared distance from a row to the last of its ``NEIGHBORS`` nearest."""
    squared = _squared_distances_from_sample(rows, _RADIUS_ROWS)
    return float(np.median(np.partition(squared, NEIGHBORS, axis=1)[:, NEIGHBORS]))


def _principal_axes(centred: Array, count: int) -> Array:
    """Return the first ``count`` principal axes of centred rows, as columns."""
    if centred.shape[1] <= _FEW_COLUMNS:
        eigenvectors = np.linalg.eigh(centred.T @ centred)[1]
        return eigenvectors[:, ::-1][:, :count]
    return randomized_svd(centred, count, random_state=0)[2].T


def _measure_scales(rows: Array) -> list[_Scale]:
    """Measure ever wider neighbourhoods, from the nearest rows to the widest that can be flat."""
    widest = max(NEIGHBORS, int(_WIDEST_SHARE * len(rows)))
    nearest = _nearest_to_probes(rows, widest)
    n_scales = 1 + int(np.ceil(np.log(widest / NEIGHBORS) / np.log(_SCALE_STEP)))
    scales = list[_Scale]()
    for k in np.geomspace(NEIGHBORS, widest, n_scales).round().astype(int):
        ranks = np.linspace(0, k, min(k + 1, _MOST_MEMBERS)).astype(int)
        scale = _measure_scale(rows[nearest[:, ranks]])
        if scales and scale.radius > _RADIUS_LEAP * scales[-1].radius:
            break
        scales.append(scale)
    return scales


def _nearest_to_probes(rows: Array, k: int) -> Array:
    """Return for each of a sample of the rows the indices of itself and its k nearest, in order."""
    unit = np.abs(rows).max() or 1  # keeps the squares within the range of single precision
    squared = _squared_distances_from_sample(rows / unit, _PROBES).astype(np.float32)
    # Positive floats sort as their bits do, and sorting is several times quicker than argsort. So a
    # key holds the distance in its high half and the index in its low half, which the cast keeps.
    keys = (squared.view(np.int32).astype(np.int64) << 32) | np.arange(len(rows))
    keys.partition(k, axis=1)
    return np.sort(keys[:, : k + 1], axis=1).astype(np.int32)


def _measure_scale(members: Array) -> _Scale:
    """Measure some neighbourhoods of one size, given in shape (n_probes, n_members, n_columns).

    Each is a row followed by its neighbours, nearest first.
    """
    centred = members - members.mean(axis=1, keepdims=True, dtype=np.float64)
    radius = np.median(np.linalg.norm(centred[:, -1] - centred[:, 0], axis=1))
    scatter, own_squares = _local_pca(centred)

    along = scatter[:, :SOLID_DIMENSION] + _ROUNDING * scatter[:, :1] + 1e-300
    across = scatter.sum(axis=1, keepdims=True) - scatter[:, :SOLID_DIMENSION].cumsum(axis=1)
    next_axis = scatter[:, 1 : SOLID_DIMENSION + 1]
    off_centre = (members.shape[1] * own_squares[:, :SOLID_DIMENSION] / along).cumsum(axis=1)
    return _Scale(
        radius=float(radius),
        thickness=np.median(across / along, axis=0),
        roundness=np.median(next_axis / along, axis=0),
        off_centre=np.median(off_centre, axis=0),
    )


def _local_pca(centred: Array) -> tuple[Array, Array]:
    """Return the sums of squares along each neighbourhood's principal axes, and its first row's.

    The greatest axis comes first. Both are padded with zeros, to have more than three columns.
    """
    n_members, n_columns = centred.shape[1:]
    if n_columns > n_members:
        scatter, scores = np.linalg.eigh(centred @ centred.mT)
        own_squares = scores[:, 0] ** 2 * scatter
    else:
        scatter, axes = np.linalg.eigh(centred.mT @ centred)
        own_squares = (centred[:, :1] @ axes)[:, 0] ** 2
    padding = (0, 0), (0, SOLID_DIMENSION)
    return np.pad(scatter[:, ::-1].clip(0), padding), np.pad(own_squares[:, ::-1].clip(0), padding)


def _squared_distances_from_sample(rows: Array, count: int) -> Array:
    """Return the squared distances from a sample of ``count`` rows to all the rows."""
    return cdist(_sample(rows, count), rows, "sqeuclidean")


def _sample(rows: Array, count: int) -> Array:
    """Return a copy of up to ``count`` random rows, in double precision. The draw is fixed."""
    return rows[np.random.default_rng(0).permutation(len(rows))[:count]].astype(np.float64)
