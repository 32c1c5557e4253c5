"""Rows with missing values, which are filled before anything is measured."""

from typing import ClassVar

import numpy as np

from lsde.data.imputation import fill_from
from lsde.data.points import EuclideanPoints
from lsde.exceptions import warn
from lsde.runtime.arrays import Array, Rows


class FilledPoints(EuclideanPoints):
    """Complete points that fill the gaps of any row that is measured against them."""

    fills_gaps: ClassVar[bool] = True

    def adapt(self, rows: Rows) -> Rows:
        rows = super().adapt(rows)
        return fill_from(self.rows, rows)[0] if np.isnan(rows).any() else rows

    def are_vague(self, rows: Rows) -> Array:
        """Which input rows have measured too little to be placed among these points."""
        return fill_from(self.rows, super().adapt(rows))[1]


def warn_of_vague_rows(count: int) -> None:
    if count:
        warn(
            "vague_rows",
            f"Too few values were measured in {count:,} of the rows to tell where they belong. "
            "They do not shape the map, and their own places on it are guesses. Drop those "
            "rows, or supply more of their values.",
        )
