"""Polish a set of points: open a loop, remove a sheet's creases, and restore the rods' lengths.

A rod is an edge whose length is to be kept. To *relax* the points is to move them until the rods
have their lengths, by stress majorisation. The same steps serve the solved points, and then all
the anchors.
"""

from typing import NamedTuple

import numpy as np

from lsde.data.points import EuclideanPoints, Points
from lsde.embed.alignment import align_parts
from lsde.embed.isometric.loops import open_loop
from lsde.embed.isometric.regions import regions_by_sweep, relax_regions
from lsde.embed.isometric.settings import PolishSettings
from lsde.embed.isometric.tangent_alignment import align_tangent_spaces
from lsde.embed.misfit import MAX_MISFIT, measure_misfit
from lsde.graph.edges import Graph
from lsde.graph.tangents import SOLID_DIMENSION, typical_dimension
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import interpolate
from lsde.runtime.arrays import Array, squared_edge_lengths
from lsde.sdp.problem import local_scale

# The kernel's own shape replaces the flattened map if its misfit is under this share of that map's.
# It must be clearly better, as the misfit is local, and blind to a slow bend in the kernel.
_BENT_MISFIT_SHARE = 0.9
# The share can fall to this if the kernel has a column to spare. A spare column halves the misfit
# even of a flat or creased sheet, but removes that of a curved one.
_MIN_BENT_MISFIT_SHARE = 0.25

# The most noise that is subtracted, as a share of the median squared length in the shortest third
# of the rods. It bounds the harm that a poor estimate can do.
_MAX_NOISE_SHARE = 0.5
# The greatest factor by which that may reduce a squared length, so that every rod keeps some.
_MAX_SHORTENING = 10


class Framework(NamedTuple):
    """Points with rough coordinates, and the rods whose lengths they should have."""

    points: Points
    graph: Graph  # which of the points are adjacent
    rods: Graph  # enough edges to make them rigid
    coordinates: Array


class Placement(NamedTuple):
    """The coordinates of some points, and whether they have been through the polish."""

    coordinates: Array
    is_polished: bool


def polish_given_graph(framework: Framework, settings: PolishSettings) -> Placement:
    """Restore the lengths of a given graph, which has no tangent planes and no rows to be noisy."""
    coordinates = _relax(framework, settings.moving_columns, settings, subtract_noise=False)
    return Placement(coordinates, is_polished=True)


def polish_surface(
    framework: Framework, settings: PolishSettings, is_a_sheet: bool = False
) -> Placement:
    """Restore the lengths among points of a curve, a sheet or a solid.

    ``is_a_sheet`` says that they are no curve, even if they lie in a line.
    """
    planes = _TangentPlanes.of(framework)
    dimension = typical_dimension(planes.points, planes.near)
    start = framework.coordinates[:, : settings.moving_columns]
    if not is_a_sheet and _is_a_curve(planes, dimension, start):
        # A curve has no creases to remove, and rods across its bends would curl it up again.
        coordinates = open_loop(framework.coordinates, framework.graph)
    elif 2 <= dimension <= settings.judged_columns + 1:  # noise may pass for one dimension more
        dimension = min(dimension, settings.judged_columns)
        coordinates = _flatten_if_better(framework, planes, dimension, settings)
    else:
        coordinates = _relax(framework, settings.moving_columns, settings)
    return Placement(coordinates, is_polished=True)


class _TangentPlanes(NamedTuple):
    """The points of a framework that get tangent planes, with neighbourhoods that overlap widely.

    They are all its points, unless its graph has *joints*: evenly spread points that carry the
    shape, and to a few of which each other point is tied.
    """

    positions: Array  # of these points in the framework
    points: Points
    graph: Graph
    near: Neighbors

    @classmethod
    def of(cls, framework: Framework) -> "_TangentPlanes":
        points, graph, rods, _ = framework
        if graph.joints is None:
            return cls(np.arange(graph.n), points, graph, rods.nearest(NEIGHBORS))
        joint_points = points.take(graph.joints)
        joint_graph = graph.among(graph.joints)
        near = joint_graph.two_steps(joint_points).nearest(NEIGHBORS)
        return cls(graph.joints, joint_points, joint_graph, near)


