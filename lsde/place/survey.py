"""Place rows that are too many to hold at once, and measure their map in the same pass.

A map looks better among a sample than among all rows, and best among the rows that it was fitted
to. So some rows act as *probes*, and each block offers them its nearest: in the data, on the map,
and under PCA.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.blocks import summarise_rows, take_rows
from lsde.data.points import EuclideanPoints, Points
from lsde.data.projection import Projection, principal_projection
from lsde.neighbors.lists import TIE, Neighbors
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import (
    JUDGED,
    NEAREST,
    PERFECT,
    Quality,
    at_best_scale,
    density,
    global_correlations,
)
from lsde.runtime.arrays import Array, Rows, length_error, row_keys, row_width, slices
from lsde.runtime.workers import Workers

_BLOCK_ENTRIES = 4_000_000


class _Probes(NamedTuple):
    fitted: FittedMap
    projection: Projection
    points: Points
    numbers: Array
    maps: tuple[Array, Array]  # by the model and by PCA
    counted: Array | None


class _Nearest(NamedTuple):
    """Indexed by the space searched, the probe and the rank."""

    keys: Array  # equal for copies of a row
    distances: Array  # with a last axis for the space that they are measured in

    def __add__(self, other: "_Nearest") -> "_Nearest":  # type: ignore[override]
        keys, distances = (np.concatenate(both, axis=2) for both in zip(self, other))
        order = np.argsort(keys, axis=2)
        keys = np.take_along_axis(keys, order, 2)
        ranked = np.take_along_axis(np.einsum("spks->spk", distances), order, 2)
        ranked[:, :, 1:][keys[:, :, 1:] == keys[:, :, :-1]] = np.inf
        best = np.argsort(ranked, axis=2, kind="stable")[:, :, :NEAREST]
        distances = np.take_along_axis(distances, np.take_along_axis(order, best, 2)[..., None], 2)
        distances[np.isinf(np.take_along_axis(ranked, best, 2))] = np.inf
        return _Nearest(np.take_along_axis(keys, best, 2), distances)

    def figures(self, space: int) -> tuple[float, float, float]:
        """The recall, distortion and density of one of the maps."""
        present = np.isfinite(self.distances[0, :, :, 0])
        if not present.any():
            return PERFECT[:3]
        true, mapped = (np.where(present, self.distances[0, :, :, s], 0) for s in (0, space))
        kept = self.distances[space, :, :, 0] <= true.max(axis=1, keepdims=True) * (1 + TIE)
        near = (Neighbors(self.keys[s], self.distances[s, :, :, s]) for s in (0, space))
        distortion = length_error(true, at_best_scale(mapped, true))
        return float(kept[present].mean()), distortion, density(*near)


def survey(
    fitted: FittedMap, X: Rows, counted: Array | None, workers: Workers
) -> tuple[Array, Quality]:
    """The map of all rows, and its quality among the distinct ones that ``counted`` keeps."""
    numbers = np.arange(X.shape[0]) if counted is None else np.flatnonzero(counted)
    # Not the seed of any sample, whose rows the map was fitted to.
    drawn = np.random.default_rng([0, 1]).choice(len(numbers), min(len(numbers), JUDGED), False)
    numbers, points = numbers[np.sort(drawn)], fitted.extension.points
    rows = points.adapt(take_rows(X, numbers, workers))
    distinct = np.sort(np.unique(row_keys(rows), return_index=True)[1])
    points = points.of_rows(rows[distinct], numbers := numbers[distinct])
    projection = principal_projection(points, fitted.width, 1e-3)
    maps = fitted.place(points.rows), projection(points.rows)
    probes = _Probes(fitted, projection, points, numbers, maps, counted)
    placed, nearest = summarise_rows(_place, _merge, probes, X, None, workers, "Placing")
    own, linear = global_correlations(points, *maps)
    quality = Quality.of((*nearest.figures(1), own), (*nearest.figures(2), linear))
    return np.concatenate(placed), quality


def _place(probes: _Probes, block: Rows, numbers: Array) -> tuple[list[Array], _Nearest]:
    shape, points = (3, len(probes.points), NEAREST), probes.fitted.extension.points
    placed, nearest = [], _Nearest(np.full(shape, np.nan), np.full((*shape, 3), np.inf))
    for part in slices(len(numbers), _BLOCK_ENTRIES // row_width(points.rows)):
        placed.append(probes.fitted.place(rows := points.adapt(block[part])))
        usable = np.arange(rows.shape[0])
        if probes.counted is not None:
            usable = usable[probes.counted[numbers[part]]]
        keys, distinct = np.unique(row_keys(rows)[usable], return_index=True)
        if len(usable := usable[distinct]):
            nearest += _offers(
                probes, rows[usable], placed[-1][usable], numbers[part][usable], keys
            )
    return placed, nearest


def _offers(probes: _Probes, rows: Rows, mapped: Array, numbers: Array, keys: Array) -> _Nearest:
    spaces = [probes.points.of_rows(rows, numbers)]
    spaces += [EuclideanPoints(mapped), EuclideanPoints(probes.projection(rows))]
    own = [probes.points, *map(EuclideanPoints, probes.maps)]
    k, count = min(NEAREST + 1, len(keys)), len(probes.points)
    found = np.stack([space.nearest(mine.rows, k)[0] for space, mine in zip(spaces, own)])
    wanted, place = np.unique(found, return_inverse=True)
    pairs = np.broadcast_arrays(np.arange(count)[:, None], count + place)
    distances = np.stack(
        [mine.join(space.take(wanted)).between(*pairs) for space, mine in zip(spaces, own)], axis=-1
    )
    itself = keys[found] == row_keys(probes.points.rows)[:, None]
    distances[itself | (numbers[found] == probes.numbers[:, None])] = np.inf
    return _Nearest(keys[found], distances)


def _merge(
    a: tuple[list[Array], _Nearest], b: tuple[list[Array], _Nearest]
) -> tuple[list[Array], _Nearest]:
    return a[0] + b[0], a[1] + b[1]
