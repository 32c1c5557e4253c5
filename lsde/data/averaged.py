"""Rows whose noise has been averaged out, each beside the row as it was measured."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from lsde.data.points import EuclideanPoints, Points
from lsde.runtime.arrays import Array


@dataclass(frozen=True)
class AveragedPoints(EuclideanPoints):
    """They give the lengths of rods. A model never keeps them, but only the ``measured`` rows."""

    measured: EuclideanPoints = field(kw_only=True)

    @classmethod
    def of(cls, points: Points, averages: Array) -> "AveragedPoints":
        assert isinstance(points, EuclideanPoints)
        return cls(
            averages, measured=EuclideanPoints(points.rows, points.spherical, points.centred)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).of, (self.measured, self.rows)

    def take(self, indices: Array) -> Self:
        return replace(self, rows=self.rows[indices], measured=self.measured.take(indices))

    def join(self, other: Self) -> Self:
        return replace(self.extend(other.rows), measured=self.measured.join(other.measured))


def as_measured(points: Points) -> Points:
    """The rows that these points are, or are the averages of."""
    return points.measured if isinstance(points, AveragedPoints) else points
