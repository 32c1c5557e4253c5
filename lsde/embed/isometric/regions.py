"""Cut a large lattice into regions whose rims are pinned, and relax each in a task of its own."""

from typing import NamedTuple

import numpy as np

from lsde.embed.isometric.majorisation import cut_region, majorise
from lsde.graph.cells import cells_of
from lsde.graph.edges import Graph
from lsde.graph.farthest import farthest_points
from lsde.runtime.arrays import Array, label_components
from lsde.runtime.workers import Workers
from lsde.sdp.problem import Rods
from lsde.solve.solve import Solve
from lsde.solve.spectrum import SPECTRUM_SIZE, intrinsic_dimension

_SWEEPS = 3  # over all the regions
_REGION_POINTS = 500
_WHOLE = 3000  # points that are one region, which also mends errors as wide as the map


def moving_dimensions(ratios: Array, width: int) -> int:
    """Count the coordinates that carry the shape, given each one's share of the variance."""
    return min(max(intrinsic_dimension(ratios), min(width, 2)), SPECTRUM_SIZE)


class Restoring(NamedTuple):
    """What the refinements of landmarks and of anchors share."""

    solve: Solve
    rods: Rods
    width: int
    workers: Workers

    @property
    def shown(self) -> int:
        """The columns that a kernel must fit. A sheet is a sheet, even if one is asked for."""
        return max(self.width, 2)

    @property
    def moving(self) -> int:
        """The columns in which the lengths are restored."""
        return moving_dimensions(self.solve.ratios, self.width)


def partitions_of(graph: Graph, edges: Array, dimension: int) -> list[list[Array]]:
    """Cut the graph into other regions for each sweep, so that no rim stays pinned throughout.

    A region is an array of the points that move in it. None of these ``edges`` joins two regions.
    """
    count = 1 if graph.n <= _WHOLE else graph.n // _REGION_POINTS
    centres = farthest_points(graph, _SWEEPS * count)
    # Each piece needs a pin, or the variance would pull it away for ever.
    spread = np.append(centres, np.arange(graph.n))
    held = spread[np.unique(label_components(graph.n, edges)[spread], return_index=True)[1]]
    is_loose = np.bincount(edges.ravel(), minlength=graph.n) <= dimension
    partitions = []
    for sweep in range(_SWEEPS):
        cells = cells_of(graph, np.roll(centres, -sweep * count)[:count])[0]
        ends = cells[edges]
        crossing = ends[:, 0] != ends[:, 1]
        cells[edges[crossing, ends[crossing].argmax(axis=1)]] = -1
        cells[is_loose] = -1
        cells[held] = -1
        partitions.append([np.flatnonzero(cells == cell) for cell in np.unique(cells[cells >= 0])])
    return partitions


def solve_regions(
    coordinates: Array,
    regions: list[Array],
    edges: Array,
    lengths: Array,
    weights: Array,
    how: Restoring,
) -> None:
    """Move the points of each region in place, under rods of these lengths and weights."""
    if not regions:
        return
    rods = edges, lengths, weights, how.solve.connectivity
    problems = [cut_region(coordinates, region, *rods) for region in regions]
    solved = how.workers.map(majorise, how.rods, problems, "Regions")
    for region, placed in zip(regions, solved):
        coordinates[region] = placed
