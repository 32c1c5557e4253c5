"""The overall shape that a layout starts from, and is tied to."""

import numpy as np

from lsde.arrays import Array
from lsde.fitting.alignment import principal_axes
from lsde.graph.neighbors import Neighbors
from lsde.graph.points import Points
from lsde.parallel.threads import serial_blas
from lsde.projection import project
from lsde.spectrum import fix_signs

_AXES, _SPANNING = 10, 2000  # principal axes that stand for the data, and rows that find them


@serial_blas()  # so that threads cannot change a digit
def outline_of(points: Points, kernel: Array, near: Neighbors, width: int) -> Array:
    """Kernel PCA of the mean of the learned kernel and the linear one, over all the points.

    Maximum variance lays the branches of a tree on each other, and only the data can part them
    again. The axes of all points depend less on the choice of landmarks than the landmarks' own.
    """
    if points.complete:
        linear = project(points, near.spread_sample(_SPANNING), max(_AXES, width), 1e-4)
        kernel = np.hstack([kernel, linear]) / np.sqrt(2)
    return fix_signs(principal_axes(kernel)[1][:, :width])