def _is_a_curve(planes: _TangentPlanes, dimension: int, coordinates: Array) -> bool:
    """Tell whether the points form a curve on a map of two columns or more.

    A narrow strip is a line on the map too, but its local ``dimension`` in the data is 2.
    """
    if coordinates.shape[1] < 2 or dimension == 2:
        return False
    on_map = EuclideanPoints(coordinates[planes.positions])
    return typical_dimension(on_map, planes.near) == 1


def _flatten_if_better(
    framework: Framework, planes: _TangentPlanes, dimension: int, settings: PolishSettings
) -> Array:
    """Relax both a flat map of this ``dimension`` and the kernel's shape, and return the better.

    The kernel may have creases. But tangent planes miss a sphere's curvature, and a sample that
    lies in lines leaves them free to tilt.
    """
    points, graph, _, start = framework
    flat_start = np.zeros_like(start)
    flat_start[:, :dimension] = align_parts(
        _flat_coordinates(framework, planes, dimension), graph.parts, start[:, :dimension]
    )
    flat = _relax(framework._replace(coordinates=flat_start), dimension, settings)
    bent = _relax(framework, settings.moving_columns, settings)
    flat_misfit = measure_misfit(points, graph, flat[:, : settings.judged_columns])
    bent_misfit = measure_misfit(points, graph, bent[:, : settings.judged_columns])
    share = _BENT_MISFIT_SHARE
    has_spare_columns = min(settings.moving_columns, settings.judged_columns) > dimension
    if has_spare_columns:  # the better the flat map fits, the more it must be beaten by
        share = np.clip(flat_misfit / MAX_MISFIT, _MIN_BENT_MISFIT_SHARE, _BENT_MISFIT_SHARE)
    return bent if bent_misfit < share * flat_misfit else flat


def _flat_coordinates(framework: Framework, planes: _TangentPlanes, dimension: int) -> Array:
    """Align the tangent planes, and interpolate any other point from the joints it is tied to."""
    points = framework.points
    flat = np.zeros((len(points), dimension))
    flat[planes.positions] = align_tangent_spaces(
        planes.points, planes.graph, planes.near, dimension
    )
    others = np.delete(np.arange(len(points)), planes.positions)
    if len(others):
        ties = framework.rods.nearest(SOLID_DIMENSION + 1).take(others)
        flat[others] = interpolate(points, points.rows[others], ties, flat)
    return flat


def _relax(
    framework: Framework, columns: int, settings: PolishSettings, subtract_noise: bool = True
) -> Array:
    """Return the coordinates with the first ``columns`` moved until the rods have their lengths."""
    _, graph, rods, start = framework
    edges = rods.edges
    squared_lengths = rods.distances**2
    moving = start[:, :columns].copy()
    for regions in regions_by_sweep(graph, edges, columns):
        if subtract_noise:
            squared_lengths = _without_noise(rods.distances**2, squared_edge_lengths(moving, edges))
        weights = 1 / local_scale(edges, squared_lengths)
        relax_regions(moving, regions, edges, np.sqrt(squared_lengths), weights, settings)
    # One pin leaves the map free to turn, so it is aligned on its start, as a single part.
    moving = align_parts(moving, np.zeros_like(graph.parts), start[:, :columns])
    return np.hstack([moving, start[:, columns:]])


def _without_noise(in_data: Array, on_map: Array) -> Array:
    """Return the rods' squared lengths ``in_data``, less what noise off the surface adds to them.

    Noise adds the same amount to each. So it is the intercept of a line through those lengths
    against the squared lengths ``on_map``. The line joins the medians of the shortest and the
    longest third, which wrong lengths hardly move.
    """
    if len(in_data) < 3:
        return in_data
    shortest, _, longest = np.array_split(np.argsort(in_data), 3)
    short_in_data = np.median(in_data[shortest])
    short_on_map = np.median(on_map[shortest])
    rise = np.median(in_data[longest]) - short_in_data
    run = np.median(on_map[longest]) - short_on_map
    noise = 0.0
    if run > 0:
        intercept = short_in_data - short_on_map * rise / run
        noise = np.clip(intercept, 0, _MAX_NOISE_SHARE * short_in_data)
    return np.maximum(in_data - noise, in_data / _MAX_SHORTENING)
