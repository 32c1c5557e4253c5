"""Place rows that are too many to hold at once, and measure their map in the same pass.

A map looks better among a sample than among all rows, and best among the rows that it was fitted
to. So some random rows act as *probes*, and their neighbours are sought among all the rows. Each
block finds its nearest to each probe in three *spaces*: the data, the map, and the projection by
PCA that the map is compared with. The blocks' lists are then merged.
"""

from typing import Any, NamedTuple

import numpy as np

from lsde.data.blocks import split_into_blocks, take_rows
from lsde.data.points import EuclideanPoints, Points
from lsde.data.projection import Projection, principal_projection
from lsde.neighbors.lists import Neighbors
from lsde.place.fitted_map import FittedMap
from lsde.place.quality import (
    MEASURED_POINTS,
    NEAREST,
    PCA_ACCURACY,
    Comparison,
    Quality,
    global_correlations,
)
from lsde.runtime.arrays import Array, Rows, row_hashes, row_width, slices
from lsde.runtime.workers import Workers

# The most values in the rows that are adapted at once, which bounds the memory.
_BLOCK_ENTRIES = 4_000_000
# The seed of the probes. It differs from that of any sample, whose rows the map was fitted to.
_PROBE_SEED = [0, 1]

_N_SPACES = 3
_DATA, _MAP, _PCA = range(_N_SPACES)


class _Probes(NamedTuple):
    """The probes, and all else that the task of each block needs."""

    fitted: FittedMap
    projection: Projection  # on to the probes' principal axes
    points: Points
    numbers: Array  # their input row numbers
    on_map: Array
    on_axes: Array
    unit: float  # the unit of the known coordinates that come with the blocks


class _Nearest(NamedTuple):
    """Each probe's nearest rows so far. The axes are the space searched, the probe and the rank."""

    keys: Array  # a number that identifies a row, and is equal for its copies
    distances: Array  # with a fourth axis for the space that they are measured in

    @classmethod
    def empty(cls, n_probes: int) -> "_Nearest":
        shape = (_N_SPACES, n_probes, NEAREST)
        return cls(np.full(shape, np.nan), np.full((*shape, _N_SPACES), np.inf))

    def merge(self, other: "_Nearest") -> "_Nearest":
        """Return the ``NEAREST`` nearest of both lists, in which copies of a row count once."""
        keys = np.concatenate([self.keys, other.keys], axis=2)
        distances = np.concatenate([self.distances, other.distances], axis=2)
        in_space_searched = np.einsum("spks->spk", distances)

        # Sorting by key brings copies together, and breaks ties whatever the blocks are.
        by_key = np.argsort(keys, axis=2)
        keys = np.take_along_axis(keys, by_key, 2)
        in_space_searched = np.take_along_axis(in_space_searched, by_key, 2)
        repeats_the_previous = keys[:, :, 1:] == keys[:, :, :-1]
        in_space_searched[:, :, 1:][repeats_the_previous] = np.inf

        best = np.argsort(in_space_searched, axis=2, kind="stable")[:, :, :NEAREST]
        best_before_sorting = np.take_along_axis(by_key, best, 2)
        distances = np.take_along_axis(distances, best_before_sorting[..., None], 2)
        is_missing = np.isinf(np.take_along_axis(in_space_searched, best, 2))
        distances[is_missing] = np.inf
        return _Nearest(np.take_along_axis(keys, best, 2), distances)

    def comparison(self, space: int) -> Comparison:
        """Compare the data with the map in this space, which is ``_MAP`` or ``_PCA``."""
        return Comparison(
            in_data=Neighbors(self.keys[_DATA], self.distances[_DATA, :, :, _DATA]),
            on_map=Neighbors(self.keys[space], self.distances[space, :, :, space]),
            map_lengths=self.distances[_DATA, :, :, space],
            data_lengths=self.distances[space, :, :, _DATA],
        )


class _Result(NamedTuple):
    """The result for a run of successive blocks."""

    placed: list[Array]  # the coordinates that were not known, in the order of the rows
    nearest: _Nearest

    def merge(self, later: "_Result") -> "_Result":
        return _Result(self.placed + later.placed, self.nearest.merge(later.nearest))


def place_and_measure(
    fitted: FittedMap, X: Rows, counted: Array | None, workers: Workers, known: Array | None = None
) -> tuple[Array, Quality]:
    """Return the coordinates of all rows of X, and the quality of that map.

    The quality is measured among the distinct rows that the mask ``counted`` keeps, or among all.
    ``known`` may hold coordinates that rows are to keep. Its rows of NaN are filled in, in place.
    """
    probes = _choose_probes(fitted, X, counted, workers, known)
    compact_known = None
    if known is not None:  # in single precision, as a scheduler keeps what it is sent
        compact_known = np.divide(known, probes.unit, out=np.empty(known.shape, np.float32))
    blocks = split_into_blocks(X, counted, compact_known)
    placed, nearest = workers.reduce(_place_block, _Result.merge, probes, blocks, "Placing")

    map_correlation, pca_correlation = global_correlations(
        probes.points, probes.on_map, probes.on_axes
    )
    quality = Quality.of(
        nearest.comparison(_MAP).measures(map_correlation),
        nearest.comparison(_PCA).measures(pca_correlation),
    )
    if known is None:
        return np.concatenate(placed), quality
    known[np.isnan(known[:, 0])] = np.concatenate(placed)
    return known, quality


