"""Refine the anchors' coordinates region by region, with the regions' rims pinned."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import EuclideanPoints, Points
from lsde.embed.alignment import lay_parts_on
from lsde.embed.isometric.flattening import flatten
from lsde.embed.isometric.loops import as_a_circle
from lsde.embed.misfit import FITS, misfit
from lsde.graph.cells import cells_of
from lsde.graph.edges import Graph
from lsde.graph.geometry import Geometry
from lsde.graph.tangents import SOLID, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import interpolate
from lsde.runtime.arrays import Array, label_components, length_error, squared_edge_lengths
from lsde.runtime.workers import Workers
from lsde.sdp.problem import Rods, local_scale
from lsde.solve.solve import Solve
from lsde.solve.spectrum import SPECTRUM_SIZE, intrinsic_dimension

_REGION_POINTS = 500
_WHOLE = 3000  # points that are one region, which also mends errors as wide as the map
_SWEEPS = 3
_CLEARLY = 0.9  # the misfit is local, and so blind to the slow bend that a kernel may have
_CURVED = 0.25  # a spare column halves even a flat sheet's misfit, but removes a curved one's


def moving_dimensions(ratios: Array, width: int) -> int:
    """Pinned solves move only the coordinates that carry the shape."""
    return min(max(intrinsic_dimension(ratios), min(width, 2)), SPECTRUM_SIZE)


class Restoring(NamedTuple):
    """What the refinements of landmarks and anchors share."""

    solve: Solve
    rods: Rods
    width: int
    geometry: Geometry
    workers: Workers
    sheet: bool = False  # whether the anchors show one, though its landmarks may lie in a line

    @property
    def shown(self) -> int:
        """A sheet is a sheet, even if one column is asked for."""
        return max(self.width, 2)

    def misfit(self, points: Points, graph: Graph, coordinates: Array) -> float:
        return misfit(points, graph, coordinates[:, : self.shown], self.geometry)


class Restored(NamedTuple):
    coordinates: Array
    strain: float | None  # the relative error left in the lengths; None if they were not restored


def refine(
    points: Points,
    graph: Graph,
    rods: Graph,
    coordinates: Array,
    how: Restoring,
) -> Restored:
    """Restore the lengths of ``rods``, a graph that must be rigid, along the edges of ``graph``.

    A surface's tangent planes give a second start.
    """
    edges, squared, ranges = rods.edges, rods.distances**2, how.geometry is Geometry.GRAPH
    start = coordinates[:, : moving_dimensions(how.solve.ratios, how.width)]
    frame = _Frame.of(points, graph, rods)
    dimension = 0 if ranges else typical_dimension(frame.points, frame.near)
    if dimension and not how.sheet and _is_a_curve(frame, dimension, start):
        coordinates = as_a_circle(coordinates, graph)
        return Restored(coordinates, distortion(coordinates[:, : start.shape[1]], edges, squared))
    partitions = partitions_of(graph, edges, start.shape[1])

    def swept(moving: Array, rest: Array) -> Restored:
        before, moving, lengths = moving, moving.copy(), squared
        for regions in partitions:
            if ranges:  # least squares in the measured lengths, not in their squares
                scale = np.sqrt(local_scale(edges, lengths) * lengths)
            else:
                lengths = without_noise(squared, squared_edge_lengths(moving, edges))
                scale = local_scale(edges, lengths)
            solve_regions(moving, regions, edges, lengths, scale, how)
        moving = lay_parts_on(moving, 0 * graph.parts, before)  # one pin leaves it free to turn
        return Restored(np.hstack([moving, rest]), distortion(moving, edges, lengths))

    rest = coordinates[:, start.shape[1] :]
    if not 2 <= dimension <= how.shown + 1:  # noise may pass for a dimension
        return swept(start, rest)
    flat = frame.flattened(points, rods, dimension := min(dimension, how.shown))
    flat = lay_parts_on(flat, graph.parts, coordinates[:, :dimension])
    flattened = swept(flat, np.zeros_like(coordinates[:, dimension:]))
    # The kernel may have creases. Tangent planes miss a sphere's curvature, and blur a thin sample.
    kept = swept(start, rest)
    ours, theirs = (how.misfit(points, graph, found.coordinates) for found in (flattened, kept))
    spare = min(start.shape[1], how.shown) > dimension
    share = np.clip(ours / FITS, _CURVED, _CLEARLY) if spare else _CLEARLY
    return kept if theirs < share * ours else flattened


class _Frame(NamedTuple):
    """The points that carry the shape, with neighbourhoods that overlap widely."""

    members: Array
    points: Points
    graph: Graph
    near: Neighbors

    @classmethod
    def of(cls, points: Points, graph: Graph, rods: Graph) -> "_Frame":
        if graph.joints is None:
            return cls(np.arange(graph.n), points, graph, rods.nearest(NEIGHBORS))
        points, among = points.take(graph.joints), graph.among(graph.joints)
        return cls(graph.joints, points, among, among.two_steps(points).nearest(NEIGHBORS))

    def flattened(self, points: Points, rods: Graph, dimension: int) -> Array:
        """The other points follow the members that they are tied to."""
        flat = np.zeros((len(points), dimension))
        flat[self.members] = flatten(self.points, self.graph, self.near, dimension)
        if len(others := np.delete(np.arange(len(points)), self.members)):
            ties = rods.nearest(SOLID + 1).take(others)
            flat[others] = interpolate(points, points.rows[others], ties, flat)
        return flat


def _is_a_curve(frame: _Frame, dimension: int, start: Array) -> bool:
    """A curve has no creases to remove, and rods across its bends would only curl it up again.

    A narrow strip is a line in the kernel too, but its rows show two dimensions.
    """
    mapped = EuclideanPoints(start[frame.members])
    return start.shape[1] > 1 and dimension != 2 and typical_dimension(mapped, frame.near) == 1


def without_noise(lengths: Array, mapped: Array) -> Array:
    """Noise off the surface adds the same amount to every squared length.

    So it is the intercept of a line through the true lengths against the mapped ones.
    """
    if len(lengths) < 3:
        return lengths
    thirds = np.array_split(np.argsort(lengths), 3)[::2]
    (d0, x0), (d1, x1) = ((np.median(lengths[t]), np.median(mapped[t])) for t in thirds)
    noise = np.clip(d0 - x0 * (d1 - d0) / (x1 - x0), 0, d0 / 2) if x1 > x0 else 0.0
    return np.maximum(lengths - noise, lengths / 10)


def partitions_of(graph: Graph, edges: Array, dimension: int) -> list[list[Array]]:
    """Different regions for each sweep, so that no rim stays pinned throughout."""
    from lsde.graph.farthest import farthest_points

    count, partitions = 1 if graph.n <= _WHOLE else graph.n // _REGION_POINTS, []
    centres = farthest_points(graph, _SWEEPS * count)
    # The variance would pull a part that has no pin away for ever.
    spread = np.append(centres, np.arange(graph.n))
    held = spread[np.unique(label_components(graph.n, edges)[spread], return_index=True)[1]]
    for sweep in range(_SWEEPS):
        cells = cells_of(graph, np.roll(centres, -sweep * count)[:count])[0]
        # One end of every edge between regions is pinned, so the regions are independent.
        ends = cells[edges]
        crossing = ends[:, 0] != ends[:, 1]
        cells[edges[crossing, ends[crossing].argmax(axis=1)]] = -1
        cells[np.bincount(edges.ravel(), minlength=graph.n) <= dimension] = -1
        cells[held] = -1
        partitions.append([np.flatnonzero(cells == cell) for cell in np.unique(cells[cells >= 0])])
    return partitions


def distortion(coordinates: Array, edges: Array, lengths: Array) -> float:
    return length_error(np.sqrt(lengths), np.sqrt(squared_edge_lengths(coordinates, edges)))


def solve_regions(
    coordinates: Array,
    regions: list[Array],
    edges: Array,
    lengths: Array,
    scale: Array,
    how: Restoring,
) -> None:
    """Move the points of each region, in place. No edge may join two regions."""
    from lsde.embed.isometric.pinned import cut_region, solve_pinned

    if not regions:
        return
    terms = edges, lengths, scale, how.solve.connectivity
    problems = [cut_region(coordinates, region, *terms) for region in regions]
    solved = how.workers.map(solve_pinned, how.rods, problems, "Regions")
    for region, placed in zip(regions, solved):
        coordinates[region] = placed
