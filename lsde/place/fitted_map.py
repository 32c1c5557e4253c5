"""What a model keeps: a map that places, scores and inverts rows, and the rows placed on it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from lsde.outliers.novelty import Novelty
from lsde.outliers.screen import Screen
from lsde.place.extension import Extension
from lsde.place.quality import Quality, measure_quality
from lsde.runtime.arrays import Array, Rows
from lsde.solve.solve import Solve


@dataclass(frozen=True)
class FittedMap:
    solve: Solve  # the last whole one
    extension: Extension  # the anchors, with more coordinates than are shown
    rows: Array  # the input row of each anchor
    width: int  # coordinates shown
    laid_out: bool = False
    misfit: float = np.nan  # of the solve's kernel, if it was judged
    screen: Screen | None = None  # of a robust batch fit

    def at(self, coordinates: Array) -> "FittedMap":
        """With its anchors moved."""
        return replace(self, extension=replace(self.extension, coordinates=coordinates))

    @property
    def shown(self) -> Array:
        return self.extension.coordinates[:, : self.width]

    @cached_property
    def quality(self) -> Quality:
        return measure_quality(self.extension.points, self.shown)

    def place(self, rows: Rows) -> Array:
        show = partial(self.extension.show, width=self.width)
        return self.extension.points.in_blocks(show, rows)

    def distance(self, rows: Rows) -> Array:
        return self.extension.points.distance_from(rows)

    def invert(self, coordinates: Array) -> Array:
        return self.at(self.shown).extension.invert(coordinates)


@dataclass(frozen=True)
class Fit:
    """The state of a batch estimator."""

    map: FittedMap
    embedding: Array
    scores: Array | None
    novelty: Novelty
    expansion: sparse.csr_array | None = None  # each input row in terms of the solve's points
    quality: Quality | None = None  # if it was measured on more rows than the map holds


@dataclass(frozen=True)
class Mixture:
    """The state of ``SDEKernel``."""

    embedder: Any
    rows: Rows
