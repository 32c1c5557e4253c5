"""Place rows that are too many to hold at once, and measure their map in the same pass.

A map looks better among a sample than among all rows, and best among the rows that it was fitted
to. So some rows act as *probes*, and each block offers them its nearest: in the data, on the map,
and under PCA.
"""

from typing import Any, NamedTuple

import numpy as np

from lsde.data.blocks import blocks_with, take_rows
from lsde.data.points import EuclideanPoints, Points
from lsde.data.projection import Projection, principal_projection
from lsde.neighbors.lists import Neighbors
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import JUDGED, NEAREST, Comparison, Quality, global_correlations
from lsde.runtime.arrays import Array, Rows, row_keys, row_width, slices
from lsde.runtime.workers import Workers

_BLOCK_ENTRIES = 4_000_000


class _Probes(NamedTuple):
    fitted: FittedMap
    projection: Projection
    points: Points
    numbers: Array
    maps: tuple[Array, Array]  # by the model and by PCA
    unit: float  # of the places that come with the blocks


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

    def comparison(self, space: int) -> Comparison:
        """Compare the data, which is space 0, with the map in this space."""
        in_data = Neighbors(self.keys[0], self.distances[0, :, :, 0])
        on_map = Neighbors(self.keys[space], self.distances[space, :, :, space])
        map_lengths = self.distances[0, :, :, space]
        data_lengths = self.distances[space, :, :, 0]
        return Comparison(in_data, on_map, map_lengths, data_lengths)


def survey(
    fitted: FittedMap, X: Rows, counted: Array | None, workers: Workers, known: Array | None = None
) -> tuple[Array, Quality]:
    """The map of all rows, and its quality among the distinct ones that ``counted`` keeps.

    Rows whose places are ``known`` keep them. The others, which are NaN there, are filled in.
    """
    n = X.shape[0] if counted is None else int(counted.sum())
    # Not the seed of any sample, whose rows the map was fitted to.
    numbers = np.sort(np.random.default_rng([0, 1]).choice(n, min(n, JUDGED), False))
    numbers, points = (
        numbers if counted is None else np.flatnonzero(counted)[numbers],
        fitted.extension.points,
    )
    rows = points.adapt(take_rows(X, numbers, workers))
    distinct = np.sort(np.unique(row_keys(rows), return_index=True)[1])
    points = points.of_rows(rows[distinct], numbers := numbers[distinct])
    projection = principal_projection(points, fitted.width, 1e-3)
    mapped = _completed(fitted, points.rows, None if known is None else known[numbers])
    unit, single = float(np.abs(mapped).max()) or 1.0, None
    probes = _Probes(fitted, projection, points, numbers, (mapped, projection(points.rows)), unit)
    if known is not None:  # a scheduler keeps what it is sent
        single = np.divide(known, unit, out=np.empty(known.shape, np.float32))
    blocks = blocks_with(X, counted, single)
    placed, nearest = workers.reduce(_place, _merge, probes, blocks, "Placing")
    own, linear = global_correlations(points, *probes.maps)
    quality = Quality.of(nearest.comparison(1).figures(own), nearest.comparison(2).figures(linear))
    if known is None:
        return np.concatenate(placed), quality
    known[np.isnan(known[:, 0])] = np.concatenate(placed)
    return known, quality


def _completed(fitted: FittedMap, rows: Rows, known: Array | None) -> Array:
    if known is None:
        return fitted.place(rows)
    mapped = known.copy()
    if len(missing := np.flatnonzero(np.isnan(known[:, 0]))):
        mapped[missing] = fitted.place(rows[missing])
    return mapped


def _place(probes: _Probes, item: tuple[Rows, tuple[Any, ...]]) -> tuple[list[Array], _Nearest]:
    """The places that were not known, and the block's offers."""
    block, (first, counted, single) = item
    known = None if single is None else single.astype(np.float64) * probes.unit
    shape, points = (3, len(probes.points), NEAREST), probes.fitted.extension.points
    placed, nearest = [], _Nearest(np.full(shape, np.nan), np.full((*shape, 3), np.inf))
    for part in slices(block.shape[0], _BLOCK_ENTRIES // row_width(points.rows)):
        rows = points.adapt(block[part])
        mapped = _completed(probes.fitted, rows, None if known is None else known[part])
        placed.append(mapped if known is None else mapped[np.isnan(known[part, 0])])
        usable = np.arange(rows.shape[0]) if counted is None else np.flatnonzero(counted[part])
        keys, distinct = np.unique(row_keys(rows)[usable], return_index=True)
        if len(usable := usable[distinct]):
            numbers = first + part.start + usable
            nearest += _offers(probes, rows[usable], mapped[usable], numbers, keys)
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
