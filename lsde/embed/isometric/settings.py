"""The settings that all steps of the polish share, for the landmarks and for the anchors."""

from typing import NamedTuple

from lsde.runtime.arrays import Array
from lsde.runtime.workers import Workers
from lsde.sdp.problem import Rods
from lsde.solve.spectrum import MIN_SPECTRUM_SIZE, intrinsic_dimension

# The most columns that the polish moves: as many as every solve keeps. A kernel with this many
# intrinsic dimensions, or more, is not polished.
MAX_POLISHED_COLUMNS = MIN_SPECTRUM_SIZE


class PolishSettings(NamedTuple):
    """The stiffness of the rods, the columns to work in, and the threads to work on."""

    rods: Rods  # as the user requested them
    connectivity: float  # of the solve; with the stiffness, it sets the variance's pull
    variance_ratios: Array  # each column's share of the kernel's variance
    width: int  # the number of columns shown
    workers: Workers

    @property
    def judged_columns(self) -> int:
        """The number of columns that a kernel must fit. A sheet fits even if only one is shown."""
        return max(self.width, 2)

    @property
    def moving_columns(self) -> int:
        """The number of leading columns that carry the shape, in which the lengths are restored."""
        columns = max(intrinsic_dimension(self.variance_ratios), min(self.width, 2))
        return min(columns, MAX_POLISHED_COLUMNS)
