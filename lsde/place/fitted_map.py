"""What a fitted model keeps, and the questions about new rows that it answers from that.

The *anchors* are the training rows that a map holds, and places other rows from.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from lsde.data.points import Points
from lsde.neighbors.lists import Neighbors
from lsde.outliers.novelty import Novelty
from lsde.outliers.screen import Screen
from lsde.place.extension import Extension
from lsde.place.quality import Quality, measure_quality
from lsde.runtime.arrays import Array, Rows
from lsde.solve.result import SolveResult

# The rows that a model holds: sets of points that adapt rows alike, each with its row numbers.
HeldRows = list[tuple[Points, Array]]


@dataclass(frozen=True)
class FittedMap:
    """The anchors of a map with their coordinates, and the solve that it came from."""

    solve: SolveResult  # the latest; a stream's layout may have moved on since
    extension: Extension  # the anchors, which may have more coordinates than are shown
    rows: Array  # the input row number of each anchor
    width: int  # the number of coordinates shown
    laid_out: bool = False  # whether the map is a layout, and so not at true scale everywhere
    misfit: float = np.nan  # how badly the solve's kernel fits the columns shown, if measured
    screen: Screen | None = None  # the outlier screen of a robust batch fit

    def at(self, coordinates: Array) -> "FittedMap":
        """Return a copy whose anchors are at these coordinates."""
        return replace(self, extension=replace(self.extension, coordinates=coordinates))

    @property
    def shown(self) -> Array:
        """The anchors' coordinates in the columns shown."""
        return self.extension.coordinates[:, : self.width]

    @cached_property
    def quality(self) -> Quality:
        """The quality of the map among its anchors."""
        return measure_quality(self.extension.points, self.shown)

    def place(self, rows: Rows) -> Array:
        """Return the coordinates of input rows, in the columns shown."""
        place_block = partial(self.extension.place_shown, width=self.width)
        return self.extension.points.in_blocks(place_block, rows)

    def distance(self, rows: Rows) -> Array:
        """Return each input row's distance to the nearest anchor."""
        return self.extension.points.distance_from(rows)

    def invert(self, coordinates: Array) -> Array:
        """Return the rows at these coordinates, which are in the columns shown."""
        return self.at(self.shown).extension.invert(coordinates)


@dataclass(frozen=True)
class BatchState:
    """The fitted state of ``SDE`` and ``LandmarkSDE``."""

    map: FittedMap
    embedding: Array  # the coordinates of each training row
    scores: Array | None  # the outlier score of each training row, if the fit is robust
    novelty: Novelty
    # Each training row as a combination of the solve's points, if the kernel covers every row.
    expansion: sparse.csr_array | None = None
    quality: Quality | None = None  # set if the map's own ``quality`` cannot stand for the fit's


@dataclass(frozen=True)
class KernelState:
    """The fitted state of ``SDEKernel``."""

    embedder: Any  # the fitted estimator that gives the learned kernel
    rows: Rows  # the training rows, for the base kernel


def find_nearest_held(task: tuple[HeldRows, int], rows: Rows) -> Array:
    """Find the k nearest held rows of each input row. ``task`` is the held rows and k.

    Return one array of shape (n, 2k): the distances, nearest first, followed by the numbers of
    those rows. A neighbour that is missing has the number -1.
    """
    held, k = task

    def search(queries: Rows) -> Array:
        all_distances = []
        all_numbers = []
        for points, numbers in held:
            positions, distances = points.nearest(queries, min(k, len(points)))
            all_distances.append(distances)
            all_numbers.append(np.where(np.isfinite(distances), numbers[positions], -1))
        found = Neighbors(np.hstack(all_numbers), np.hstack(all_distances)).in_order().first(k)
        return np.hstack([found.distances, found.indices])

    first_points, _ = held[0]
    return first_points.in_blocks(search, rows)