def _choose_probes(
    fitted: FittedMap, X: Rows, counted: Array | None, workers: Workers, known: Array | None
) -> _Probes:
    """Draw distinct probes from the ``counted`` rows, and find their coordinates in each space."""
    n = X.shape[0] if counted is None else int(counted.sum())
    rng = np.random.default_rng(_PROBE_SEED)
    numbers = np.sort(rng.choice(n, min(n, MEASURED_POINTS), replace=False))
    if counted is not None:
        numbers = np.flatnonzero(counted)[numbers]

    anchors = fitted.extension.points
    rows = anchors.adapt(take_rows(X, numbers, workers))
    distinct = np.sort(np.unique(row_hashes(rows), return_index=True)[1])
    numbers = numbers[distinct]
    points = anchors.of_rows(rows[distinct], numbers)

    projection = principal_projection(points, fitted.width, PCA_ACCURACY)
    on_map = _coordinates_of(fitted, points.rows, None if known is None else known[numbers])
    unit = float(np.abs(on_map).max()) or 1.0
    return _Probes(fitted, projection, points, numbers, on_map, projection(points.rows), unit)


def _coordinates_of(fitted: FittedMap, rows: Rows, known: Array | None) -> Array:
    """Return the rows' coordinates: those ``known``, and where that is NaN or None, as placed."""
    if known is None:
        return fitted.place(rows)
    coordinates = known.copy()
    missing = np.flatnonzero(np.isnan(known[:, 0]))
    if len(missing):
        coordinates[missing] = fitted.place(rows[missing])
    return coordinates


def _place_block(probes: _Probes, item: tuple[Rows, tuple[Any, ...]]) -> _Result:
    """Place one item of ``split_into_blocks``, and find each probe's nearest among its rows."""
    block, (first_number, counted, compact_known) = item
    known = None if compact_known is None else compact_known.astype(np.float64) * probes.unit
    anchors = probes.fitted.extension.points
    placed = []
    nearest = _Nearest.empty(len(probes.points))
    for part in slices(block.shape[0], _BLOCK_ENTRIES // row_width(anchors.rows)):
        rows = anchors.adapt(block[part])
        on_map = _coordinates_of(probes.fitted, rows, None if known is None else known[part])
        placed.append(on_map if known is None else on_map[np.isnan(known[part, 0])])

        usable = np.arange(rows.shape[0]) if counted is None else np.flatnonzero(counted[part])
        keys, distinct = np.unique(row_hashes(rows)[usable], return_index=True)
        usable = usable[distinct]
        if len(usable):
            numbers = first_number + part.start + usable
            found = _search_rows(probes, rows[usable], on_map[usable], numbers, keys)
            nearest = nearest.merge(found)
    return _Result(placed, nearest)


def _search_rows(
    probes: _Probes, rows: Rows, on_map: Array, numbers: Array, keys: Array
) -> _Nearest:
    """Find each probe's nearest among some distinct adapted rows, in each space.

    The other arguments hold those rows' coordinates, input row numbers and keys.
    """
    rows_by_space = [
        probes.points.of_rows(rows, numbers),
        EuclideanPoints(on_map),
        EuclideanPoints(probes.projection(rows)),
    ]
    probes_by_space = [
        probes.points,
        EuclideanPoints(probes.on_map),
        EuclideanPoints(probes.on_axes),
    ]
    spaces = list(zip(probes_by_space, rows_by_space))
    k = min(NEAREST + 1, len(keys))  # one more, as a probe may find itself
    found = np.stack([others.nearest(own.rows, k)[0] for own, others in spaces])

    # Measure every pair in every space, in a set of the probes followed by the rows found.
    n_probes = len(probes.points)
    used, positions = np.unique(found, return_inverse=True)
    pairs = np.broadcast_arrays(np.arange(n_probes)[:, None], n_probes + positions)
    by_space = [own.join(others.take(used)).between(*pairs) for own, others in spaces]
    distances = np.stack(by_space, axis=-1)

    is_a_copy = keys[found] == row_hashes(probes.points.rows)[:, None]
    is_the_probe = numbers[found] == probes.numbers[:, None]
    distances[is_a_copy | is_the_probe] = np.inf
    return _Nearest(keys[found], distances)
