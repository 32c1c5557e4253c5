"""Extend the solved points' coordinates to the anchors that were not in the solve.

Most anchors are interpolated between the landmarks, and are then polished in their turn. *Strays*,
which lay too far from the others to be linked, are drawn beyond the rim of the finished map.

Up to that last step the anchors are numbered in the skeleton's ``order``, so that the landmarks
come first. A landmark's *cell* is the anchors that are nearest to it along the graph.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph

from lsde.data.points import Points
from lsde.embed.alignment import align_parts
from lsde.embed.isometric.refinement import Framework, Placement, polish_given_graph, polish_surface
from lsde.embed.isometric.settings import PolishSettings
from lsde.embed.isometric.slack import prop_open
from lsde.graph.cells import cells_of
from lsde.graph.diffusion import harmonic_extension
from lsde.graph.edges import Graph
from lsde.neighbors.lists import NEIGHBORS, Neighbors
from lsde.place.extension import interpolate
from lsde.place.fitted_map import FittedMap
from lsde.runtime.arrays import Array
from lsde.runtime.eigen import NEGLIGIBLE_EIGENVALUE
from lsde.skeleton.skeleton import Skeleton

# The points of each part from which landmark MDS measures the paths to all others. More give a
# steadier map, and each costs one search for shortest paths.
_N_PIVOTS = 50


def carry_by_cells(
    skeleton: Skeleton, solved: Placement, settings: PolishSettings, is_a_sheet: bool = False
) -> Placement:
    """Place each anchor among the landmarks around its cell.

    If the ``solved`` landmarks were polished, so are the anchors. Their tangent planes are aligned
    anew, as they follow bends that the landmarks' planes cut across. See ``polish_surface`` for
    ``is_a_sheet``.
    """
    anchors, graph = skeleton.in_order()
    coordinates = _interpolate_in_cells(anchors, graph, skeleton.plan.graph, solved.coordinates)
    if not solved.is_polished:
        return Placement(coordinates, is_polished=False)
    rods = graph.without_chords().two_steps(anchors)
    return polish_surface(Framework(anchors, graph, rods, coordinates), settings, is_a_sheet)


def _interpolate_in_cells(
    anchors: Points, graph: Graph, landmark_graph: Graph, landmark_coordinates: Array
) -> Array:
    """Interpolate each anchor from its cell's landmark and that landmark's neighbours.

    The nearest landmarks in the data would not do, as they may lie on another layer.
    """
    landmarks = np.arange(landmark_graph.n)
    adjacent = landmark_graph.nearest(NEIGHBORS - 1)
    cells = cells_of(graph, landmarks)[0]
    sources = np.column_stack([cells, adjacent.indices[cells]])
    distances = anchors.between(*np.broadcast_arrays(np.arange(graph.n)[:, None], sources))
    distances[:, 1:][np.isinf(adjacent.distances[cells])] = np.inf  # a missing neighbour stays so
    in_other_part = landmark_graph.parts[sources] != landmark_graph.parts[cells, None]
    neighbors = Neighbors(sources, distances).without(in_other_part)
    return interpolate(anchors.take(landmarks), anchors.rows, neighbors, landmark_coordinates)


def carry_along_paths(skeleton: Skeleton, solved: Placement, settings: PolishSettings) -> Placement:
    """Place the points of a given graph between its landmarks, by harmonic extension.

    If the ``solved`` landmarks were polished, so is the whole graph.
    """
    anchors, graph = skeleton.in_order()
    landmarks = np.arange(skeleton.plan.graph.n)
    coordinates = harmonic_extension(graph, landmarks, solved.coordinates)
    if not solved.is_polished:
        return Placement(coordinates, is_polished=False)
    columns = settings.moving_columns
    if skeleton.has_few_landmarks:
        # Interpolation between a few landmarks folds whatever lies outside their hull, and a graph
        # has no tangent planes with which to flatten it again.
        coordinates = _landmark_mds(graph, coordinates, columns)
    coordinates[:, :columns] = prop_open(coordinates[:, :columns], graph, settings)
    framework = Framework(anchors, graph, graph.two_steps(anchors), coordinates)
    return polish_given_graph(framework, settings)


def _landmark_mds(graph: Graph, reference: Array, columns: int) -> Array:
    """Place each part of a graph by landmark MDS of its path lengths, in so many ``columns``.

    The result has the shape of the map ``reference``, on which each part is aligned. Its later
    columns are zero.
    """
    coordinates = np.zeros_like(reference)
    lengths = graph.inner().length_matrix()
    for part in np.unique(graph.parts):
        members = np.flatnonzero(graph.parts == part)
        # The points are in the skeleton's order, so the first are well spread.
        pivots = np.arange(min(_N_PIVOTS, len(members)))
        squared_paths = csgraph.dijkstra(lengths[members][:, members], indices=pivots) ** 2
        # Double centring turns the squared distances into inner products with the pivots.
        squared_paths -= squared_paths[:, pivots].mean(axis=1, keepdims=True)
        products = (squared_paths.mean(axis=0) - squared_paths) / 2
        values, axes = np.linalg.eigh(products[:, pivots])
        leading = np.flatnonzero(values > NEGLIGIBLE_EIGENVALUE * values[-1])[::-1][:columns]
        scaled = products.T @ axes[:, leading] / np.sqrt(values[leading])
        coordinates[members, : len(leading)] = scaled
    coordinates[:, :columns] = align_parts(
        coordinates[:, :columns], graph.parts, reference[:, :columns]
    )
    return coordinates


def add_strays(fitted: FittedMap, strays: Points, stray_rows: Array) -> FittedMap:
    """Return the map with ``strays``, whose input row numbers are ``stray_rows``, as anchors too.

    Each lies in the direction in which the map would place it, seen from the map's centre, and
    beyond the rim by its distance to the data.
    """
    extension = fitted.extension
    directions = extension.place(strays.rows)[:, : fitted.width] - fitted.shown.mean(axis=0)
    directions[~directions.any(axis=1), 0] = 1  # one at the very centre goes along the first axis
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    outermost_anchors = (fitted.shown @ directions.T).argmax(axis=0)
    distances_to_data = extension.points.nearest(strays.rows, 1)[1]
    stray_coordinates = extension.coordinates[outermost_anchors]
    stray_coordinates[:, : fitted.width] += directions * distances_to_data

    rows = np.append(fitted.rows, stray_rows)
    order = np.argsort(rows)
    points = extension.points.join(strays).take(order)
    coordinates = np.vstack([extension.coordinates, stray_coordinates])[order]
    extension = replace(extension, points=points, coordinates=coordinates)
    return replace(fitted, extension=extension, rows=rows[order])
