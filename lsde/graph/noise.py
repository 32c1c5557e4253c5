"""Whether some rows are a curve or a sheet with noise, and at what scale that shows.

This is multiscale PCA (Little, Maggioni and Rosasco, 2017). As a neighbourhood widens, its variance
along a surface grows, while that across it stays the noise's until bends add to it. So noise shows
as a scale at which neighbourhoods are thinner than narrower ones are. Clean surfaces are
thinnest among their nearest rows, and clouds are thin at no scale.

A neighbourhood's *thickness* in d dimensions is its variance off its first d principal axes, over
the variance along the last of those. Its *roundness* counts only the next axis, and so tells how
well those d can be found.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from lsde.data.points import EuclideanPoints, Points
from lsde.graph.tangents import SOLID
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.runtime.arrays import Array

_CLEAN = 0.08  # a thickness that needs no averaging
_THICKEST = 0.45  # a Swiss roll whose layers are six deviations apart has 0.37, and clouds over 0.5
_THIN = 0.25  # among the nearest rows, where chance makes a solid look as thin as 0.4
_THINNER = 0.8  # than at some narrower scale; chance does not explain so much
_DISTINCT = 0.2  # a roundness at which a tangent is told from the noise; clusters have over 0.25
_NEARLY = 1.1  # times the least roundness, which will do if that is never reached
# A row's squared offset from its neighbourhood's mean, in deviations along the surface. It is under
# 0.15 on a surface, and 0.45 along an axis that crosses a limb or joins two clusters.
_OFF_CENTRE = 0.2
_FEWEST_ROWS, _ROWS_FOR_PATCHES = 100, 300  # that show the noise in further columns, and in any
_PROBES, _MEMBERS = 128, 100  # neighbourhoods that are measured, and the most rows taken from each
_GROWTH = 1.5  # of the rows in a neighbourhood, from one scale to the next
# A radius grows no faster than its rows, as on a curve, unless it leaps to another cluster. The
# few rows taken from there would make the neighbourhood look like a line.
_LEAP = 2.0
_WIDEST = 0.15  # share of the rows in a neighbourhood; a wider one shows only the data's outline
_MOST_AXES = 16  # that a surface may span, under the noise in further columns
_SPECTRUM_ROWS, _AXES_ROWS = 400, 2000  # that show the noise's spectrum, and that give the axes
_FEW_COLUMNS = 200  # whose covariance is quicker to decompose than to sketch
_WHITE = 1.3  # times the greatest variance that a sample of white noise has along any axis
_WITHIN_REACH = 1 / 8  # of a neighbourhood's squared radius: half its variance along a sheet


class Noise(NamedTuple):
    """The surface lies in the span of ``axes``, and is nearly flat within ``radius`` of a row."""

    origin: Array
    axes: Array  # orthonormal columns
    dimension: int
    radius: float  # 0 if all the noise lies outside that span


class _Scale(NamedTuple):
    """The typical neighbourhood of some size. Arrays hold a figure for each dimension from 1."""

    radius: float
    thickness: Array
    roundness: Array
    off_centre: Array


def may_be_noisy(points: Points, near: Neighbors, n_components: int | None) -> bool:
    """Whether these are rows that can be averaged, and their nearest neighbours lie thick."""
    if not isinstance(points, EuclideanPoints) or points.fills_gaps or sparse.issparse(points.rows):
        return False
    if len(points) < _FEWEST_ROWS:
        return False
    probes = near.spread_sample(_PROBES)
    members = np.column_stack([probes, near.indices[probes, :NEIGHBORS]])
    thickness = _scale_of(points.rows[members]).thickness
    return bool(thickness[: _room(points.rows.shape[1], n_components)].min() > _CLEAN)


def measure_noise(rows: Array, n_components: int | None) -> Noise | None:
    """Return the noise around the surface that these rows sample.

    Return None if they are clean, or are no surface.
    """
    if (rank := _signal_rank(rows)) is None:
        return None
    some = _some(rows, _AXES_ROWS)
    origin = some.mean(axis=0)
    axes = _principal_axes(some - origin, rank)
    scales = _scales((rows - origin) @ axes)
    nearest, room = scales[0], _room(rank, n_components)
    if nearest.thickness[:room].min() > _CLEAN and len(rows) >= _ROWS_FOR_PATCHES:
        # From afar a narrow sheet is a curve and a tight coil is a sheet, so the nearer view wins.
        radii = [_radius(scales, dimension) for dimension in range(1, min(room, 2) + 1)]
        if np.isfinite(radius := min(radii)):
            return Noise(origin, axes, 1 + radii.index(radius), radius)
    # Rows that fill the span have nothing to unfold, like clusters on the axes between them.
    is_a_surface = nearest.thickness[: min(room, rank - 1)].min(initial=np.inf) <= _THIN
    outside = some.var(axis=0).sum() - (some @ axes).var(axis=0).sum()
    is_blurred = outside > _THIN * nearest.radius**2 / 4  # of the variance along a sheet
    return Noise(origin, axes, room, 0.0) if is_a_surface and is_blurred else None


def _room(columns: int, n_components: int | None) -> int:
    """The most dimensions that are no noise: in three components, a thick sheet is a solid.

    A sheet is a sheet even in one component, unless it fills the plane that it lies in.
    """
    return min(SOLID, max(n_components or SOLID, min(2, columns - 1)))


def _radius(scales: list[_Scale], dimension: int) -> float:
    """The least radius at which tangents are distinct, or infinity if no scale shows a surface.

    A wider one would average more rows, but cut more bends and reach other layers.
    """
    column = dimension - 1
    centred = [scale for scale in scales if scale.off_centre[column] <= _OFF_CENTRE]
    if not centred:
        return np.inf
    best = min(centred, key=lambda scale: scale.thickness[column])
    before = max(scale.thickness[column] for scale in scales if scale.radius <= best.radius)
    # Noise in many directions adds up to a thick neighbourhood, whose tangent may yet be plain.
    is_thin = best.thickness[column] <= _THICKEST or best.roundness[column] <= _DISTINCT
    if not is_thin or best.thickness[column] > _THINNER * before:
        return np.inf
    enough = min(_DISTINCT, scales[0].roundness[column] / 2)
    enough = max(enough, _NEARLY * min(scale.roundness[column] for scale in centred))
    return next(scale.radius for scale in centred if scale.roundness[column] <= enough)


def _signal_rank(rows: Array) -> int | None:
    """The fewest principal axes that leave only white noise, or None if they are too many.

    White noise has the spectrum of Marchenko and Pastur. So may the last few axes of the surface
    itself, but along those the rows spread farther than a neighbourhood does.
    """
    some = _some(rows, _SPECTRUM_ROWS)
    some -= some.mean(axis=0)
    n, columns = some.shape
    variances = np.linalg.eigvalsh(some.T @ some if columns < n else some @ some.T)[::-1] / n
    for rank in range(1, min(columns, _MOST_AXES + 1)):
        level = variances[rank:].sum() / (columns - rank)
        edge = level * (1 + np.sqrt((columns - rank) / n)) ** 2
        is_white = variances[rank] <= _WHITE * edge + 1e-12 * variances[0]
        if is_white and level <= _WITHIN_REACH * _squared_reach(rows):
            return rank
    return columns if columns <= _MOST_AXES else None


def _squared_reach(rows: Array) -> float:
    squared = _squared_distances(rows, _MOST_AXES)
    return float(np.median(np.partition(squared, NEIGHBORS, axis=1)[:, NEIGHBORS]))


def _principal_axes(centred: Array, count: int) -> Array:
    if centred.shape[1] <= _FEW_COLUMNS:
        return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]
    return randomized_svd(centred, count, random_state=0)[2].T


def _scales(rows: Array) -> list[_Scale]:
    """The neighbourhoods of some rows, from their nearest to the widest that can be flat."""
    widest = max(NEIGHBORS, int(_WIDEST * len(rows)))
    # Positive floats sort as their bits do, and keys sort several times quicker than indices.
    squared = _squared_distances(rows / (np.abs(rows).max() or 1), _PROBES).astype(np.float32)
    keys = squared.view(np.int32).astype(np.int64) << 32 | np.arange(len(rows))
    keys.partition(widest, axis=1)
    order = np.sort(keys[:, : widest + 1], axis=1).astype(np.int32)
    steps = 1 + int(np.ceil(np.log(widest / NEIGHBORS) / np.log(_GROWTH)))
    scales = list[_Scale]()
    for k in np.geomspace(NEIGHBORS, widest, steps).round().astype(int):
        ranks = np.linspace(0, k, min(k + 1, _MEMBERS)).astype(int)
        scale = _scale_of(rows[order[:, ranks]])
        if scales and scale.radius > _LEAP * scales[-1].radius:
            break
        scales.append(scale)
    return scales


def _scale_of(members: Array) -> _Scale:
    """Measure neighbourhoods, each given as a row followed by its neighbours, nearest first."""
    centred = members - members.mean(axis=1, keepdims=True, dtype=np.float64)
    radius = np.median(np.linalg.norm(centred[:, -1] - centred[:, 0], axis=1))
    count, columns = centred.shape[1:]
    if columns > count:
        scatter, scores = np.linalg.eigh(centred @ centred.mT)
        own = scores[:, 0] ** 2 * scatter
    else:
        scatter, axes = np.linalg.eigh(centred.mT @ centred)
        own = (centred[:, :1] @ axes)[:, 0] ** 2
    scatter, own = (np.pad(a[:, ::-1].clip(0), ((0, 0), (0, SOLID))) for a in (scatter, own))
    along = scatter[:, :SOLID] + 1e-12 * scatter[:, :1] + 1e-300
    across = scatter.sum(axis=1, keepdims=True) - scatter[:, :SOLID].cumsum(axis=1)
    off_centre = (count * own[:, :SOLID] / along).cumsum(axis=1)
    figures = across / along, scatter[:, 1 : SOLID + 1] / along, off_centre
    return _Scale(float(radius), *np.median(figures, axis=1))


def _squared_distances(rows: Array, count: int) -> Array:
    """From so many of the rows to all."""
    return cdist(_some(rows, count), rows, "sqeuclidean")


def _some(rows: Array, count: int) -> Array:
    return rows[np.random.default_rng(0).permutation(len(rows))[:count]].astype(np.float64)
