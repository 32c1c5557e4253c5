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
    screen: Screen | None
    width: int  # coordinates shown
    strain: float | None = None  # the error left in the lengths, if they were restored
    kernel: Array | None = None  # the anchors' coordinates in the kernel, if they were laid out
    outline: Array | None = None  # and the one that they were tied to
    misfit: float = np.nan  # of the solve's kernel, if it was judged

    def take(self, kept: Array) -> "FittedMap":
        """With these anchors alone, in this order."""
        extension = self.extension.take(kept)
        kernel, outline = (None if a is None else a[kept] for a in (self.kernel, self.outline))
        return replace(
            self, extension=extension, rows=self.rows[kept], kernel=kernel, outline=outline
        )

    def with_anchors(self, rows: Rows, numbers: Array, beside: Array) -> "FittedMap":
        """With these adapted rows placed as anchors. Each has the outline of the one ``beside``."""
        extension, both = self.extension, np.append(np.arange(len(self.rows)), beside)
        spacing, kernel, outline = (
            None if a is None else a[both] for a in (extension.spacing, self.kernel, self.outline)
        )
        points, coordinates = extension.points.extend(rows), extension.place(rows)
        coordinates = np.vstack([extension.coordinates, coordinates])
        extension = replace(extension, points=points, coordinates=coordinates, spacing=spacing)
        numbers = np.append(self.rows, numbers)
        return replace(self, extension=extension, rows=numbers, kernel=kernel, outline=outline)

    def at(self, coordinates: Array) -> "FittedMap":
        """With its anchors moved."""
        return replace(self, extension=replace(self.extension, coordinates=coordinates))

    def on_landmarks(self) -> "FittedMap":
        """The same map, for when its points are only some of the rows."""
        return replace(self, solve=self.solve.covering("landmarks"))

    @property
    def shown(self) -> Array:
        return self.extension.coordinates[:, : self.width]

    @property
    def laid_out(self) -> bool:
        return self.outline is not None

    @cached_property
    def quality(self) -> Quality:
        return measure_quality(self.extension.points, self.shown)

    def place(self, rows: Rows) -> Array:
        show = partial(self.extension.show, width=self.width)
        return self.extension.points.in_blocks(show, rows)

    def distance(self, rows: Rows) -> Array:
        return self.extension.points.distance_from(rows)

    def score(self, rows: Rows) -> Array:
        assert self.screen is not None
        return self.screen.score(rows)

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
