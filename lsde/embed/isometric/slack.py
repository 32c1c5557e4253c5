"""Restore the lengths of a given graph with slack, so that those that are wrong give way.

The slack is Cauchy's loss, under which a rod pulls ever less once its error passes a scale. It is
minimised by iteratively reweighted least squares, with new weights for each sweep over the regions.
Errors and scales are relative to the usual length of the rods nearby.
"""

from itertools import cycle

import numpy as np

from lsde.embed.isometric.regions import regions_by_sweep, relax_regions
from lsde.embed.isometric.settings import PolishSettings
from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array, squared_edge_lengths
from lsde.sdp.problem import Rods, local_scale

# The scale of the loss in each sweep that props a graph open. The first is plain least squares, as
# the rods across a fold have great errors and must pull all the same.
_OPENING_SCALES = (np.inf, 0.2)
# The scale in each sweep that lets wrong rods give way. It falls as the map settles, so that true
# rods which start with some error are not let go.
_SETTLING_SCALES = (0.2, 0.1, 0.1, 0.05)
# The least scale in any sweep, in multiples of the median error, so that noise in all the lengths
# does not make them all give way.
_MIN_SCALE_IN_MEDIANS = 3


def length_errors(rods: Graph, coordinates: Array) -> Array:
    """Return the absolute error in each rod's length on a map, over the usual length around it."""
    map_lengths = np.sqrt(squared_edge_lengths(coordinates, rods.edges))
    return np.abs(map_lengths - rods.distances) / local_scale(rods.edges, rods.distances)


def prop_open(coordinates: Array, graph: Graph, settings: PolishSettings) -> Array:
    """Return the map with the points that are two steps apart held at the length of their path.

    A sparse graph can have all its own lengths and yet be folded.
    """
    return _relax_with_cauchy_loss(
        coordinates, graph, graph.two_step_paths(), _OPENING_SCALES, settings
    )


def relax_with_slack(
    coordinates: Array, graph: Graph, rods: Graph, settings: PolishSettings
) -> Array:
    """Return a map of ``graph`` once it has settled under ``rods``, of which some may be wrong."""
    return _relax_with_cauchy_loss(coordinates, graph, rods, _SETTLING_SCALES, settings)


def _relax_with_cauchy_loss(
    start: Array, graph: Graph, rods: Graph, scales: tuple[float, ...], settings: PolishSettings
) -> Array:
    """Return the map after a sweep at each of the ``scales``, in regions cut along ``graph``."""
    coordinates = start.copy()
    usual_lengths = local_scale(rods.edges, rods.distances)
    # The weights supply all the slack, whatever stiffness and loss the user asked for.
    settings = settings._replace(rods=Rods())
    sweeps = regions_by_sweep(graph, rods.edges, coordinates.shape[1])
    for scale, regions in zip(scales, cycle(sweeps)):
        errors = length_errors(rods, coordinates)
        scale = max(scale, _MIN_SCALE_IN_MEDIANS * np.median(errors))
        softness = 1 + (errors / scale) ** 2
        weights = 1 / (usual_lengths**2 * softness)
        relax_regions(coordinates, regions, rods.edges, rods.distances, weights, settings)
    return coordinates
