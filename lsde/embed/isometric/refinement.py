"""Restore the lengths of a lattice: open a loop, flatten a sheet's creases, and relax the rods."""

from typing import NamedTuple

import numpy as np

from lsde.data.points import EuclideanPoints, Points
from lsde.embed.alignment import lay_parts_on
from lsde.embed.isometric.flattening import flatten
from lsde.embed.isometric.loops import as_a_circle
from lsde.embed.isometric.regions import Restoring, partitions_of, solve_regions
from lsde.embed.misfit import FITS, misfit
from lsde.graph.edges import Graph
from lsde.graph.tangents import SOLID, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import interpolate
from lsde.runtime.arrays import Array, length_error, squared_edge_lengths
from lsde.sdp.problem import local_scale

# The share of a flattened map's misfit under which the kernel's shape replaces it. A spare column
# halves even a flat sheet's misfit, so a flattened map that fits well must be beaten by more.
_CURVED, _CLEARLY = 0.25, 0.9


class Lattice(NamedTuple):
    """Points with rough coordinates, and the rods whose lengths they should have."""

    points: Points
    graph: Graph  # which of them are adjacent
    rods: Graph  # enough to make them rigid
    coordinates: Array


class Restored(NamedTuple):
    coordinates: Array
    strain: float | None  # the relative error left in the lengths; None if they were not restored


def refine_ranges(lattice: Lattice, how: Restoring) -> Restored:
    """Restore the lengths of a given graph, which has no tangent planes and no rows to be noisy."""
    return _relaxed(lattice, how.moving, how, noisy=False)


def refine_surface(lattice: Lattice, how: Restoring, is_a_sheet: bool = False) -> Restored:
    """Restore the lengths among points of a curve, a sheet or a solid.

    ``is_a_sheet`` says that they are no curve, even if they lie in a line.
    """
    points, graph, rods, coordinates = lattice
    frame = _Frame.of(points, graph, rods)
    dimension = typical_dimension(frame.points, frame.near)
    if not is_a_sheet and _is_a_curve(frame, dimension, coordinates[:, : how.moving]):
        coordinates = as_a_circle(coordinates, graph)
        strain = _distortion(coordinates[:, : how.moving], rods.edges, rods.distances**2)
        return Restored(coordinates, strain)
    if not 2 <= dimension <= how.shown + 1:  # noise may pass for one dimension more
        return _relaxed(lattice, how.moving, how)
    dimension = min(dimension, how.shown)
    flat = np.zeros_like(coordinates)
    flat[:, :dimension] = lay_parts_on(
        frame.flattened(points, rods, dimension), graph.parts, coordinates[:, :dimension]
    )
    flattened = _relaxed(lattice._replace(coordinates=flat), dimension, how)
    # The kernel may have creases. But tangent planes miss a sphere's curvature, and a sample that
    # lies in lines leaves them free to tilt.
    bent = _relaxed(lattice, how.moving, how)
    when_flat = misfit(points, graph, flattened.coordinates[:, : how.shown])
    when_bent = misfit(points, graph, bent.coordinates[:, : how.shown])
    has_spare_columns = min(how.moving, how.shown) > dimension
    share = np.clip(when_flat / FITS, _CURVED, _CLEARLY) if has_spare_columns else _CLEARLY
    return bent if when_bent < share * when_flat else flattened


def _relaxed(lattice: Lattice, columns: int, how: Restoring, noisy: bool = True) -> Restored:
    """Move so many of the first columns until the rods have their lengths, less any noise."""
    _, graph, rods, coordinates = lattice
    edges, squared = rods.edges, rods.distances**2
    moving = coordinates[:, :columns].copy()
    for regions in partitions_of(graph, edges, columns):
        if noisy:
            squared = without_noise(rods.distances**2, squared_edge_lengths(moving, edges))
        weights = 1 / local_scale(edges, squared)
        solve_regions(moving, regions, edges, np.sqrt(squared), weights, how)
    # One pin leaves the map free to turn.
    moving = lay_parts_on(moving, np.zeros_like(graph.parts), coordinates[:, :columns])
    strain = _distortion(moving, edges, squared)
    return Restored(np.hstack([moving, coordinates[:, columns:]]), strain)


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


def _distortion(coordinates: Array, edges: Array, squared: Array) -> float:
    return length_error(np.sqrt(squared), np.sqrt(squared_edge_lengths(coordinates, edges)))
