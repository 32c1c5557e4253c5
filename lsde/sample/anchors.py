"""Anchors: the points that a graph joins, each of which stands for the rows in its cell."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from lsde.data.points import Points
from lsde.graph.counts import CellCounts
from lsde.runtime.arrays import Array
from lsde.sample.neighborhoods import Neighborhoods


@dataclass(frozen=True, eq=False, repr=False)
class Anchors(Neighborhoods):
    """The anchors with their nearest among each other, and what their cells hold."""

    counts: CellCounts | None = None  # of a surface's rows
    strays: tuple[Points, Array] | None = None  # anchors too far off to link, and their rows

    @classmethod
    def of(cls, sample: Neighborhoods) -> "Anchors":
        """Take every point of the sample as an anchor."""
        if isinstance(sample, Anchors):
            return sample
        return cls(*(getattr(sample, field.name) for field in fields(sample)))

    def take(self, kept: Array) -> Self:
        return replace(super().take(kept), counts=self.counts and self.counts.take(kept))

    def linking(self, linked: Array) -> Self:
        """Keep the anchors at these ascending places, and make strays of the others."""
        others = np.delete(np.arange(len(self.rows)), linked)
        if not len(others):
            return self
        return replace(self.take(linked), strays=(self.points.take(others), self.rows[others]))

    def with_strays(self) -> tuple[Points, Array]:
        """Return the points and their row numbers, followed by those of any strays."""
        if self.strays is None:
            return self.points, self.rows
        return self.points.join(self.strays[0]), np.append(self.rows, self.strays[1])
