"""Restore the lengths of a given graph with slack, so that those that are wrong give way."""

from itertools import cycle

import numpy as np

from lsde.embed.isometric.regions import Restoring, partitions_of, solve_regions
from lsde.graph.edges import Graph
from lsde.runtime.arrays import Array, squared_edge_lengths
from lsde.sdp.problem import Rods, local_scale

# In each sweep, the error past which a rod pulls ever less.
_OPENING, _SETTLING = (np.inf, 0.2), (0.2, 0.1, 0.1, 0.05)
_NOISY = 3  # times the median error, which is tolerated in any sweep


def length_errors(rods: Graph, coordinates: Array) -> Array:
    """Of each rod, relative to the usual length around it."""
    return np.abs(_lengths(rods, coordinates) - rods.distances) / _usual(rods)


def opened(coordinates: Array, graph: Graph, how: Restoring) -> Array:
    """A sparse graph can meet its lengths and yet be folded. Paths of two steps prop it open."""
    return _swept(coordinates, graph, graph.two_step_paths(), _OPENING, how)


def with_slack(coordinates: Array, graph: Graph, rods: Graph, how: Restoring) -> Array:
    """From a map of ``graph``, under all the ``rods``."""
    return _swept(coordinates, graph, rods, _SETTLING, how)


def _swept(
    start: Array, graph: Graph, rods: Graph, tolerances: tuple[float, ...], how: Restoring
) -> Array:
    """Least squares, reweighted for Cauchy's loss. The regions are cut along ``graph``."""
    moving, usual, how = start.copy(), _usual(rods), how._replace(rods=Rods())
    partitions = partitions_of(graph, rods.edges, moving.shape[1])
    for tolerance, regions in zip(tolerances, cycle(partitions)):
        errors = length_errors(rods, moving)
        softness = 1 + (errors / max(tolerance, _NOISY * np.median(errors))) ** 2
        solve_regions(moving, regions, rods.edges, rods.distances, 1 / (usual**2 * softness), how)
    return moving


def _lengths(rods: Graph, coordinates: Array) -> Array:
    return np.sqrt(squared_edge_lengths(coordinates, rods.edges))


def _usual(rods: Graph) -> Array:
    return local_scale(rods.edges, rods.distances)
